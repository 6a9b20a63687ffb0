// Takes each run-time size from the first value that has it, so that equal sizes can be merged, and
// no tensor is kept alive only to be measured.
#include "src/passes/passes.h"

static bool note_symbols(ty_map *sources, ty_value *value) {
  const ty_type *type = ty_type_of(value);
  for (int axis = 0; axis < type->rank && type->kind == TY_DENSE; axis++)
    if (ty_is_symbol(type->shape[axis]) && !ty_map_get(sources, type->shape[axis]) &&
        !ty_map_set(sources, type->shape[axis], value))
      return false;
  return true;
}

static void redirect(const ty_map *sources, ty_op *size) {
  int64_t symbol = ty_type_of(size->out[0])->holds, axis = 0;
  ty_value *first = ty_map_get(sources, symbol);
  if (!first) return;
  while (ty_type_of(first)->shape[axis] != symbol) axis++;
  ty_op_set_operand(size, 0, first);
  TY_SET_ATTR(size, size, axis).i = axis;
}

ty_status ty_share_sizes(ty_context *context, ty_block *block) {
  ty_map sources = {0};
  bool noted = true;
  for (int i = 0; i < block->n_args; i++) noted &= note_symbols(&sources, block->args[i]);
  for (ty_op *op = block->first; op && noted; op = op->next) {
    if (ty_op_is(op, TY_OP_size)) redirect(&sources, op);
    for (int i = 0; i < op->n_out; i++)
      if (op->out[i]->uses) noted &= note_symbols(&sources, op->out[i]);
  }
  ty_map_free(&sources);
  return noted ? TY_OK : ty_out_of_memory();
}
