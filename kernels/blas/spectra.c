// Eigenvectors and singular vectors. LAPACK reduces a matrix to a band, and solves that by divide
// and conquer. For a large matrix its steps are called one by one, so that those which do not
// depend on each other run at once: the two halves of the band, and then their merging beside the
// forming of the orthogonal factors of the reduction.
#include <math.h>

#include "kernels/blas/lapack.h"

enum { LEAST_SIDE = 96, LEAF = 25, BLOCK = 32 };

// LAPACK's drivers scale a matrix whose squares might leave the range.
static bool suits_steps(int side, double largest) {
  return side >= LEAST_SIDE && largest > 0x1p-300 && largest < 0x1p300;
}

typedef struct band {
  int n, cut;
  double *d, *e, unit; // the diagonal and the one beside it, which have been divided by `unit`
  ty_grid factors[2];  // of the reduction, on the left and on the right, or their reflections
  double *scales[2];   // of those reflections
  ty_grid vectors[2];  // of the band, likewise
  double *forming[2], *work; // scratch for each factor, and for the band
  int forming_size, *order, *integers, infos[2];
} band;

static double *take(double **next, int64_t count) {
  *next += TY_ROUND_UP(count, 8);
  return *next - TY_ROUND_UP(count, 8);
}

static ty_grid take_square(double **next, int n) {
  return (ty_grid){take(next, ty_grid_step(n) * n), n, n, (int)ty_grid_step(n)};
}

static band lay_out(const ty_workspace *w, ty_grid a, double *values, int sides) {
  int n = a.columns;
  double *next = w->numbers;
  band b = {n,
            n / 2,
            values,
            take(&next, n),
            .forming_size = BLOCK * a.rows,
            .order = w->integers,
            .integers = w->integers + n};
  for (int i = 0; i < sides; i++) {
    b.scales[i] = take(&next, n);
    b.forming[i] = take(&next, b.forming_size);
    b.vectors[i] = take_square(&next, n);
    ty_set_diagonal(b.vectors[i], 1);
  }
  b.work = next;
  return b;
}

// Merging takes its tolerances from a band whose largest element is 1.
static void scale_band(band *b) {
  b->e[b->n - 1] = 0;
  for (int i = 0; i < b->n; i++) b->unit = fmax(b->unit, fmax(fabs(b->d[i]), fabs(b->e[i])));
  for (int i = 0; i < b->n; i++) {
    b->d[i] /= b->unit;
    b->e[i] /= b->unit;
  }
}

// Lists the positions, from 1, of the values from the smallest up.
static void find_order(const double *values, int count, int *order) {
  for (int i = 0; i < count; i++) {
    int at = i;
    for (; at && values[order[at - 1] - 1] > values[i]; at--) order[at] = order[at - 1];
    order[at] = i + 1;
  }
}

// Puts the values in their order and undoes the scale.
static void sort_values(band *b, bool descends) {
  for (int i = 0; i < b->n; i++)
    b->e[i] = b->d[b->order[descends ? b->n - 1 - i : i] - 1] * b->unit;
  memcpy(b->d, b->e, b->n * sizeof *b->d);
}

// The vectors of one side in the order of the values, in `work`. Those on the right are rows.
static ty_grid sorted_vectors(const band *b, int side, bool descends) {
  ty_grid from = b->vectors[side], to = from;
  to.at = b->work;
  int first = descends ? b->n - 1 : 0, step = descends ? -1 : 1;
  for (int column = 0; column < b->n; column++) {
    double *out = ty_cell(to, 0, column);
    const double *in = ty_cell(from, 0, side ? column : b->order[first + step * column] - 1);
    if (!side) memcpy(out, in, b->n * sizeof *out);
    for (int row = 0; row < b->n && side; row++) out[row] = in[b->order[first + step * row] - 1];
  }
  return to;
}

typedef struct product {
  ty_team team;
  ty_grid a, b, c;
} product;

static void multiply_strip(void *arg, int left, int count) {
  const product *p = arg;
  ty_multiply_into(p->team, ty_subgrid(p->c, 0, left, p->c.rows, count), TY_SETS,
                   ty_matrix_of(p->a), ty_matrix_of(ty_subgrid(p->b, 0, left, p->b.rows, count)),
                   p->a.columns);
}

static void multiply(ty_team team, ty_grid a, ty_grid b, ty_grid c) {
  ty_each_strip(team.threads, c.columns, (int64_t)a.rows * a.columns, multiply_strip,
                &(product){team, a, b, c});
}

// Solves both halves, and then runs `finish`, whose first part merges them.
static bool conquer(int threads, band *b, void (*solve_half)(void *, int), int parts,
                    void (*finish)(void *, int)) {
  ty_each_part(threads, 2, solve_half, b);
  if (b->infos[0] || b->infos[1]) return false;
  ty_each_part(threads, parts, finish, b);
  return !b->infos[0];
}

// Eigenvectors

