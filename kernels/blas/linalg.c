// The kernels of linear algebra. LAPACK overwrites its operands and wants them by columns, so each
// matrix is copied anyway; the copy is in f64 for either dtype. The matrices of a batch are shared
// among the threads, and a single one is worked on by all.
#include <limits.h>
#include <math.h>

#include "kernels/blas/lapack.h"
#include "src/runtime/matrix.h"

enum { STRIP = 32, LARGEST_PLAIN_CHOLESKY = 8, NO_WORK = -1 };

// One matrix of the batch, with scratch memory for it and for each result.
typedef struct job {
  const ty_call *call;
  const ty_type *batch; // the batch axes of the results, and then two more
  int64_t index;
  ty_grid a, results[3];
  ty_workspace work;
} job;

// Gives NULL, or what is wrong with the matrix.
typedef const char *(*method)(const job *j);

// A copy between a matrix of a tensor and a grid.
typedef struct copy {
  ty_grid grid;
  ty_matrix matrix;
  bool is_f32;
} copy;

#define EACH_CELL(T, statement)                                                                    \
  for (int first = left; first < left + count; first += STRIP)                                     \
    for (int64_t row = 0, end = TY_MIN(first + STRIP, left + count); row < c.grid.rows; row++)     \
      _Pragma("GCC unroll 4") for (int64_t column = first; column < end; column++) {               \
        double *cell = ty_cell(c.grid, row, column);                                               \
        T *element = (T *)c.matrix.data + row * c.matrix.row_step + column * c.matrix.column_step; \
        statement;                                                                                 \
      }

static inline void load_strip(void *arg, int left, int count) {
  const copy c = *(const copy *)arg;
  if (c.is_f32) EACH_CELL(float, *cell = *element)
  else EACH_CELL(double, *cell = *element)
}

static inline void store_strip(void *arg, int left, int count) {
  const copy c = *(const copy *)arg;
  if (c.is_f32) EACH_CELL(float, *element = (float)*cell)
  else EACH_CELL(double, *element = *cell)
}

static inline void run_copy(const job *j, void (*run)(void *, int, int), copy c) {
  if (j->work.team.threads == 1) run(&c, 0, c.grid.columns);
  else ty_each_strip(j->work.team.threads, c.grid.columns, 32LL * c.grid.rows, run, &c);
}

static void load(const job *j, int operand, ty_grid to) {
  const ty_tensor *x = j->call->in[operand];
  run_copy(j, load_strip, (copy){to, ty_matrix_at(x, j->batch, j->index), x->type.dtype == TY_F32});
}

static void store_from(const job *j, int result, ty_grid from, bool transposes) {
  const ty_tensor *y = j->call->out[result];
  ty_matrix to = {(char *)y->data +
                      j->index * from.rows * from.columns * ty_dtype_size(y->type.dtype),
                  from.columns, 1};
  run_copy(j, store_strip,
           (copy){from, transposes ? ty_matrix_transposed(to) : to, y->type.dtype == TY_F32});
}

static void store(const job *j, int result, ty_grid from) { store_from(j, result, from, false); }

// It is infinite if there is a NaN, on which LAPACK's iterations may never end.
static double largest_magnitude(ty_grid x, bool only_lower) {
  uint64_t largest = 0, bits;
  for (int column = 0; column < x.columns; column++)
    for (int row = only_lower ? column : 0; row < x.rows; row++) {
      memcpy(&bits, ty_cell(x, row, column), sizeof bits);
      largest = TY_MAX(largest, bits << 1);
    }
  double magnitude;
  memcpy(&magnitude, &(uint64_t){largest >> 1}, sizeof magnitude);
  return isnan(magnitude) ? INFINITY : magnitude;
}

static const char not_finite[] = "holds a NaN or an infinity";

static void factor(const job *j) { ty_factor_lu(j->work.team, j->a, j->work.integers); }
static void substitute(const job *j) {
  ty_solve_lu(j->work.team, j->a, j->work.integers, j->results[0]);
}

// The wider range keeps partial products from overflowing.
static double determinant_of_factors(const job *j) {
  long double product = 1;
  int swaps = 0;
  for (int i = 0; i < j->a.rows; i++) {
    product *= *ty_cell(j->a, i, i);
    swaps += j->work.integers[i] != i + 1;
  }
  return (double)product * (1 - swaps % 2 * 2) + 0.0;
}

