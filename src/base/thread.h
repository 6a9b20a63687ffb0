// Starting threads that leave all signals to the host.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "src/base/room.h"

// The address space of a thread's stack, and of the arena that malloc gives it.
enum { TY_THREAD_BYTES = 72 << 20 };

// A new thread inherits the mask, so these also go around foreign code that may start some.
static inline sigset_t ty_block_signals(void) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  return old;
}

static inline void ty_restore_signals(const sigset_t *old) {
  pthread_sigmask(SIG_SETMASK, old, NULL);
}

// False if the system cannot start a thread, or a cap on address space leaves too little for one.
static inline bool ty_thread_start(pthread_t *thread, void *(*work)(void *), void *arg) {
  if (!ty_has_room(TY_THREAD_BYTES)) return false;
  sigset_t old = ty_block_signals();
  bool started = pthread_create(thread, NULL, work, arg) == 0;
  ty_restore_signals(&old);
  return started;
}
