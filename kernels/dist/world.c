// MPI moves data only while it is being called. So whoever waits for an exchange drives the queue,
// and while nobody waits a thread of its own does. That thread also opens and closes MPI, whose
// start can be neither interrupted nor given a time limit.
#include "kernels/dist/world.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "kernels/dist/launch.h"
#include "kernels/dist/wire.h"
#include "src/base/log.h"
#include "src/base/permission.h"
#include "src/base/thread.h"

// In seconds.
static const double SPIN = 150e-6, SPIN_FOR_A_BYTE = 1e-9, LONGEST_NAP = 1e-3, JOIN_TIMEOUT = 120;

typedef enum phase { ALONE, JOINING, JOINED, CLOSING } phase;

static struct {
  _Atomic phase phase;
  _Atomic ty_status failure; // for good
  pthread_t thread;
  pid_t process;
  ty_exchange *first, *last;
  ty_exchange *lost; // MPI may still write to it
  int waiters;
  char exit_location[TY_LONGEST_LOCATION];
} world;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t wire_lock = PTHREAD_MUTEX_INITIALIZER; // taken before the other
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

static void nap(double seconds) { nanosleep(&(struct timespec){0, (long)(seconds * 1e9)}, NULL); }

static bool has_failed(void) { return atomic_load(&world.failure) != TY_OK; }

static ty_status repeat_failure(void) {
  const ty_error *error = atomic_load(&world.failure);
  ty_status copy = ty_fail(error->kind, "%s", error->message);
  return error->hint ? ty_hint(copy, "%s", error->hint) : copy;
}

static void end_first(ty_exchange *e) {
  pthread_mutex_lock(&queue_lock);
  world.first = e->next;
  pthread_mutex_unlock(&queue_lock);
  e->is_lost = has_failed();
  e->has_ended = true;
  if (e != world.lost) ty_exchange_release(e);
}

// Works on the first exchange, and then pauses if that must wait. It spins for about as long as the
// messages should take, and then sleeps for a small part of the time that it has waited. To
// yield instead would hand a whole time slice to any busy thread, for each look at the messages.
static void drive(void) {
  pthread_mutex_lock(&wire_lock);
  pthread_mutex_lock(&queue_lock);
  ty_exchange *e = world.first;
  pthread_mutex_unlock(&queue_lock);
  bool is_complete = true;
  ty_status status = e && !has_failed() ? ty_exchange_advance(e, &is_complete) : TY_OK;
  if (status) {
    world.lost = e;
    is_complete = true;
    atomic_store(&world.failure, status);
  }
  double overdue =
      is_complete ? 0
                  : ty_seconds() - e->round_began - SPIN - SPIN_FOR_A_BYTE * (double)e->round_bytes;
  if (e && is_complete) end_first(e);
  pthread_mutex_unlock(&wire_lock);
  if (overdue > 0) nap(TY_MIN(overdue / 16, LONGEST_NAP));
}

static void *serve(void *unused) {
  atomic_store(&world.failure, ty_wire_open());
  if (has_failed()) return NULL;
  world.phase = JOINED;
  for (;;) {
    pthread_mutex_lock(&queue_lock);
    while (world.phase != CLOSING && (!world.first || world.waiters))
      pthread_cond_wait(&has_work, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
    if (world.phase == CLOSING) {
      ty_wire_close();
      return NULL;
    }
    drive();
  }
}

static ty_status start(void) {
  TY_TRY(ty_wire_load());
  ty_world_watch_exit();
  world.phase = JOINING;
  if (!ty_thread_start(&world.thread, serve, NULL)) world.phase = ALONE;
  return world.phase == ALONE ? ty_fail(TY_RESOURCE_EXHAUSTED, "a thread cannot be started")
                              : TY_OK;
}

static ty_status read_timeout(double *seconds) {
  const char *text = getenv("TYCHO_JOIN_TIMEOUT");
  char *end = "";
  *seconds = text && *text ? (double)strtol(text, &end, 10) : JOIN_TIMEOUT;
  if (!*end && *seconds > 0) return TY_OK;
  return TY_INVALID("TYCHO_JOIN_TIMEOUT must be a whole number of seconds from 1 up, not '%s'",
                    text);
}

// mpirun does not notice a rank that ends well before any has started MPI.
static ty_status await_others(const ty_runtime *runtime, double timeout) {
  for (double began = ty_seconds(); world.phase == JOINING && !has_failed(); nap(LONGEST_NAP)) {
    TY_TRY(ty_check_interrupt(runtime));
    if (ty_seconds() - began > timeout)
      return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                             "some rank has not come to its first use of ty.dist in %d seconds",
                             (int)timeout),
                     "it may have ended already. Begin the script with `local dist = ty.dist`, "
                     "or set TYCHO_JOIN_TIMEOUT");
  }
  return TY_OK;
}

