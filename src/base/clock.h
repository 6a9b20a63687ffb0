// A clock that never goes back.
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t ty_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline double ty_seconds(void) { return (double)ty_nanoseconds() * 1e-9; }
