// The steps of building a branch or a loop, from which tycho/control.lua makes its functions, and
// the count of iterations that an error in an eager loop reports. Each step is one call of the
// builder, so that ty.jit can take it as a statement.
#include "src/build/control.h"
#include "src/ops/table.h"

#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"

// These calls are meant to end in another block.
static ty_value *give_from_elsewhere(ty_builder *b, ty_value *const *values, int count) {
  b->first_block = b->recording->block;
  return b->status ? NULL : ty_give(b, values, count);
}

static ty_value *build_begin_if(ty_builder *b, const ty_args *args) {
  ty_begin_if(b, args->in[0]);
  return give_from_elsewhere(b, args->in, 0);
}

TY_NAME_ATTRS(end_block, count);
TY_NAME_ATTRS(abandon, depth);

static ty_value *build_begin_while(ty_builder *b, const ty_args *args) {
  const ty_op *op = ty_begin_while(b, args->in, args->n_in);
  return give_from_elsewhere(b, op && args->n_in ? op->blocks[0]->args : args->in, args->n_in);
}

// The operands are the block's values, and then the outputs of a loop's body. It gives the
// arguments of the next block or, after the last, the results and an array for each output.
static ty_value *build_end_block(ty_builder *b, const ty_args *args) {
  ty_op *op = b->recording->control->op;
  bool is_first = op->n_blocks == 1;
  int count = (int)TY_ATTR(args, end_block, count).i;
  ty_value **given = ty_builder_alloc(b, (args->n_in + op->n_in) * sizeof(ty_value *));
  for (int i = count; i < args->n_in && given; i++) given[i] = ty_lift(b, ty_firm(b, args->in[i]));
  ty_end_block(b, args->in, count);
  for (int i = count; i < args->n_in && given; i++)
    given[i] = ty_collect(b, op, op->blocks[1], given[i]);
  int n_given = is_first && !b->status ? op->blocks[1]->n_args : args->n_in;
  for (int i = 0; i < (is_first ? n_given : count) && given && !b->status; i++)
    given[i] = (is_first ? op->blocks[1]->args : op->out)[i];
  return give_from_elsewhere(b, given, n_given);
}

static ty_value *build_abandon(ty_builder *b, const ty_args *args) {
  const ty_control *open = b->recording->control;
  if (open && open->depth == TY_ATTR(args, abandon, depth).i) ty_abandon_control(b->recording);
  b->first_block = b->recording->block;
  return NULL;
}

enum { STEP = TY_PRIVATE | TY_ANY_KIND | TY_TAKES_HALVES | TY_GIVES_LIST };
static const ty_op_def begin_if = {.name = "cond", .traits = STEP, .build = build_begin_if},
                       begin_while = {.name = "while_loop",
                                      .traits = STEP,
                                      .build = build_begin_while},
                       end_block = {.name = "end_block",
                                    .params = {PARAM("count", INT)},
                                    .traits = STEP,
                                    .build = build_end_block,
                                    .n_attrs = 1},
                       abandon = {.name = "abandon",
                                  .params = {PARAM("depth", INT)},
                                  .traits = STEP,
                                  .build = build_abandon,
                                  .n_attrs = 1};

// Closing it abandons the op, if that is still open, or ends the count.
typedef struct guard {
  ty_lua_recording *recording; // its userdata lives in a `<close>` variable further out
  ty_lua_nesting own, outer;
  bool is_loop, is_in_first_block;
  ty_lua_iterations iterations;
} guard;

static bool is_open(lua_State *L, const guard *g) {
  const ty_lua_recording *r = ty_lua_state_of(L)->recordings;
  while (r && r != g->recording) r = r->older;
  return r && g->own.serial && r->open.serial == g->own.serial;
}

static void end_count(lua_State *L, const guard *g) {
  ty_lua_iterations **link = &ty_lua_state_of(L)->iterations;
  while (*link && *link != &g->iterations) link = &(*link)->outer;
  if (*link) *link = g->iterations.outer;
}

