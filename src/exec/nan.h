// `check_nan`. A good run only looks through its results and its new variables. If one has a NaN,
// the run is repeated under a tracer, which finds the op that made that very element.
#pragma once

#include "src/exec/execute.h"

typedef struct ty_nan_cause {
  const ty_op *op;
  const ty_op *infinity; // that made the infinity that it made the NaN from, or NULL
  int64_t iteration;
  bool is_source; // it holds the NaN and did not compute it
  int n_operands; // of an element-wise op: one case of those that gave a NaN
  double operands[3];
} ty_nan_cause;

enum { TY_HALF_MARKS = 40 };

typedef struct ty_nan_tracer {
  ty_watcher watcher;
  const ty_runtime *runtime;
  TY_VEC(ty_nan_cause) causes;
  TY_VEC(ty_buffer *) copies; // of inputs and variables, with their NaNs marked
  ty_map infinities;          // by the address of a value's memory: the op that they come from
  uint32_t half_marks[TY_HALF_MARKS]; // a half has room only for a position in this list
  bool has_explained;
} ty_nan_tracer;

void ty_nan_tracer_open(ty_nan_tracer *tracer);
void ty_nan_tracer_close(ty_nan_tracer *tracer);

// Before the commit. Under a tracer it always fails, so that a repeated run changes nothing.
ty_status ty_check_for_nan(const ty_binding *binding, const ty_execution *run);
