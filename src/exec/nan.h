// `check_nan`. A good run only looks through its results and its new variables. If one has a NaN,
// the run is repeated under a tracer, which finds the op that made that very element.
#pragma once

#include "src/exec/execute.h"

typedef struct ty_nan_cause {
  const ty_op *op;
  const ty_op *infinity; // the op that made the infinity that led to the NaN, or NULL
  int64_t iteration;
  bool is_source; // whether the op only holds the NaN, and did not compute it
  // For an element-wise op: the operands of one element that became a NaN.
  int n_operands;
  double operands[3];
} ty_nan_cause;

enum { TY_HALF_MARKS = 40 };

typedef struct ty_nan_tracer {
  ty_watcher watcher;
  const ty_runtime *runtime;
  TY_VEC(ty_nan_cause) causes;
  TY_VEC(ty_buffer *) copies; // of inputs and variables, with their NaNs marked
  ty_map infinities;          // by the address of a value's memory: the op that they come from
  // The payload of an f16 or a bf16 is too short for a mark, and holds an index into this list.
  uint32_t half_marks[TY_HALF_MARKS];
  bool has_explained;
} ty_nan_tracer;

void ty_nan_tracer_open(ty_nan_tracer *tracer);
void ty_nan_tracer_close(ty_nan_tracer *tracer);

// Called before the commit. Under a tracer it always fails, so that a repeated run changes nothing.
ty_status ty_check_for_nan(const ty_binding *binding, const ty_execution *run);