static const char *solve(const job *j) {
  factor(j);
  for (int i = 0; i < j->a.rows; i++)
    if (*ty_cell(j->a, i, i) == 0) return "is singular";
  load(j, 1, j->results[0]);
  substitute(j);
  store(j, 0, j->results[0]);
  return NULL;
}

static const char *det(const job *j) {
  factor(j);
  *j->results[0].at = determinant_of_factors(j);
  store(j, 0, j->results[0]);
  return NULL;
}

// The determinant times the transposed inverse. That is continuous, so a pivot of 0 may be
// replaced by one that is far below rounding.
static const char *cofactors(const job *j) {
  double largest = 0;
  factor(j);
  for (int i = 0; i < j->a.rows; i++) largest = fmax(largest, fabs(*ty_cell(j->a, i, i)));
  for (int i = 0; i < j->a.rows; i++)
    if (*ty_cell(j->a, i, i) == 0) *ty_cell(j->a, i, i) = (largest > 0 ? largest : 1) * 0x1p-200;
  ty_set_diagonal(j->results[0], determinant_of_factors(j));
  substitute(j);
  store_from(j, 0, j->results[0], true);
  return NULL;
}

// For a small matrix this takes less time than a call of LAPACK. Gives 1 if a pivot is not
// positive.
static int plain_cholesky(ty_grid a) {
  for (int column = 0; column < a.columns; column++) {
    double root = 0;
    for (int row = column; row < a.rows; row++) {
      double rest = *ty_cell(a, row, column);
      for (int k = 0; k < column; k++) rest -= *ty_cell(a, row, k) * *ty_cell(a, column, k);
      if (row == column && !(rest > 0)) return 1;
      if (row == column) root = sqrt(rest);
      *ty_cell(a, row, column) = row == column ? root : rest / root;
    }
  }
  return 0;
}

static const char *cholesky(const job *j) {
  int info;
  if (isinf(largest_magnitude(j->a, true))) return not_finite;
  if (j->a.rows <= LARGEST_PLAIN_CHOLESKY) info = plain_cholesky(j->a);
  else ty_lapack.potrf("L", &j->a.rows, j->a.at, &j->a.step, &info, 1);
  if (info) return "is not positive definite";
  ty_clear_triangle(j->a, true);
  store(j, 0, j->a);
  return NULL;
}

static const char *qr(const job *j) {
  ty_grid q = j->results[0], r = ty_subgrid(j->a, 0, 0, q.columns, j->a.columns);
  ty_factor_qr(&j->work, j->a, q);
  ty_clear_triangle(r, false);
  store(j, 0, q);
  store(j, 1, r);
  return NULL;
}

static const char *svd(const job *j) {
  const ty_grid *y = j->results;
  double largest = largest_magnitude(j->a, false);
  if (isinf(largest)) return not_finite;
  if (!y[1].rows) {
    ty_set_diagonal(y[0], 1);
    ty_set_diagonal(y[2], 1);
  } else if (!ty_find_singular_vectors(&j->work, j->a, largest, y[0], y[1].at, y[2])) {
    return "has singular values that did not converge";
  }
  for (int i = 0; i < 3; i++) store(j, i, y[i]);
  return NULL;
}

static const char *eigh(const job *j) {
  double largest = largest_magnitude(j->a, true);
  if (isinf(largest)) return not_finite;
  if (!ty_find_eigenvectors(&j->work, j->a, largest, j->results[0].at, j->results[1]))
    return "has eigenvalues that did not converge";
  for (int i = 0; i < 2; i++) store(j, i, j->results[i]);
  return NULL;
}

typedef struct batch {
  job first; // its scratch memory is not placed yet
  method one;
  double *scratch;
  int64_t each; // the numbers in the scratch of one worker
  struct {
    int64_t index;
    const char *text;
  } faults[TY_MAX_THREADS]; // the first that each worker has met
} batch;

static int64_t numbers_in(ty_grid x) { return TY_ROUND_UP((int64_t)x.step * x.columns, 8); }

static void run_matrices(void *arg, int64_t begin, int64_t end, int worker) {
  batch *b = arg;
  job j = b->first;
  j.a.at = b->scratch + worker * b->each;
  double *next = j.a.at + numbers_in(j.a);
  for (int i = 0; i < j.call->n_out; next += numbers_in(j.results[i++])) j.results[i].at = next;
  j.work.numbers = next;
  j.work.integers = (int *)(next + j.work.size);
  const char *fault = NULL;
  ty_openblas_enter();
  for (j.index = begin; j.index < end; j.index++) {
    load(&j, 0, j.a);
    if ((fault = b->one(&j))) break;
  }
  ty_openblas_leave();
  if (fault && (!b->faults[worker].text || j.index < b->faults[worker].index)) {
    b->faults[worker].index = j.index;
    b->faults[worker].text = fault;
  }
}

