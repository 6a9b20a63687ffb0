// This process as one rank of a distributed job.
#pragma once

#include "src/base/vec.h"
#include "src/runtime/backend.h"

// What the launcher has told the process.
typedef struct ty_launch {
  bool by_mpirun;
  int rank, size; // from 0 in C, and from 1 in all that users see
  int neighbours; // the ranks on this machine, with this one
} ty_launch;

struct ty_exchange; // one collective, with its result

typedef struct ty_rank_service {
  // Rank 0 of 1 without a launcher. These two load nothing.
  const ty_launch *(*launch)(void);
  // This rank's share of the processors, and so the default number of threads.
  int (*threads)(void);
  // Waits until all ranks have done the same. Later calls return at once.
  ty_status (*join)(const ty_runtime *runtime);
  // Gives every rank the random state of the first. It is in no journal.
  ty_status (*agree_on_shuffle)(const ty_runtime *runtime, ty_tensor *own, ty_tensor *agreed);
  void (*release)(struct ty_exchange *exchange);
  // Makes a process that exits with a failure say which rank it was. One that has joined and exits
  // successfully tells the other ranks that it is leaving.
  void (*watch_exit)(void);
  // The line from which the process is about to exit, for those messages.
  void (*note_exit)(const char *file, int line);
} ty_rank_service;

TY_DEFINE_SERVICE(rank)

// Adds the rank to the report of an error, under mpirun.
void ty_launch_write(ty_text *out);

// The arithmetic of an all-reduce.
typedef enum ty_reduction { TY_SUM, TY_MEAN, TY_LARGEST, TY_SMALLEST } ty_reduction;

ty_status ty_reduction_find(const char *name, ty_reduction *how);
const char *ty_reduction_name(ty_reduction how);
// The reduction named `sum`, `mean`, `max` or `min`.
ty_dtype ty_reduced_dtype(ty_reduction how, ty_dtype dtype);

// The exchanges that a thread has begun. Code that runs again, with `at` set back, gets their
// results from here: the other ranks are not running it again.
typedef struct ty_journal {
  TY_VEC(struct ty_exchange *) exchanges;
  size_t at;
  struct ty_journal *outer;
} ty_journal;

// The journal is in use on this thread between these two calls, which may nest.
void ty_journal_enter(ty_journal *journal);
void ty_journal_leave(ty_journal *journal);
void ty_journal_free(ty_journal *journal);
// The innermost journal that is in use on this thread, or NULL.
ty_journal *ty_journal_in_use(void);
