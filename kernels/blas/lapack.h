// The routines of LAPACK, and the factorisations that Tycho builds from them so that they use the
// pool. All are in f64, and are called between `ty_openblas_enter` and `ty_openblas_leave`.
#pragma once

#include "kernels/blas/openblas.h"
#include "src/runtime/matrix.h"

// Fortran takes everything by address, and then the length of each string.
#define TY_INT const int *
#define TY_TEXT const char *
#define TY_WORK double *work, TY_INT work_size
// clang-format off
#define TY_EACH_ROUTINE(X) \
  X(getrf, TY_INT m, TY_INT n, double *a, TY_INT step, int *pivots, int *info) \
  X(potrf, TY_TEXT triangle, TY_INT n, double *a, TY_INT step, int *info, size_t) \
  X(larfg, TY_INT n, double *first, double *rest, TY_INT step, double *scale) \
  X(geqrf, TY_INT m, TY_INT n, double *a, TY_INT step, double *scales, TY_WORK, int *info) \
  X(orgqr, TY_INT m, TY_INT n, TY_INT k, double *a, TY_INT step, const double *scales, TY_WORK, int *info) \
  X(geqrt, TY_INT m, TY_INT n, TY_INT block, double *a, TY_INT step, double *t, TY_INT t_step, double *work, int *info) \
  X(syevd, TY_TEXT task, TY_TEXT triangle, TY_INT n, double *a, TY_INT step, double *values, TY_WORK, int *integers, \
    TY_INT n_integers, int *info, size_t, size_t) \
  X(sytrd, TY_TEXT triangle, TY_INT n, double *a, TY_INT step, double *d, double *e, double *scales, TY_WORK, int *info, size_t) \
  X(orgtr, TY_TEXT triangle, TY_INT n, double *a, TY_INT step, const double *scales, TY_WORK, int *info, size_t) \
  X(stedc, TY_TEXT task, TY_INT n, double *d, double *e, double *z, TY_INT step, TY_WORK, int *integers, TY_INT n_integers, \
    int *info, size_t) \
  X(laed1, TY_INT n, double *d, double *z, TY_INT step, int *order, double *link, TY_INT cut, double *work, int *integers, \
    int *info) \
  X(gesdd, TY_TEXT task, TY_INT m, TY_INT n, double *a, TY_INT a_step, double *s, double *u, TY_INT u_step, double *vt, \
    TY_INT vt_step, TY_WORK, int *integers, int *info, size_t) \
  X(gebrd, TY_INT m, TY_INT n, double *a, TY_INT step, double *d, double *e, double *q_scales, double *p_scales, TY_WORK, \
    int *info) \
  X(orgbr, TY_TEXT which, TY_INT m, TY_INT n, TY_INT k, double *a, TY_INT step, const double *scales, TY_WORK, int *info, size_t) \
  X(lasd0, TY_INT n, TY_INT extra, double *d, double *e, double *u, TY_INT u_step, double *vt, TY_INT vt_step, TY_INT leaf, \
    int *integers, double *work, int *info) \
  X(lasd1, TY_INT upper, TY_INT lower, TY_INT extra, double *d, double *diagonal, double *link, double *u, TY_INT u_step, \
    double *vt, TY_INT vt_step, int *order, int *integers, double *work, int *info)
// clang-format on

#define TY_ROUTINE_FIELD(name, ...) void (*name)(__VA_ARGS__);
extern struct ty_lapack { TY_EACH_ROUTINE(TY_ROUTINE_FIELD) } ty_lapack;

// Fills in `ty_lapack`.
ty_status ty_lapack_load(void);

// A matrix that lies by columns, which are `step` elements apart.
typedef struct ty_grid {
  double *at;
  int rows, columns, step;
} ty_grid;

static inline double *ty_cell(ty_grid x, int64_t row, int64_t column) {
  return x.at + column * x.step + row;
}

