// The steps of building a branch or a loop, from which tycho/control.lua makes its functions, and
// the count of turns that an error in an eager loop reports.
#include "src/ops/control.h"

#include "src/lua/binding.h"

// Closing it abandons the op, if that is still open, or ends the count.
typedef struct guard {
  ty_lua_recording *recording; // its userdata lives in a `<close>` variable further out
  ty_op *op;
  ty_lua_turns turns;
} guard;

static bool is_open(lua_State *L, const guard *g) {
  const ty_lua_recording *r = ty_lua_state_of(L)->recordings;
  while (r && r != g->recording) r = r->older;
  return r && r->recording.control && r->recording.control->op == g->op;
}

static void end_count(lua_State *L, const guard *g) {
  ty_lua_turns **link = &ty_lua_state_of(L)->turns;
  while (*link && *link != &g->turns) link = &(*link)->outer;
  if (*link) *link = g->turns.outer;
}

static int close_guard(lua_State *L) {
  guard *g = ty_lua_test_object(L, 1, TY_LUA_GUARD_META);
  if (g && is_open(L, g)) ty_abandon_control(&g->recording->recording);
  if (g) end_count(L, g), *g = (guard){0};
  return 0;
}

static int collect_guard(lua_State *L) {
  const guard *g = ty_lua_test_object(L, 1, TY_LUA_GUARD_META);
  if (g) end_count(L, g);
  return 0;
}

static guard *check_guard(lua_State *L) {
  guard *g = ty_lua_test_object(L, 1, TY_LUA_GUARD_META);
  luaL_argexpected(L, g, 1, "branch or loop");
  return g;
}

// These calls are meant to end in another block.
static void finish_elsewhere(lua_State *L, ty_builder *b, const char *name) {
  b->first_block = b->recording->block;
  ty_lua_finish(L, b, NULL, NULL, name);
}

static int begin(lua_State *L, bool is_loop) {
  lua_settop(L, 1);
  guard *g = ty_lua_new_object(L, sizeof *g, TY_LUA_GUARD_META, 0);
  luaL_argexpected(L, (g->recording = ty_lua_recording_now(L)) && (!is_loop || lua_istable(L, 1)),
                   1, "recording");
  ty_builder b;
  ty_lua_begin(L, &b);
  int count = is_loop ? (int)lua_rawlen(L, 1) : 0;
  g->op = is_loop ? ty_begin_while(&b, ty_lua_operands(L, 1, &b), count)
                  : ty_begin_if(&b, ty_lua_operand(L, 1, &b, "the condition"));
  finish_elsewhere(L, &b, is_loop ? "while_loop" : "cond");
  ty_lua_push_nodes(L, g->op->blocks[0]->args, count);
  return 2;
}

// Each gives a guard, and the arguments of the first block.
static int l_begin_if(lua_State *L) { return begin(L, false); }
static int l_begin_while(lua_State *L) { return begin(L, true); }

// end_block(guard, values, outputs, call) gives the arguments of the next block or, after the last,
// the results, and an array for each of the outputs of a loop's body.
static int l_end_block(lua_State *L) {
  const guard *g = check_guard(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  if (ty_lua_recording_now(L) != g->recording || !is_open(L, g))
    ty_lua_raise(L, ty_fail(TY_PRECONDITION_NOT_MET,
                            "the function ended in another block than it began in"));
  ty_op *op = g->op;
  const char *call = luaL_optstring(L, 4, ty_op_is(op, "if") ? "cond" : "while_loop");
  bool is_first = op->n_blocks == 1;
  int count = (int)lua_rawlen(L, 2), n_outputs = lua_istable(L, 3) ? (int)lua_rawlen(L, 3) : 0;
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_value **values = ty_lua_operands(L, 2, &b),
           **outputs = n_outputs ? ty_lua_operands(L, 3, &b) : NULL;
  for (int i = 0; i < n_outputs && outputs; i++) outputs[i] = ty_lift(&b, ty_firm(&b, outputs[i]));
  ty_end_block(&b, values, count);
  for (int i = 0; i < n_outputs && outputs; i++) ty_collect(&b, op, op->blocks[1], outputs[i]);
  finish_elsewhere(L, &b, call);
  if (is_first) ty_lua_push_nodes(L, op->blocks[1]->args, op->blocks[1]->n_args);
  else ty_lua_push_nodes(L, op->out, count);
  ty_lua_push_nodes(L, n_outputs ? op->out + op->n_out - n_outputs : NULL, n_outputs);
  return 2;
}

static int l_count_turns(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  guard *g = ty_lua_new_object(L, sizeof *g, TY_LUA_GUARD_META, 0);
  g->turns = (ty_lua_turns){L, 0, state->turns};
  state->turns = &g->turns;
  return 1;
}

static int l_next_turn(lua_State *L) {
  lua_pushinteger(L, ++check_guard(L)->turns.count);
  return 1;
}

// fresh(x) gives the same value, but one that nothing else has used.
static int l_fresh(lua_State *L) {
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder builder, *b = &builder;
  ty_lua_begin(L, b);
  ty_lua_finish(L, b, OP1("identity", ty_lua_operand(L, 1, b, "the first argument")), result,
                "grad");
  return 1;
}

void ty_lua_open_control(lua_State *L) {
  static const luaL_Reg functions[] = {{"begin_if", l_begin_if},
                                       {"begin_while", l_begin_while},
                                       {"end_block", l_end_block},
                                       {"count_turns", l_count_turns},
                                       {"next_turn", l_next_turn},
                                       {"fresh", l_fresh},
                                       {0}};
  ty_lua_add_functions(L, functions);
  ty_lua_new_meta(L, TY_LUA_GUARD_META, "tycho.guard",
                  (luaL_Reg[]){{"__close", close_guard}, {"__gc", collect_guard}, {0}});
  lua_pop(L, 1);
}
