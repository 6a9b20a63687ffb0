// The gradient rule of custom ops, which calls Lua in the middle of the backward sweep.
#include "src/lua/program/custom.h"

static int push_arguments(lua_State *L, const void *grad) {
  const ty_grad *g = grad;
  luaL_checkstack(L, g->n_in + LUA_MINSTACK, "too many inputs");
  ty_lua_hold_node(ty_lua_new_tensor(L), g->dy);
  ty_lua_hold_node(ty_lua_new_tensor(L), g->y);
  for (int i = 0; i < g->n_in; i++) ty_lua_hold_node(ty_lua_new_tensor(L), g->in[i]);
  return g->n_in + 2;
}

// The ops after `last` become the gradient of the builder's origin. The line in the user's `grad`
// that made each stays, as a second origin.
static void adopt_ops(ty_builder *b, int64_t last) {
  ty_program *program = b->recording->program;
  ty_op *forward = ty_program_op(program, b->origin.op_id);
  for (int64_t id = last + 1; id <= (int64_t)program->ops.count; id++) {
    ty_op *op = ty_program_op(program, id);
    if (!op || op->origin.op_id <= last) continue;
    const ty_origin *inner = op->origin.next ? op->origin.next : &op->origin;
    ty_origin *own = ty_arena_copy(&program->arena, inner, sizeof *own);
    if (own) {
      own->op_id = b->origin.op_id;
      own->next = NULL;
    } else {
      ty_builder_fail(b, ty_out_of_memory());
    }
    op->origin = b->origin;
    op->origin.next = own;
    if (forward) {
      op->next_derived = forward->next_derived;
      forward->next_derived = op;
    }
  }
}

static void call_grad(ty_builder *b, const ty_grad *g) {
  const ty_custom *custom = TY_ATTR(g, custom, self).pointer;
  lua_State *L = custom->state->running;
  ty_recording *r = b->recording;
  ty_grad lifted = *g;
  lifted.dy = ty_lift(b, g->dy);
  if (!lifted.dy) return;
  const ty_block *block = r->block;
  int64_t last = (int64_t)r->program->ops.count;
  ty_reopened forward = {g->y->block, r->reopened};
  r->reopened = &forward;
  ty_status status = ty_custom_call(L, custom, TY_CUSTOM_GRAD, push_arguments, &lifted);
  ty_builder_fail(b, status);
  if (r->block != block)
    ty_builder_fail(
        b, ty_fail(TY_PRECONDITION_NOT_MET, "grad ended in another block than it began in"));
  b->sees_all = false;
  for (int i = 0; i < g->n_in && !b->status; i++) {
    lua_rawgeti(L, -1, i + 1);
    if (lua_toboolean(L, -1)) g->dx[i] = ty_lift(b, ty_lua_operand(L, -1, b, "each"));
    lua_pop(L, 1);
  }
  b->sees_all = true;
  r->reopened = forward.outer;
  if (!status) lua_pop(L, 1);
  adopt_ops(b, last);
}

// Without the check, the sweep would take a result of another shape for a broadcast, and sum it.
static ty_value *fitted(ty_builder *b, ty_value *gradient, ty_value *x, int index) {
  const ty_type *given = ty_type_of(gradient), *wanted = ty_type_of(x);
  if (!ty_types_agree(given, wanted))
    return TY_REFUSE(b, "result %d of grad is %s, but that input is %s", index + 1, TY_SHOW(given),
                     TY_SHOW(wanted));
  if (given->kind != TY_DENSE || ty_same_type(given, wanted)) return gradient;
  return ty_check_shape(b, gradient, ty_sizes_of(b, x));
}

void ty_custom_grad(ty_builder *b, const ty_grad *g) {
  call_grad(b, g);
  for (int i = 0; i < g->n_in && !b->status; i++)
    if (g->dx[i]) DX(i, fitted(b, g->dx[i], g->in[i], i));
  if (b->status && ty_error_is_open(ty_error_locate(b->status, g->y->def)))
    b->status->backward = true;
}