static int close_guard(lua_State *L) {
  guard *g = ty_lua_test_object(L, 1, TY_LUA_GUARD_META);
  if (!g) return 0;
  guard closed = *g;
  end_count(L, g);
  *g = (guard){0};
  if (!is_open(L, &closed)) return 0;
  closed.recording->open = closed.outer;
  ty_builder b;
  ty_lua_begin_in(L, &b, closed.recording);
  ty_apply(&b, &(ty_args){&abandon, NULL, 0, &(ty_attr){.i = closed.own.depth}});
  ty_lua_finish(L, &b, NULL, NULL, closed.is_loop ? "while_loop" : "cond");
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

static int begin(lua_State *L, const ty_op_def *def) {
  lua_settop(L, 1);
  guard *g = ty_lua_new_object(L, sizeof *g, TY_LUA_GUARD_META, 0);
  ty_lua_recording *r = g->recording = ty_lua_recording_now(L);
  luaL_argexpected(L, r && lua_istable(L, 1), 1, "recording");
  luaL_argcheck(L, def != &begin_if || lua_rawlen(L, 1) == 1, 1, "not one condition");
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_apply(&b, &(ty_args){def, ty_lua_operands(L, 1, &b), (int)lua_rawlen(L, 1), NULL});
  if (!b.status) {
    g->is_loop = def == &begin_while;
    g->is_in_first_block = true;
    g->outer = r->open;
    uint64_t serial = ++ty_lua_state_of(L)->calls;
    r->open = g->own =
        (ty_lua_nesting){serial, r->open.depth + 1, r->open.depth ? r->open.outermost : serial};
  }
  return 1 + ty_lua_finish_several(L, &b, true, def->name);
}

// Each takes a list: of the condition, or of the carried values. It gives a guard, and the
// arguments of the first block.
static int l_begin_if(lua_State *L) { return begin(L, &begin_if); }
static int l_begin_while(lua_State *L) { return begin(L, &begin_while); }

// end_block(guard, values, count, call) gives a list. The values after `count` are outputs.
static int l_end_block(lua_State *L) {
  guard *g = check_guard(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  if (ty_lua_recording_now(L) != g->recording || !is_open(L, g))
    ty_lua_raise(L, ty_fail(TY_PRECONDITION_NOT_MET,
                            "the function ended in another block than it began in"));
  const char *call = luaL_optstring(L, 4, g->is_loop ? "while_loop" : "cond");
  int length = (int)lua_rawlen(L, 2);
  ty_attr count = {.i = TY_MIN(luaL_optinteger(L, 3, length), length)};
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_apply(&b, &(ty_args){&end_block, ty_lua_operands(L, 2, &b), length, &count});
  if (!b.status && !g->is_in_first_block) g->recording->open = g->outer;
  g->is_in_first_block = false;
  int results = ty_lua_finish_several(L, &b, true, call);
  ty_lua_run_kernels(L, g->recording);
  return results;
}

static int l_count_iterations(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  guard *g = ty_lua_new_object(L, sizeof *g, TY_LUA_GUARD_META, 0);
  g->iterations = (ty_lua_iterations){L, 0, state->iterations};
  state->iterations = &g->iterations;
  return 1;
}

static int l_next_iteration(lua_State *L) {
  lua_pushinteger(L, ++check_guard(L)->iterations.count);
  return 1;
}

// fresh(x) gives the same value, but one that nothing else has used.
static int l_fresh(lua_State *L) {
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder builder, *b = &builder;
  ty_lua_begin(L, b);
  ty_lua_finish(L, b, OP1(identity, ty_lua_operand(L, 1, b, "the first argument")), result, "grad");
  return 1;
}

void ty_lua_open_control(lua_State *L) {
  static const luaL_Reg functions[] = {{"begin_if", l_begin_if},
                                       {"begin_while", l_begin_while},
                                       {"end_block", l_end_block},
                                       {"count_iterations", l_count_iterations},
                                       {"next_iteration", l_next_iteration},
                                       {"fresh", l_fresh},
                                       {0}};
  ty_lua_add_functions(L, functions);
  ty_lua_new_meta(L, TY_LUA_GUARD_META, "tycho.guard",
                  (luaL_Reg[]){{"__close", close_guard}, {"__gc", collect_guard}, {0}});
  lua_pop(L, 1);
}
