// Arithmetic on lists of entries. Their rows and columns count from 1. They are checked again,
// since in a program from text they need not come from a sparse value.
#include <math.h>

#include "kernels/cpu/compensated.h"
#include "kernels/cpu/entry_lists.h"
#include "kernels/cpu/sparse_rows.h"

// Integers are unsigned, so that they wrap around.
static void rows_i64(void *arg, int64_t first, int64_t last, int worker) {
  const ty_sparse_terms t = *(const ty_sparse_terms *)arg;
  const uint64_t *values = t.values, *dense = t.dense;
  for (int64_t row = first; row < last; row++)
    for (int64_t k = 0; k < t.width; k++) {
      uint64_t sum = 0;
      for (int64_t i = t.starts[row]; i < t.starts[row + 1]; i++) {
        int64_t entry = t.order ? t.order[i] : i;
        sum += values[entry] * dense[(t.columns[entry] - 1) * t.width + k];
      }
      ((uint64_t *)t.sums)[row * t.width + k] = sum;
    }
}

// A long row is summed in runs, which are added with compensation.
#define DEFINE_BY_VECTOR(name, T)                                                                  \
  static inline T name##_run(const ty_sparse_terms *t, int64_t i, int64_t end) {                   \
    const T *values = t->values, *dense = t->dense;                                                \
    T sum = 0;                                                                                     \
    for (; t->order && i < end; i++)                                                               \
      sum += values[t->order[i]] * dense[t->columns[t->order[i]] - 1];                             \
    _Pragma("GCC unroll 4") for (; i < end; i++) sum += values[i] * dense[t->columns[i] - 1];      \
    return sum;                                                                                    \
  }                                                                                                \
  static void name(void *arg, int64_t first, int64_t last, int worker) {                           \
    const ty_sparse_terms t = *(const ty_sparse_terms *)arg;                                       \
    for (int64_t row = first; row < last; row++) {                                                 \
      int64_t i = t.starts[row], end = t.starts[row + 1];                                          \
      T sum = 0, excess = 0;                                                                       \
      for (; end - i > TY_MOST_PLAIN_TERMS; i += TY_MOST_PLAIN_TERMS)                              \
        ty_add_##T(&sum, &excess, name##_run(&t, i, i + TY_MOST_PLAIN_TERMS));                     \
      ((T *)t.sums)[row] = sum + name##_run(&t, i, end);                                           \
    }                                                                                              \
  }

DEFINE_BY_VECTOR(by_vector_f32, float)
DEFINE_BY_VECTOR(by_vector_f64, double)

static void samples_i64(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_sparse_samples *s = arg;
  for (int64_t i = begin; i < end; i++) {
    const uint64_t *a = (const uint64_t *)s->a + (s->rows[i] - 1) * s->width;
    const uint64_t *b = (const uint64_t *)s->b + (s->columns[i] - 1) * s->width;
    uint64_t sum = 0;
    for (int64_t k = 0; k < s->width; k++) sum += a[k] * b[k];
    ((uint64_t *)s->dots)[i] = sum;
  }
}

static ty_task row_task(ty_isa isa, ty_dtype dtype, int64_t width) {
  const ty_sparse_rows *vectors = TY_SIMD_PICK(ty_sparse_rows, isa);
  if (dtype == TY_I64) return rows_i64;
  if (width == 1) return dtype == TY_F32 ? by_vector_f32 : by_vector_f64;
  return dtype == TY_F32 ? vectors->rows_f32 : vectors->rows_f64;
}

// One thread sums a whole row, in the order of its entries, so threads change no bits.
static ty_status run_product(ty_call *call) {
  const ty_runtime *runtime = call->runtime;
  const ty_type *type = &call->out[0]->type;
  if (!ty_numel(type)) return TY_OK;
  int64_t count = call->in[0]->type.shape[0], height = type->shape[0], width = type->shape[1];
  ty_entry_groups groups;
  TY_TRY(ty_check_entry_list(runtime->heap, call->in[2], count, call->in[3]->type.shape[0]));
  TY_TRY(ty_group_entries(runtime->heap, call->in[1], count, height, &groups));
  ty_sparse_terms terms = {call->out[0]->data,
                           call->in[0]->data,
                           call->in[3]->data,
                           call->in[2]->data,
                           groups.starts,
                           groups.order,
                           width};
  ty_parallel(runtime->threads, height, ty_grain((count / height + 1) * (width + 4)),
              row_task(runtime->isa, type->dtype, width), &terms);
  ty_buffer_release(groups.buffer);
  return TY_OK;
}

static ty_status run_sampled(ty_call *call) {
  const ty_runtime *runtime = call->runtime;
  const ty_sparse_rows *vectors = TY_SIMD_PICK(ty_sparse_rows, runtime->isa);
  const ty_tensor *a = call->in[0], *b = call->in[1], *rows = call->in[2], *columns = call->in[3];
  int64_t count = call->out[0]->type.shape[0], width = a->type.shape[1];
  TY_TRY(ty_check_entry_list(runtime->heap, rows, count, a->type.shape[0]));
  TY_TRY(ty_check_entry_list(runtime->heap, columns, count, b->type.shape[0]));
  ty_sparse_samples samples = {call->out[0]->data, a->data,       b->data,
                               rows->data,         columns->data, width};
  ty_task task = a->type.dtype == TY_F32   ? vectors->samples_f32
                 : a->type.dtype == TY_F64 ? vectors->samples_f64
                                           : samples_i64;
  ty_parallel(runtime->threads, count, ty_grain(width + 8), task, &samples);
  return TY_OK;
}

static ty_status run_row_max(ty_call *call) {
  ty_dtype dtype = call->in[0]->type.dtype;
  const int64_t *rows = call->in[1]->data;
  int64_t count = call->in[0]->type.shape[0], item = ty_dtype_size(dtype);
  TY_TRY(ty_check_entry_list(call->runtime->heap, call->in[1], count, INT64_MAX));
  for (int64_t begin = 0, end = 0; begin < count;) {
    double largest = -INFINITY;
    for (; end < count && rows[end] == rows[begin]; end++)
      largest = fmax(largest, ty_load_double(dtype, (const char *)call->in[0]->data + end * item));
    for (; begin < end; begin++)
      ty_store_double(dtype, (char *)call->out[0]->data + begin * item,
                      largest == -INFINITY ? 0 : largest);
  }
  return TY_OK;
}

const ty_kernel ty_cpu_sparse_product_kernels[] = {
    {TY_OP_sparse_product, TY_FLOATS | TY_DTYPE_BIT(TY_I64), .run = run_product},
    {TY_OP_sparse_sampled, TY_FLOATS | TY_DTYPE_BIT(TY_I64), .run = run_sampled},
    {TY_OP_sparse_row_max, TY_FLOATS, .run = run_row_max},
    {0},
};
