// Kernels on the structure of sparse values. Indices are checked once, where a value is made from
// a user's parts; every other kernel relies on that.
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/cpu/entry_lists.h"

static const int64_t *integers(const ty_tensor *x) { return x->data; }
static ty_tensor *values_of(const ty_tensor *s) { return ty_tensor_part(s, s->length - 1); }

static ty_status check_range(const char *noun, const ty_tensor *indices, int64_t first,
                             int64_t count, int64_t size) {
  for (int64_t i = first; i < first + count; i++) {
    int64_t index = integers(indices)[i];
    if (index >= 1 && index <= size) continue;
    ty_status error = ty_fail(TY_OUT_OF_RANGE, "%s %" PRId64 " at %s is outside 1..%" PRId64, noun,
                              index, ty_show_position(&indices->type, i).text, size);
    return index ? error : ty_hint(error, "indices count from 1; add 1 to data whose base is 0");
  }
  return TY_OK;
}

static ty_status assemble(const ty_call *call, ty_tensor *const *parts, int count) {
  ty_tensor kept[3] = {0};
  ty_status status = TY_OK;
  for (int i = 0; i < count && !status; i++)
    status = ty_make_contiguous(call->runtime, parts[i], &kept[i]);
  if (!status)
    status = ty_tensor_compose(call->runtime->heap, call->out[0],
                               (ty_tensor *[]){kept, kept + 1, kept + 2}, count);
  for (int i = 0; i < count; i++) ty_tensor_release(&kept[i]);
  return status;
}

static ty_status run_coo(ty_call *call) {
  const ty_type *type = &call->out[0]->type;
  int64_t count = call->in[1]->type.shape[0];
  for (int axis = 0; axis < type->rank; axis++)
    TY_TRY(check_range("index", call->in[0], axis * count, count, type->shape[axis]));
  return assemble(call, call->in, 2);
}

static ty_status run_csr(ty_call *call) {
  const int64_t *offsets = integers(call->in[0]), *shape = call->out[0]->type.shape;
  int64_t count = call->in[1]->type.shape[0];
  if (offsets[0] != 1)
    return ty_hint(TY_INVALID("the first offset must be 1, not %" PRId64, offsets[0]),
                   "offsets and columns count from 1");
  for (int64_t row = 0; row < shape[0]; row++)
    if (offsets[row + 1] < offsets[row])
      return TY_INVALID("offsets must not fall, but %" PRId64 " at [%" PRId64 "] follows %" PRId64,
                        offsets[row + 1], row + 2, offsets[row]);
  if (offsets[shape[0]] != count + 1)
    return TY_INVALID("the last offset must be %" PRId64
                      ", one more than the number of entries, not %" PRId64,
                      count + 1, offsets[shape[0]]);
  TY_TRY(check_range("column", call->in[1], 0, count, shape[1]));
  return assemble(call, call->in, 3);
}

static ty_status run_rows(ty_call *call) {
  TY_TRY(
      check_range("row", call->in[0], 0, call->in[0]->type.shape[0], call->out[0]->type.shape[0]));
  return assemble(call, call->in, 2);
}

static ty_status run_with_values(ty_call *call) {
  const ty_tensor *s = call->in[0];
  ty_tensor *parts[] = {ty_tensor_part(s, 0), ty_tensor_part(s, 1), NULL};
  parts[s->length - 1] = call->in[1];
  return assemble(call, parts, (int)s->length);
}

static ty_status give(const ty_call *call, const ty_tensor *part) {
  *call->out[0] = ty_tensor_share(part);
  return TY_OK;
}

static ty_status run_values(ty_call *call) { return give(call, values_of(call->in[0])); }
static ty_status run_first_part(ty_call *call) {
  return give(call, ty_tensor_part(call->in[0], 0));
}
static ty_status run_columns(ty_call *call) { return give(call, ty_tensor_part(call->in[0], 1)); }

static ty_status run_size(ty_call *call) {
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  *(int64_t *)call->out[0]->data = call->in[0]->type.shape[TY_ATTR(call, size, axis).i];
  return TY_OK;
}

