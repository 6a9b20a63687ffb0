#include "src/build/memory_order.h"

#include <stdlib.h>

#include "src/build/builder.h"
#include "src/runtime/loops.h"

// The fewest elements. Another order changes how a sum rounds, so it is taken only where a copy
// would leave the cache.
enum { LEAST_MAPPED = 1 << 12, LEAST_FOLDED = 1 << 17 };

static bool is_reduction(const ty_op_def *def) {
  return def->fusion >= TY_FUSED_SUM && def->id != TY_OP_sum_to;
}

// Lists the axes by falling strides. False if that is their order anyway, or if `x` is broadcast.
static bool find_order(const ty_tensor *x, int *order) {
  bool is_permuted = false;
  for (int axis = 0; axis < x->type.rank; axis++) {
    int64_t stride = llabs(x->strides[axis]);
    int at = axis;
    if (x->type.shape[axis] > 1 && !stride) return false;
    for (; at && x->type.shape[axis] > 1; at--) {
      int before = order[at - 1];
      if (x->type.shape[before] > 1 && llabs(x->strides[before]) >= stride) break;
      is_permuted |= x->type.shape[before] > 1;
      order[at] = before;
    }
    order[at] = axis;
  }
  return is_permuted;
}

// The first of the largest operands, if they are all on the CPU and none is contiguous.
static const ty_tensor *find_leader(const ty_call *call, int64_t least) {
  const ty_tensor *leader = NULL;
  int64_t most = least - 1;
  for (int i = 0; i < call->n_in; i++) {
    int64_t count = ty_numel(&call->in[i]->type);
    if (call->in[i]->type.place) return NULL;
    if (count < most) continue;
    if (ty_tensor_is_contiguous(call->in[i])) leader = NULL;
    else if (count > most) leader = call->in[i];
    most = count;
  }
  return leader;
}

// Axes of size 1 are put before those of `x`, up to `rank`. The result is borrowed.
static ty_tensor permuted(const ty_tensor *x, const int *order, int rank) {
  ty_tensor view = *x;
  view.type.rank = rank;
  for (int i = 0; i < rank; i++) {
    int own = order[i] - (rank - x->type.rank);
    view.type.shape[i] = own < 0 ? 1 : x->type.shape[own];
    view.strides[i] = own < 0 ? 0 : x->strides[own];
  }
  return view;
}

static ty_status evaluate_permuted(const ty_op_def *def, const ty_call *call, const int *order,
                                   int rank) {
  ty_tensor views[TY_LOOP_OPERANDS], *in[TY_LOOP_OPERANDS], whole = {0}, *result = call->out[0];
  for (int i = 0; i < call->n_in; i++) *(in[i] = &views[i]) = permuted(call->in[i], order, rank);
  ty_call own = {in,          (ty_tensor *[]){&whole}, call->n_in, 1,
                 call->attrs, call->runtime,           call->arena};
  ty_attrs_max folding = {.keepdims.i = true, .empty_is_0.i = true};
  int64_t dropped = 0, strides[TY_MAX_RANK];
  if (is_reduction(def)) {
    int64_t axes = TY_ATTR(call, sum, axes).i;
    for (int i = 0; i < rank; i++) folding.axes.i |= (axes >> order[i] & 1) << i;
    dropped = TY_ATTR(call, sum, keepdims).i ? 0 : axes;
    own.attrs = (ty_attr *)&folding;
  }
  TY_TRY(ty_evaluate(def, &own));
  for (int i = 0; i < rank; i++) strides[order[i]] = whole.strides[i];
  for (int axis = 0, kept = 0; axis < rank; axis++)
    if (!(dropped >> axis & 1)) result->strides[kept++] = strides[axis];
  result->data = whole.data;
  result->buffer = whole.buffer;
  return TY_OK;
}

ty_status ty_evaluate_in_memory_order(const ty_op_def *def, ty_call *call) {
  const ty_tensor *leader = def->traits & TY_ELEMENTWISE ? find_leader(call, LEAST_MAPPED)
                            : is_reduction(def)          ? find_leader(call, LEAST_FOLDED)
                                                         : NULL;
  int order[TY_MAX_RANK];
  if (!leader || !find_order(leader, order)) return ty_evaluate(def, call);
  TY_TRY(def->infer(call));
  if (call->out[0]->type.rank > leader->type.rank) return ty_evaluate(def, call);
  return evaluate_permuted(def, call, order, leader->type.rank);
}
