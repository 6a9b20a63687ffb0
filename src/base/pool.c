// Work stealing: each thread has a lane of pieces. It takes its own from the front and, when those
// are gone, steals from the back of other lanes. A job ends when its pieces are done, not when the
// workers have reported, so a worker that the system has descheduled delays nobody.
#include "src/base/pool.h"

#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "src/base/alloc.h"
#include "src/base/clock.h"
#include "src/base/room.h"
#include "src/base/thread.h"

enum { MAX_PIECES = 1 << 20, SPIN_NANOSECONDS = 1000000, SPINS_BETWEEN_YIELDS = 512 };
// The part of a cap on address space that all workers may take.
enum { SHARE_OF_CAP = 4 };

// One word, so that a late worker cannot join a job that has fewer threads than its number.
typedef struct lane_state {
  uint64_t next : 24, end : 24, threads : 16;
} lane_state;

typedef struct lane {
  _Alignas(TY_ALIGNMENT) _Atomic lane_state state;
} lane;

static struct {
  // The job. A worker reads it only while it holds a piece, which keeps it from changing.
  _Alignas(TY_ALIGNMENT) atomic_uint epoch;
  ty_task task;
  void *arg;
  int64_t count, grain;
  femode_t float_mode; // the caller's rounding, and its treatment of subnormal numbers
  _Alignas(TY_ALIGNMENT) atomic_int_fast64_t done;
  _Alignas(TY_ALIGNMENT) atomic_bool busy;
  atomic_int sleepers;
  atomic_bool stopping;
  int users, started;
  pthread_t workers[TY_MAX_THREADS];
  lane lanes[TY_MAX_THREADS];
} pool;

static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

// True now and then, after offering the core to others.
static bool relax(unsigned *spins) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  if (++*spins % SPINS_BETWEEN_YIELDS) return false;
  sched_yield();
  return true;
}

static int64_t claim(int from, int worker) {
  lane_state seen = atomic_load(&pool.lanes[from].state), left;
  do {
    if (seen.next == seen.end || worker >= (int)seen.threads) return -1;
    left = seen;
    if (from == worker) left.next++;
    else left.end--;
  } while (!atomic_compare_exchange_weak(&pool.lanes[from].state, &seen, left));
  return from == worker ? seen.next : left.end;
}

static void work(int worker) {
  lane_state own = atomic_load(&pool.lanes[worker].state);
  for (int i = 0; i < (int)own.threads; i++) {
    int64_t done = 0;
    for (int64_t piece; (piece = claim((worker + i) % (int)own.threads, worker)) >= 0; done++) {
      if (worker && !done) fesetmode(&pool.float_mode);
      pool.task(pool.arg, piece * pool.grain, TY_MIN((piece + 1) * pool.grain, pool.count), worker);
    }
    if (done) atomic_fetch_add(&pool.done, done);
  }
}

static void await_job(unsigned seen) {
  int64_t began = 0;
  for (unsigned spins = 0; atomic_load(&pool.epoch) == seen;) {
    if (!relax(&spins)) continue;
    if (!began) began = ty_nanoseconds();
    if (ty_nanoseconds() < began + SPIN_NANOSECONDS) continue;
    pthread_mutex_lock(&sleep_lock);
    atomic_fetch_add(&pool.sleepers, 1);
    while (atomic_load(&pool.epoch) == seen) pthread_cond_wait(&wake, &sleep_lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&sleep_lock);
  }
}

static void *worker_main(void *own_lane) {
  for (;;) {
    unsigned seen = atomic_load(&pool.epoch);
    if (atomic_load(&pool.stopping)) return NULL;
    work((int)((lane *)own_lane - pool.lanes));
    await_job(seen);
  }
}

static void announce(void) {
  atomic_fetch_add(&pool.epoch, 1);
  if (!atomic_load(&pool.sleepers)) return;
  pthread_mutex_lock(&sleep_lock);
  pthread_cond_broadcast(&wake);
  pthread_mutex_unlock(&sleep_lock);
}

int ty_pool_most_threads(void) {
  return (int)TY_MIN(1 + ty_address_cap() / SHARE_OF_CAP / TY_THREAD_BYTES, TY_MAX_THREADS);
}

// A worker that cannot be started is no error: others take its lane.
static void start_workers(int wanted) {
  while (pool.started < wanted &&
         ty_thread_start(&pool.workers[pool.started], worker_main, &pool.lanes[pool.started + 1]))
    pool.started++;
}

void ty_parallel(int threads, int64_t count, int64_t grain, ty_task task, void *arg) {
  assert(threads <= TY_MAX_THREADS);
  if (count <= 0) return;
  if (threads <= 1 || count <= grain || atomic_exchange(&pool.busy, true)) {
    task(arg, 0, count, 0);
    return;
  }
  grain = TY_MAX(grain, 1);
  grain *= TY_CEIL_DIV(TY_CEIL_DIV(count, grain), MAX_PIECES);
  int64_t pieces = TY_CEIL_DIV(count, grain);
  threads = (int)TY_MIN(threads, pieces);
  if (pool.started < threads - 1) start_workers(threads - 1);
  pool.task = task;
  pool.arg = arg;
  pool.count = count;
  pool.grain = grain;
  fegetmode(&pool.float_mode);
  atomic_store_explicit(&pool.done, 0, memory_order_relaxed);
  for (int i = 0; i < threads; i++) {
    lane_state state = {pieces * i / threads, pieces * (i + 1) / threads, threads};
    atomic_store_explicit(&pool.lanes[i].state, state, memory_order_release);
  }
  announce();
  work(0);
  for (unsigned spins = 0; atomic_load(&pool.done) < pieces;) relax(&spins);
  atomic_store_explicit(&pool.busy, false, memory_order_release);
}

// The child of a fork has none of the threads, and none of the locks that they held.
static void forget_workers(void) {
  pool.started = 0;
  atomic_store(&pool.sleepers, 0);
  atomic_store(&pool.busy, false);
  atomic_store(&pool.stopping, false);
  for (int i = 0; i < TY_MAX_THREADS; i++) atomic_store(&pool.lanes[i].state, (lane_state){0});
  pthread_mutex_init(&sleep_lock, NULL);
  pthread_mutex_init(&users_lock, NULL);
  pthread_cond_init(&wake, NULL);
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

void ty_pool_enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&users_lock);
  pool.users++;
  pthread_mutex_unlock(&users_lock);
}

void ty_pool_leave(void) {
  pthread_mutex_lock(&users_lock);
  assert(pool.users > 0);
  if (--pool.users == 0) {
    atomic_store(&pool.stopping, true);
    announce();
    while (pool.started) pthread_join(pool.workers[--pool.started], NULL);
    atomic_store(&pool.stopping, false);
  }
  pthread_mutex_unlock(&users_lock);
}
