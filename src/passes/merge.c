// Common subexpression elimination. The op that remains keeps the origins of all that were merged.
#include "src/passes/passes.h"

// The bytes that tell one attribute from another of its type.
static const void *attr_bytes(ty_param_type type, const ty_attr *attr, size_t *size) {
  if (ty_is_list(type)) {
    *size = attr->ints.count * sizeof(int64_t);
    return attr->ints.at;
  }
  switch (type) {
  case TY_PARAM_STRING: *size = strlen(attr->string); return attr->string;
  case TY_PARAM_DATA:
    if (attr->tensor->type.kind != TY_DENSE || ty_numel(&attr->tensor->type) != 1) break;
    *size = ty_dtype_size(attr->tensor->type.dtype);
    return attr->tensor->data;
  default: break;
  }
  *size = sizeof attr->i;
  return attr;
}

static uint64_t hash_op(const ty_op *op) {
  uint64_t hash = ty_hash_bytes(ty_key(op->def), op->in, op->n_in * sizeof *op->in);
  const ty_attr *attr = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    size_t size;
    const void *bytes = attr_bytes(param->type, attr++, &size);
    hash = ty_hash_bytes(hash, bytes, size);
  }
  return hash;
}

bool ty_same_attrs(const ty_op *a, const ty_op *b) {
  int index = 0;
  for (const ty_param *param = a->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    size_t a_size, b_size;
    const void *a_bytes = attr_bytes(param->type, &a->attrs[index], &a_size);
    const void *b_bytes = attr_bytes(param->type, &b->attrs[index++], &b_size);
    if (a_size != b_size || memcmp(a_bytes, b_bytes, a_size) != 0) return false;
  }
  return true;
}

static bool same_op(const void *value, const void *wanted) {
  const ty_op *a = value, *b = wanted;
  return a->def == b->def && a->n_in == b->n_in &&
         memcmp(a->in, b->in, a->n_in * sizeof *a->in) == 0 &&
         ty_types_agree(ty_type_of(a->out[0]), ty_type_of(b->out[0])) && ty_same_attrs(a, b);
}

static ty_status merge(ty_map *seen, ty_op *op) {
  uint64_t hash = hash_op(op);
  ty_op *first = ty_map_find(seen, hash, same_op, op);
  if (!first) return ty_map_add(seen, hash, op) ? TY_OK : ty_out_of_memory();
  for (int i = 0; i < op->n_out; i++) ty_value_replace(op->out[i], first->out[i]);
  ty_status status = ty_op_merge_origin(first, op);
  ty_op_erase(op);
  return status;
}

ty_status ty_merge_equal_ops(ty_context *context, ty_block *block) {
  ty_map seen = {0};
  ty_status status = TY_OK;
  for (ty_op *op = block->first, *next; op && !status; op = next) {
    next = op->next;
    if (!(op->def->traits & (TY_UNIQUE | TY_EFFECT)) && !ty_has_kept_name(op))
      status = merge(&seen, op);
  }
  ty_map_free(&seen);
  return status;
}

// Takes each run-time size from the first value that has it, so that equal sizes can be merged, and
// no tensor is kept alive only to be measured.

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

// Measuring its result would keep it out of a recognised op, or make it a result of its group.
static bool may_dissolve(const ty_op *op) {
  return op->def->traits & TY_ELEMENTWISE || ty_op_is(op, TY_OP_matmul) ||
         ty_op_is(op, TY_OP_softmax);
}

ty_status ty_share_sizes(ty_context *context, ty_block *block) {
  ty_map sources = {0};
  bool noted = true;
  for (int i = 0; i < block->n_args; i++) noted &= note_symbols(&sources, block->args[i]);
  for (ty_op *op = block->first; op && noted; op = op->next) {
    if (ty_op_is(op, TY_OP_size)) {
      redirect(&sources, op);
      noted &= note_symbols(&sources, op->in[0]);
    }
    for (int i = 0; i < op->n_out && !may_dissolve(op); i++)
      if (op->out[i]->uses) noted &= note_symbols(&sources, op->out[i]);
  }
  ty_map_free(&sources);
  return noted ? TY_OK : ty_out_of_memory();
}
