// What an op may do besides giving its results: be needed regardless, or fail.
#include "src/passes/passes.h"

static bool has_trait(const ty_op *op, unsigned trait) {
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_op *inner = op->blocks[i]->first; inner->next; inner = inner->next)
      if (has_trait(inner, trait)) return true;
  return op->def->traits & trait;
}

bool ty_has_effect(const ty_op *op) { return has_trait(op, TY_EFFECT); }
bool ty_has_collective(const ty_op *op) { return has_trait(op, TY_COLLECTIVE); }

bool ty_keeps_name(const ty_value *result) {
  const ty_op *op = result->def;
  if (!result->name || !op->block->program->keeps_names || op->block->owner) return false;
  return ty_is_pin(op) || ty_op_is(op, TY_OP_variable) || ty_type_of(result)->kind != TY_DENSE;
}

bool ty_has_kept_name(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (ty_keeps_name(op->out[i])) return true;
  return false;
}

// Inputs stay, so that they may still be fed.
bool ty_is_dead(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return !ty_has_effect(op) && !ty_op_is(op, TY_OP_input) && !ty_has_kept_name(op);
}

// Leaves out the last `skipped` axes of both.
static bool surely_broadcasts(const ty_type *from, const ty_type *to, int skipped) {
  for (int back = skipped + 1; back <= from->rank; back++) {
    int64_t size = from->shape[from->rank - back];
    if (size != 1 && (back > to->rank || size != to->shape[to->rank - back])) return false;
  }
  return true;
}

static bool divides_by_unknown(const ty_op *op) {
  if (ty_is_float(ty_type_of(op->out[0])->dtype) ||
      !(ty_op_is(op, TY_OP_idiv) || ty_op_is(op, TY_OP_mod)))
    return false;
  const ty_tensor *divisor = &op->in[1]->tensor;
  return !divisor->data || ty_numel(&divisor->type) != 1 ||
         ty_load_integer(divisor->type.dtype, divisor->data) == 0;
}

static bool operands_broadcast(const ty_op *op, int skipped) {
  for (int i = 0; i < op->n_in; i++)
    if (!surely_broadcasts(ty_type_of(op->in[i]), ty_type_of(op->out[0]), skipped)) return false;
  return true;
}

static bool is_among(const ty_op *op, const ty_op_id *ids) {
  while (*ids && !ty_op_is(op, *ids)) ids++;
  return *ids != 0;
}

static bool has_static_types(const ty_op *op) {
  for (int i = 0; i < op->n_in; i++)
    if (!ty_type_is_static(ty_type_of(op->in[i]))) return false;
  return ty_type_is_static(ty_type_of(op->out[0]));
}

bool ty_may_fail(const ty_op *op) {
  static const ty_op_id never[] = {TY_OP_constant,    TY_OP_variable, TY_OP_input,  TY_OP_size,
                                   TY_OP_permute,     TY_OP_identity, TY_OP_detach, TY_OP_softmax,
                                   TY_OP_log_softmax, TY_OP_sum,      TY_OP_prod,   0};
  // With every size known, inference has already seen all that these could object to.
  static const ty_op_id by_shapes[] = {
      TY_OP_reshape,  TY_OP_expand, TY_OP_sum_to,     TY_OP_max,       TY_OP_min,
      TY_OP_convolve, TY_OP_concat, TY_OP_layer_norm, TY_OP_attention, 0};
  if (op->def->traits & TY_ELEMENTWISE) return divides_by_unknown(op) || !operands_broadcast(op, 0);
  if (ty_op_is(op, TY_OP_matmul)) {
    const ty_type *a = ty_type_of(op->in[0]), *b = ty_type_of(op->in[1]);
    return a->shape[a->rank - 1] != b->shape[b->rank - 2] || !operands_broadcast(op, 2);
  }
  return !is_among(op, never) && !(is_among(op, by_shapes) && has_static_types(op));
}
