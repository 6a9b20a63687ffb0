// The process has one OpenBLAS, which the host may use too. Tycho's calls must stay on one thread
// each, since OpenBLAS's own would spin beside the pool and change the bits of results.
#include "kernels/blas/openblas.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/fork.h"
#include "src/base/optional.h"
#include "src/base/pool.h"
#include "src/base/processors.h"
#include "src/base/room.h"
#include "src/runtime/kernel.h"

#define LIBRARY "libopenblas.so.0"

// Each call of OpenBLAS takes a buffer from a table, and retries for ever if it cannot map a new
// one.
enum { BUFFER_BYTES = 132 << 20, LIBRARY_BYTES = 48 << 20 };
// Under a cap on address space, further threads get buffers only from this fraction of it.
enum { SHARE_OF_CAP = 4 };
enum { WITHOUT_THREADS, WITH_PTHREADS, WITH_OPENMP };

static struct {
  void *library;
  int (*get_threads)(void);
  void (*set_threads)(int);
  int *threads; // what those two read and write, if this build shows it
  int (*get_openmp_threads)(void);
  void (*set_openmp_threads)(int);
  void *(*take_buffer)(int);
  void (*give_buffer)(void *);
  bool has_locks;
  int seats;  // how many threads may be inside; 0 until it is ready
  int inside; // how many are
  int hosts_threads;
} blas;

static atomic_bool is_ready;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_seat = PTHREAD_COND_INITIALIZER;
static _Thread_local int hosts_openmp_threads;

// OpenBLAS's own function would also start threads that nobody may need.
static void set_threads(int count) {
  if (blas.threads) *blas.threads = count;
  else blas.set_threads(count);
}

// The threads that were inside are not in the child.
static void renew(void) {
  pthread_mutex_init(&lock, NULL);
  pthread_cond_init(&has_seat, NULL);
  if (blas.inside && blas.hosts_threads > 1) set_threads(blas.hosts_threads);
  blas.inside = 0;
}

// The number of threads that OpenBLAS chooses as it loads.
static int usual_threads(int processors) {
  static const char *const variables[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                          "OMP_NUM_THREADS"};
  const char *(*describe)(void);
  const char *most = ty_find_symbol(blas.library, "openblas_get_config", &describe)
                         ? strstr(describe(), "MAX_THREADS=")
                         : NULL;
  long limit = most ? strtol(strchr(most, '=') + 1, NULL, 10) : 1, wanted = 0;
  for (size_t i = 0; i < TY_COUNT(variables) && wanted <= 0; i++) {
    const char *text = getenv(variables[i]);
    if (text) wanted = strtol(text, NULL, 10);
  }
  return (int)TY_MIN(wanted > 0 ? TY_MIN(wanted, processors) : processors, limit);
}

// For a host that comes to OpenBLAS later. Once its pool is shut down, as before a fork, OpenBLAS
// starts the threads at the first call that wants them.
static void restore_usual_threads(int processors) {
  int (*shut_down)(void), *pool_size;
  if (!blas.threads || !ty_find_symbol(blas.library, "blas_thread_shutdown_", &shut_down) ||
      !ty_find_symbol(blas.library, "blas_num_threads", &pool_size))
    return;
  shut_down();
  *pool_size = *blas.threads = usual_threads(processors);
}

static void find_controls(void) {
  int (*threading)(void);
  int model = ty_find_symbol(blas.library, "openblas_get_parallel", &threading) ? threading()
                                                                                : WITH_PTHREADS;
  blas.has_locks = model != WITHOUT_THREADS;
  if (model == WITH_PTHREADS &&
      ty_find_symbol(blas.library, "openblas_set_num_threads", &blas.set_threads) &&
      ty_find_symbol(blas.library, "openblas_get_num_threads", &blas.get_threads))
    ty_find_symbol(blas.library, "blas_cpu_number", &blas.threads);
  if (model == WITH_OPENMP &&
      ty_find_symbol(blas.library, "omp_get_max_threads", &blas.get_openmp_threads))
    ty_find_symbol(blas.library, "omp_set_num_threads", &blas.set_openmp_threads);
  if (ty_find_symbol(blas.library, "blas_memory_free", &blas.give_buffer))
    ty_find_symbol(blas.library, "blas_memory_alloc", &blas.take_buffer);
  pthread_atfork(NULL, NULL, renew);
}

