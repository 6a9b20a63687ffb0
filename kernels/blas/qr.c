// QR by Householder's reflections. A large matrix goes a panel of columns at a time, and each
// panel's reflections are applied to strips of the other columns at once.
#include "kernels/blas/lapack.h"

enum { PANEL = 32, LEAST_COLUMNS = 64 };

// The reflections of a panel take `vectors` times `weights` times the target away from the target.
typedef struct reflection {
  ty_team team;
  ty_grid vectors, weights, shares, target;
} reflection;

static void reflect_strip(void *arg, int left, int count) {
  const reflection *r = arg;
  ty_grid target = ty_subgrid(r->target, 0, left, r->target.rows, count);
  ty_grid shares = ty_subgrid(r->shares, 0, left, r->shares.rows, count);
  ty_multiply_into(r->team, shares, TY_SETS, ty_matrix_of(r->weights), ty_matrix_of(target),
                   target.rows);
  ty_multiply_into(r->team, target, TY_SUBTRACTS, ty_matrix_of(r->vectors), ty_matrix_of(shares),
                   shares.rows);
}

// `triangle` joins the panel's reflections, in one order or, if it is transposed, in the other.
static void reflect(ty_team team, ty_grid panel, ty_matrix triangle, ty_grid target, double *work) {
  int m = panel.rows, k = panel.columns, step = (int)ty_grid_step(m);
  double *weights = work + (int64_t)step * k, *shares = weights + (int64_t)k * m;
  reflection r = {
      team, {work, m, k, step}, {weights, k, m, k}, {shares, k, target.columns, k}, target};
  if (!target.columns) return;
  ty_copy_grid(r.vectors, panel);
  ty_clear_triangle(r.vectors, true);
  for (int i = 0; i < k; i++) *ty_cell(r.vectors, i, i) = 1;
  ty_multiply_into(team, r.weights, TY_SETS, triangle,
                   ty_matrix_transposed(ty_matrix_of(r.vectors)), k);
  ty_each_strip(team.threads, target.columns, 2LL * m * k, reflect_strip, &r);
}

// The part of `x` from one element of its diagonal on, up to this column.
static ty_grid corner(ty_grid x, int first, int end) {
  return ty_subgrid(x, first, first, x.rows - first, end - first);
}

static void factor_by_panels(const ty_workspace *w, ty_grid a, ty_grid q) {
  int k = q.columns;
  ty_grid triangles = {w->numbers, PANEL, k, PANEL};
  double *work = ty_cell(triangles, 0, k);
  for (int first = 0; first < k; first += PANEL) {
    ty_grid panel = corner(a, first, TY_MIN(first + PANEL, k)),
            t = ty_subgrid(triangles, 0, first, panel.columns, panel.columns);
    ty_lapack.geqrt(&panel.rows, &panel.columns, &panel.columns, panel.at, &a.step, t.at, &t.step,
                    work, &(int){0});
    ty_clear_triangle(t, false);
    reflect(w->team, panel, ty_matrix_transposed(ty_matrix_of(t)),
            ty_subgrid(panel, 0, panel.columns, panel.rows, a.columns - first - panel.columns),
            work);
  }
  ty_set_diagonal(q, 1);
  for (int first = (k - 1) / PANEL * PANEL; first >= 0; first -= PANEL)
    reflect(w->team, corner(a, first, TY_MIN(first + PANEL, k)),
            (ty_matrix){ty_cell(triangles, 0, first), 1, PANEL}, corner(q, first, k), work);
}

void ty_factor_qr(const ty_workspace *w, ty_grid a, ty_grid q) {
  if (q.columns >= LEAST_COLUMNS) {
    factor_by_panels(w, a, q);
    return;
  }
  double *scales = w->numbers, *work = scales + q.columns;
  int size = w->size - q.columns, info;
  ty_lapack.geqrf(&a.rows, &a.columns, a.at, &a.step, scales, work, &size, &info);
  ty_copy_grid(q, ty_subgrid(a, 0, 0, q.rows, q.columns));
  ty_lapack.orgqr(&q.rows, &q.columns, &q.columns, q.at, &q.step, scales, work, &size, &info);
}
