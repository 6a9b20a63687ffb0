// Undoes what lowering chose for one demand. Passes know nothing of layouts, and another cut or
// fetch needs other transfers, so a lowered program is made plain before it is compiled again.
#include "src/passes/passes.h"

static void make_plain(ty_value *const *values, int count) {
  for (int i = 0; i < count; i++) values[i]->tensor.type.layout = TY_PLAIN;
}

static ty_status remove_transfer(ty_op *op) {
  ty_value *source = op->in[0];
  const char *name = op->out[0]->name;
  ty_value_replace(op->out[0], source);
  ty_op_erase(op);
  return name ? ty_value_set_name(source, name) : TY_OK;
}

ty_status ty_unlower(ty_program *program) {
  for (ty_op *op = program->body.first, *next; op; op = next) {
    next = ty_op_following(op);
    op->kernel = NULL;
    make_plain(op->out, op->n_out);
    for (int i = 0; i < op->n_blocks; i++) make_plain(op->blocks[i]->args, op->blocks[i]->n_args);
    if (ty_op_is(op, "transfer")) TY_TRY(remove_transfer(op));
  }
  return TY_OK;
}
