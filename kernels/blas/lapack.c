// Loading LAPACK, and sharing out the work on a matrix.
#include "kernels/blas/lapack.h"

#include "src/base/fork.h"

struct ty_lapack ty_lapack;
static const char *missing; // the name of a routine

static void find_routine(const char *name, void *routine) {
  ty_status status = ty_openblas_find(name, routine);
  if (status) missing = name;
  ty_error_free(status);
}

static void find_routines(void) {
#define FIND(name, ...) find_routine("d" #name "_", (void *)&ty_lapack.name);
  TY_EACH_ROUTINE(FIND)
}

// Loading the library may fail once and succeed later; from then on its routines do not change.
ty_status ty_lapack_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  void (*routine)(void);
  TY_TRY(ty_openblas_find("dgetrf_", (void *)&routine));
  ty_once(&once, find_routines);
  return missing ? ty_openblas_find(missing, (void *)&routine) : TY_OK;
}

void ty_copy_grid(ty_grid to, ty_grid from) {
  for (int column = 0; column < from.columns; column++)
    memcpy(ty_cell(to, 0, column), ty_cell(from, 0, column), from.rows * sizeof(double));
}

void ty_clear_triangle(ty_grid x, bool upper) {
  for (int column = 0; column < x.columns; column++)
    for (int row = upper ? 0 : column + 1; row < (upper ? column : x.rows); row++)
      *ty_cell(x, row, column) = 0;
}

void ty_set_diagonal(ty_grid x, double value) {
  for (int column = 0; column < x.columns; column++) {
    memset(ty_cell(x, 0, column), 0, x.rows * sizeof(double));
    if (column < x.rows) *ty_cell(x, column, column) = value;
  }
}

typedef struct parted {
  void (*run)(void *arg, int part);
  void *arg;
} parted;

static void run_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const parted *p = arg;
  ty_openblas_enter();
  for (int64_t part = begin; part < end; part++) p->run(p->arg, (int)part);
  ty_openblas_leave();
}

// The caller leaves OpenBLAS meanwhile, which may admit only one thread.
void ty_each_part(int threads, int parts, void (*run)(void *arg, int part), void *arg) {
  if (threads == 1 || parts == 1) {
    for (int part = 0; part < parts; part++) run(arg, part);
    return;
  }
  ty_openblas_leave();
  ty_parallel(threads, parts, 1, run_parts, &(parted){run, arg});
  ty_openblas_enter();
}

typedef struct strips {
  void (*run)(void *arg, int left, int count);
  void *arg;
  int columns, width;
} strips;

static void run_strip(void *arg, int part) {
  const strips *s = arg;
  s->run(s->arg, part * s->width, TY_MIN(s->width, s->columns - part * s->width));
}

void ty_each_strip(int threads, int columns, int64_t cost,
                   void (*run)(void *arg, int left, int count), void *arg) {
  enum { NARROWEST = 32, MOST_STRIPS = 16, LEAST_COST = 1 << 18 };
  if (columns <= NARROWEST || columns * cost < 2 * LEAST_COST) {
    run(arg, 0, columns);
    return;
  }
  int64_t width =
      TY_ROUND_UP(TY_MAX(TY_CEIL_DIV(columns, MOST_STRIPS), LEAST_COST / cost), NARROWEST);
  ty_each_part(threads, (int)TY_CEIL_DIV(columns, width), run_strip,
               &(strips){run, arg, columns, (int)width});
}
