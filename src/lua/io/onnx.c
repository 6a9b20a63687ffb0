// What ONNX's importer and exporter need to know of programs, beyond what users can see.
#include "src/lua/io/onnx.h"

#include "src/lua/core/parts.h"

// A string field of the table on top of the stack, in the program's memory; NULL if absent.
static const char *intern_field(lua_State *L, ty_program *program, const char *key) {
  const char *text = lua_getfield(L, -1, key) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  if (text) {
    text = ty_intern_string(program, text, strlen(text));
    if (!text) ty_lua_raise(L, ty_out_of_memory());
  }
  lua_pop(L, 1);
  return text;
}

static const ty_frame *intern_frame(lua_State *L, ty_program *program, const ty_frame *caller) {
  ty_frame frame = {.caller = caller,
                    .file = intern_field(L, program, "file"),
                    .role = intern_field(L, program, "role"),
                    .name = intern_field(L, program, "name"),
                    .source = intern_field(L, program, "source")};
  luaL_argcheck(L, frame.file, 1, "a frame has no file");
  lua_getfield(L, -1, "line");
  frame.line = (int)TY_MAX(TY_MIN(lua_tointeger(L, -1), INT32_MAX), 0);
  lua_pop(L, 1);
  const ty_frame *kept = ty_intern_frame(program, &frame);
  if (!kept) ty_lua_raise(L, ty_out_of_memory());
  return kept;
}

// onnx_origin { frames..., layer } gives that origin to the ops that are recorded from now on. The
// frames, innermost first, are { file, line, role, name, source }.
static int l_origin(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_settop(L, 1);
  ty_lua_recording *active = ty_lua_recording_now(L);
  if (!active) return 0;
  ty_program *program = active->recording.program;
  ty_origin origin = {.layer = intern_field(L, program, "layer")};
  for (lua_Integer i = (lua_Integer)lua_rawlen(L, 1); i >= 1; i--) {
    luaL_argcheck(L, lua_rawgeti(L, 1, i) == LUA_TTABLE, 1, "a frame is not a table");
    origin.stack = intern_frame(L, program, origin.stack);
    lua_pop(L, 1);
  }
  active->fixed = ty_arena_copy(&program->arena, &origin, sizeof origin);
  if (!active->fixed) ty_lua_raise(L, ty_out_of_memory());
  return 0;
}

// onnx_identify(x) gives the id and the name of a value of a program, and nothing for other
// tensors.
static int l_identify(lua_State *L) {
  const ty_value *node = ty_lua_check_self(L, "identify")->node;
  if (!node) return 0;
  lua_pushinteger(L, node->id);
  lua_pushstring(L, node->name);
  return 2;
}

// onnx_symbol(x, axis) gives the number and the name of the symbol that a size is, or nothing.
static int l_symbol(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_check_self(L, "symbol");
  const ty_type *type = ty_lua_type(x);
  lua_Integer axis = luaL_checkinteger(L, 2);
  if (!x->node || axis < 1 || axis > type->rank || !ty_is_symbol(type->shape[axis - 1])) return 0;
  size_t symbol = ty_symbol_index(type->shape[axis - 1]);
  lua_pushinteger(L, (lua_Integer)symbol);
  lua_pushstring(L, x->program->symbols.items[symbol]);
  return 2;
}

// onnx_iota(n) is `ty.range(0, n - 1)` as one op, whose size keeps the symbol of `n`.
static int l_iota(lua_State *L) {
  lua_settop(L, 1);
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder builder, *b = &builder;
  ty_lua_begin(L, b);
  ty_lua_finish(L, b, EMIT(iota, (ty_lua_size(L, 1, b, "the count")), {0}), result, "range");
  return 1;
}

// onnx_fault(pred, message, kind, op) makes a run fail here unless `pred` is true. The error is
// that of the op with this name, if there is one.
static int l_fault(lua_State *L) {
  ty_attr message = {.string = luaL_checkstring(L, 2)}, kind = {.string = luaL_checkstring(L, 3)};
  const ty_op_def *op = ty_op_find(luaL_checkstring(L, 4));
  ty_builder builder, *b = &builder;
  ty_lua_begin(L, b);
  b->origin.call = op ? op->name : NULL;
  EMIT(fault, (ty_lua_operand(L, 1, b, "the condition")), .message = message, .kind = kind);
  ty_lua_finish(L, b, NULL, NULL, "check");
  return 0;
}

static const ty_op *check_op(lua_State *L) {
  const ty_op *op =
      ty_program_op(ty_lua_check_program(L, "save")->program, luaL_checkinteger(L, 2));
  if (!op) ty_lua_raise(L, ty_fail(TY_NOT_FOUND, "the program has no such op"));
  return op;
}

// onnx_shape(program, op id) gives the op's first attribute, a shape, with false for each size that
// is an operand. In `op.attrs` those cannot be told from a -1.
static int l_shape(lua_State *L) {
  const ty_op *op = check_op(L);
  const ty_param *param = op->def->params;
  while (param->name && ty_is_operand(param)) param++;
  luaL_argcheck(L, param->name && param->type == TY_PARAM_SHAPE, 2, "the op has no shape");
  lua_newtable(L);
  for (int i = 0; i < TY_ATTR(op, reshape, shape).ints.count; i++) {
    int64_t size = TY_ATTR(op, reshape, shape).ints.at[i];
    size == TY_SIZE_OPERAND ? lua_pushboolean(L, false) : lua_pushinteger(L, size);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

// onnx_call(program, op id) gives the name of the function whose call made the op, or nil.
static int l_call(lua_State *L) {
  lua_pushstring(L, check_op(L)->origin.call);
  return 1;
}

// onnx_arguments(program, op id, block) gives the arguments of a block.
static int l_arguments(lua_State *L) {
  const ty_op *op = check_op(L);
  lua_Integer block = luaL_checkinteger(L, 3);
  luaL_argcheck(L, block >= 1 && block <= op->n_blocks, 3, "there is no such block");
  ty_lua_push_nodes(L, op->blocks[block - 1]->args, op->blocks[block - 1]->n_args);
  return 1;
}

static int l_is_random_state(lua_State *L) {
  lua_pushboolean(L, ty_lua_check_self(L, "save")->variable == ty_lua_context(L)->random);
  return 1;
}

// onnx_structure(program) gives what `set_structure` was given.
static int l_structure(lua_State *L) {
  if (!ty_lua_test_object(L, 1, TY_LUA_PROGRAM_META))
    ty_lua_raise(L, ty_lua_mismatch(L, 1, "what is saved as ONNX", "a program"));
  lua_getiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
  return 1;
}

void ty_lua_open_onnx(lua_State *L) {
  static const luaL_Reg functions[] = {{"onnx_read", ty_lua_onnx_read},
                                       {"onnx_decode", ty_lua_onnx_decode},
                                       {"onnx_encode", ty_lua_onnx_encode},
                                       {"onnx_origin", l_origin},
                                       {"onnx_identify", l_identify},
                                       {"onnx_symbol", l_symbol},
                                       {"onnx_iota", l_iota},
                                       {"onnx_fault", l_fault},
                                       {"onnx_shape", l_shape},
                                       {"onnx_call", l_call},
                                       {"onnx_arguments", l_arguments},
                                       {"onnx_is_random_state", l_is_random_state},
                                       {"onnx_structure", l_structure},
                                       {0}};
  ty_lua_add_functions(L, functions);
}
