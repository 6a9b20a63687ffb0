// Linear systems and factorisations by LAPACK. It overwrites its operands and wants them by
// columns, so each matrix is copied anyway; the copy is in f64 for either dtype.
#include <limits.h>
#include <math.h>

#include "kernels/blas/openblas.h"
#include "src/runtime/matrix.h"

// Fortran takes everything by address, and then the length of each string.
typedef const int *number;
typedef struct lapack {
  void (*getrf)(number m, number n, double *a, number step, int *pivots, int *info);
  void (*getrs)(const char *form, number n, number columns, const double *a, number a_step,
                const int *pivots, double *b, number b_step, int *info, size_t);
  void (*potrf)(const char *triangle, number n, double *a, number step, int *info, size_t);
  void (*geqrf)(number m, number n, double *a, number step, double *scales, double *work,
                number work_size, int *info);
  void (*orgqr)(number m, number n, number k, double *a, number step, const double *scales,
                double *work, number work_size, int *info);
  void (*gesdd)(const char *task, number m, number n, double *a, number a_step, double *s,
                double *u, number u_step, double *vt, number vt_step, double *work,
                number work_size, int *integers, int *info, size_t);
  void (*syevd)(const char *task, const char *triangle, number n, double *a, number step,
                double *values, double *work, number work_size, int *integers, number n_integers,
                int *info, size_t, size_t);
} lapack;

static ty_status prepare(ty_call *call) {
  lapack *f = call->state = TY_NEW(call->arena, lapack, 1);
  if (!f) return ty_out_of_memory();
  TY_TRY(ty_openblas_find("dgetrf_", (void *)&f->getrf));
  TY_TRY(ty_openblas_find("dgetrs_", (void *)&f->getrs));
  TY_TRY(ty_openblas_find("dpotrf_", (void *)&f->potrf));
  TY_TRY(ty_openblas_find("dgeqrf_", (void *)&f->geqrf));
  TY_TRY(ty_openblas_find("dorgqr_", (void *)&f->orgqr));
  TY_TRY(ty_openblas_find("dgesdd_", (void *)&f->gesdd));
  return ty_openblas_find("dsyevd_", (void *)&f->syevd);
}

// One matrix of the batch: `a` is m × n, and `k` is the smaller.
typedef struct job {
  const ty_call *call;
  const lapack *f;
  ty_type batch; // the batch axes of the results, and then the two of `a`
  int64_t index;
  int m, n, k, work_size, n_integers;
  double *a, *results[3], *work;
  int *integers;
} job;

static int64_t last_size(const ty_tensor *x, int back) {
  return x->type.shape[x->type.rank - back];
}

static void load(const job *j, const ty_tensor *x, double *to) {
  ty_matrix from = ty_matrix_at(x, &j->batch, j->index);
  for (int64_t column = 0, rows = last_size(x, 2); column < last_size(x, 1); column++)
    for (int64_t row = 0; row < rows; row++) {
      int64_t at = row * from.row_step + column * from.column_step;
      *to++ = x->type.dtype == TY_F32 ? ((const float *)from.data)[at]
                                      : ((const double *)from.data)[at];
    }
}

typedef enum part { WHOLE, LOWER, UPPER } part;

// Writes rows × columns elements of a result from columns that lie `step` apart.
static void store(const job *j, int result, const double *from, int64_t step, int64_t rows,
                  int64_t columns, part kept) {
  const ty_tensor *y = j->call->out[result];
  for (int64_t row = 0, at = j->index * rows * columns; row < rows; row++)
    for (int64_t column = 0; column < columns; column++, at++) {
      bool is_zero = kept == LOWER ? column > row : kept == UPPER && column < row;
      double value = is_zero ? 0 : from[column * step + row];
      if (y->type.dtype == TY_F32) ((float *)y->data)[at] = (float)value;
      else ((double *)y->data)[at] = value;
    }
}

static void set_diagonal(double *matrix, int64_t n, double value) {
  memset(matrix, 0, n * n * sizeof *matrix);
  for (int64_t i = 0; i < n; i++) matrix[i * n + i] = value;
}

static ty_status refuse(const job *j, const char *fault) {
  ty_type batch = ty_dense_type(TY_F64, j->batch.rank - 2, j->batch.shape);
  if (!batch.rank) return TY_INVALID("the matrix %s", fault);
  return TY_INVALID("the matrix at %s %s", ty_show_position(&batch, j->index).text, fault);
}

