// The block of an `engine` op as a program of its own: to export, or to run on Tycho's kernels.
#pragma once

#include "src/exec/execute.h"

// An operand for which `fixed` has data becomes a constant, and each other an input, in order.
// `fixed` may be NULL. The ops have the ids 1, 2, ...: first one for each operand, then the
// members. The result must not be used once the op has gone.
ty_status ty_subgraph_extract(const ty_op *op, const ty_tensor *fixed, ty_program **result);

// A zeroed one is ready for use, and is compiled when it first runs.
typedef struct ty_subgraph {
  ty_program *lowered;
  ty_bindings bindings;
} ty_subgraph;

// `results` gets a tensor for each result of the op. A failure is reported at the member's line.
ty_status ty_subgraph_run(ty_subgraph *subgraph, ty_context *context, const ty_op *op,
                          const ty_call *call, ty_tensor *results);
void ty_subgraph_free(ty_subgraph *subgraph);
