// Running a region. Each step counts down those that it still needs, and the thread that brings a
// count to zero runs that step next, or queues it if it has one already.
#include <limits.h>
#include <sched.h>

#include "src/exec/steps.h"

enum { NONE = -1, SPINS_BETWEEN_YIELDS = 256 };

typedef struct team {
  ty_binding *binding;
  const ty_execution *run;
  ty_step *steps;
  const ty_region *region;
  atomic_int first_failed; // steps after it are skipped; NONE after an interrupt
  _Alignas(TY_ALIGNMENT) atomic_int left;
  _Alignas(TY_ALIGNMENT) atomic_int head, tail;
  atomic_int queue[TY_LONGEST_REGION + 1]; // a step is queued at most once
  atomic_int needs[TY_LONGEST_REGION];
  ty_status failures[TY_LONGEST_REGION];
} team;

static void push(team *t, int step) {
  atomic_store_explicit(&t->queue[atomic_fetch_add(&t->tail, 1)], step, memory_order_release);
}

static int pop(team *t) {
  int head = atomic_load(&t->head), step = atomic_load(&t->queue[head]);
  return step != NONE && atomic_compare_exchange_weak(&t->head, &head, head + 1) ? step : NONE;
}

static void attempt(team *t, int step) {
  if (atomic_load(&t->first_failed) < step) return;
  ty_execution run = *t->run;
  run.race = &(ty_race){&t->first_failed, step, t->run->race};
  ty_status status = t->failures[step] = ty_run_step(t->binding, &run, &t->steps[step]);
  if (!status) return;
  int seen = atomic_load(&t->first_failed);
  if (seen < step) ty_error_free(status), t->failures[step] = TY_OK;
  else if (status->kind == TY_INTERRUPTED) step = NONE;
  while (step < seen && !atomic_compare_exchange_weak(&t->first_failed, &seen, step)) {
  }
}

// Gives a follower that has become ready, or NONE.
static int finish(team *t, int step) {
  const ty_region *region = t->region;
  int next = NONE;
  for (int i = region->first_follower[step]; i < region->first_follower[step + 1]; i++) {
    int follower = region->followers[i];
    if (atomic_fetch_sub(&t->needs[follower], 1) != 1) continue;
    if (next == NONE) next = follower;
    else push(t, follower);
  }
  return next;
}

// A thread waits only while another is in a step, so one thread alone gets through.
static void work(void *arg, int64_t begin, int64_t end, int worker) {
  team *t = arg;
  for (unsigned spins = 1; atomic_load(&t->left); spins++) {
    int done = 0;
    for (int step = pop(t); step != NONE; step = finish(t, step), done++) attempt(t, step);
    if (done) atomic_fetch_sub(&t->left, done);
    else if (spins % SPINS_BETWEEN_YIELDS == 0) sched_yield();
  }
}

ty_status ty_run_region(ty_binding *binding, const ty_execution *run, ty_step *first) {
  team t;
  int count = first->region->count, ready = 0;
  t.binding = binding, t.run = run, t.steps = first, t.region = first->region;
  for (int i = 0; i <= count; i++) atomic_init(&t.queue[i], NONE);
  for (int i = 0; i < count; i++) {
    atomic_init(&t.needs[i], t.region->needs[i]);
    t.failures[i] = TY_OK;
    if (!t.region->needs[i]) atomic_init(&t.queue[ready++], i);
  }
  atomic_init(&t.first_failed, INT_MAX), atomic_init(&t.left, count);
  atomic_init(&t.head, 0), atomic_init(&t.tail, ready);
  ty_parallel(run->runtime->threads, TY_MIN(run->runtime->threads, count), 1, work, &t);
  ty_status status = TY_OK;
  for (int i = 0; i < count; i++)
    if (status) ty_error_free(t.failures[i]);
    else status = t.failures[i];
  return status;
}
