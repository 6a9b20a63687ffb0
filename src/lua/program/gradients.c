// ty.gradients, as calls of the builder, so that ty.jit can take them as statements.
#include "src/grad/activity.h"
#include "src/grad/grad.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/ops/table.h"

TY_NAME_ATTRS(gradients, state, call);

static ty_value *build_first_version(ty_builder *b, const ty_args *args) {
  return ty_first_version(b, TY_ATTR(args, variable, variable).pointer);
}

// After the `count` gradients, puts again each that only comes out of branches, and NULL for the
// others. Gives the length of the list, which stays as it was if there is no such gradient.
static int add_conditional(ty_builder *b, const ty_args *args, ty_value **gradients, int count) {
  if (b->status) return count;
  uint8_t *is_used = ty_builder_alloc(b, b->recording->program->n_values);
  if (!is_used) return count;
  ty_builder_fail(b, ty_find_always_used(args->in[0], is_used));
  int length = count;
  for (int i = 0; i < count && !b->status; i++) {
    gradients[count + i] = is_used[args->in[i + 1]->id] ? NULL : gradients[i];
    if (gradients[count + i]) length = 2 * count;
  }
  return length;
}

// The `grad` of a custom op is Lua code, whose ops must go where the builder's do. In a trace that
// is not where Lua's would go otherwise.
static ty_value *build_gradients(ty_builder *b, const ty_args *args) {
  ty_lua_state *state = TY_ATTR(args, gradients, state).pointer;
  ty_value **gradients = ty_builder_alloc(b, args->n_in * sizeof(ty_value *) * 2);
  if (!gradients) return NULL;
  ty_recording *own = b->recording;
  const ty_lua_recording *traced = state->recordings;
  while (traced &&
         !(traced->call && traced->call->serial == (uint64_t)TY_ATTR(args, gradients, call).i))
    traced = traced->older;
  lua_State *outer = state->running;
  ty_lua_recording active = {
      *own, {own->program}, .owner = traced ? traced->call->L : NULL, .older = state->recordings};
  if (traced) {
    state->recordings = &active;
    state->running = active.owner;
    b->recording = &active.recording;
  }
  ty_gradients(b, args->in[0], args->in + 1, args->n_in - 1, gradients);
  if (traced) {
    ty_lua_unlink(state, &active);
    *own = active.recording;
  }
  state->running = outer;
  b->recording = own;
  ty_map_free(&active.sites.known);
  return ty_give(b, gradients, add_conditional(b, args, gradients, args->n_in - 1));
}

enum { CALL = TY_DIFFERENTIATES | TY_PRIVATE | TY_ANY_KIND | TY_TAKES_HALVES };
static const ty_op_def first_version = {.name = "gradients",
                                        .params = {PARAM("variable", VARIABLE)},
                                        .traits = CALL,
                                        .build = build_first_version,
                                        .n_attrs = 1},
                       gradients = {.name = "gradients",
                                    .params = {PARAM("state", INT), PARAM("call", INT)},
                                    .traits = CALL | TY_GIVES_LIST,
                                    .build = build_gradients,
                                    .n_attrs = 2};

static ty_value **read_operands(lua_State *L, int count, ty_builder *b) {
  ty_value **in = ty_builder_alloc(b, (count + 1) * sizeof(ty_value *));
  if (in) in[0] = ty_lua_operand(L, 1, b, "y");
  for (int i = 1; i <= count && in; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, 2, i);
    const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
    in[i] =
        x && x->variable
            ? ty_apply(b, &(ty_args){&first_version, NULL, 0, &(ty_attr){.pointer = x->variable}})
            : ty_lift(b, ty_lua_operand(L, -1, b, "each value"));
  }
  return in;
}

// gradients(y, list) gives a list, with false for what no gradient reaches. If the entry `#list`
// positions after a gradient is true, that gradient is zeros unless a certain branch is taken.
static int l_gradients(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  const ty_lua_recording *active = ty_lua_recording_now(L);
  if (!active)
    ty_lua_raise(
        L,
        ty_blame(
            ty_hint(ty_fail(TY_PRECONDITION_NOT_MET, "nothing is being recorded"),
                    "call ty.gradients inside a function of ty.jit or ty.program, or use ty.grad"),
            "gradients"));
  ty_lua_state *state = ty_lua_state_of(L);
  lua_State *outer = state->running;
  // What the user's own rules build may change from call to call, so then no statement matches.
  bool may_change = active->call && ty_trace_calls_scripts(&active->call->trace);
  ty_attr *attrs = TY_ATTRS(gradients, .state.pointer = state,
                            .call.i = may_change ? (int64_t)active->call->serial : 0);
  int count = (int)lua_rawlen(L, 2);
  ty_builder b;
  ty_lua_begin(L, &b);
  state->running = L;
  ty_apply(&b, &(ty_args){&gradients, read_operands(L, count, &b), count + 1, attrs});
  state->running = outer;
  b.has_idle_operand = false;
  if (active->call) ty_lua_mark_partial(active->call, b.status);
  return ty_lua_finish_several(L, &b, true, "gradients");
}

void ty_lua_open_gradients(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"gradients", l_gradients}, {0}});
}
