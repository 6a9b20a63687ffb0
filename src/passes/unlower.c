// Undoes fusion and lowering. Passes know nothing of groups and layouts, and another cut or fetch
// needs other ones, so a compiled program is made plain before it is compiled again.
#include "src/passes/passes.h"

static void make_plain(ty_value *const *values, int count) {
  for (int i = 0; i < count; i++) values[i]->tensor.type.layout = TY_PLAIN;
}

ty_status ty_replace_op(ty_op *op, ty_value *value) {
  const char *name = op->out[0]->name;
  ty_value_replace(op->out[0], value);
  ty_op_erase(op);
  return name ? ty_value_set_name(value, name) : TY_OK;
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

// Files of format 1 may have a `store` with two operands, which adds values to rows.
static ty_status add_rows_before(ty_op *store) {
  ty_block *block = store->block;
  ty_op *first_store = store;
  while (ty_op_is(first_store->previous, TY_OP_store)) first_store = first_store->previous;
  ty_type type = ty_op_variable(store)->value.type;
  type.place = TY_CPU;
  ty_op *old = block->first;
  while (old && !(ty_op_is(old, TY_OP_variable) && ty_op_variable(old) == ty_op_variable(store)))
    old = old->next;
  ty_args reading = {ty_op_def_of(TY_OP_variable), NULL, 0, store->attrs};
  if (!old) old = ty_op_insert(block, first_store, &reading, &type, 1, &store->origin);
  if (!old) return ty_out_of_memory();
  ty_args adding = {ty_op_def_of(TY_OP_index_add),
                    (ty_value *[]){old->out[0], store->in[0], store->in[1]}, 3,
                    TY_ATTRS(index_add, .base.i = 1)};
  ty_op *sum = ty_op_insert(block, first_store, &adding, &type, 1, &store->origin);
  if (!sum || !ty_op_insert(block, store, &(ty_args){store->def, sum->out, 1, store->attrs}, NULL,
                            0, &store->origin))
    return ty_out_of_memory();
  ty_op_erase(store);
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
    op->kernel = NULL;
    op->falls_back = false;
    make_plain(op->out, op->n_out);
    for (int i = 0; i < op->n_blocks; i++) make_plain(op->blocks[i]->args, op->blocks[i]->n_args);
    if (ty_op_is(op, TY_OP_transfer) || ty_op_is(op, TY_OP_transfer_to))
      TY_TRY(ty_replace_op(op, op->in[0]));
    else if (ty_op_is(op, TY_OP_store) && op->n_in == 2) TY_TRY(add_rows_before(op));
  }
  return TY_OK;
}
