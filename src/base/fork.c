#include "src/base/fork.h"

// Readers go before a waiting writer by default, which is what lets sections nest.
static pthread_rwlock_t sections = PTHREAD_RWLOCK_INITIALIZER;

void ty_fork_hold(void) { pthread_rwlock_rdlock(&sections); }
void ty_fork_release(void) { pthread_rwlock_unlock(&sections); }

void ty_once(pthread_once_t *once, void (*work)(void)) {
  ty_fork_hold();
  pthread_once(once, work);
  ty_fork_release();
}

static void wait_for_sections(void) { pthread_rwlock_wrlock(&sections); }

// The lock knows its writer by an id that the child's thread does not have, so unlocking is not
// enough there.
static void renew(void) {
  ty_fork_release();
  sections = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(wait_for_sections, ty_fork_release, renew);
}
