// Kernels that read or write at positions given by a tensor.
// Operands: the tensor, i64 indices and, for writes, values. Attributes: axis, base.
#include "kernels/cpu/compensated.h"
#include "src/runtime/faults.h"
#include "src/runtime/loops.h"

typedef struct job {
  const ty_call *call;
  const int64_t *indices;
  int64_t base, size, count, inner, item; // `size` and `count`: along the axis, and of the indices
  ty_loop add;
  ty_buffer *excesses; // laid out as the result, if its sums are long
} job;

static ty_status start(const ty_call *call, job *j) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, take, axis).i;
  *j = (job){call,
             call->in[1]->data,
             TY_ATTR(call, take, base).i,
             type->shape[axis],
             ty_numel(&call->in[1]->type),
             ty_size_product(type, axis + 1, type->rank),
             ty_dtype_size(type->dtype),
             NULL};
  return ty_check_indices(call);
}

static ty_status new_zeros(const job *j, int64_t bytes, ty_buffer **zeros) {
  TY_TRY(ty_buffer_new(j->call->runtime->heap, bytes, zeros));
  memset((*zeros)->data, 0, bytes);
  return TY_OK;
}

// Makes the excesses if some index comes so often that a plain sum would drift.
static ty_status prepare_long_sums(job *j) {
  ty_buffer *tally;
  TY_TRY(new_zeros(j, j->size, &tally));
  uint8_t *times = tally->data;
  int64_t i = 0;
  while (i < j->count && times[j->indices[i] - j->base]++ < TY_MOST_PLAIN_TERMS) i++;
  ty_buffer_release(tally);
  return i < j->count ? new_zeros(j, ty_bytes(&j->call->out[0]->type), &j->excesses) : TY_OK;
}

// No sum has more than `most_terms`. An update in place must not fail, and comes with short sums.
static ty_status start_adding(const ty_call *call, job *j, int64_t most_terms) {
  ty_dtype dtype = call->in[0]->type.dtype;
  TY_TRY(start(call, j));
  if (most_terms > TY_MOST_PLAIN_TERMS && ty_is_float(dtype) && call->out[0] != call->in[0] &&
      ty_numel(&call->in[2]->type))
    TY_TRY(prepare_long_sums(j));
  j->add = ty_loop_at(call->runtime->isa, ty_loop_find("add", dtype, dtype))->run;
  if (call->out[0] != call->in[0]) ty_copy(call->runtime, call->out[0], call->in[0]);
  return TY_OK;
}

#define ADD_COMPENSATED(number)                                                                    \
  for (int64_t i = 0; i < count; i++)                                                              \
  ty_add_##number((number *)to + i, (number *)excess + i, ((const number *)from)[i])

// Adds `count` values to the result, from `offset` bytes on.
static void add_at(const job *j, int64_t offset, const void *from, int64_t count) {
  void *to = (char *)j->call->out[0]->data + offset;
  if (!j->excesses) {
    j->add(to, (const void *[]){to, from}, 0, count);
    return;
  }
  void *excess = (char *)j->excesses->data + offset;
  if (j->item == sizeof(float)) ADD_COMPENSATED(float);
  else ADD_COMPENSATED(double);
}

// Where slice number `i` of the taken tensor lies in the whole, in bytes.
static int64_t slice_offset(const job *j, int64_t i) {
  return (i / j->count * j->size + j->indices[i % j->count] - j->base) * j->inner * j->item;
}

static void take_slices(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t bytes = j->inner * j->item;
  for (int64_t i = begin; i < end; i++)
    memcpy((char *)j->call->out[0]->data + i * bytes,
           (const char *)j->call->in[0]->data + slice_offset(j, i), bytes);
}

static ty_status run_take(ty_call *call) {
  job j;
  TY_TRY(start(call, &j));
  if (j.inner)
    ty_parallel(call->runtime->threads, ty_numel(&call->out[0]->type) / j.inner,
                ty_grain(j.inner + 8), take_slices, &j);
  return TY_OK;
}

