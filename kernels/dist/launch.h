// What mpirun tells a process through its environment. Reading it loads nothing.
#pragma once

#include "src/runtime/ranks.h"

// Rank 0 of 1 without mpirun.
const ty_launch *ty_launch_of_process(void);
// This rank's share of the processors, and so the default number of threads.
int ty_launch_threads(void);
// Refuses any other launcher of several processes, under which each process would take itself for
// the only one.
ty_status ty_launch_check(void);
