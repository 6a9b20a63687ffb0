#include "src/grad/grad.h"

#include "src/ops/compose.h"

// What is known of each value that existed when the transform began.
typedef struct node {
  bool varies; // with one of `wrt`, through ops that pass gradients
  bool feeds;  // `y`, through any ops
  ty_value *adjoint;
} node;

// The new value of a variable is a fresh start: no gradient passes to what it was computed from.
static bool is_cut(const ty_op *op, int operand) { return operand == 1 && ty_op_is(op, "assign"); }

static void mark_varying(node *nodes, const ty_value *y) {
  for (const ty_op *op = y->block->first; op != y->def->next; op = op->next) {
    bool varies = false;
    for (int i = 0; i < op->n_in; i++) varies |= nodes[op->in[i]->id].varies && !is_cut(op, i);
    for (int i = 0; i < op->n_out && varies && !(op->def->traits & TY_FLAT); i++)
      nodes[op->out[i]->id].varies |= ty_is_float(ty_dtype_of(op->out[i]));
  }
}

static void propagate(ty_builder *b, node *nodes, const ty_op *op, int operand) {
  if (!op->def->grad) {
    ty_builder_fail(b, ty_error_place(ty_fail(TY_UNIMPLEMENTED, "it has no gradient"), op));
    return;
  }
  ty_value *x = op->in[operand], **sum = &nodes[x->id].adjoint, *dys[TY_MAX_RESULTS] = {0};
  for (int i = 0; i < op->n_out; i++) {
    dys[i] = nodes[op->out[i]->id].adjoint;
    if (!dys[i] && ty_is_float(ty_dtype_of(op->out[i]))) dys[i] = ty_filled_like(b, op->out[i], 0);
  }
  ty_grad g = {op->in, op->n_in, operand, op->attrs, op->out[0], dys[0], op->out, dys};
  ty_value *part = op->def->grad(b, &g);
  if (!part) return;
  part = ty_sum_like(b, part, x);
  *sum = *sum ? ADD(*sum, part) : part;
}

static void sweep(ty_builder *b, node *nodes, const ty_value *y) {
  ty_origin own = b->origin;
  for (const ty_op *op = y->def; op && !b->status; op = op->previous) {
    bool feeds = false, active = false;
    for (int i = 0; i < op->n_out; i++) {
      feeds |= nodes[op->out[i]->id].feeds;
      active |= nodes[op->out[i]->id].adjoint && !(op->def->traits & TY_FLAT);
    }
    b->origin = op->origin;
    b->origin.backward = true;
    for (int i = 0; i < op->n_in && feeds; i++) {
      if (is_cut(op, i)) continue;
      nodes[op->in[i]->id].feeds = true;
      if (active && nodes[op->in[i]->id].varies) propagate(b, nodes, op, i);
    }
  }
  b->origin = own;
}

static void check_operands(ty_builder *b, const ty_value *y, ty_value *const *wrt, int count) {
  if (ty_numel(ty_type_of(y)) != 1)
    ty_builder_fail(
        b, ty_hint(TY_INVALID("y must have one element, but it is %s", TY_SHOW(ty_type_of(y))),
                   "reduce it first, with sum or mean"));
  for (int i = -1; i < count; i++) {
    const ty_value *x = i < 0 ? y : wrt[i];
    if (!ty_is_float(ty_dtype_of(x)))
      TY_REFUSE(b, "only floats have gradients, and %s is %s", i < 0 ? "y" : "a value in wrt",
                TY_SHOW(ty_type_of(x)));
  }
}

void ty_gradients(ty_builder *b, ty_value *y, ty_value *const *wrt, int count,
                  ty_value **gradients) {
  if (!(y = ty_lift(b, y))) return;
  check_operands(b, y, wrt, count);
  node *nodes = ty_builder_alloc(b, b->recording->program->n_values * sizeof *nodes);
  if (!nodes) return;
  for (int i = 0; i < count; i++) nodes[wrt[i]->id].varies = true;
  mark_varying(nodes, y);
  nodes[y->id].feeds = true;
  if (nodes[y->id].varies) nodes[y->id].adjoint = ty_filled_like(b, y, 1);
  sweep(b, nodes, y);
  for (int i = 0; i < count; i++) {
    const node *x = &nodes[wrt[i]->id];
    gradients[i] = x->adjoint || !x->feeds ? x->adjoint : ty_filled_like(b, wrt[i], 0);
  }
}

ty_value *ty_first_version(ty_builder *b, ty_variable *variable) {
  ty_value *version = ty_read_variable(b, variable);
  while (version && ty_op_is(version->def, "assign")) version = version->def->in[0];
  return version;
}
