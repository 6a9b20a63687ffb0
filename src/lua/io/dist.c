// What the modules of tycho/dist need beside the public ops, and the line of an os.exit.
#include "src/jit/path.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/passes/overlap.h"
#include "src/runtime/ranks.h"

// join() gives the rank, from 1, and the number of ranks.
static int l_join(lua_State *L) {
  ty_lua_check(L, ty_prefix(ty_get_rank_service()->join(&ty_lua_context(L)->runtime), "ty.dist: "));
  lua_pushinteger(L, ty_get_rank_service()->launch()->rank + 1);
  lua_pushinteger(L, ty_get_rank_service()->launch()->size);
  return 2;
}

static int call_on_list(lua_State *L, ty_op_id id, const ty_attr *attrs) {
  luaL_checktype(L, 1, LUA_TTABLE);
  ty_builder b;
  ty_lua_tensor *result = ty_lua_begin_result(L, &b);
  b.origin.call = "step";
  ty_args args = {ty_op_def_of(id), ty_lua_operands(L, 1, &b), (int)lua_rawlen(L, 1), attrs};
  ty_lua_finish(L, &b, ty_apply(&b, &args), result, "step");
  return 1;
}

// start_bucket(gradients, number) gives a ticket.
static int l_start_bucket(lua_State *L) {
  return call_on_list(L, TY_OP_all_reduce_start,
                      TY_ATTRS(all_reduce_start, .bucket.i = luaL_checkinteger(L, 2)));
}

// await_bucket { ticket } gives the mean of the gradients, end to end.
static int l_await_bucket(lua_State *L) { return call_on_list(L, TY_OP_all_reduce_wait, NULL); }

// Cheap ops that the script applies to a gradient afterwards, such as scaling, are later moved up
// to the gradient, so they do not count.
static int32_t ready_order(const ty_value *x, int depth) {
  const ty_op *op = x->def;
  if (op && !op->n_in) return 0;
  if (!op || op->origin.backward || depth == TY_LONGEST_MOVED_CHAIN || !ty_is_light(op))
    return x->id;
  int32_t latest = 0;
  for (int i = 0; i < op->n_in; i++) {
    int32_t order = ready_order(op->in[i], depth + 1);
    latest = TY_MAX(latest, order);
  }
  return latest;
}

// ready_order(x) gives a number that is larger for a gradient that is ready later; nil for an eager
// one.
static int l_ready_order(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  const ty_lua_trace *call = x && x->call ? ty_lua_call_of(ty_lua_state_of(L), x) : NULL;
  const ty_value *node = call ? call->trace.path->values.items[x->value.id] : x ? x->node : NULL;
  if (node) lua_pushinteger(L, ready_order(node, 0));
  return node != NULL;
}

static int exit_from_line(lua_State *L) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++) {
    if (frame.currentline <= 0) continue;
    ty_get_rank_service()->note_exit(frame.source[0] == '@' ? frame.source + 1 : frame.short_src,
                                     frame.currentline);
    break;
  }
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

static void wrap_exit(lua_State *L) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, "os") == LUA_TTABLE && lua_getfield(L, -1, "exit") == LUA_TFUNCTION) {
    lua_pushcclosure(L, exit_from_line, 1);
    lua_setfield(L, -2, "exit");
  }
  lua_settop(L, top);
}

void ty_lua_open_dist(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"join", l_join},
                                       {"start_bucket", l_start_bucket},
                                       {"await_bucket", l_await_bucket},
                                       {"ready_order", l_ready_order},
                                       {0}});
  if (!ty_get_rank_service()->launch()->by_mpirun) return;
  ty_get_rank_service()->watch_exit();
  wrap_exit(L);
}
