// Moves out of a loop what is the same in every turn. The loop may take no turn at all, so only
// ops that cannot fail move.
#include "src/passes/passes.h"

static bool is_invariant(const ty_op *loop, const ty_value *value) {
  return value->def ? ty_op_is(value->def, TY_OP_constant) : value->index >= loop->n_out;
}

// A loop makes what it captures contiguous, which would write out the whole of an `expand`.
static bool should_move(const ty_op *loop, const ty_op *op) {
  if (!op->n_in || !op->n_out || ty_op_is(op, TY_OP_expand)) return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_invariant(loop, op->in[i])) return false;
  return !ty_op_is(op, TY_OP_size) &&
         !ty_may_fail(op); // a block must know its sizes when it is bound
}

static ty_status move_out(ty_op *loop, int block, ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    ty_value *outer = op->in[i]->def ? ty_copy_constant(op->in[i], loop->block, loop)
                                     : loop->in[op->in[i]->index];
    if (!outer) return ty_out_of_memory();
    ty_op_set_operand(op, i, outer);
  }
  ty_op_move(op, loop->block, loop);
  for (int i = 0; i < op->n_out; i++) {
    ty_value *inner = ty_capture(loop, block, op->out[i]);
    if (!inner) return ty_out_of_memory();
    ty_value_replace(op->out[i], inner);
    ty_op_set_operand(loop, inner->index, op->out[i]);
  }
  return TY_OK;
}

ty_status ty_hoist(ty_context *context, ty_block *block) {
  for (ty_op *loop = block->first; loop; loop = loop->next)
    for (int i = 0; loop->n_blocks && i < 2 && ty_op_is(loop, TY_OP_while); i++)
      for (ty_op *op = loop->blocks[i]->first, *next; op; op = next) {
        next = op->next;
        if (should_move(loop, op)) TY_TRY(move_out(loop, i, op));
      }
  return TY_OK;
}
