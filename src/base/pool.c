// Work stealing: each thread has a lane of pieces. It takes its own from the front and, when those
// are gone, steals from the back of other lanes. A job ends when its pieces are done, not when the
// workers have reported, so a worker that the system has descheduled delays nobody.
//
// A crew of workers does one job at a time, and callers that overlap get different crews. A worker
// watches only its own lane, so a small job wakes no more of them than it uses.
#include "src/base/pool.h"

#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/base/clock.h"
#include "src/base/room.h"
#include "src/base/thread.h"

enum { MAX_PIECES = 1 << 20, SPIN_NANOSECONDS = 1000000, SPINS_BETWEEN_YIELDS = 512 };
enum { MAX_CREWS = 16 };
// The part of a cap on address space that all workers may take.
enum { SHARE_OF_CAP = 4 };

// One word, so that a late worker cannot join a job that has fewer threads than its number.
typedef struct lane_state {
  uint64_t next : 24, end : 24, threads : 16;
} lane_state;

typedef struct lane {
  _Alignas(TY_ALIGNMENT) _Atomic lane_state state;
  atomic_bool sleeps;
  struct crew *crew;
  pthread_t worker;
  pthread_cond_t wake;
} lane;

typedef struct crew {
  // The job. A worker reads it only while it holds a piece, which keeps it from changing.
  _Alignas(TY_ALIGNMENT) ty_task task;
  void *arg;
  int64_t count, grain;
  femode_t float_mode; // the caller's rounding, and its treatment of subnormal numbers
  _Alignas(TY_ALIGNMENT) atomic_int_fast64_t done;
  _Alignas(TY_ALIGNMENT) atomic_bool busy;
  int started;
  lane lanes[TY_MAX_THREADS]; // the first is the caller's
} crew;

static crew crews[MAX_CREWS];
static atomic_int all_started;
static atomic_bool stopping;
static int users;
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;

// A caller prefers the crew that it had last, whose caches hold its data.
static _Thread_local int last_crew;
static _Thread_local bool is_in_job;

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

static int64_t claim(crew *c, int from, int worker) {
  lane_state seen = atomic_load(&c->lanes[from].state), left;
  do {
    if (seen.next == seen.end || worker >= (int)seen.threads) return -1;
    left = seen;
    if (from == worker) left.next++;
    else left.end--;
  } while (!atomic_compare_exchange_weak(&c->lanes[from].state, &seen, left));
  return from == worker ? seen.next : left.end;
}

static void work(crew *c, int worker) {
  lane_state own = atomic_load(&c->lanes[worker].state);
  for (int i = 0; i < (int)own.threads; i++) {
    int64_t done = 0;
    for (int64_t piece; (piece = claim(c, (worker + i) % (int)own.threads, worker)) >= 0; done++) {
      if (worker && !done) fesetmode(&c->float_mode);
      c->task(c->arg, piece * c->grain, TY_MIN((piece + 1) * c->grain, c->count), worker);
    }
    if (done) atomic_fetch_add(&c->done, done);
  }
}

static bool is_wanted(lane *own) {
  lane_state seen = atomic_load(&own->state);
  return seen.next != seen.end || atomic_load(&stopping);
}

// It may return early, when another thread has taken the pieces for which it was woken.
static void await_job(lane *own) {
  int64_t began = 0;
  for (unsigned spins = 0; !is_wanted(own);) {
    if (!relax(&spins)) continue;
    if (!began) began = ty_nanoseconds();
    if (ty_nanoseconds() < began + SPIN_NANOSECONDS) continue;
    pthread_mutex_lock(&sleep_lock);
    atomic_store(&own->sleeps, true);
    if (!is_wanted(own)) pthread_cond_wait(&own->wake, &sleep_lock);
    atomic_store(&own->sleeps, false);
    pthread_mutex_unlock(&sleep_lock);
    return;
  }
}

