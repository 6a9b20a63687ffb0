// What mpirun tells a process through its environment. Reading it loads nothing.
#pragma once

#include "src/base/status.h"

typedef struct ty_launch {
  bool by_mpirun;
  int rank, size; // from 0 in C, and from 1 in all that users see
  int neighbours; // the ranks on this machine, with this one
} ty_launch;

// Rank 0 of 1 without mpirun.
const ty_launch *ty_launch_of_process(void);
// This rank's share of the processors, and so the default number of threads.
int ty_launch_threads(void);
// Refuses any other launcher of several processes, under which each process would take itself for
// the only one.
ty_status ty_launch_check(void);
// Adds the rank to the report of an error, under mpirun.
void ty_launch_write(ty_text *out);
