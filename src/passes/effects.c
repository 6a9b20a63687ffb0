// Why an op may be needed though its results are not.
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