// The indices on an axis, of all but the rows of a CSR matrix.
static const int64_t *stored_axis(const ty_tensor *s, int64_t axis) {
  if (s->type.kind == TY_CSR) return integers(ty_tensor_part(s, 1));
  return integers(ty_tensor_part(s, 0)) + axis * values_of(s)->type.shape[0];
}

static ty_status run_coordinates(ty_call *call) {
  const ty_tensor *s = call->in[0];
  ty_tensor *list = call->out[0];
  int64_t axis = TY_ATTR(call, sparse_coordinates, axis).i;
  if (s->type.kind == TY_CSR && !axis)
    return ty_expand_offsets(call->runtime->heap, ty_tensor_part(s, 0), list);
  list->buffer = ty_buffer_retain(ty_tensor_part(s, s->type.kind == TY_CSR)->buffer);
  list->data = (void *)stored_axis(s, axis);
  ty_tensor_set_contiguous_strides(list);
  return TY_OK;
}

static ty_status run_positions(ty_call *call) {
  const ty_tensor *s = call->in[0];
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  int64_t *positions = call->out[0]->data, count = call->out[0]->type.shape[0];
  if (s->type.kind == TY_CSR) ty_write_rows(ty_tensor_part(s, 0), positions);
  else memcpy(positions, stored_axis(s, 0), count * sizeof *positions);
  for (int axis = 1; axis < s->type.rank; axis++) {
    const int64_t *indices = stored_axis(s, axis);
    for (int64_t i = 0; i < count; i++)
      positions[i] = (positions[i] - 1) * s->type.shape[axis] + indices[i];
  }
  return TY_OK;
}

static ty_status new_integers(const ty_call *call, ty_tensor *x, int rank, const int64_t *shape) {
  x->type = ty_dense_type(TY_I64, rank, shape);
  TY_TRY(ty_check_extent(&x->type));
  return ty_tensor_allocate(call->runtime->heap, x);
}

static ty_status write_coo(const ty_call *call, ty_tensor *indices) {
  const ty_type *type = &call->out[0]->type;
  int64_t count = call->in[1]->type.shape[0];
  TY_TRY(new_integers(call, indices, 2, (int64_t[]){type->rank, count}));
  for (int64_t i = 0; i < count; i++) {
    int64_t rest = integers(call->in[1])[i] - 1;
    for (int axis = type->rank - 1; axis >= 0; rest /= type->shape[axis--])
      ((int64_t *)indices->data)[axis * count + i] = rest % type->shape[axis] + 1;
  }
  return assemble(call, (ty_tensor *[]){indices, call->in[2]}, 2);
}

static ty_status write_csr(const ty_call *call, ty_tensor *offsets, ty_tensor *columns) {
  const int64_t *shape = call->out[0]->type.shape, *positions = integers(call->in[1]);
  int64_t count = call->in[1]->type.shape[0];
  TY_TRY(new_integers(call, offsets, 1, (int64_t[]){shape[0] + 1}));
  TY_TRY(new_integers(call, columns, 1, &count));
  for (int64_t row = 0, i = 0; row <= shape[0]; row++) {
    ((int64_t *)offsets->data)[row] = i + 1;
    for (int64_t before = row * shape[1]; i < count && positions[i] - before <= shape[1]; i++)
      ((int64_t *)columns->data)[i] = positions[i] - before;
  }
  return assemble(call, (ty_tensor *[]){offsets, columns, call->in[2]}, 3);
}

// It takes any strides so that the first operand, which lends only its shape, is never copied. The
// positions come straight from one of the two kernels below, unless the program is from text.
static ty_status run_place(ty_call *call) {
  const ty_tensor *positions = call->in[1];
  int64_t count = positions->type.shape[0];
  bool is_usable = ty_tensor_is_contiguous(positions);
  for (int64_t i = 1; i < count && is_usable && TY_ATTR(call, sparse_place, csr).i; i++)
    is_usable = integers(positions)[i - 1] <= integers(positions)[i];
  if (!is_usable) return TY_INVALID("the positions must be contiguous, and for CSR in order");
  TY_TRY(check_range("position", positions, 0, count, ty_numel(&call->out[0]->type)));
  ty_tensor first = {0}, second = {0};
  ty_status status = TY_ATTR(call, sparse_place, csr).i ? write_csr(call, &first, &second)
                                                        : write_coo(call, &first);
  ty_tensor_release(&first);
  ty_tensor_release(&second);
  return status;
}

