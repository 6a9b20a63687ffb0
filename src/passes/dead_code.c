// Removes the ops whose results nothing uses. Inputs stay, so that they may still be fed.
#include "src/passes/passes.h"

static bool is_dead(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return !(op->def->traits & TY_EFFECT) && !ty_op_is(op, "input");
}

ty_status ty_remove_dead_code(ty_context *context, ty_program *program) {
  for (ty_op *op = program->body.last, *previous; op; op = previous) {
    previous = op->previous;
    if (is_dead(op)) ty_op_erase(op);
  }
  return TY_OK;
}