static void *worker_main(void *arg) {
  lane *own = arg;
  is_in_job = true;
  while (!atomic_load(&stopping)) {
    work(own->crew, (int)(own - own->crew->lanes));
    await_job(own);
  }
  return NULL;
}

static void wake(lane *other) {
  if (!atomic_load(&other->sleeps)) return;
  pthread_mutex_lock(&sleep_lock);
  pthread_cond_signal(&other->wake);
  pthread_mutex_unlock(&sleep_lock);
}

int ty_pool_most_threads(void) {
  return (int)TY_MIN(1 + ty_address_cap() / SHARE_OF_CAP / TY_THREAD_BYTES, TY_MAX_THREADS);
}

// A worker that cannot be started is no error: others take its lane.
static void start_workers(crew *c, int wanted) {
  while (c->started < wanted && (c == crews || all_started + 1 < ty_pool_most_threads())) {
    lane *next = &c->lanes[c->started + 1];
    next->crew = c;
    next->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!ty_thread_start(&next->worker, worker_main, next)) return;
    c->started++;
    all_started++;
  }
}

static crew *take_crew(void) {
  for (int i = 0; i < MAX_CREWS && !is_in_job; i++) {
    int at = (last_crew + i) % MAX_CREWS;
    if (atomic_exchange(&crews[at].busy, true)) continue;
    last_crew = at;
    return &crews[at];
  }
  return NULL;
}

void ty_parallel(int threads, int64_t count, int64_t grain, ty_task task, void *arg) {
  assert(threads <= TY_MAX_THREADS);
  if (count <= 0) return;
  crew *c = threads > 1 && count > grain ? take_crew() : NULL;
  if (!c) {
    task(arg, 0, count, 0);
    return;
  }
  grain = TY_MAX(grain, 1);
  grain *= TY_CEIL_DIV(TY_CEIL_DIV(count, grain), MAX_PIECES);
  int64_t pieces = TY_CEIL_DIV(count, grain);
  threads = (int)TY_MIN(threads, pieces);
  if (c->started < threads - 1) start_workers(c, threads - 1);
  c->task = task;
  c->arg = arg;
  c->count = count;
  c->grain = grain;
  fegetmode(&c->float_mode);
  atomic_store_explicit(&c->done, 0, memory_order_relaxed);
  for (int i = 0; i < threads; i++) {
    lane_state state = {pieces * i / threads, pieces * (i + 1) / threads, threads};
    atomic_store(&c->lanes[i].state, state);
    wake(&c->lanes[i]);
  }
  is_in_job = true;
  work(c, 0);
  is_in_job = false;
  for (unsigned spins = 0; atomic_load(&c->done) < pieces;) relax(&spins);
  atomic_store_explicit(&c->busy, false, memory_order_release);
}

// The child of a fork has none of the threads, and none of the locks that they held.
static void forget_workers(void) {
  for (crew *c = crews; c < crews + MAX_CREWS; c++)
    if (c->count || atomic_load(&c->busy)) memset(c, 0, sizeof *c);
  atomic_store(&all_started, 0);
  atomic_store(&stopping, false);
  pthread_mutex_init(&sleep_lock, NULL);
  pthread_mutex_init(&users_lock, NULL);
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

void ty_pool_enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&users_lock);
  users++;
  pthread_mutex_unlock(&users_lock);
}

static void stop_workers(void) {
  atomic_store(&stopping, true);
  for (crew *c = crews; c < crews + MAX_CREWS; c++)
    for (; c->started; c->started--) {
      wake(&c->lanes[c->started]);
      pthread_join(c->lanes[c->started].worker, NULL);
    }
  atomic_store(&all_started, 0);
  atomic_store(&stopping, false);
}

void ty_pool_leave(void) {
  pthread_mutex_lock(&users_lock);
  assert(users > 0);
  if (--users == 0) stop_workers();
  pthread_mutex_unlock(&users_lock);
}
