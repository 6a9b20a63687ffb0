// The facts about an op that passes, lowering and the profiler need. They come from its entry, and
// each has a default that is safe for any op.
#pragma once

#include "src/ir/ir.h"

// The arithmetic of a call whose types are static, in any dtype. By default that is one operation
// for each element of its largest operand or result, and none if the op only copies elements.
double ty_flops(const ty_op_def *def, const ty_call *call);
// False if the op is sure to succeed, memory permitting, so that it may move or run needlessly.
// By default an element-wise op may fail unless its operands surely broadcast, and any other may.
bool ty_may_fail(const ty_op *op);
// By default, only element-wise ops are offered.
ty_engine_use ty_engine_use_of(const ty_op *op);

static inline bool ty_is_product(const ty_op_def *def) {
  return def->fusion == TY_FUSED_MATRIX || def->fusion == TY_FUSED_IMAGE;
}

// Answers that many entries share.
double ty_no_flops(const ty_call *call);
bool ty_never_fails(const ty_op *op);
// For an op that inference checks completely once every size is known.
bool ty_fails_by_shapes(const ty_op *op);
ty_engine_use ty_offered(const ty_op *op);
ty_engine_use ty_offered_guarded(const ty_op *op);

// Whether each operand surely broadcasts to the result, leaving out the last `skipped` axes.
bool ty_operands_broadcast(const ty_op *op, int skipped);

// The terms of formulas for `flops`. The last axis is 1 from the end.
static inline double ty_elements(const ty_tensor *x) { return (double)ty_numel(&x->type); }
static inline double ty_size_from_end(const ty_tensor *x, int axis) {
  return (double)x->type.shape[x->type.rank - axis];
}
static inline double ty_elements_of_row(const ty_tensor *x) {
  return (double)ty_size_product(&x->type, 1, x->type.rank);
}
