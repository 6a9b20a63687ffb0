// Makes what a branch or a loop uses from outside an operand of the op, and an argument of its
// blocks. Each block is then a program of its own, for the other passes and for binding.
#include "src/passes/passes.h"

ty_value *ty_copy_constant(const ty_value *constant, ty_block *block, ty_op *before) {
  const ty_op *op = constant->def;
  ty_op *copy = ty_op_insert(block, before, &(ty_args){op->def, NULL, 0, op->attrs},
                             ty_type_of(constant), 1, &op->origin);
  return copy ? copy->out[0] : NULL;
}

// Returns `n_in` if the value is not an operand. Either the operands or the uses may be very many,
// so this searches both lists together until one ends.
static int find_operand(const ty_op *op, int first, const ty_value *value) {
  const ty_use *use = value->uses;
  for (int at = first; at < op->n_in && use; at++, use = use->next) {
    if (op->in[at] == value) return at;
    if (use->op == op && ty_use_index(use) >= first) return ty_use_index(use);
  }
  return op->n_in;
}

// A constant is copied instead, so that the block can be planned with its value.
ty_value *ty_capture(ty_op *op, int block, ty_value *outer) {
  if (ty_op_is(outer->def, TY_OP_constant))
    return ty_copy_constant(outer, op->blocks[block], op->blocks[block]->first);
  int at = find_operand(op, ty_op_is(op, TY_OP_if) ? 1 : op->n_out, outer);
  if (at == op->n_in &&
      !(ty_op_add_operand(op, outer) && ty_block_add_arg(op->blocks[0], ty_type_of(outer)) &&
        ty_block_add_arg(op->blocks[1], ty_type_of(outer))))
    return NULL;
  return op->blocks[block]->args[at - (op->n_in - op->blocks[block]->n_args)];
}

// The blocks inside it are closed already.
static ty_status close_op(ty_op *op) {
  for (int block = 0; block < op->n_blocks; block++)
    for (ty_op *inner = op->blocks[block]->first; inner; inner = inner->next)
      for (int i = 0; i < inner->n_in; i++) {
        if (inner->in[i]->block == inner->block) continue;
        ty_value *local = ty_capture(op, block, inner->in[i]);
        if (!local) return ty_out_of_memory();
        ty_op_set_operand(inner, i, local);
      }
  return TY_OK;
}

ty_status ty_close_blocks(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next)
    if (ty_is_control(op)) TY_TRY(close_op(op));
  return TY_OK;
}
