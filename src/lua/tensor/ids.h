// A tokenizer's ids count from 1, and those of an ONNX model from 0. So a tensor of them has a
// mark, which passes through whatever only moves elements, and which a model that Tycho did not
// export refuses. It is on the userdata, and so is the same eagerly, in ty.jit and on devices.
#pragma once

#include "src/lua/core/binding.h"

// Marks a call's result if its op moves ids. The result is on top of the stack and may be a list.
// Its `count` arguments are at the bottom.
void ty_lua_carry_ids(lua_State *L, const ty_op_def *def, int count);

// Gives `x` the mark if `source` has it. Either may be NULL.
void ty_lua_copy_ids(ty_lua_tensor *x, const ty_lua_tensor *source);
// Likewise for each entry of the list on top of the stack, from the list at `sources`.
void ty_lua_copy_ids_of_list(lua_State *L, int sources);
