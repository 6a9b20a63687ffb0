// Running a bound program once. It computes, and only then commits: a run that fails has changed
// no variable, and leaves the binding ready for the next.
#pragma once

#include "src/lower/binding.h"

// Observes each step of a run, which then runs its steps one at a time. Any function may be NULL.
typedef struct ty_watcher {
  // Called once the inputs and the variables of the program are in their slots.
  ty_status (*begin)(struct ty_watcher *watcher, ty_binding *binding);
  void (*before)(struct ty_watcher *watcher, const ty_step *step);
  // Called only if the step has succeeded, while its operands are still alive.
  ty_status (*after)(struct ty_watcher *watcher, const ty_step *step);
  int64_t iteration; // of the innermost loop, or 0
} ty_watcher;

// The settings of one run, shared by all its blocks.
typedef struct ty_execution {
  const ty_runtime *runtime;
  const ty_map *stand_ins; // by variable of the program: the one to use instead
  ty_watcher *watcher;
  bool checks_nan;
  bool *found_nan;            // is set if that check fails
  const struct ty_race *race; // if the block belongs to a step that runs beside others
  bool wants_own_results;     // whether results must be contiguous and outside borrowed memory
} ty_execution;

static inline ty_variable *ty_stand_in(const ty_execution *run, ty_variable *own) {
  ty_variable *other = run->stand_ins ? ty_map_get(run->stand_ins, ty_key(own)) : NULL;
  return other ? other : own;
}

// `inputs` are contiguous, or have spare capacity. The run may take the references of the first
// `n_given`, and write into them. On success `results` has a tensor for each operand of the block's
// `yield`, and they belong to the caller.
ty_status ty_execute(ty_bindings *bindings, const ty_execution *run, const ty_block *block,
                     ty_tensor *inputs, size_t n_given, ty_tensor *results);
