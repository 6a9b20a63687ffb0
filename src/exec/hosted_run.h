// Running a program whose ops may reach outside it: custom ops, and reads of batches.
#pragma once

#include "src/exec/execute.h"

typedef struct ty_hosted_run {
  ty_program *program;
  ty_buffer **held; // ends with NULL
} ty_hosted_run;

// Refuses a program that is in the middle of a run.
ty_status ty_check_idle(const ty_program *program);
// Every run is bracketed by these two. `outcome` is borrowed.
ty_status ty_begin_hosted_run(ty_program *program, const ty_execution *run, ty_hosted_run *hosted);
void ty_end_hosted_run(const ty_hosted_run *hosted, const ty_error *outcome);
