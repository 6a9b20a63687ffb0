// Copying the same rows of several tensors: at once, or on a thread of its own.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "src/runtime/kernel.h"

// It holds a reference to every tensor in it, and all memory is allocated beforehand. So its thread
// takes no lock and changes no count, and a fork leaves the child nothing half done but the copy.
typedef struct ty_gathering {
  ty_runtime runtime;
  ty_tensor order;     // i64 rows, from 0
  int64_t first, rows; // the part of `order` to take
  int n_columns;
  ty_tensor *from, *to;
  bool is_complete;
  pid_t process; // in which its thread runs, or 0
  pthread_t thread;
} ty_gathering;

// NULL if memory runs out.
ty_gathering *ty_gathering_new(const ty_runtime *runtime, int n_columns, const ty_tensor *order,
                               int64_t first, int64_t rows);
// Must be called for each column. It allocates the result, and copies nothing yet.
ty_status ty_gathering_set(ty_gathering *g, int index, const ty_tensor *column);
void ty_gathering_run(ty_gathering *g);
// Begins the copy on another thread, if one can be had.
void ty_gathering_start(ty_gathering *g);
// Ends that thread. Only then does `is_complete` say whether the results are there.
void ty_gathering_wait(ty_gathering *g);
// Waits first. Takes NULL, as `ty_gathering_wait` does.
void ty_gathering_free(ty_gathering *g);