// LAPACK's iterations may never end on a NaN or an infinity.
static ty_status check_finite(const job *j, part read) {
  for (int64_t column = 0; column < j->n; column++)
    for (int64_t row = read == LOWER ? column : 0; row < j->m; row++)
      if (!isfinite(j->a[column * j->m + row])) return refuse(j, "holds a NaN or an infinity");
  return TY_OK;
}

// Leaves the factors L and U in `a`. False if it is singular.
static bool factor(const job *j) {
  int info = 0;
  if (j->n) j->f->getrf(&j->n, &j->n, j->a, &j->n, j->integers, &info);
  return !info;
}

static void substitute(const job *j, const char *form, int columns) {
  int info;
  j->f->getrs(form, &j->n, &columns, j->a, &j->n, j->integers, j->results[0], &j->n, &info, 1);
  store(j, 0, j->results[0], j->n, j->n, columns, WHOLE);
}

// The wider range keeps partial products from overflowing.
static double determinant_of_factors(const job *j) {
  long double product = 1;
  for (int64_t i = 0; i < j->n; i++)
    product *= j->integers[i] == i + 1 ? j->a[i * j->n + i] : -j->a[i * j->n + i];
  return (double)product + 0.0;
}

static ty_status solve(const job *j) {
  if (!factor(j)) return refuse(j, "is singular");
  load(j, j->call->in[1], j->results[0]);
  substitute(j, "N", (int)last_size(j->call->in[1], 1));
  return TY_OK;
}

static ty_status det(const job *j) {
  factor(j);
  store(j, 0, &(double){determinant_of_factors(j)}, 1, 1, 1, WHOLE);
  return TY_OK;
}

// The determinant times the transposed inverse. That is continuous, so a pivot of 0 may be
// replaced by one that is far below rounding.
static ty_status cofactors(const job *j) {
  double largest = 0;
  factor(j);
  for (int64_t i = 0; i < j->n; i++) largest = fmax(largest, fabs(j->a[i * j->n + i]));
  for (int64_t i = 0; i < j->n; i++)
    if (j->a[i * j->n + i] == 0) j->a[i * j->n + i] = (largest > 0 ? largest : 1) * 0x1p-200;
  set_diagonal(j->results[0], j->n, determinant_of_factors(j));
  substitute(j, "T", j->n);
  return TY_OK;
}

static ty_status cholesky(const job *j) {
  int info;
  TY_TRY(check_finite(j, LOWER));
  j->f->potrf("L", &j->n, j->a, &j->n, &info, 1);
  if (info) return refuse(j, "is not positive definite");
  store(j, 0, j->a, j->n, j->n, j->n, LOWER);
  return TY_OK;
}

static ty_status qr(const job *j) {
  int info;
  double *scales = j->results[0];
  j->f->geqrf(&j->m, &j->n, j->a, &j->m, scales, j->work, &j->work_size, &info);
  store(j, 1, j->a, j->m, j->k, j->n, UPPER);
  j->f->orgqr(&j->m, &j->k, &j->k, j->a, &j->m, scales, j->work, &j->work_size, &info);
  store(j, 0, j->a, j->m, j->m, j->k, WHOLE);
  return TY_OK;
}

static ty_status svd(const job *j) {
  bool full = TY_ATTR(j->call, svd, full_matrices).i;
  int info = 0, u_columns = full ? j->m : j->k, vt_rows = full ? j->n : j->k;
  double *u = j->results[0], *s = j->results[1], *vt = j->results[2];
  TY_TRY(check_finite(j, WHOLE));
  if (j->k) {
    j->f->gesdd(full ? "A" : "S", &j->m, &j->n, j->a, &j->m, s, u, &j->m, vt, &vt_rows, j->work,
                &j->work_size, j->integers, &info, 1);
  } else {
    set_diagonal(u, u_columns, 1);
    set_diagonal(vt, vt_rows, 1);
  }
  if (info) return refuse(j, "has singular values that did not converge");
  store(j, 0, u, j->m, j->m, u_columns, WHOLE);
  store(j, 1, s, 1, 1, j->k, WHOLE);
  store(j, 2, vt, vt_rows, vt_rows, j->n, WHOLE);
  return TY_OK;
}

