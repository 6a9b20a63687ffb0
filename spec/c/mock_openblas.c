// Stands in for an OpenBLAS that was built without threads, and so without locks. It factors only
// a matrix that is upper triangular already, and prints a line if two threads are ever inside it.
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))

static void linger(void) {
  static atomic_int inside;
  if (inside++) puts("two threads at once");
  nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
  inside--;
}

EXPORT int openblas_get_parallel(void) { return 0; }

EXPORT void dgetrf_(const int *m, const int *n, double *a, const int *step, int *pivots, int *info) {
  linger();
  for (int i = 0; i < *n; i++) pivots[i] = i + 1;
}

// clang-format off
#define UNUSED(name) EXPORT void d##name##_(void) { puts("called d" #name); }
UNUSED(potrf) UNUSED(larfg) UNUSED(geqrf) UNUSED(orgqr) UNUSED(geqrt) UNUSED(syevd) UNUSED(sytrd) UNUSED(orgtr)
UNUSED(stedc) UNUSED(laed1) UNUSED(gesdd) UNUSED(gebrd) UNUSED(orgbr) UNUSED(lasd0) UNUSED(lasd1)
// clang-format on
