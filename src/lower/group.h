// From an element-wise op or a fused group, and actual shapes, to a program of the fused kernel.
#pragma once

#include "src/lower/lower.h"
#include "src/passes/levels.h"

typedef struct ty_group {
  const ty_op *op;
  ty_op *members[TY_TILE_STEPS];
  ty_role roles[TY_TILE_STEPS];
  ty_type types[TY_TILE_STEPS]; // of their results
  int count;
  ty_levels levels;
  int64_t elements, row;
} ty_group;

// Infers the types of the results. Returns false if the members must run one by one instead, either
// to report a fault or because their shapes do not lie on one matrix.
bool ty_group_infer(ty_group *group, const ty_op *op, ty_call *call);
// Whether this operand of the call must be contiguous.
bool ty_group_needs_contiguous(const ty_group *group, int operand);
// Gives the call its attribute. The strides of its operands must be final.
ty_status ty_group_program(const ty_group *group, ty_call *call);

// Infers, allocates and computes immediately. A failure is reported at the member that caused it.
ty_status ty_group_evaluate(const ty_op *op, ty_call *call);
// The op to blame when the kernel of `op` fails at this step.
const ty_op *ty_failed_op(const ty_op *op, int step);
