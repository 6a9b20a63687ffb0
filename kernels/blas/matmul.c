// The f64 matrix product. The thread pool divides the result into tiles, and OpenBLAS computes
// each.
#include <limits.h>

#include "kernels/blas/openblas.h"
#include "src/runtime/epilogue.h"
#include "src/runtime/matrix.h"
#include "src/runtime/span.h"

// The tiles depend on the shape alone, so the bits do not depend on the number of threads.
enum { SHORT_SIDE = 256, LONG_SIDE = 512, SMALLEST_HALF = 16, WORK_OF_A_HALF = 1 << 18 };

typedef struct routines {
  ty_dgemm *gemm;
  ty_dgemv *gemv;
} routines;

typedef struct operand {
  ty_tensor tensor;
  int form, step;
} operand;

typedef struct job {
  const routines *blas;
  operand a, b;
  const ty_tensor *c;
  ty_product size;
  const ty_call *call;
  int64_t rows, columns; // of a tile
} job;

// BLAS needs one of the two axes to be contiguous.
static ty_status adapt(const ty_runtime *runtime, const ty_tensor *x, operand *result) {
  const int64_t *size = x->type.shape + x->type.rank - 2, *step = x->strides + x->type.rank - 2;
  for (int inner = 1; inner >= 0; inner--) {
    int64_t outer_step = size[!inner] == 1 ? size[inner] : step[!inner];
    if ((step[inner] == 1 || size[inner] == 1) && outer_step >= size[inner] &&
        outer_step <= INT_MAX) {
      *result = (operand){ty_tensor_share(x), inner ? TY_BLAS_AS_IS : TY_BLAS_TRANSPOSED,
                          (int)outer_step};
      return TY_OK;
    }
  }
  *result = (operand){.form = TY_BLAS_AS_IS, .step = (int)size[1]};
  return ty_make_contiguous(runtime, x, &result->tensor);
}

// `count` results, each the product of `x` with a row of `matrix` or, if `by_columns`, a column.
static void multiply_vector(const job *j, const operand *matrix, const double *data,
                            bool by_columns, const double *x, int64_t x_step, double *y,
                            int count) {
  bool across = by_columns == (matrix->form == TY_BLAS_AS_IS);
  int k = (int)j->size.k;
  memset(y, 0, count * sizeof *y); // some releases multiply what is there by a beta of 0
  j->blas->gemv(TY_BLAS_ROW_MAJOR, across ? TY_BLAS_TRANSPOSED : TY_BLAS_AS_IS, across ? k : count,
                across ? count : k, 1, data, matrix->step, x, k > 1 ? (int)x_step : 1, 0, y, 1);
}

static void run_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  ty_product s = j->size;
  int64_t across = TY_CEIL_DIV(s.n, j->columns), down = TY_CEIL_DIV(s.m, j->rows);
  for (int64_t i = begin; i < end; i++) {
    int64_t index = i / across / down, top = i / across % down * j->rows,
            left = i % across * j->columns;
    int m = (int)TY_MIN(j->rows, s.m - top), n = (int)TY_MIN(j->columns, s.n - left);
    ty_matrix a = ty_matrix_at(&j->a.tensor, &j->c->type, index);
    ty_matrix b = ty_matrix_at(&j->b.tensor, &j->c->type, index);
    const double *rows = (const double *)a.data + top * a.row_step;
    const double *columns = (const double *)b.data + left * b.column_step;
    double *c = (double *)j->c->data + (index * s.m + top) * s.n + left;
    ty_openblas_enter();
    if (s.n == 1) multiply_vector(j, &j->a, rows, false, columns, b.row_step, c, m);
    else if (s.m == 1) multiply_vector(j, &j->b, columns, true, rows, a.column_step, c, n);
    else
      j->blas->gemm(TY_BLAS_ROW_MAJOR, j->a.form, j->b.form, m, n, (int)s.k, 1, rows, j->a.step,
                    columns, j->b.step, 0, c, (int)s.n);
    ty_openblas_leave();
    ty_finish_area(j->call, (ty_area){index * s.m + top, left, m, n});
  }
}

// A result of one tile is cut in two, if the work repays a second thread.
static void cut_into_tiles(job *j) {
  ty_product s = j->size;
  j->rows = ty_even_part_up_to(s.m, s.n == 1 ? LONG_SIDE : SHORT_SIDE, 8);
  j->columns = ty_even_part_up_to(s.n, LONG_SIDE, 8);
  if (s.batch > 1 || j->rows < s.m || j->columns < s.n || s.m * s.n * s.k < 2 * WORK_OF_A_HALF)
    return;
  int64_t *longer = s.m >= s.n ? &j->rows : &j->columns;
  if (*longer >= 2 * SMALLEST_HALF) *longer = TY_ROUND_UP(*longer / 2, 8);
}

static ty_status prepare(ty_call *call) {
  ty_product s = ty_product_of(call);
  if (s.n > INT_MAX || s.k > INT_MAX)
    return ty_fail(TY_UNIMPLEMENTED, "OpenBLAS takes at most %d columns", INT_MAX);
  routines *blas = call->state = TY_NEW(call->arena, routines, 1);
  if (!blas) return ty_out_of_memory();
  return s.m == 1 || s.n == 1 ? ty_openblas_find("cblas_dgemv", &blas->gemv)
                              : ty_openblas_find("cblas_dgemm", &blas->gemm);
}

static ty_status run(ty_call *call) {
  job j = {.blas = call->state, .c = call->out[0], .size = ty_product_of(call), .call = call};
  ty_product s = j.size;
  if (!s.k || !ty_numel(&j.c->type)) {
    memset(j.c->data, 0, ty_bytes(&j.c->type));
    ty_finish_area(call, (ty_area){0, 0, s.batch * s.m, s.n});
    return TY_OK;
  }
  cut_into_tiles(&j);
  ty_status status = adapt(call->runtime, call->in[0], &j.a);
  if (!status) status = adapt(call->runtime, call->in[1], &j.b);
  if (!status)
    ty_parallel(call->runtime->threads,
                s.batch * TY_CEIL_DIV(s.m, j.rows) * TY_CEIL_DIV(s.n, j.columns),
                ty_grain(TY_MIN(s.m, j.rows) * TY_MIN(s.n, j.columns) * s.k / 4), run_tiles, &j);
  ty_tensor_release(&j.a.tensor);
  ty_tensor_release(&j.b.tensor);
  return status;
}

const ty_kernel ty_blas_kernels[] = {
    {TY_OP_matmul, TY_DTYPE_BIT(TY_F64), TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, prepare, run},
    {0},
};
