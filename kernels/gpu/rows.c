// Softmax and layer norm.
#include "kernels/gpu/rows.h"

#include "src/runtime/sums.h"

int64_t ty_gpu_begin_rows(ty_gpu_launch *launch, ty_device *device, const ty_type *type) {
  ty_gpu_begin(launch, device);
  return ty_gpu_add_lines(launch,
                          ty_gpu_divide_lines(device, ty_size_product(type, 0, type->rank - 1),
                                              type->shape[type->rank - 1], false, false));
}

static int64_t begin(ty_gpu_launch *launch, const ty_call *call) {
  int64_t threads = ty_gpu_begin_rows(launch, ty_gpu_device(call), &call->in[0]->type);
  ty_gpu_add_tensor(launch, call->in[0]);
  ty_gpu_add_tensor(launch, call->out[0]);
  return threads;
}

static ty_status softmax(const ty_call *call, bool logarithm) {
  ty_gpu_launch launch;
  int64_t threads = begin(&launch, call);
  TY_GPU_ADD(&launch, logarithm, !logarithm && TY_ATTR(call, softmax, empty_is_nan).i);
  ty_gpu_run(&launch, ty_gpu_rows_source, call->in[0]->type.dtype, "softmax", threads);
  return ty_gpu_finish(launch.device);
}

static ty_status run_softmax(ty_call *call) { return softmax(call, false); }
static ty_status run_log_softmax(ty_call *call) { return softmax(call, true); }

static ty_status run_layer_norm(ty_call *call) {
  ty_dtype dtype = call->in[0]->type.dtype;
  ty_gpu_launch launch;
  int64_t threads = begin(&launch, call);
  ty_gpu_add_number(&launch, call->n_in);
  for (int i = 1; i <= 2; i++) ty_gpu_add_tensor(&launch, call->in[i < call->n_in ? i : 0]);
  ty_gpu_add_real(&launch, dtype, TY_ATTR(call, layer_norm, eps).f);
  TY_GPU_ADD(&launch, TY_ATTR(call, layer_norm, formula).i == TY_NORM_CAREFULLY,
             TY_ATTR(call, layer_norm, formula).i == TY_NORM_BY_MEANS);
  ty_gpu_run(&launch, ty_gpu_rows_source, dtype, "layer_norm", threads);
  return ty_gpu_finish(launch.device);
}

const ty_kernel ty_gpu_row_kernels[] = {
    {TY_OP_softmax, TY_FLOATS, .run = run_softmax},
    {TY_OP_log_softmax, TY_FLOATS, .run = run_log_softmax},
    {TY_OP_layer_norm, TY_FLOATS, .run = run_layer_norm},
    {0},
};