ty_status ty_world_join(const ty_runtime *runtime) {
  if (!ty_launch_of_process()->by_mpirun) return ty_launch_check();
  TY_TRY(ty_permit(runtime->denied, TYCHO_ALLOW_NETWORK));
  if (world.phase < JOINED) {
    double timeout;
    TY_TRY(ty_wire_check_build());
    TY_TRY(read_timeout(&timeout));
    pthread_mutex_lock(&wire_lock);
    ty_status status = world.phase == ALONE ? start() : TY_OK;
    pthread_mutex_unlock(&wire_lock);
    TY_TRY(status ? status : await_others(runtime, timeout));
  }
  if (world.process != getpid())
    return ty_fail(TY_PRECONDITION_NOT_MET, "a fork of a rank cannot talk to the other ranks");
  return has_failed() ? repeat_failure() : TY_OK;
}

void ty_world_begin(ty_exchange *e, bool is_awaited) {
  if (e->size == 1) return;
  pthread_mutex_lock(&queue_lock);
  *(world.first ? &world.last->next : &world.first) = ty_exchange_retain(e);
  world.last = e;
  if (!is_awaited) pthread_cond_signal(&has_work);
  pthread_mutex_unlock(&queue_lock);
}

static void count_waiter(int change) {
  pthread_mutex_lock(&queue_lock);
  world.waiters += change;
  if (!world.waiters && world.first) pthread_cond_signal(&has_work);
  pthread_mutex_unlock(&queue_lock);
}

// A rank that is alone waits for nobody, and shares nothing with other threads.
static ty_status complete_alone(ty_exchange *e) {
  if (e->is_lost) return ty_out_of_memory();
  ty_status status = e->has_ended ? TY_OK : ty_exchange_advance(e, &(bool){false});
  e->is_lost = status != TY_OK;
  e->has_ended = true;
  return status;
}

ty_status ty_world_await(const ty_runtime *runtime, ty_exchange *e) {
  if (e->size == 1) return complete_alone(e);
  ty_status status = TY_OK;
  count_waiter(1);
  while (!e->has_ended && !(status = ty_check_interrupt(runtime))) drive();
  count_waiter(-1);
  TY_TRY(status);
  if (e->is_lost) return repeat_failure();
  return e->dissenter < 0 ? TY_OK : ty_disagreement(e->intents, e->rank, e->dissenter);
}

// It answers each exchange of the others, for whom that is an error, until they all leave too.
static bool take_leave(void) {
  atomic_bool never = false;
  ty_runtime runtime = {.interrupt = &never};
  ty_intent intent = {TY_LEAVE};
  memcpy(intent.location, world.exit_location, sizeof intent.location);
  for (bool is_agreed = false; !is_agreed;) {
    ty_exchange *e = NULL;
    ty_error_free(ty_exchange_new(&runtime, &intent, NULL, 0, &e));
    if (!e) return false;
    ty_world_begin(e, true);
    while (e->size > 1 && !e->has_ended) drive();
    is_agreed = e->dissenter < 0;
    ty_exchange_release(e);
  }
  return !has_failed();
}

// mpirun ends the whole job when a process exits with a failure, or without having closed MPI.
static void at_exit(int status, void *unused) {
  const ty_launch *launch = ty_launch_of_process();
  if (world.process != getpid()) return;
  fflush(NULL);
  if (status)
    fprintf(stderr, "tycho: rank %d of %d has failed, with status %d%s%s\n", launch->rank + 1,
            launch->size, status, *world.exit_location ? ", by os.exit at " : "",
            world.exit_location);
  if (world.phase != JOINED) return;
  if (status || !take_leave()) {
    pthread_mutex_lock(&wire_lock); // keeps the thread out of MPI while libraries are torn down
    return;
  }
  pthread_mutex_lock(&queue_lock);
  world.phase = CLOSING;
  pthread_cond_signal(&has_work);
  pthread_mutex_unlock(&queue_lock);
  pthread_join(world.thread, NULL);
}

// Lua unloads its modules as it closes, which is before the process exits.
static void watch_exit(void) {
  Dl_info own;
  if (dladdr(&world, &own)) dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  world.process = getpid();
  on_exit(at_exit, NULL);
}

void ty_world_watch_exit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (ty_launch_of_process()->by_mpirun) pthread_once(&once, watch_exit);
}

// The end of a long path says more than its beginning.
void ty_world_note_exit(const char *file, int line) {
  enum { LONGEST_FILE = TY_LONGEST_LOCATION - 16 };
  size_t length = strlen(file), skipped = length > LONGEST_FILE ? length - LONGEST_FILE : 0;
  snprintf(world.exit_location, sizeof world.exit_location, "%s%.*s:%d", skipped ? "..." : "",
           LONGEST_FILE, file + skipped, line);
}
