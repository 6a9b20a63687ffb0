#include "src/ir/facts.h"

double ty_flops(const ty_op_def *def, const ty_call *call) {
  if (def->flops) return def->flops(call);
  if (def->copies || def->traits & TY_ANY_KIND) return 0;
  double largest = 0;
  for (int i = 0; i < call->n_in; i++) largest = TY_MAX(largest, ty_elements(call->in[i]));
  for (int i = 0; i < call->n_out; i++) largest = TY_MAX(largest, ty_elements(call->out[i]));
  return largest;
}

bool ty_may_fail(const ty_op *op) {
  if (op->def->may_fail) return op->def->may_fail(op);
  return !(op->def->traits & TY_ELEMENTWISE) || !ty_operands_broadcast(op, 0);
}

ty_engine_use ty_engine_use_of(const ty_op *op) {
  if (op->def->engine) return op->def->engine(op);
  return op->def->traits & TY_ELEMENTWISE ? TY_OFFERED : TY_NOT_OFFERED;
}

double ty_no_flops(const ty_call *call) { return 0; }

bool ty_never_fails(const ty_op *op) { return false; }

bool ty_fails_by_shapes(const ty_op *op) {
  for (int i = 0; i < op->n_in; i++)
    if (!ty_type_is_static(ty_type_of(op->in[i]))) return true;
  return !ty_type_is_static(ty_type_of(op->out[0]));
}

ty_engine_use ty_offered(const ty_op *op) { return TY_OFFERED; }
ty_engine_use ty_offered_guarded(const ty_op *op) { return TY_OFFERED_GUARDED; }

static bool surely_broadcasts(const ty_type *from, const ty_type *to, int skipped) {
  for (int back = skipped + 1; back <= from->rank; back++) {
    int64_t size = from->shape[from->rank - back];
    if (size != 1 && (back > to->rank || size != to->shape[to->rank - back])) return false;
  }
  return true;
}

bool ty_operands_broadcast(const ty_op *op, int skipped) {
  for (int i = 0; i < op->n_in; i++)
    if (!surely_broadcasts(ty_type_of(op->in[i]), ty_type_of(op->out[0]), skipped)) return false;
  return true;
}