// The axes after those of the batch, of which there are at most two. False if they overflow an int.
static bool measure_grid(const ty_type *type, int axes, ty_grid *x) {
  int64_t rows = axes ? type->shape[type->rank - axes] : 1,
          columns = axes > 1 ? type->shape[type->rank - 1] : 1;
  *x = (ty_grid){NULL, (int)rows, (int)columns, (int)ty_grid_step(rows)};
  return TY_MAX(rows, columns) < INT_MAX - 2 * STRIP && ty_grid_step(rows) * columns < INT_MAX;
}

static bool measure(batch *b, int squares) {
  job *j = &b->first;
  bool fits = measure_grid(&j->call->in[0]->type, 2, &j->a);
  b->each = numbers_in(j->a);
  for (int i = 0; i < j->call->n_out && fits; i++) {
    const ty_type *type = &j->call->out[i]->type;
    fits = measure_grid(type, type->rank - (j->batch->rank - 2), &j->results[i]);
    b->each += numbers_in(j->results[i]);
  }
  if (!fits) return false;
  int64_t size = squares == NO_WORK ? 0 : ty_workspace_size(j->a.rows, j->a.columns, squares);
  j->work.size = (int)size;
  j->work.n_integers = (int)ty_workspace_integers(TY_MIN(j->a.rows, j->a.columns));
  b->each += TY_ROUND_UP(size + j->work.n_integers, 16);
  return size < INT_MAX;
}

static ty_status first_fault(const batch *b, int workers) {
  int first = 0;
  for (int i = 1; i < workers; i++)
    if (b->faults[i].text &&
        (!b->faults[first].text || b->faults[i].index < b->faults[first].index))
      first = i;
  const char *text = b->faults[first].text;
  if (!text) return TY_OK;
  ty_type axes = ty_dense_type(TY_F64, b->first.batch->rank - 2, b->first.batch->shape);
  if (!axes.rank) return TY_INVALID("the matrix %s", text);
  return TY_INVALID("the matrix at %s %s", ty_show_position(&axes, b->faults[first].index).text,
                    text);
}

// Runs `one` on each matrix. Only a second operand can widen the batch of the first.
static ty_status run_each(ty_call *call, method one, int squares) {
  batch b = {{call, call->n_in > 1 ? &call->out[0]->type : &call->in[0]->type}, one};
  bool is_empty = true;
  for (int i = 0; i < call->n_out; i++) is_empty &= !ty_numel(&call->out[i]->type);
  if (is_empty) return TY_OK;
  if (!measure(&b, squares))
    return ty_fail(TY_RESOURCE_EXHAUSTED, "%s is too large for LAPACK",
                   TY_SHOW(&call->in[0]->type));
  int64_t count = ty_size_product(b.first.batch, 0, b.first.batch->rank - 2);
  int64_t grain = ty_grain(numbers_in(b.first.a) * (squares == NO_WORK ? 16 : 128));
  int workers = (int)TY_MIN(call->runtime->threads, TY_CEIL_DIV(count, grain));
  b.first.work.team = (ty_team){workers > 1 ? 1 : call->runtime->threads,
                                ty_get_product_service()->of_f64(call->runtime->isa)};
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap, workers * b.each * sizeof(double), &scratch));
  b.scratch = scratch->data;
  ty_parallel(workers, count, grain, run_matrices, &b);
  ty_buffer_release(scratch);
  return first_fault(&b, workers);
}

static ty_status prepare(ty_call *call) { return ty_lapack_load(); }
static ty_status run_solve(ty_call *call) { return run_each(call, solve, NO_WORK); }
static ty_status run_det(ty_call *call) { return run_each(call, det, NO_WORK); }
static ty_status run_cofactors(ty_call *call) { return run_each(call, cofactors, NO_WORK); }
static ty_status run_cholesky(ty_call *call) { return run_each(call, cholesky, NO_WORK); }
static ty_status run_qr(ty_call *call) { return run_each(call, qr, 0); }
static ty_status run_svd(ty_call *call) { return run_each(call, svd, TY_SINGULAR_SQUARES); }
static ty_status run_eigh(ty_call *call) { return run_each(call, eigh, TY_EIGEN_SQUARES); }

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
