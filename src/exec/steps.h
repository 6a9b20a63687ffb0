// What the parts of the executor share.
#pragma once

#include "src/exec/execute.h"

// Lets a step that runs in parallel with others stop once an earlier one has failed.
typedef struct ty_race {
  const atomic_int *first_failed;
  int own;
  const struct ty_race *outer;
} ty_race;

// Returns Interrupted if the user has asked for that, or if an earlier parallel step has failed.
ty_status ty_check_stop(const ty_execution *run);

// The variable of a `variable` or a `store`.
static inline ty_variable *ty_variable_of(const ty_execution *run, const ty_op *op) {
  return ty_stand_in(run, ty_op_variable(op));
}

// Adds to a failure the op as the user built it, and the instruction that ran.
ty_status ty_report(ty_status error, const ty_op *at_fault, const ty_op *instruction);
ty_status ty_slot_allocate(const ty_binding *binding, ty_slot *slot);
// Releases the reference that a root slot holds.
static inline void ty_slot_close(ty_slot *slot) {
  if (slot->storage == TY_BORROWED) {
    ty_buffer_release(slot->held);
    slot->held = NULL;
  } else if (slot->tensor.buffer) {
    ty_tensor_release(&slot->tensor);
  } else {
    slot->tensor.data = NULL;
  }
}

// If several steps fail, these return the first failure in the order of the program.
ty_status ty_run_steps(ty_binding *binding, const ty_execution *run, size_t begin, size_t end);
ty_status ty_run_region(ty_binding *binding, const ty_execution *run, ty_step *first);
// Runs one step, and frees nothing.
ty_status ty_run_step(ty_binding *binding, const ty_execution *run, ty_step *step);
// Runs one step between the calls of `run->watcher`.
ty_status ty_run_watched(ty_binding *binding, const ty_execution *run, ty_step *step);
// Runs a branch or a loop, with the bindings of its two blocks.
ty_status ty_run_control(const ty_step *step, const ty_execution *run, const ty_call *call);
// Whether the commit will copy out of lent memory or a strided result, which may fail.
bool ty_commit_copies(const ty_binding *binding, const ty_execution *run);
// Restores the variables that were written in place, if the run has failed.
void ty_end_holds(const ty_binding *binding, const ty_execution *run, bool has_failed);
ty_status ty_commit(ty_binding *binding, const ty_execution *run, ty_tensor *results);
