// Arithmetic on lists of entries. Their rows and columns count from 1. They are checked again,
// since in a program from text they need not come from a sparse value.
#include <math.h>

#include "kernels/kernel.h"

enum { LANES = 8 };

typedef struct job {
  const ty_call *call;
  int64_t width;
  const int64_t *starts,
      *order; // row r has the entries order[starts[r]] up to order[starts[r + 1]]
} job;

// One thread sums a whole row, in the order of its entries, so threads change no bits.
#define DEFINE_PRODUCTS(dtype, T)                                                                  \
  static void multiply_##dtype(void *arg, int64_t begin, int64_t end, int worker) {                \
    typedef T number;                                                                              \
    const job *j = arg;                                                                            \
    const number *values = j->call->in[0]->data, *x = j->call->in[3]->data;                        \
    const int64_t *columns = j->call->in[2]->data, width = j->width;                               \
    for (int64_t row = begin; row < end; row++) {                                                  \
      number *restrict sum = (number *)j->call->out[0]->data + row * width;                        \
      memset(sum, 0, width * sizeof *sum);                                                         \
      for (int64_t i = j->starts[row]; i < j->starts[row + 1]; i++) {                              \
        const number scale = values[j->order[i]], *from = x + (columns[j->order[i]] - 1) * width;  \
        for (int64_t k = 0; k < width; k++) sum[k] += scale * from[k];                             \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  static void sample_##dtype(void *arg, int64_t begin, int64_t end, int worker) {                  \
    typedef T number;                                                                              \
    const job *j = arg;                                                                            \
    const int64_t *rows = j->call->in[2]->data, *columns = j->call->in[3]->data, width = j->width; \
    for (int64_t i = begin; i < end; i++) {                                                        \
      const number *a = (const number *)j->call->in[0]->data + (rows[i] - 1) * width;              \
      const number *b = (const number *)j->call->in[1]->data + (columns[i] - 1) * width;           \
      number lanes[LANES] = {0}, sum = 0;                                                          \
      int64_t k = 0;                                                                               \
      for (; k + LANES <= width; k += LANES)                                                       \
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += a[k + lane] * b[k + lane];         \
      for (; k < width; k++) sum += a[k] * b[k];                                                   \
      for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];                                 \
      ((number *)j->call->out[0]->data)[i] = sum;                                                  \
    }                                                                                              \
  }

DEFINE_PRODUCTS(f32, float)
DEFINE_PRODUCTS(f64, double)
DEFINE_PRODUCTS(i64, uint64_t) // unsigned, so that it wraps around

static ty_status check_list(const ty_tensor *list, int64_t count, int64_t size) {
  const int64_t *indices = list->data;
  bool fits = list->type.shape[0] == count;
  for (int64_t i = 0; i < list->type.shape[0]; i++)
    fits &= (uint64_t)indices[i] - 1 < (uint64_t)size;
  return fits ? TY_OK : ty_fail(TY_OUT_OF_RANGE, "the rows and columns do not fit the operands");
}

// A counting sort groups the entries by row.
static ty_status run_product(ty_call *call) {
  static const ty_task tasks[TY_DTYPE_COUNT] = {
      [TY_F32] = multiply_f32, [TY_F64] = multiply_f64, [TY_I64] = multiply_i64};
  const ty_type *type = &call->out[0]->type;
  if (!ty_numel(type)) return TY_OK;
  const int64_t *rows = call->in[1]->data;
  int64_t count = call->in[0]->type.shape[0], height = type->shape[0];
  TY_TRY(check_list(call->in[1], count, height));
  TY_TRY(check_list(call->in[2], count, call->in[3]->type.shape[0]));
  int64_t *starts = ty_alloc_zeroed(height + 1 + count, sizeof *starts);
  if (!starts) return ty_out_of_memory();
  int64_t *order = starts + height + 1;
  for (int64_t i = 0; i < count; i++) starts[rows[i] - 1]++;
  for (int64_t row = 0; row < height; row++) starts[row + 1] += starts[row];
  for (int64_t i = count - 1; i >= 0; i--) order[--starts[rows[i] - 1]] = i;
  job j = {call, type->shape[1], starts, order};
  ty_parallel(call->runtime->threads, height, ty_grain((count / height + 1) * (j.width + 4)),
              tasks[type->dtype], &j);
  ty_free(starts);
  return TY_OK;
}

static ty_status run_sampled(ty_call *call) {
  static const ty_task tasks[TY_DTYPE_COUNT] = {
      [TY_F32] = sample_f32, [TY_F64] = sample_f64, [TY_I64] = sample_i64};
  const ty_type *type = &call->out[0]->type;
  TY_TRY(check_list(call->in[2], type->shape[0], call->in[0]->type.shape[0]));
  TY_TRY(check_list(call->in[3], type->shape[0], call->in[1]->type.shape[0]));
  job j = {.call = call, .width = call->in[0]->type.shape[1]};
  ty_parallel(call->runtime->threads, type->shape[0], ty_grain(j.width + LANES), tasks[type->dtype],
              &j);
  return TY_OK;
}

static ty_status run_row_max(ty_call *call) {
  ty_dtype dtype = call->in[0]->type.dtype;
  const int64_t *rows = call->in[1]->data;
  int64_t count = call->in[0]->type.shape[0], item = ty_dtype_size(dtype);
  TY_TRY(check_list(call->in[1], count, INT64_MAX));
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
    {"sparse_product", "cpu", TY_FLOATS | TY_DTYPE_BIT(TY_I64), .run = run_product},
    {"sparse_sampled", "cpu", TY_FLOATS | TY_DTYPE_BIT(TY_I64), .run = run_sampled},
    {"sparse_row_max", "cpu", TY_FLOATS, .run = run_row_max},
    {0},
};
