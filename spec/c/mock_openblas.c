// Stands in for an OpenBLAS that was built without threads, and so without locks. Its products are
// right, but it prints a line if two threads are ever inside it.
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))

enum { AS_IS = 111 };

static void linger(void) {
  static atomic_int inside;
  if (inside++) puts("two threads at once");
  nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
  inside--;
}

static double at(const double *x, int form, long step, long row, long column) {
  return form == AS_IS ? x[row * step + column] : x[column * step + row];
}

EXPORT int openblas_get_parallel(void) { return 0; }

EXPORT void cblas_dgemm(int order, int a_form, int b_form, int m, int n, int k, double alpha,
                        const double *a, int a_step, const double *b, int b_step, double beta,
                        double *c, int c_step) {
  linger();
  for (long i = 0; i < m; i++)
    for (long j = 0; j < n; j++) {
      double sum = 0;
      for (long l = 0; l < k; l++) sum += at(a, a_form, a_step, i, l) * at(b, b_form, b_step, l, j);
      c[i * c_step + j] = alpha * sum + (beta == 0 ? 0 : beta * c[i * c_step + j]);
    }
}

EXPORT void cblas_dgemv(int order, int form, int rows, int columns, double alpha, const double *a,
                        int a_step, const double *x, int x_step, double beta, double *y,
                        int y_step) {
  bool as_is = form == AS_IS;
  cblas_dgemm(order, form, AS_IS, as_is ? rows : columns, 1, as_is ? columns : rows, alpha, a,
              a_step, x, x_step, beta, y, y_step);
}
