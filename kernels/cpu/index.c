// Kernels that read or write at positions given by a tensor.
// Operands: the tensor, i64 indices and, for writes, values. Attributes: axis, base.
#include "kernels/cpu/compensated.h"
#include "src/base/map.h"
#include "src/runtime/faults.h"
#include "src/runtime/loops.h"

typedef struct job {
  const ty_call *call;
  const int64_t *indices;
  int64_t base, size, count, inner, item; // `size` and `count`: along the axis, and of the indices
  ty_loop add;
  // The compensation terms of long sums. They are laid out like the result, or like the values if
  // `firsts` is set, which gives for each index the position of the first that equals it.
  ty_buffer *excesses, *firsts;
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

// Whether some index may come so often that a plain sum would drift. On a long axis several share a
// counter, so that the time goes by the number of indices.
static ty_status find_long_sums(const job *j, bool *has_some) {
  int64_t counters = 1;
  while (counters < TY_MIN(j->size, 4 * j->count)) counters *= 2;
  ty_buffer *tally;
  TY_TRY(new_zeros(j, counters, &tally));
  uint8_t *times = tally->data;
  *has_some = false;
  for (int64_t i = 0; i < j->count && !*has_some; i++)
    *has_some = times[j->indices[i] & (counters - 1)]++ == TY_MOST_PLAIN_TERMS;
  ty_buffer_release(tally);
  return TY_OK;
}

static ty_status find_firsts(job *j) {
  TY_TRY(ty_buffer_new(j->call->runtime->heap, j->count * sizeof(int64_t), &j->firsts));
  int64_t *firsts = j->firsts->data;
  ty_map seen = {0};
  bool is_noted = true;
  for (int64_t i = 0; i < j->count && is_noted; i++) {
    const int64_t *first = ty_map_get(&seen, j->indices[i] + 1);
    firsts[i] = first ? *first : i;
    is_noted = first || ty_map_set(&seen, j->indices[i] + 1, &firsts[i]);
  }
  ty_map_free(&seen);
  return is_noted ? TY_OK : ty_out_of_memory();
}

static ty_status prepare_long_sums(job *j, bool by_slices) {
  bool has_some;
  TY_TRY(find_long_sums(j, &has_some));
  if (!has_some) return TY_OK;
  if (by_slices && j->count < j->size) TY_TRY(find_firsts(j));
  return new_zeros(j, ty_bytes(&j->call->in[j->firsts ? 2 : 0]->type), &j->excesses);
}

static ty_status finish_adding(const job *j, ty_status status) {
  ty_buffer_release(j->excesses);
  ty_buffer_release(j->firsts);
  return status;
}

static ty_status start_adding(const ty_call *call, job *j, bool by_slices) {
  ty_dtype dtype = call->in[0]->type.dtype;
  TY_TRY(start(call, j));
  int64_t most_terms = by_slices ? j->count : call->in[1]->type.shape[TY_ATTR(call, take, axis).i];
  if (most_terms > TY_MOST_PLAIN_TERMS && ty_is_float(dtype) && ty_numel(&call->in[2]->type))
    TY_TRY(prepare_long_sums(j, by_slices));
  j->add = ty_loop_at(call->runtime->isa, ty_loop_find(TY_OP_add, dtype, dtype))->run;
  ty_copy_unwritten(call, call->out[0]);
  return TY_OK;
}

#define ADD_COMPENSATED(number)                                                                    \
  for (int64_t i = 0; i < count; i++)                                                              \
  ty_add_##number((number *)to + i, (number *)excess + i, ((const number *)from)[i])

// Adds `count` values to the result. The offsets are in bytes.
static void add_at(const job *j, int64_t offset, int64_t excess_offset, const void *from,
                   int64_t count) {
  void *to = (char *)j->call->out[0]->data + offset;
  if (!j->excesses) {
    j->add(to, (const void *[]){to, from}, 0, count);
    return;
  }
  void *excess = (char *)j->excesses->data + excess_offset;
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

static void add_slices(const job *j) {
  const ty_tensor *values = j->call->in[2];
  const int64_t *firsts = j->firsts ? j->firsts->data : NULL, bytes = j->inner * j->item;
  for (int64_t i = 0, slices = j->inner ? ty_numel(&values->type) / j->inner : 0; i < slices; i++) {
    int64_t offset = slice_offset(j, i), at = i % j->count;
    add_at(j, offset, firsts ? (i - at + firsts[at]) * bytes : offset,
           (const char *)values->data + i * bytes, j->inner);
  }
}

static ty_status run_index_add(ty_call *call) {
  job j;
  ty_status status = start_adding(call, &j, true);
  if (status) return finish_adding(&j, status);
  const ty_tensor *sum = call->out[0];
  if (sum->type.rank == 1 && ty_is_float(sum->type.dtype) && !j.firsts)
    add_elements(&j, sum->data, call->in[2]->data);
  else add_slices(&j);
  return finish_adding(&j, TY_OK);
}

static ty_status run_index_copy(ty_call *call) {
  job j;
  TY_TRY(start(call, &j));
  ty_copy_unwritten(call, call->out[0]);
  const ty_tensor *values = call->in[2];
  int64_t bytes = j.inner * j.item;
  for (int64_t i = 0, slices = j.inner ? ty_numel(&values->type) / j.inner : 0; i < slices; i++)
    memcpy((char *)call->out[0]->data + slice_offset(&j, i), (const char *)values->data + i * bytes,
           bytes);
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
  ty_copy_unwritten(call, call->out[0]);
  for (int64_t i = 0; i < j.count; i++)
    memcpy((char *)call->out[0]->data + element_offset(&j, i),
           (const char *)call->in[2]->data + i * j.item, j.item);
  return TY_OK;
}

static ty_status run_scatter_add(ty_call *call) {
  job j;
  ty_status status = start_adding(call, &j, false);
  for (int64_t i = 0; i < j.count && !status; i++) {
    int64_t offset = element_offset(&j, i);
    add_at(&j, offset, offset, (const char *)call->in[2]->data + i * j.item, 1);
  }
  return finish_adding(&j, status);
}

const ty_kernel ty_cpu_index_kernels[] = {
    {TY_OP_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_sparse_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_gather, TY_ALL_DTYPES, .run = run_gather},
    {TY_OP_scatter, TY_ALL_DTYPES, .run = run_scatter, .writes = TY_WRITES_ELEMENTS},
    {TY_OP_index_copy, TY_ALL_DTYPES, .run = run_index_copy, .writes = TY_WRITES_SLICES},
    {TY_OP_index_add, TY_FLOATS | TY_INTEGERS, .run = run_index_add, .writes = TY_WRITES_SLICES},
    {TY_OP_scatter_add, TY_FLOATS | TY_INTEGERS, .run = run_scatter_add,
     .writes = TY_WRITES_ELEMENTS},
    {0},
};
