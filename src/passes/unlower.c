// Undoes fusion and lowering. Passes know nothing of groups and layouts, and another cut or fetch
// needs other ones, so a compiled program is made plain before it is compiled again.
#include "src/passes/passes.h"

static void make_plain(ty_value *const *values, int count) {
  for (int i = 0; i < count; i++) values[i]->tensor.type.layout = TY_PLAIN;
}

ty_status ty_remove_transfer(ty_op *op) {
  ty_value *source = op->in[0];
  const char *name = op->out[0]->name;
  ty_value_replace(op->out[0], source);
  ty_op_erase(op);
  return name ? ty_value_set_name(source, name) : TY_OK;
}

static ty_status inline_group(ty_op *fused) {
  ty_block *block = fused->blocks[0];
  ty_op *yield = block->last;
  for (int i = 0; i < block->n_args; i++) ty_value_replace(block->args[i], fused->in[i]);
  while (block->first != yield) {
    for (int i = 0; i < block->first->n_out; i++) block->first->out[i]->name = NULL;
    ty_op_move(block->first, fused->block, fused);
  }
  for (int i = 0; i < fused->n_out; i++) {
    const char *name = fused->out[i]->name;
    fused->out[i]->name = NULL;
    ty_value_replace(fused->out[i], yield->in[i]);
    if (name) TY_TRY(ty_value_set_name(yield->in[i], name));
  }
  ty_op_erase(fused);
  return TY_OK;
}

ty_status ty_unlower(ty_program *program) {
  for (ty_op *op = program->body.first, *next; op; op = next) {
    next = ty_op_following(op);
    if (op->n_blocks && !ty_is_control(op)) {
      if (!next->next) next = op->next;
      TY_TRY(inline_group(op));
      continue;
    }
    op->kernel = NULL, op->falls_back = false;
    make_plain(op->out, op->n_out);
    for (int i = 0; i < op->n_blocks; i++) make_plain(op->blocks[i]->args, op->blocks[i]->n_args);
    if (ty_op_is(op, TY_OP_transfer) || ty_op_is(op, TY_OP_transfer_to))
      TY_TRY(ty_remove_transfer(op));
  }
  return ty_run_pass(ty_widen_halves, NULL, &program->body);
}
