// Arithmetic on lists of entries. Their rows and columns count from 1. They are checked again,
// since in a program from text they need not come from a sparse value.
#include <math.h>

#include "kernels/cpu/sparse_rows.h"
#include "kernels/kernel.h"

enum { LANES = 8 };

typedef struct job {
  const ty_call *call;
  int64_t width;
  const int64_t *starts; // row r has the terms from starts[r] up to starts[r + 1]
  ty_sparse_terms terms;
  ty_sparse_row *sum_row;
} job;

// For integers, and for a product with a vector.
#define DEFINE_PRODUCTS(dtype, T)                                                                  \
  static void scalar_row_##dtype(void *row, const ty_sparse_terms *t, int64_t begin,               \
                                 int64_t end) {                                                    \
    typedef T number;                                                                              \
    const number *values = t->values, *dense = t->dense;                                           \
    for (int64_t k = 0; k < t->width; k++) {                                                       \
      number sum = 0;                                                                              \
      for (int64_t i = begin; i < end; i++) {                                                      \
        int64_t entry = t->order ? t->order[i] : i;                                                \
        sum += values[entry] * dense[(t->columns[entry] - 1) * t->width + k];                      \
      }                                                                                            \
      ((number *)row)[k] = sum;                                                                    \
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
  uint64_t signs = 0; // of index - 1 and size - index; this form the compiler can vectorize
  for (int64_t i = 0; i < list->type.shape[0]; i++)
    signs |= ((uint64_t)indices[i] - 1) | ((uint64_t)size - (uint64_t)indices[i]);
  return list->type.shape[0] == count && !(signs >> 63)
             ? TY_OK
             : ty_fail(TY_OUT_OF_RANGE, "the rows and columns do not fit the operands");
}

// One thread sums a whole row, in the order of its entries, so threads change no bits.
static void multiply_rows(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *out = j->call->out[0];
  int64_t bytes = j->width * ty_dtype_size(out->type.dtype);
  for (int64_t row = begin; row < end; row++)
    j->sum_row((char *)out->data + row * bytes, &j->terms, j->starts[row], j->starts[row + 1]);
}

static ty_sparse_row *row_kernel(ty_isa isa, ty_dtype dtype, int64_t width) {
  const ty_sparse_rows *vectors = TY_SIMD_PICK(ty_sparse_rows, isa);
  if (dtype == TY_I64) return scalar_row_i64;
  if (width == 1) return dtype == TY_F32 ? scalar_row_f32 : scalar_row_f64;
  return dtype == TY_F32 ? vectors->f32 : vectors->f64;
}

// False unless the rows are in order and in range, as those of CSR are.
static bool find_starts(const int64_t *rows, int64_t count, int64_t height, int64_t *starts) {
  int64_t at = 0;
  for (int64_t row = 1; row <= height; starts[row++] = at)
    while (at < count && rows[at] == row) at++;
  return at == count;
}

// A counting sort.
static void group_by_row(const int64_t *rows, int64_t count, int64_t height, int64_t *starts,
                         int64_t *order) {
  memset(starts, 0, (height + 1) * sizeof *starts);
  for (int64_t i = 0; i < count; i++) starts[rows[i] - 1]++;
  for (int64_t row = 0; row < height; row++) starts[row + 1] += starts[row];
  for (int64_t i = count - 1; i >= 0; i--) order[--starts[rows[i] - 1]] = i;
}

static ty_status multiply(const ty_call *call, int64_t *starts) {
  const ty_type *type = &call->out[0]->type;
  const ty_tensor *rows = call->in[1];
  int64_t count = call->in[0]->type.shape[0], height = type->shape[0], width = type->shape[1];
  job j = {call,
           width,
           starts,
           {call->in[0]->data, call->in[3]->data, call->in[2]->data, NULL, width},
           row_kernel(call->runtime->isa, type->dtype, width)};
  starts[0] = 0;
  if (rows->type.shape[0] != count || !find_starts(rows->data, count, height, starts)) {
    TY_TRY(check_list(rows, count, height));
    group_by_row(rows->data, count, height, starts, starts + height + 1);
    j.terms.order = starts + height + 1;
  }
  ty_parallel(call->runtime->threads, height, ty_grain((count / height + 1) * (width + 4)),
              multiply_rows, &j);
  return TY_OK;
}

static ty_status run_product(ty_call *call) {
  if (!ty_numel(&call->out[0]->type)) return TY_OK;
  int64_t count = call->in[0]->type.shape[0], height = call->out[0]->type.shape[0];
  TY_TRY(check_list(call->in[2], count, call->in[3]->type.shape[0]));
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap, (height + 1 + count) * sizeof(int64_t), &scratch));
  ty_status status = multiply(call, scratch->data);
  ty_buffer_release(scratch);
  return status;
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