static inline ty_grid ty_subgrid(ty_grid x, int top, int left, int rows, int columns) {
  return (ty_grid){ty_cell(x, top, left), rows, columns, x.step};
}

// Long columns begin an odd number of cache lines apart, or a row would fall on a few of its sets.
static inline int64_t ty_grid_step(int64_t rows) {
  return rows < 64 ? TY_MAX(rows, 1) : TY_ROUND_UP(rows, 8) | 8;
}

void ty_copy_grid(ty_grid to, ty_grid from);
void ty_clear_triangle(ty_grid x, bool upper); // without the diagonal
// Clears `x`, and puts `value` on its diagonal.
void ty_set_diagonal(ty_grid x, double value);

// Who works on one matrix.
typedef struct ty_team {
  int threads;
  const ty_loops_f64 *loops;
} ty_team;

// Runs the parts of a job, at once if there are several `threads`.
void ty_each_part(int threads, int parts, void (*run)(void *arg, int part), void *arg);
// The same for strips of columns, each of which costs so many multiplications. The strips depend on
// the shape alone, so the bits do not depend on the number of threads.
void ty_each_strip(int threads, int columns, int64_t cost,
                   void (*run)(void *arg, int left, int count), void *arg);

static inline ty_matrix ty_matrix_of(ty_grid x) { return (ty_matrix){x.at, 1, x.step}; }

// Applies the product of `a`, which has `depth` columns, and `b` to `c`, on the calling thread.
static inline void ty_multiply_into(ty_team team, ty_grid c, ty_product_mode mode, ty_matrix a,
                                    ty_matrix b, int depth) {
  team.loops->multiply(ty_matrix_transposed(b), ty_matrix_transposed(a),
                       ty_matrix_transposed(ty_matrix_of(c)),
                       (ty_product){1, c.columns, c.rows, depth}, mode);
}

// Leaves L and U in the square `a`, and in `pivots` the row, from 1, with which each was swapped.
void ty_factor_lu(ty_team team, ty_grid a, int *pivots);
// Replaces `b` by the solution.
void ty_solve_lu(ty_team team, ty_grid factors, const int *pivots, ty_grid b);

// The scratch memory of one factorisation.
typedef struct ty_workspace {
  ty_team team;
  int size, n_integers;
  double *numbers;
  int *integers;
} ty_workspace;

// Leaves R in the upper triangle of `a`.
void ty_factor_qr(const ty_workspace *w, ty_grid a, ty_grid q);

// Reduce a matrix of at least 64 rows to the diagonals `d` and `e`, and leave the reflections in it
// as LAPACK's `sytrd` and `gebrd` do. The first reads the lower triangle, and the second needs no
// more columns than rows. `work` has 32 numbers for each row and each column.
void ty_reduce_symmetric(ty_team team, ty_grid a, double *d, double *e, double *scales,
                         double *work);
void ty_reduce_general(ty_team team, ty_grid a, double *d, double *e, double *const scales[2],
                       double *work);

// These destroy `a`, whose largest magnitude is `largest`, and give false if they do not converge.
// The first reads the lower triangle.
bool ty_find_eigenvectors(const ty_workspace *w, ty_grid a, double largest, double *values,
                          ty_grid vectors);
bool ty_find_singular_vectors(const ty_workspace *w, ty_grid a, double largest, ty_grid u,
                              double *values, ty_grid vt);

// The numbers and the integers that those three need for an m × n matrix, whose shorter side is k.
// `squares` is 0 for QR, and else one of these.
enum { TY_EIGEN_SQUARES = 3, TY_SINGULAR_SQUARES = 5 };

static inline int64_t ty_workspace_size(int64_t m, int64_t n, int squares) {
  int64_t k = TY_MIN(m, n);
  return squares * k * ty_grid_step(k) + 192 * (k + 1) +
         (k < 64 && !squares ? n : TY_MIN(k, 32) * (2 * m + n + 32));
}

static inline int64_t ty_workspace_integers(int64_t k) { return 12 * (k + 1); }
