// Kernels that only move elements.
#include "src/runtime/ranges.h"
#include "src/runtime/span.h"

// For a reshape that cannot be a view.
static ty_status run_reshape(ty_call *call) {
  ty_tensor to = {.type = call->in[0]->type, .data = call->out[0]->data};
  ty_tensor_set_contiguous_strides(&to);
  ty_copy(call->runtime, &to, call->in[0]);
  return TY_OK;
}

// The result of a `concat` is cut into slabs: a range of the axis `cut`, and one position of each
// axis before it.
typedef struct joining {
  const ty_call *call;
  ty_runtime runtime;
  int axis, cut;
} joining;

static void narrow(ty_tensor *x, int axis, int64_t first, int64_t count) {
  x->data = (char *)x->data + first * x->strides[axis] * ty_dtype_size(x->type.dtype);
  x->type.shape[axis] = count;
}

static void join_slab(const joining *j, int64_t outer, ty_span range) {
  const ty_call *call = j->call;
  for (int64_t i = 0, at = 0; i < call->n_in; at += call->in[i++]->type.shape[j->axis]) {
    const int64_t *shape = call->in[i]->type.shape, before = j->cut == j->axis ? at : 0;
    ty_span part = {TY_MAX(range.begin - before, 0), TY_MIN(range.end - before, shape[j->cut])};
    if (part.begin >= part.end || !shape[j->axis]) continue;
    if (i == 0 && call->in[0]->data == call->out[0]->data) continue;
    ty_tensor ends[] = {*call->out[0], *call->in[i]};
    narrow(ends, j->axis, at, shape[j->axis]);
    for (ty_tensor *x = ends; x < ends + 2; x++) {
      narrow(x, j->cut, part.begin, part.end - part.begin);
      for (int64_t axis = j->cut - 1, rest = outer; axis >= 0; rest /= shape[axis--])
        narrow(x, (int)axis, rest % shape[axis], 1);
    }
    ty_copy(&j->runtime, &ends[0], &ends[1]);
  }
}

static void join_slabs(void *arg, int64_t begin, int64_t end, int worker) {
  const joining *j = arg;
  for (int64_t size = j->call->out[0]->type.shape[j->cut], count; begin < end; begin += count) {
    count = TY_MIN(end - begin, size - begin % size);
    join_slab(j, begin / size, (ty_span){begin % size, begin % size + count});
  }
}

// A slab is written by one thread while it is in the cache, however short or many the operands are.
static ty_status run_concat(ty_call *call) {
  enum { SLAB = 1 << 15, LEAST_SHARE = 1 << 8 }; // elements in all, and for each operand
  const ty_type *type = &call->out[0]->type;
  int64_t count = ty_numel(type), slab = TY_MAX(SLAB, (int64_t)call->n_in * LEAST_SHARE);
  if (!count) return TY_OK;
  joining j = {call, *call->runtime, (int)TY_ATTR(call, concat, axis).i};
  while (j.cut < j.axis && ty_size_product(type, j.cut + 1, type->rank) > slab) j.cut++;
  int64_t inner = ty_size_product(type, j.cut + 1, type->rank);
  if (type->place || inner > slab || call->in[0]->data == call->out[0]->data) {
    j.cut = 0;
    join_slab(&j, 0, (ty_span){0, type->shape[0]});
    return TY_OK;
  }
  j.runtime.threads = 1;
  ty_parallel(call->runtime->threads, count / inner, slab / inner, join_slabs, &j);
  return TY_OK;
}

static ty_status run_put_slice(ty_call *call) {
  ty_copy_unwritten(call, call->out[0]);
  ty_tensor part = ty_ranges_of(call, call->out[0]);
  ty_copy(call->runtime, &part, call->in[1]);
  return TY_OK;
}

static ty_status run_size(ty_call *call) {
  *(int64_t *)call->out[0]->data = call->in[0]->type.shape[TY_ATTR(call, size, axis).i];
  return TY_OK;
}

static ty_status run_transfer(ty_call *call) {
  return ty_transfer(call->runtime, call->out[0], call->in[0]);
}

enum { ANYWHERE = TY_KERNEL_STRIDED | TY_KERNEL_PORTABLE };

const ty_kernel ty_cpu_copy_kernels[] = {
    {TY_OP_transfer, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_reshape},
    {TY_OP_reshape, TY_ALL_DTYPES, ANYWHERE, .run = run_reshape,
     .host_operands = TY_FROM_OPERAND(1)},
    {TY_OP_concat, TY_ALL_DTYPES, ANYWHERE, .run = run_concat, .writes = TY_WRITES_TAIL},
    {TY_OP_put_slice, TY_ALL_DTYPES, ANYWHERE, .run = run_put_slice,
     .host_operands = TY_FROM_OPERAND(TY_FIRST_RANGE), .writes = TY_WRITES_RANGES},
    {TY_OP_size, TY_ALL_DTYPES, ANYWHERE, .run = run_size, .host_results = 1},
    {TY_OP_move, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {TY_OP_transfer_to, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {0},
};
