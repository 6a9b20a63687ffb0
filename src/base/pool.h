// The one thread pool, shared by every context in the process.
#pragma once

#include <stdint.h>

enum { TY_MAX_THREADS = 256 };

// Handles the items from `begin` up to `end`. `worker` is below the number of threads asked for,
// and no two calls with the same `worker` overlap, so it may index scratch memory.
typedef void (*ty_task)(void *arg, int64_t begin, int64_t end, int worker);

// Runs `task` over `count` items, in pieces that begin at multiples of `grain`, and returns when
// all are done. A worker gets the same pieces each time unless it falls behind, which keeps data
// in its cache. In a nested call the caller does all the work.
void ty_parallel(int threads, int64_t count, int64_t grain, ty_task task, void *arg);

// The most threads that still leave most of a cap on address space to tensors.
int ty_pool_most_threads(void);

// Workers start on demand and end when the last user leaves.
void ty_pool_enter(void);
void ty_pool_leave(void);
