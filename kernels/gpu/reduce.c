// Reductions that are in no fused group.
#include "kernels/gpu/launch.h"
#include "kernels/gpu/tiles.h"

static ty_status reduce(const ty_call *call, ty_fold fold, uint64_t axes) {
  ty_gpu_fold(ty_gpu_device(call), fold, call->in[0], axes, call->out[0]);
  return ty_gpu_finish(ty_gpu_device(call));
}

static ty_status run_sum(ty_call *call) {
  return reduce(call, TY_FOLD_SUM, TY_ATTR(call, sum, axes).i);
}
static ty_status run_prod(ty_call *call) {
  return reduce(call, TY_FOLD_PROD, TY_ATTR(call, prod, axes).i);
}
static ty_status run_max(ty_call *call) {
  return reduce(call, TY_FOLD_MAX, TY_ATTR(call, max, axes).i);
}
static ty_status run_min(ty_call *call) {
  return reduce(call, TY_FOLD_MIN, TY_ATTR(call, min, axes).i);
}

static ty_status run_sum_to(ty_call *call) {
  return reduce(call, TY_FOLD_SUM, ty_broadcast_axes(&call->out[0]->type, &call->in[0]->type));
}

// Attributes: axis, keepdims, base. `candidates` may be NULL.
static void search_lines(const ty_call *call, bool largest, ty_gpu_lines lines,
                         const ty_tensor *candidates, const ty_tensor *found) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, argmax, axis).i;
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, ty_gpu_device(call));
  int64_t threads = ty_gpu_add_lines(&launch, lines);
  TY_GPU_ADD(&launch, type->shape[axis], ty_size_product(type, axis + 1, type->rank));
  ty_gpu_add_tensor(&launch, call->in[0]);
  TY_GPU_ADD(&launch, largest, candidates != NULL);
  ty_gpu_add_tensor(&launch, candidates ? candidates : found);
  ty_gpu_add_tensor(&launch, found);
  ty_gpu_add_number(&launch, lines.parts > 1 ? 0 : TY_ATTR(call, argmax, base).i);
  ty_gpu_run(&launch, ty_gpu_search_source, type->dtype, "search", threads);
}

static ty_status search(const ty_call *call, bool largest) {
  ty_device *device = ty_gpu_device(call);
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, argmax, axis).i;
  ty_gpu_lines lines = ty_gpu_divide_lines(device, ty_numel(&call->out[0]->type), type->shape[axis],
                                           ty_size_product(type, axis + 1, type->rank) > 1, true);
  if (lines.parts > 1) {
    ty_tensor candidates = ty_gpu_scratch_for_parts(device, TY_I64, lines);
    search_lines(call, largest, lines, NULL, &candidates);
    search_lines(call, largest, ty_gpu_divide_lines(device, lines.lines, lines.parts, false, false),
                 &candidates, call->out[0]);
  } else {
    search_lines(call, largest, lines, NULL, call->out[0]);
  }
  return ty_gpu_finish(device);
}

static ty_status run_argmax(ty_call *call) { return search(call, true); }
static ty_status run_argmin(ty_call *call) { return search(call, false); }

enum { NUMBERS = TY_FLOATS | TY_WHOLES };

const ty_kernel ty_gpu_reduce_kernels[] = {
    {TY_OP_sum, NUMBERS, TY_KERNEL_STRIDED, .run = run_sum},
    {TY_OP_prod, NUMBERS, TY_KERNEL_STRIDED, .run = run_prod},
    {TY_OP_max, NUMBERS, TY_KERNEL_STRIDED, .run = run_max},
    {TY_OP_min, NUMBERS, TY_KERNEL_STRIDED, .run = run_min},
    {TY_OP_sum_to, NUMBERS, TY_KERNEL_STRIDED, .run = run_sum_to,
     .host_operands = TY_FROM_OPERAND(1)},
    {TY_OP_argmax, NUMBERS, .run = run_argmax},
    {TY_OP_argmin, NUMBERS, .run = run_argmin},
    {0},
};
