// LU with row swaps, and its triangular systems. They halve the matrix again and again, so that
// nearly all work is in products. Plain loops do the smallest pieces, and so all of a small matrix.
#include <math.h>

#include "kernels/blas/lapack.h"

enum { LEAF = 8, PANEL = 16 };

// The loops below are unrolled where they are inlined with a constant size.
#define PLAIN static inline __attribute__((always_inline)) void
#define UNROLL _Pragma("GCC unroll 8")
#define WITH_SIZE(n, function, ...)                                                                \
  ((n) == 2      ? function(2, __VA_ARGS__)                                                        \
   : (n) == 3    ? function(3, __VA_ARGS__)                                                        \
   : (n) == 4    ? function(4, __VA_ARGS__)                                                        \
   : (n) == LEAF ? function(LEAF, __VA_ARGS__)                                                     \
                 : function(n, __VA_ARGS__))

static int first_half(int n) { return TY_ROUND_UP(n / 2, LEAF); }

static inline void swap(double *a, double *b) {
  double held = *a;
  *a = *b;
  *b = held;
}

static void swap_rows(ty_grid x, const int *pivots, int first, int end) {
  for (int left = 0; left < x.columns; left += PANEL)
    for (int row = first; row < end; row++) {
      int other = pivots[row] - 1;
      for (int column = left; other != row && column < TY_MIN(left + PANEL, x.columns); column++)
        swap(ty_cell(x, row, column), ty_cell(x, other, column));
    }
}

PLAIN eliminate(int n, ty_grid a, int *pivots) {
  UNROLL for (int k = 0; k < n; k++) {
    double *column = ty_cell(a, 0, k), largest = fabs(column[k]);
    int best = k;
    for (int row = k + 1; row < n; row++) {
      best = fabs(column[row]) > largest ? row : best;
      largest = TY_MAX(fabs(column[row]), largest);
    }
    pivots[k] = best + 1;
    for (int i = 0; i < n && best != k; i++) swap(ty_cell(a, k, i), ty_cell(a, best, i));
    for (int row = k + 1; row < n; row++) {
      double factor = column[row] /= largest == 0 ? 1 : column[k];
      for (int i = k + 1; i < n; i++) *ty_cell(a, row, i) -= factor * *ty_cell(a, k, i);
    }
  }
}

PLAIN substitute_leaf(int n, ty_grid a, ty_grid b, bool is_upper) {
  for (int column = 0; column < b.columns; column++) {
    double x[LEAF], *y = ty_cell(b, 0, column);
    UNROLL for (int i = 0; i < n; i++) {
      int row = is_upper ? n - 1 - i : i;
      double rest = y[row];
      UNROLL for (int k = 0; k < i; k++) rest -= *ty_cell(a, row, is_upper ? n - 1 - k : k) * x[k];
      y[row] = x[i] = is_upper ? rest / *ty_cell(a, row, row) : rest;
    }
  }
}

static void subtract_product(ty_team team, ty_grid c, ty_grid a, ty_grid b) {
  ty_multiply_into(team, c, TY_SUBTRACTS, ty_matrix_of(a), ty_matrix_of(b), a.columns);
}

// With the upper triangle of `a`, or with the lower one and a diagonal of ones.
static void substitute(ty_team team, ty_grid a, ty_grid b, bool is_upper) {
  int n = b.rows, half = first_half(n);
  if (n <= LEAF) {
    if (is_upper) WITH_SIZE(n, substitute_leaf, a, b, true);
    else WITH_SIZE(n, substitute_leaf, a, b, false);
    return;
  }
  int early = is_upper ? half : 0, late = half - early, count = is_upper ? n - half : half;
  ty_grid known = ty_subgrid(b, early, 0, count, b.columns),
          rest = ty_subgrid(b, late, 0, n - count, b.columns);
  substitute(team, ty_subgrid(a, early, early, count, count), known, is_upper);
  subtract_product(team, rest, ty_subgrid(a, late, early, n - count, count), known);
  substitute(team, ty_subgrid(a, late, late, n - count, n - count), rest, is_upper);
}

// Columns that have been factored, and others to which those steps are still to be applied.
typedef struct update {
  ty_team team;
  ty_grid factors, b;
  const int *pivots;
} update;

static void update_strip(void *arg, int left, int count) {
  const update *u = arg;
  int done = u->factors.columns, below = u->b.rows - done;
  ty_grid b = ty_subgrid(u->b, 0, left, u->b.rows, count), top = ty_subgrid(b, 0, 0, done, count);
  swap_rows(b, u->pivots, 0, done);
  substitute(u->team, u->factors, top, false);
  if (below)
    subtract_product(u->team, ty_subgrid(b, done, 0, below, count),
                     ty_subgrid(u->factors, done, 0, below, done), top);
}

// `a` has no more columns than rows.
static void factor(ty_team team, ty_grid a, int *pivots) {
  if (a.columns <= PANEL) {
    ty_lapack.getrf(&a.rows, &a.columns, a.at, &a.step, pivots, &(int){0});
    return;
  }
  int half = first_half(a.columns), rest = a.columns - half;
  update u = {team, ty_subgrid(a, 0, 0, a.rows, half), ty_subgrid(a, 0, half, a.rows, rest),
              pivots};
  factor(team, u.factors, pivots);
  ty_each_strip(team.threads, rest, (int64_t)a.rows * half, update_strip, &u);
  factor(team, ty_subgrid(a, half, half, a.rows - half, rest), pivots + half);
  for (int i = half; i < a.columns; i++) pivots[i] += half;
  swap_rows(u.factors, pivots, half, a.columns);
}

void ty_factor_lu(ty_team team, ty_grid a, int *pivots) {
  if (a.rows <= LEAF) WITH_SIZE(a.rows, eliminate, a, pivots);
  else factor(team, a, pivots);
}

static void solve_strip(void *arg, int left, int count) {
  const update *u = arg;
  update_strip(arg, left, count);
  substitute(u->team, u->factors, ty_subgrid(u->b, 0, left, u->b.rows, count), true);
}

void ty_solve_lu(ty_team team, ty_grid factors, const int *pivots, ty_grid b) {
  ty_each_strip(team.threads, b.columns, (int64_t)b.rows * b.rows, solve_strip,
                &(update){team, factors, b, pivots});
}
