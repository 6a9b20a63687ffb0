// Removes the ops whose results nothing uses. Inputs stay, so that they may still be fed.
#include "src/passes/passes.h"

static bool has_effect(const ty_op *op) {
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_op *inner = op->blocks[i]->first; inner->next; inner = inner->next)
      if (has_effect(inner)) return true;
  return op->def->traits & TY_EFFECT;
}

static bool is_dead(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return !has_effect(op) && !ty_op_is(op, "input");
}

ty_status ty_remove_dead_code(ty_context *context, ty_block *block) {
  for (ty_op *op = block->last, *previous; op; op = previous) {
    previous = op->previous;
    if (is_dead(op)) ty_op_erase(op);
  }
  return TY_OK;
}
