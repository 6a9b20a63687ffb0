// Resampling, one axis at a time from the last.
#include "kernels/gpu/launch.h"

// clang-format off
static const char source[] = TY_GPU_SOURCE(
  KERNEL(resample)(i64 total, ARRAY(to), ARRAY(from), ARRAY(starts), ARRAY(weights), i64 base,
                   i64 size, i64 count, i64 taps, i64 inner) {
    i64 e = THREAD;
    if (e >= total) return;
    i64 at = e / inner % count, first = e / inner / count * size * inner + e % inner;
    i64 start = AT(i64, starts)[at];
    start = (start > size ? size : start < -taps ? -taps : start) - base;
    T sum = 0;
    for (i64 t = 0; t < taps && size; t++) {
      i64 index = start + t < 0 ? 0 : start + t < size ? start + t : size - 1;
      T weight = AT(T, weights)[at * taps + t];
      if (weight != 0) sum += weight * AT(T, from)[first + index * inner];
    }
    AT(T, to)[e] = sum;
  });
// clang-format on

static ty_status run_resample(ty_call *call) {
  ty_device *device = ty_gpu_device(call);
  ty_tensor from = *call->in[0];
  for (int i = call->n_in / 2 - 1; i >= 0; i--) {
    int axis = (int)TY_ATTR(call, resample, axis).i + i;
    const ty_tensor *weights = call->in[2 + 2 * i];
    ty_type type = from.type;
    type.shape[axis] = weights->type.shape[0];
    ty_tensor to = i ? ty_gpu_scratch(device, type) : *call->out[0];
    ty_gpu_launch launch;
    ty_gpu_begin(&launch, device);
    ty_gpu_add_number(&launch, ty_numel(&type));
    ty_gpu_add_tensor(&launch, &to);
    ty_gpu_add_tensor(&launch, &from);
    ty_gpu_add_tensor(&launch, call->in[1 + 2 * i]);
    ty_gpu_add_tensor(&launch, weights);
    TY_GPU_ADD(&launch, TY_ATTR(call, resample, base).i, from.type.shape[axis], type.shape[axis],
               weights->type.shape[1], ty_size_product(&type, axis + 1, type.rank));
    ty_gpu_run(&launch, source, type.dtype, "resample", ty_numel(&type));
    from = to;
  }
  return ty_gpu_finish(device);
}

const ty_kernel ty_gpu_resample_kernels[] = {
    {TY_OP_resample, TY_FLOATS, .run = run_resample},
    {0},
};
