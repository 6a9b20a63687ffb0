// Running a region in parallel. Each step counts its unfinished dependencies. The thread that
// brings a count to zero runs that step next, or offers it to all threads if it already has a next
// step.
//
// A branch or a loop may never end, so it starts only when it is the earliest step on offer. Hence
// some thread is always working towards the earliest unfinished step, and a run that fails before
// an endless loop on one thread does so on any number.
#include <limits.h>
#include <sched.h>

#include "src/exec/steps.h"

enum { NONE = -1, SPINS_BETWEEN_YIELDS = 256, WORDS = TY_LONGEST_REGION / 64 };

typedef struct team {
  ty_binding *binding;
  const ty_execution *run;
  ty_step *steps;
  const ty_region *region;
  atomic_int first_failed; // steps after it are skipped; NONE after an interrupt
  _Alignas(TY_ALIGNMENT) atomic_int left;
  _Alignas(TY_ALIGNMENT) _Atomic uint64_t offered[WORDS]; // a bit for each step
  atomic_int needs[TY_LONGEST_REGION];
  ty_status failures[TY_LONGEST_REGION];
} team;

static void offer(team *t, int step) {
  atomic_fetch_or(&t->offered[step / 64], UINT64_C(1) << step % 64);
}

static int take_earliest(team *t) {
  for (int word = 0; word < WORDS; word++)
    for (uint64_t bits = atomic_load(&t->offered[word]); bits;)
      if (atomic_compare_exchange_weak(&t->offered[word], &bits, bits & (bits - 1)))
        return word * 64 + __builtin_ctzll(bits);
  return NONE;
}

static void attempt(team *t, int step) {
  if (atomic_load(&t->first_failed) < step) return;
  ty_execution run = *t->run;
  run.race = &(ty_race){&t->first_failed, step, t->run->race};
  ty_status status = t->failures[step] = ty_run_step(t->binding, &run, &t->steps[step]);
  if (!status) return;
  int seen = atomic_load(&t->first_failed);
  if (seen < step) {
    ty_error_free(status);
    t->failures[step] = TY_OK;
  } else if (status->kind == TY_INTERRUPTED) {
    step = NONE;
  }
  while (step < seen && !atomic_compare_exchange_weak(&t->first_failed, &seen, step)) {
  }
}

// Returns a dependent step that has become ready, or NONE.
static int finish(team *t, int step) {
  const ty_region *region = t->region;
  int next = NONE;
  for (int i = region->first_follower[step]; i < region->first_follower[step + 1]; i++) {
    int follower = region->followers[i];
    if (atomic_fetch_sub(&t->needs[follower], 1) != 1) continue;
    if (next == NONE && !t->steps[follower].blocks) next = follower;
    else offer(t, follower);
  }
  return next;
}

// A thread waits only while another is running a step, so a single thread cannot deadlock.
static void work(void *arg, int64_t begin, int64_t end, int worker) {
  team *t = arg;
  for (unsigned spins = 1; atomic_load(&t->left); spins++) {
    int done = 0;
    for (int step = take_earliest(t); step != NONE; step = finish(t, step), done++)
      attempt(t, step);
    if (done) atomic_fetch_sub(&t->left, done);
    else if (spins % SPINS_BETWEEN_YIELDS == 0) sched_yield();
  }
}

ty_status ty_run_region(ty_binding *binding, const ty_execution *run, ty_step *first) {
  team t;
  int count = first->region->count;
  t.binding = binding;
  t.run = run;
  t.steps = first;
  t.region = first->region;
  for (int i = 0; i < WORDS; i++) atomic_init(&t.offered[i], 0);
  for (int i = 0; i < count; i++) {
    atomic_init(&t.needs[i], t.region->needs[i]);
    t.failures[i] = TY_OK;
    if (!t.region->needs[i]) offer(&t, i);
  }
  atomic_init(&t.first_failed, INT_MAX);
  atomic_init(&t.left, count);
  ty_parallel(run->runtime->threads, TY_MIN(run->runtime->threads, count), 1, work, &t);
  ty_status status = TY_OK;
  for (int i = 0; i < count; i++)
    if (status) ty_error_free(t.failures[i]);
    else status = t.failures[i];
  return status;
}
