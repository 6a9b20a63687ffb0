#include "kernels/blas/openblas.h"

#include <dlfcn.h>
#include <sched.h>

#include "src/base/fork.h"
#include "src/base/optional.h"

#define LIBRARY "libopenblas.so.0"

static void *library;
static bool takes_turns;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

// The thread whose turn it was is not in the child.
static void renew(void) { turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

// OpenBLAS must stay on one thread: its own would spin beside Tycho's pool and change the bits of
// results. It starts one for each processor that it sees as it loads, so it is shown only one.
static void load(void) {
  cpu_set_t all, one;
  CPU_ZERO(&one);
  int current = sched_getcpu();
  if (current >= 0) CPU_SET(current, &one);
  bool narrowed =
      sched_getaffinity(0, sizeof all, &all) == 0 && sched_setaffinity(0, sizeof one, &one) == 0;
  library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (narrowed) sched_setaffinity(0, sizeof all, &all);
  void (*set_threads)(int);
  if (library && ty_find_symbol(library, "openblas_set_num_threads", &set_threads)) set_threads(1);
  int (*threading)(void);
  takes_turns =
      library && ty_find_symbol(library, "openblas_get_parallel", &threading) && !threading();
  if (takes_turns) pthread_atfork(NULL, NULL, renew);
}

ty_status ty_openblas_find(const char *name, void *function) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ty_once(&once, load);
  if (library && ty_find_symbol(library, name, function)) return TY_OK;
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "cannot load %s from " LIBRARY, name),
                 "install OpenBLAS (on Debian, libopenblas-dev)");
}

void ty_openblas_enter(void) {
  if (takes_turns) pthread_mutex_lock(&turn);
}

void ty_openblas_leave(void) {
  if (takes_turns) pthread_mutex_unlock(&turn);
}