static ty_status run_support(ty_call *call) {
  const uint8_t *mask = call->in[0]->data;
  int64_t size = ty_numel(&call->in[0]->type), count = 0;
  for (int64_t i = 0; i < size; i++) count += mask[i] != 0;
  TY_TRY(new_integers(call, call->out[0], 1, &count));
  int64_t *next = call->out[0]->data;
  for (int64_t i = 0; i < size; i++)
    if (mask[i]) *next++ = i + 1;
  return TY_OK;
}

typedef struct entry {
  int64_t key, number;
} entry;

static int compare_keys(const void *a, const void *b) {
  int64_t x = ((const entry *)a)->key, y = ((const entry *)b)->key;
  return (x > y) - (x < y);
}

static bool rises(const int64_t *keys, int64_t count) {
  bool stalls = false;
  for (int64_t i = 1; i < count; i++) stalls |= keys[i] <= keys[i - 1];
  return !stalls;
}

static ty_status run_distinct(ty_call *call) {
  const int64_t *keys = integers(call->in[0]);
  int64_t count = call->in[0]->type.shape[0], distinct = 0, *slots = call->out[1]->data;
  if (rises(keys, count)) {
    for (int64_t i = 0; i < count; i++) slots[i] = i + 1;
    return ty_make_contiguous(call->runtime, call->in[0], call->out[0]);
  }
  entry *entries = ty_alloc_zeroed(count + 1, sizeof *entries);
  if (!entries) return ty_out_of_memory();
  bool is_sorted = true;
  for (int64_t i = 0; i < count; i++) {
    entries[i] = (entry){keys[i], i};
    is_sorted &= !i || keys[i - 1] <= keys[i];
  }
  if (!is_sorted) qsort(entries, count, sizeof *entries, compare_keys);
  for (int64_t i = 0; i < count; i++) {
    distinct += !i || entries[i].key != entries[i - 1].key;
    slots[entries[i].number] = distinct;
  }
  ty_free(entries);
  TY_TRY(new_integers(call, call->out[0], 1, &distinct));
  for (int64_t i = 0; i < count; i++) ((int64_t *)call->out[0]->data)[slots[i] - 1] = keys[i];
  return TY_OK;
}

const ty_kernel ty_cpu_sparse_kernels[] = {
    {TY_OP_sparse_coo, TY_DTYPE_BIT(TY_I64), .run = run_coo},
    {TY_OP_sparse_csr, TY_DTYPE_BIT(TY_I64), .run = run_csr},
    {TY_OP_sparse_rows, TY_DTYPE_BIT(TY_I64), .run = run_rows},
    {TY_OP_sparse_with_values, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_with_values},
    {TY_OP_sparse_values, TY_ALL_DTYPES, .run = run_values},
    {TY_OP_sparse_indices, TY_ALL_DTYPES, .run = run_first_part},
    {TY_OP_sparse_offsets, TY_ALL_DTYPES, .run = run_first_part},
    {TY_OP_sparse_columns, TY_ALL_DTYPES, .run = run_columns},
    {TY_OP_sparse_size, TY_ALL_DTYPES, .run = run_size},
    {TY_OP_sparse_coordinates, TY_ALL_DTYPES, .run = run_coordinates},
    {TY_OP_sparse_positions, TY_ALL_DTYPES, .run = run_positions},
    {TY_OP_sparse_place, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_place},
    {TY_OP_sparse_support, TY_DTYPE_BIT(TY_BOOL), .run = run_support},
    {TY_OP_sparse_distinct, TY_DTYPE_BIT(TY_I64), .run = run_distinct},
    {0},
};
