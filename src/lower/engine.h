// Lowering to an engine: an outside runtime, which gets whole subgraphs as `engine` ops.
//
// Such an op has one block, like a fused group: the ops that it stands for, as Tycho would run
// them.
#pragma once

#include "src/passes/passes.h"

// An engine, with the options that the user gave it. src/exec/engine.h makes them.
typedef struct ty_engine_backend {
  ty_hosted hosted;
  const char *options; // as they are printed
  ty_op_def def;
  ty_kernel kernel; // its `backend` is the name of the engine
  ty_status (*supports)(const struct ty_engine_backend *backend, const ty_op *op, bool *supported);
  // Makes the state of a new op, or returns NULL. The op is attached once it is complete.
  ty_hosted *(*new_state)(struct ty_engine_backend *backend);
  ty_status (*adopt)(ty_hosted *state, const ty_op *op, const bool *is_weight);
} ty_engine_backend;

// The `destroy` function of every engine, which also tells engines from other hosted objects. Each
// is one allocation.
void ty_engine_backend_destroy(ty_hosted *backend);
// Finds the engine whose name is at the address `backend`, in the program or one of its sources.
ty_engine_backend *ty_engine_backend_of(const ty_program *program, const char *backend);

// Takes a specialized program with closed blocks, and gathers what the engine supports into as few
// `engine` ops as possible. A watched program is left to Tycho's kernels, which can show every
// value.
ty_status ty_lower_to_engine(ty_program *program, ty_engine_backend *backend);

// Whether the op's entry allows an engine, its operands are dense, and only one result is used.
ty_engine_use ty_engine_terms_of(const ty_op *op);
// Whether the op computes a scalar from scalars alone, as arithmetic on sizes does.
bool ty_is_scalar_arithmetic(const ty_op *op);

// Infers the results of an `engine` op through the ops that it holds. `has_empty` tells whether any
// of their values has no elements. A failure has no location yet.
ty_status ty_engine_infer(const ty_op *op, ty_call *call, bool *has_empty);
