// Each entry of the op table as a Lua function, a method and, for some, an operator.
#include "src/build/places.h"
#include "src/jit/compositions.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/tensor/ids.h"
#include "src/ops/table.h"

static const ty_op_def *own_def(lua_State *L) {
  return ((const ty_lua_c_closure *)ty_lua_running(L)->function->object)->upvalues[1].object;
}

// Gives the number of results. Apart, so that a call that needs no builder has a small frame.
__attribute__((noinline)) static int build_call(lua_State *L, const ty_op_def *def, int count,
                                                ty_lua_tensor *result) {
  ty_args args = {.def = def};
  ty_value *in[TY_MAX_PARAMS + TY_MAX_SIZES];
  ty_attr attrs[TY_MAX_PARAMS];
  ty_builder b;
  ty_lua_begin(L, &b);
  b.origin.call = def->name;
  ty_lua_read_arguments(L, count, &b, &args, in, attrs);
  if (b.context->devices.is_used && !b.recording && !b.status)
    ty_builder_fail(&b, ty_check_places(&args));
  b.may_defer = def->traits & TY_ENDS_WITH_WRITE;
  ty_lua_state *state = (ty_lua_state *)b.context;
  ty_value *value = ty_apply_cached(&b, &args, &state->compositions);
  int n_results = value != NULL;
  if (ty_was_given(&b, value) || def->traits & TY_GIVES_LIST)
    n_results = ty_lua_finish_several(L, &b, def->traits & TY_GIVES_LIST, def->name);
  else ty_lua_finish(L, &b, value, result, args.def->name);
  return n_results;
}

// A method that repeats a statement has a tensor as its first argument, as it had before.
static inline int call_op(lua_State *L, bool is_method) {
  const ty_op_def *def = own_def(L);
  const ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_poll(L);
  bool is_traced = ty_lua_sole_call(L, state) && ty_lua_count_arguments(L);
  if (is_method && !is_traced) ty_lua_check_self(L, def->name);
  if (!state->recordings && ty_lua_call_small(L, def)) return 1;
  int count = ty_lua_count_arguments(L), n_results = 1;
  ty_lua_tensor *result = is_traced ? ty_lua_new_small(L, 0) : ty_lua_new_result(L);
  ty_lua_spelling spelling;
  if (!ty_lua_repeat(L, def, count, result, &spelling)) {
    if (is_method && is_traced) ty_lua_check_self(L, def->name);
    n_results = build_call(L, def, count, result);
    ty_lua_learn(&spelling, result);
  }
  if (state->has_marked_ids) ty_lua_carry_ids(L, def, count);
  return n_results;
}

static int call_function(lua_State *L) { return call_op(L, false); }
static int call_method(lua_State *L) { return call_op(L, true); }

// Lua passes the operand of a unary operator twice.
static int call_unary_operator(lua_State *L) {
  lua_settop(L, 1);
  return call_function(L);
}

static void set_call(lua_State *L, int table, const char *key, lua_CFunction call,
                     const ty_op_def *def) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushlightuserdata(L, (void *)def);
  lua_pushcclosure(L, call, 2);
  lua_setfield(L, table, key);
}

void ty_lua_set_op(lua_State *L, int table, const ty_op_def *def) {
  set_call(L, table, def->name, call_function, def);
}

static void add_operators(lua_State *L) {
  static const struct {
    const char *metamethod;
    ty_op_id op;
  } operators[] = {{"__add", TY_OP_add}, {"__sub", TY_OP_sub},   {"__mul", TY_OP_mul},
                   {"__div", TY_OP_div}, {"__idiv", TY_OP_idiv}, {"__mod", TY_OP_mod},
                   {"__pow", TY_OP_pow}, {"__unm", TY_OP_neg},   {"__band", TY_OP_band},
                   {"__bor", TY_OP_bor}, {"__bxor", TY_OP_bxor}, {"__bnot", TY_OP_bnot}};
  ty_lua_push_slot(L, TY_LUA_TENSOR_META);
  for (size_t i = 0; i < TY_COUNT(operators); i++) {
    const ty_op_def *def = ty_op_def_of(operators[i].op);
    set_call(L, lua_gettop(L), operators[i].metamethod,
             def->params[1].name ? call_function : call_unary_operator, def);
  }
  lua_pop(L, 1);
}

static const char *module_of(const ty_op_def *def) {
  if (def->traits & TY_PRIVATE) return NULL;
  if (def->traits & TY_ARRAY_METHOD) return "array";
  if (def->traits & TY_TUPLE_METHOD) return "tuple";
  if (def->traits & TY_SPARSE) return "sparse";
  if (def->traits & TY_COLLECTIVE) return "dist";
  return def->traits & TY_NN ? "nn" : def->traits & TY_LINALG ? "linalg" : "ty";
}

