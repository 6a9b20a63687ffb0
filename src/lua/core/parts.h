// The parts of the module `tycho.core`, which state.c opens in turn.
#pragma once

#include "src/lua/core/lua_api.h"

// Adds its functions to the module's table, which is on top of the stack.
typedef void ty_lua_part(lua_State *L);

ty_lua_part ty_lua_open_adam;
ty_lua_part ty_lua_open_batches;
ty_lua_part ty_lua_open_calls;
ty_lua_part ty_lua_open_closures;
ty_lua_part ty_lua_open_compile;
ty_lua_part ty_lua_open_config;
ty_lua_part ty_lua_open_control;
ty_lua_part ty_lua_open_data;
ty_lua_part ty_lua_open_dist;
ty_lua_part ty_lua_open_editor;
ty_lua_part ty_lua_open_engines;
ty_lua_part ty_lua_open_entries;
ty_lua_part ty_lua_open_errors;
ty_lua_part ty_lua_open_files;
ty_lua_part ty_lua_open_gradients;
ty_lua_part ty_lua_open_habits;
ty_lua_part ty_lua_open_host;
ty_lua_part ty_lua_open_hosted;
ty_lua_part ty_lua_open_hub;
ty_lua_part ty_lua_open_ids;
ty_lua_part ty_lua_open_include;
ty_lua_part ty_lua_open_interrupt;
ty_lua_part ty_lua_open_ir_text;
ty_lua_part ty_lua_open_jit;
ty_lua_part ty_lua_open_lineage;
ty_lua_part ty_lua_open_onnx;
ty_lua_part ty_lua_open_op;
ty_lua_part ty_lua_open_permissions;
ty_lua_part ty_lua_open_plugin;
ty_lua_part ty_lua_open_profile;
ty_lua_part ty_lua_open_program;
ty_lua_part ty_lua_open_recording;
ty_lua_part ty_lua_open_small;
ty_lua_part ty_lua_open_snapshot;
ty_lua_part ty_lua_open_source;
ty_lua_part ty_lua_open_stack;
ty_lua_part ty_lua_open_system;
ty_lua_part ty_lua_open_tensor;
ty_lua_part ty_lua_open_tokenizer;
ty_lua_part ty_lua_open_trees;

__attribute__((visibility("default"))) int luaopen_tycho_core(lua_State *L);
