#include "src/base/fork.h"

#include <stdbool.h>
#include <time.h>

enum { PATIENCE_SECONDS = 5 };

// Readers go before a waiting writer by default, which is what lets sections nest.
static pthread_rwlock_t sections = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local bool has_lock; // this thread, as it forks

void ty_fork_hold(void) { pthread_rwlock_rdlock(&sections); }
void ty_fork_release(void) { pthread_rwlock_unlock(&sections); }

void ty_once(pthread_once_t *once, void (*work)(void)) {
  ty_fork_hold();
  pthread_once(once, work);
  ty_fork_release();
}

// The wait has a timeout: a library that is being loaded may itself fork, or wait for a lock that
// fork holds.
static void wait_for_sections(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += PATIENCE_SECONDS;
  has_lock = pthread_rwlock_timedwrlock(&sections, &deadline) == 0;
}

static void go_on(void) {
  if (has_lock) pthread_rwlock_unlock(&sections);
}

// The lock knows its writer by an id that the child's thread does not have, so unlocking is not
// enough there.
static void renew(void) {
  go_on();
  sections = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(wait_for_sections, go_on, renew);
}
