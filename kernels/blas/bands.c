// Reducing a matrix to a band by Householder's reflections. While it fits in the cache, each step
// is one pass, which applies the reflections of the step before and finds the products for its own.
// LAPACK's blocks write less, and so take a larger matrix.
#include <math.h>

#include "kernels/blas/lapack.h"

enum { LARGEST_SWEPT = 600 * 600, BLOCK = 32, VECTORS = 7 };

// The vectors and the rows of `a` are filled up with zeros.
static ty_sweep_f64 begin_sweeps(ty_grid a, double *work, bool is_symmetric) {
  int64_t n = TY_ROUND_UP(a.rows, 8);
  memset(work, 0, VECTORS * n * sizeof *work);
  for (int column = 0; column < a.columns; column++)
    memset(ty_cell(a, a.rows, column), 0, (n - a.rows) * sizeof *work);
  return (ty_sweep_f64){a.at,
                        work,
                        work + n,
                        work + 2 * n,
                        work + 3 * n,
                        work + 4 * n,
                        work + 5 * n,
                        work + 6 * n,
                        .step = a.step,
                        .bottom = n,
                        .columns = a.columns,
                        .is_symmetric = is_symmetric};
}

// Brings column k up to date, and reflects it onto row `top`. Gives the scale of that reflection.
static double reflect_column(const ty_sweep_f64 *w, ty_grid a, int k, int top) {
  double *column = ty_cell(a, 0, k), scale, s = w->s[k], t = w->t[k];
  for (int row = k; row < a.rows; row++) column[row] -= w->p[row] * s + w->q[row] * t;
  if (top == a.rows) return 0;
  ty_lapack.larfg(&(int){a.rows - top}, column + top, column + top + 1, &(int){1}, &scale);
  return scale;
}

static void sweep_after(ty_team team, ty_sweep_f64 *w, int k) {
  w->top = k / 8 * 8;
  w->first = k + 1;
  memset(w->sum + w->top, 0, (w->bottom - w->top) * sizeof *w->sum);
  team.loops->sweep(w);
}

static double dot(const double *x, const double *y, int first, int end) {
  double sums[2] = {(end - first) % 2 ? x[first] * y[first] : 0, 0};
  for (int i = first + (end - first) % 2; i < end; i += 2) {
    sums[0] += x[i] * y[i];
    sums[1] += x[i + 1] * y[i + 1];
  }
  return sums[0] + sums[1];
}

void ty_reduce_symmetric(ty_team team, ty_grid a, double *d, double *e, double *scales,
                         double *work) {
  int n = a.rows;
  if ((int64_t)n * n / 2 > LARGEST_SWEPT) {
    ty_lapack.sytrd("L", &n, a.at, &a.step, d, e, scales, work, &(int){BLOCK * n}, &(int){0}, 1);
    return;
  }
  for (int column = 0; column < n; column++)
    for (int row = column / 8 * 8; row < column; row++)
      *ty_cell(a, row, column) = *ty_cell(a, column, row);
  ty_sweep_f64 w = begin_sweeps(a, work, true);
  w.s = w.q;
  w.t = w.p;
  for (int k = 0; k < n; k++) {
    double scale = scales[k] = reflect_column(&w, a, k, k + 1);
    d[k] = *ty_cell(a, k, k);
    if (k + 1 == n) break;
    e[k] = *ty_cell(a, k + 1, k);
    memcpy(w.u + k + 1, ty_cell(a, k + 1, k), (n - k - 1) * sizeof *w.u);
    w.u[k] = w.p[k] = w.q[k] = 0;
    w.u[k + 1] = 1;
    sweep_after(team, &w, k);
    for (int i = k + 1; i < n; i++) w.q[i] = scale * (w.dots[i] + w.sum[i]);
    double along = scale / 2 * dot(w.q, w.u, k + 1, n);
    for (int i = k + 1; i < n; i++) w.q[i] -= along * w.u[i];
    memcpy(w.p + k + 1, w.u + k + 1, (n - k - 1) * sizeof *w.u);
  }
}

// The sweep has left row k, as the reflection of column k makes it, in `dots`, and the product of
// the matrix with that row in `sum`. A row so small that this has underflowed counts as reduced.
static double reflect_row(const ty_sweep_f64 *w, ty_grid a, int k, double *beside) {
  int next = k + 1, n = a.columns;
  double head = *beside = w->dots[next], scale;
  for (int i = next; i < n; i++) {
    w->s[i] = *ty_cell(a, k, i) - w->dots[i];
    w->t[i] = w->dots[i];
  }
  ty_lapack.larfg(&(int){n - next}, beside, w->t + next + 1, &(int){1}, &scale);
  if (fabs(*beside) < 0x1p-600) scale = 0;
  w->t[next] = 1;
  for (int i = next; i < n; i++) *ty_cell(a, k, i) = w->t[i];
  double beta = *beside, unit = scale == 0 ? 0 : scale / (head - beta),
         along = scale * dot(w->s, w->t, next, n);
  const double *reflection = ty_cell(a, 0, k), *column = ty_cell(a, 0, next);
  for (int row = next; row < a.rows; row++) {
    w->p[row] = reflection[row];
    w->q[row] = unit * (w->sum[row] - beta * column[row]) - along * reflection[row];
  }
  w->p[k] = w->q[k] = w->u[k] = 0;
  return scale;
}

void ty_reduce_general(ty_team team, ty_grid a, double *d, double *e, double *const scales[2],
                       double *work) {
  if ((int64_t)a.rows * a.columns > LARGEST_SWEPT) {
    ty_lapack.gebrd(&a.rows, &a.columns, a.at, &a.step, d, e, scales[0], scales[1], work,
                    &(int){BLOCK * (a.rows + a.columns)}, &(int){0});
    return;
  }
  ty_sweep_f64 w = begin_sweeps(a, work, false);
  for (int k = 0; k < a.columns; k++) {
    double scale = scales[0][k] = reflect_column(&w, a, k, k);
    d[k] = *ty_cell(a, k, k);
    if (k + 1 == a.columns) break;
    w.u[k] = 1 - scale;
    for (int row = k + 1; row < a.rows; row++) w.u[row] = -scale * *ty_cell(a, row, k);
    sweep_after(team, &w, k);
    scales[1][k] = reflect_row(&w, a, k, &e[k]);
  }
}