static void solve_symmetric_half(void *arg, int half) {
  band *b = arg;
  int first = half * b->cut, n = half ? b->n - b->cut : b->cut, size = b->n * b->n,
      n_integers = 4 * b->n;
  ty_grid z = b->vectors[0];
  ty_lapack.stedc("I", &n, b->d + first, b->e + first, ty_cell(z, first, first), &z.step,
                  b->work + (int64_t)half * size, &size, b->integers + (int64_t)half * n_integers,
                  &n_integers, &b->infos[half], 1);
  find_order(b->d + first, n, b->order + first);
}

static void finish_symmetric(void *arg, int part) {
  band *b = arg;
  ty_grid q = b->factors[0], z = b->vectors[0];
  if (part)
    ty_lapack.orgtr("L", &b->n, q.at, &q.step, b->scales[0], b->forming[0], &b->forming_size,
                    &(int){0}, 1);
  else
    ty_lapack.laed1(&b->n, b->d, z.at, &z.step, b->order, &b->e[b->cut - 1], &b->cut, b->work,
                    b->integers, b->infos);
}

bool ty_find_eigenvectors(const ty_workspace *w, ty_grid a, double largest, double *values,
                          ty_grid vectors) {
  int n = a.rows, info;
  if (!suits_steps(n, largest)) {
    ty_lapack.syevd("V", "L", &n, a.at, &a.step, values, w->numbers, &w->size, w->integers,
                    &w->n_integers, &info, 1, 1);
    ty_copy_grid(vectors, a);
    return !info;
  }
  band b = lay_out(w, a, values, 1);
  b.factors[0] = a;
  ty_reduce_symmetric(w->team, a, b.d, b.e, b.scales[0], b.work);
  scale_band(&b);
  for (int i = b.cut - 1; i <= b.cut; i++) b.d[i] -= fabs(b.e[b.cut - 1]);
  if (!conquer(w->team.threads, &b, solve_symmetric_half, 2, finish_symmetric)) return false;
  sort_values(&b, false);
  multiply(w->team, a, sorted_vectors(&b, 0, false), vectors);
  return true;
}

// Singular vectors. Row `cut` lies between the halves, of which the first has one more column.

static void solve_bidiagonal_half(void *arg, int half) {
  band *b = arg;
  int first = half * (b->cut + 1), n = half ? b->n - first : b->cut;
  ty_grid u = b->vectors[0], vt = b->vectors[1];
  ty_lapack.lasd0(&n, &(int){!half}, b->d + first, b->e + first, ty_cell(u, first, first), &u.step,
                  ty_cell(vt, first, first), &vt.step, &(int){LEAF},
                  b->integers + 5LL * half * b->n, b->work + (int64_t)half * b->n * b->n,
                  &b->infos[half]);
  find_order(b->d + first, n, b->order + first);
}

static void finish_bidiagonal(void *arg, int part) {
  band *b = arg;
  ty_grid u = b->vectors[0], vt = b->vectors[1], x = b->factors[part > 1];
  if (part)
    ty_lapack.orgbr(part == 1 ? "Q" : "P", &x.rows, &x.columns,
                    part == 1 ? &b->n : &b->factors[0].rows, x.at, &x.step, b->scales[part - 1],
                    b->forming[part - 1], &b->forming_size, &(int){0}, 1);
  else
    ty_lapack.lasd1(&b->cut, &(int){b->n - b->cut - 1}, &(int){0}, b->d, &(double){b->d[b->cut]},
                    &b->e[b->cut], u.at, &u.step, vt.at, &vt.step, b->order, b->integers, b->work,
                    b->infos);
}

// LAPACK first factors a very tall matrix by QR, and gives a wide one another band.
bool ty_find_singular_vectors(const ty_workspace *w, ty_grid a, double largest, ty_grid u,
                              double *values, ty_grid vt) {
  int m = a.rows, n = a.columns, info;
  if (m < n || m / 2 >= n || !suits_steps(n, largest)) {
    ty_lapack.gesdd(u.columns == m && vt.rows == n ? "A" : "S", &m, &n, a.at, &a.step, values, u.at,
                    &u.step, vt.at, &vt.step, w->numbers, &w->size, w->integers, &info, 1);
    return !info;
  }
  band b = lay_out(w, a, values, 2);
  ty_reduce_general(w->team, a, b.d, b.e, b.scales, b.work);
  ty_copy_grid(b.factors[0] = u, a);
  ty_copy_grid(b.factors[1] = vt, ty_subgrid(a, 0, 0, n, n));
  scale_band(&b);
  // No part of the band may be all zeros, since each is scaled again.
  for (int i = 0; i < n; i++) b.d[i] = copysign(fmax(fabs(b.d[i]), 0x1p-53), b.d[i]);
  if (!conquer(w->team.threads, &b, solve_bidiagonal_half, 3, finish_bidiagonal)) return false;
  sort_values(&b, true);
  multiply(w->team, ty_subgrid(u, 0, 0, m, n), sorted_vectors(&b, 0, true), a);
  ty_copy_grid(u, a);
  multiply(w->team, sorted_vectors(&b, 1, true), vt, b.vectors[0]);
  ty_copy_grid(vt, b.vectors[0]);
  return true;
}