// The table on top gets `types`, by the names of the parameters that a script can give.
static void set_parameter_types(lua_State *L, const ty_op_def *def) {
  static const char *const names[] = {
      [TY_PARAM_TENSOR] = "tensor",  [TY_PARAM_TENSORS] = "tensors",
      [TY_PARAM_INT] = "int",        [TY_PARAM_PER_AXIS] = "per_axis",
      [TY_PARAM_FLOAT] = "float",    [TY_PARAM_BOOL] = "bool",
      [TY_PARAM_STRING] = "string",  [TY_PARAM_DTYPE] = "dtype",
      [TY_PARAM_BASE] = "base",      [TY_PARAM_AXIS] = "int",
      [TY_PARAM_NEW_AXIS] = "int",   [TY_PARAM_AXES] = "axes",
      [TY_PARAM_AXIS_LIST] = "ints", [TY_PARAM_SHAPE] = "shape",
      [TY_PARAM_PADDING] = "padding"};
  lua_newtable(L);
  for (const ty_param *param = def->params; param->name; param++)
    if (param->type < TY_COUNT(names)) ty_lua_set_string(L, param->name, names[param->type]);
  lua_setfield(L, -2, "types");
}

// op_table() lists { name, family, signature, types, doc, example, module }. A private op has no
// module.
static int l_op_table(lua_State *L) {
  const ty_op_def *def;
  const char *family;
  lua_newtable(L);
  for (int i = 0; (def = ty_op_at(i, &family)); i++) {
    lua_newtable(L);
    ty_lua_set_string(L, "name", def->name);
    ty_lua_set_string(L, "family", family);
    ty_lua_set_string(L, "doc", def->doc);
    ty_lua_set_string(L, "example", def->example);
    ty_lua_set_string(L, "module", module_of(def));
    set_parameter_types(L, def);
    ty_text signature = {0};
    ty_signature_write(&signature, def);
    ty_lua_push_text(L, &signature);
    lua_setfield(L, -2, "signature");
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

// The module gets `sparse_ops`.
static void add_sparse_calls(lua_State *L, int module, int methods) {
  const ty_op_def *def;
  lua_newtable(L);
  for (size_t i = 0; (def = ty_op_at(i, NULL)); i++) {
    if (!(def->traits & TY_SPARSE)) continue;
    const char *name = strchr(def->name, '_') + 1;
    set_call(L, lua_gettop(L), name, call_function, def);
    if (!(def->traits & TY_NO_METHOD)) set_call(L, methods, name, call_method, def);
  }
  lua_setfield(L, module, "sparse_ops");
}

// The module gets `dist_ops`.
static void add_dist_calls(lua_State *L, int module) {
  const ty_op_def *def;
  lua_newtable(L);
  for (size_t i = 0; (def = ty_op_at(i, NULL)); i++)
    if (def->traits & TY_COLLECTIVE && !(def->traits & TY_PRIVATE))
      set_call(L, lua_gettop(L), def->name, call_function, def);
  lua_setfield(L, module, "dist_ops");
}

// The module gets `ops`, `nn_ops` and `linalg_ops`, tables of functions.
void ty_lua_open_calls(lua_State *L) {
  int module = lua_gettop(L), ops = module + 1, nn_ops = module + 2, linalg_ops = module + 3,
      array_methods = module + 4, tuple_methods = module + 5, methods = module + 6;
  ty_lua_add_functions(L, (luaL_Reg[]){{"op_table", l_op_table}, {0}});
  while (lua_gettop(L) < tuple_methods) lua_newtable(L);
  ty_lua_push_slot(L, TY_LUA_METHODS);
  add_sparse_calls(L, module, methods);
  add_dist_calls(L, module);
  const ty_op_def *def;
  for (size_t i = 0; (def = ty_op_at(i, NULL)); i++) {
    if (def->traits & (TY_ARRAY_METHOD | TY_TUPLE_METHOD))
      set_call(L, def->traits & TY_ARRAY_METHOD ? array_methods : tuple_methods,
               strchr(def->name, '_') + 1, call_method, def);
    if (def->traits & (TY_PRIVATE | TY_ARRAY_METHOD | TY_TUPLE_METHOD | TY_SPARSE)) continue;
    if (def->traits & TY_COLLECTIVE) continue;
    int table = def->traits & TY_NN ? nn_ops : def->traits & TY_LINALG ? linalg_ops : ops;
    set_call(L, table, def->name, call_function, def);
    if (table == ops && def->params[0].name && def->params[0].type == TY_PARAM_TENSOR &&
        !(def->traits & TY_NO_METHOD))
      set_call(L, methods, def->name, call_method, def);
  }
  ty_lua_set_put(L, ops);
  ty_lua_set_put(L, methods);
  lua_pop(L, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_TUPLE_METHODS);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_ARRAY_METHODS);
  lua_setfield(L, module, "linalg_ops");
  lua_setfield(L, module, "nn_ops");
  lua_setfield(L, module, "ops");
  add_operators(L);
}