// OpenBLAS takes a processor that it does not know for its oldest. Then it is loaded again, with a
// variable that names the right kernels. It reads that from a copy of the environment, which is in
// place only meanwhile and is never freed: `setenv` would be unsafe beside the host's threads.
static void *open_for_processor(void) {
  static char **copy;
  const char *(*core_name)(void);
  void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (!library || copy || getenv("OPENBLAS_CORETYPE") || !ty_isa_supported(TY_ISA_AVX2) ||
      !ty_find_symbol(library, "openblas_get_corename", &core_name) ||
      strcmp(core_name(), "Prescott") != 0)
    return library;
  char **own = environ;
  size_t count = 0;
  while (own && own[count]) count++;
  copy = (char **)calloc(count + 2, sizeof *copy);
  if (!copy) return library;
  for (size_t i = 0; i < count; i++) copy[i] = own[i];
  copy[count] =
      ty_isa_supported(TY_ISA_AVX512) ? "OPENBLAS_CORETYPE=SkylakeX" : "OPENBLAS_CORETYPE=Haswell";
  dlclose(library);
  environ = copy;
  library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (environ == copy) environ = own;
  return library;
}

// As it loads, OpenBLAS starts a thread with a buffer for each processor that it sees. So it is
// shown only one.
static ty_status load(void) {
  blas.library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
  if (blas.library) {
    find_controls();
    return TY_OK;
  }
  TY_TRY(ty_need_room("OpenBLAS", LIBRARY_BYTES + BUFFER_BYTES));
  cpu_set_t all, one;
  CPU_ZERO(&one);
  int current = sched_getcpu();
  if (current >= 0) CPU_SET(current, &one);
  bool narrowed =
      sched_getaffinity(0, sizeof all, &all) == 0 && sched_setaffinity(0, sizeof one, &one) == 0;
  blas.library = open_for_processor();
  if (narrowed) sched_setaffinity(0, sizeof all, &all);
  if (!blas.library) return TY_OK;
  find_controls();
  if (narrowed) restore_usual_threads(CPU_COUNT(&all));
  return TY_OK;
}

// Buffers are mapped now, while a lack of address space can still be reported, and OpenBLAS keeps
// them. Without a cap it may map more as it needs them.
static ty_status make_seats(void) {
  void *buffers[TY_MAX_THREADS];
  size_t cap = ty_address_cap(), processors = (size_t)ty_available_cpus();
  bool is_free = cap == SIZE_MAX || !blas.take_buffer;
  size_t wanted = is_free ? 1 : TY_MIN(cap / SHARE_OF_CAP / BUFFER_BYTES, processors);
  int count = 0;
  if (blas.take_buffer) {
    TY_TRY(ty_need_room("OpenBLAS", BUFFER_BYTES));
    do buffers[count++] = blas.take_buffer(0);
    while ((size_t)count < wanted && ty_has_room((size_t)SHARE_OF_CAP * BUFFER_BYTES));
  }
  for (int i = 0; i < count; i++) blas.give_buffer(buffers[i]);
  blas.seats = !blas.has_locks ? 1 : is_free ? INT_MAX : count;
  return TY_OK;
}

// If address space ran out, the next call tries again.
static ty_status get_ready(void) {
  ty_fork_hold();
  pthread_mutex_lock(&lock);
  ty_status status = blas.library ? TY_OK : load();
  if (blas.library && !blas.seats) status = make_seats();
  is_ready = blas.seats > 0;
  pthread_mutex_unlock(&lock);
  ty_fork_release();
  return status;
}

ty_status ty_openblas_find(const char *name, void *function) {
  if (!is_ready) TY_TRY(get_ready());
  if (is_ready && ty_find_symbol(blas.library, name, function)) return TY_OK;
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "cannot load %s from " LIBRARY, name),
                 "install OpenBLAS (on Debian, libopenblas-dev)");
}

void ty_openblas_enter(void) {
  pthread_mutex_lock(&lock);
  while (blas.inside == blas.seats) pthread_cond_wait(&has_seat, &lock);
  if (blas.inside++ == 0 && blas.get_threads) {
    blas.hosts_threads = blas.get_threads();
    if (blas.hosts_threads > 1) set_threads(1);
  }
  pthread_mutex_unlock(&lock);
  if (!blas.set_openmp_threads) return;
  hosts_openmp_threads = blas.get_openmp_threads();
  blas.set_openmp_threads(1);
}

// A setting that another thread of the host has made in the meantime stays.
void ty_openblas_leave(void) {
  if (blas.set_openmp_threads) blas.set_openmp_threads(hosts_openmp_threads);
  pthread_mutex_lock(&lock);
  if (--blas.inside == 0 && blas.hosts_threads > 1 && blas.get_threads() == 1)
    set_threads(blas.hosts_threads);
  pthread_cond_signal(&has_seat);
  pthread_mutex_unlock(&lock);
}