static ty_status eigh(const job *j) {
  int info;
  TY_TRY(check_finite(j, LOWER));
  j->f->syevd("V", "L", &j->n, j->a, &j->n, j->results[0], j->work, &j->work_size, j->integers,
              &j->n_integers, &info, 1, 1);
  if (info) return refuse(j, "has eigenvalues that did not converge");
  store(j, 0, j->results[0], 1, 1, j->n, WHOLE);
  store(j, 1, j->a, j->n, j->n, j->n, WHOLE);
  return TY_OK;
}

// The areas of scratch memory, in doubles: `a`, one for each result, the work, and integers.
enum { AREAS = 6, WORK = 4, INTEGERS = 5, BLOCK = 64 };

// LAPACK needs `squares` times k² of workspace, and some rows for its blocks. Returns false if that
// overflows its `int`.
static bool measure(const ty_call *call, int batch_rank, int squares, int64_t *sizes) {
  int64_t m = last_size(call->in[0], 2), n = last_size(call->in[0], 1), k = TY_MIN(m, n);
  sizes[0] = m * n;
  for (int i = 0; i < call->n_out; i++)
    sizes[1 + i] = ty_size_product(&call->out[i]->type, batch_rank, call->out[i]->type.rank);
  if (TY_MAX(m, n) > INT_MAX || sizes[0] > INT_MAX) return false;
  sizes[WORK] = squares * k * k + BLOCK * (2 * k + 1) + (squares ? m + n : n);
  sizes[INTEGERS] = 8 * k + 3;
  for (int i = 0; i < AREAS; i++)
    if (sizes[i] > INT_MAX - 8) return false;
  return true;
}

static void share_out(job *j, double *scratch, const int64_t *sizes) {
  double *areas[AREAS];
  for (int i = 0; i < AREAS; scratch += sizes[i++]) areas[i] = scratch;
  j->a = areas[0];
  for (int i = 0; i < j->call->n_out; i++) j->results[i] = areas[1 + i];
  j->work = areas[WORK];
  j->work_size = (int)sizes[WORK];
  j->integers = (int *)areas[INTEGERS];
  j->n_integers = (int)sizes[INTEGERS];
}

// Runs `one` on each matrix. Only a second operand can widen the batch of the first.
static ty_status run_each(ty_call *call, ty_status (*one)(const job *), int squares) {
  const ty_tensor *a = call->in[0];
  job j = {call, call->state, .batch = call->n_in > 1 ? call->out[0]->type : a->type};
  int64_t sizes[AREAS] = {0}, total = 0, count = ty_size_product(&j.batch, 0, j.batch.rank - 2);
  bool is_empty = true;
  for (int i = 0; i < call->n_out; i++) is_empty &= !ty_numel(&call->out[i]->type);
  if (is_empty) return TY_OK;
  if (!measure(call, j.batch.rank - 2, squares, sizes))
    return ty_fail(TY_RESOURCE_EXHAUSTED, "%s is too large for LAPACK", TY_SHOW(&a->type));
  j.m = (int)last_size(a, 2);
  j.n = (int)last_size(a, 1);
  j.k = TY_MIN(j.m, j.n);
  for (int i = 0; i < AREAS; i++) total += sizes[i] = TY_ROUND_UP(sizes[i], 8);
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap, total * sizeof(double), &scratch));
  share_out(&j, scratch->data, sizes);
  ty_status status = TY_OK;
  for (; j.index < count && !status; j.index++) {
    load(&j, a, j.a);
    ty_openblas_enter();
    status = one(&j);
    ty_openblas_leave();
  }
  ty_buffer_release(scratch);
  return status;
}

static ty_status run_solve(ty_call *call) { return run_each(call, solve, 0); }
static ty_status run_det(ty_call *call) { return run_each(call, det, 0); }
static ty_status run_cofactors(ty_call *call) { return run_each(call, cofactors, 0); }
static ty_status run_cholesky(ty_call *call) { return run_each(call, cholesky, 0); }
static ty_status run_qr(ty_call *call) { return run_each(call, qr, 0); }
static ty_status run_svd(ty_call *call) { return run_each(call, svd, 4); }
static ty_status run_eigh(ty_call *call) { return run_each(call, eigh, 2); }

const ty_kernel ty_lapack_kernels[] = {
    {TY_OP_solve, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_solve},
    {TY_OP_det, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_det},
    {TY_OP_cofactors, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_cofactors},
    {TY_OP_cholesky, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_cholesky},
    {TY_OP_qr, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_qr},
    {TY_OP_svd, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_svd},
    {TY_OP_eigh, TY_FLOATS, TY_KERNEL_STRIDED, prepare, run_eigh},
    {0},
};