#define ADD_ELEMENTS(number)                                                                       \
  for (int64_t i = 0; i < j->count; i++) {                                                         \
    int64_t at = j->indices[i] - j->base;                                                          \
    if (excesses)                                                                                  \
      ty_add_##number((number *)to + at, (number *)excesses + at, ((const number *)from)[i]);      \
    else ((number *)to)[at] += ((const number *)from)[i];                                          \
  }

// Into a vector, where a call of the loop for each element would cost more than its work.
static void add_elements(const job *j, void *to, const void *from) {
  void *excesses = j->excesses ? j->excesses->data : NULL;
  if (j->item == sizeof(float)) {
    ADD_ELEMENTS(float)
  } else {
    ADD_ELEMENTS(double)
  }
}

static ty_status run_index_add(ty_call *call) {
  job j;
  TY_TRY(start_adding(call, &j, ty_numel(&call->in[1]->type)));
  const ty_tensor *sum = call->out[0], *values = call->in[2];
  if (sum->type.rank == 1 && ty_is_float(sum->type.dtype))
    add_elements(&j, sum->data, values->data);
  else
    for (int64_t i = 0, slices = j.inner ? ty_numel(&values->type) / j.inner : 0; i < slices; i++)
      add_at(&j, slice_offset(&j, i), (const char *)values->data + i * j.inner * j.item, j.inner);
  ty_buffer_release(j.excesses);
  return TY_OK;
}

// Where element number `i` of the gathered tensor lies in the whole, in bytes.
static int64_t element_offset(const job *j, int64_t i) {
  const ty_type *shape = &j->call->in[1]->type;
  int64_t offset = 0, rest = i;
  for (int axis = shape->rank - 1; axis >= 0; rest /= shape->shape[axis--]) {
    int64_t position = axis == TY_ATTR(j->call, take, axis).i ? j->indices[i] - j->base
                                                              : rest % shape->shape[axis];
    offset += position * j->call->in[0]->strides[axis];
  }
  return offset * j->item;
}

static void gather_elements(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t i = begin; i < end; i++)
    memcpy((char *)j->call->out[0]->data + i * j->item,
           (const char *)j->call->in[0]->data + element_offset(j, i), j->item);
}

static ty_status run_gather(ty_call *call) {
  job j;
  TY_TRY(start(call, &j));
  ty_parallel(call->runtime->threads, j.count, ty_grain(16), gather_elements, &j);
  return TY_OK;
}

static ty_status run_scatter(ty_call *call) {
  job j;
  TY_TRY(start(call, &j));
  ty_copy(call->runtime, call->out[0], call->in[0]);
  for (int64_t i = 0; i < j.count; i++)
    memcpy((char *)call->out[0]->data + element_offset(&j, i),
           (const char *)call->in[2]->data + i * j.item, j.item);
  return TY_OK;
}

static ty_status run_scatter_add(ty_call *call) {
  job j;
  TY_TRY(start_adding(call, &j, call->in[1]->type.shape[TY_ATTR(call, scatter_add, axis).i]));
  for (int64_t i = 0; i < j.count; i++)
    add_at(&j, element_offset(&j, i), (const char *)call->in[2]->data + i * j.item, 1);
  ty_buffer_release(j.excesses);
  return TY_OK;
}

const ty_kernel ty_cpu_index_kernels[] = {
    {TY_OP_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_sparse_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_gather, TY_ALL_DTYPES, .run = run_gather},
    {TY_OP_scatter, TY_ALL_DTYPES, .run = run_scatter},
    {TY_OP_index_add, TY_FLOATS | TY_INTEGERS, .run = run_index_add},
    {TY_OP_scatter_add, TY_FLOATS | TY_INTEGERS, .run = run_scatter_add},
    {0},
};
