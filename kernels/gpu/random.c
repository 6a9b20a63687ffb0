// Counting and random numbers. The random state stays on the CPU, and goes to a kernel by value.
#include "kernels/gpu/launch.h"
#include "kernels/gpu/tiles.h"

static ty_status run_iota(ty_call *call) {
  int64_t count = ty_numel(&call->out[0]->type);
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, ty_gpu_device(call));
  ty_gpu_add_number(&launch, count);
  ty_gpu_add_tensor(&launch, call->out[0]);
  ty_gpu_run(&launch, ty_gpu_random_source, TY_F32, "iota", count);
  return ty_gpu_finish(launch.device);
}

// f16 and bf16 are sampled as f32, and then cast.
static ty_status sample(const ty_call *call, const char *name, const int64_t *settings,
                        int n_settings) {
  const int64_t *state = call->in[0]->data;
  ty_tensor *result = call->out[0], samples = *result;
  int64_t count = ty_numel(&result->type);
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, ty_gpu_device(call));
  if (ty_is_half(result->type.dtype))
    samples =
        ty_gpu_scratch(launch.device, ty_dense_type(TY_F32, result->type.rank, result->type.shape));
  ty_gpu_add_number(&launch, count);
  ty_gpu_add_tensor(&launch, &samples);
  TY_GPU_ADD(&launch, state[0], state[1]);
  ty_gpu_add_numbers(&launch, settings, n_settings);
  ty_gpu_run(&launch, ty_gpu_random_source, samples.type.dtype == TY_F64 ? TY_F64 : TY_F32, name,
             count);
  memcpy(call->out[1]->data, (uint64_t[]){state[0], (uint64_t)state[1] + 1}, 2 * sizeof *state);
  if (!ty_is_half(result->type.dtype) || launch.device->failure)
    return ty_gpu_finish(launch.device);
  return ty_gpu_run_loop(
      &(ty_call){(ty_tensor *[]){&samples}, &result, 1, 1, .runtime = call->runtime},
      ty_loop_find(TY_OP_cast, TY_F32, result->type.dtype));
}

static ty_status run_rand(ty_call *call) {
  return sample(call, "sample_uniform", &(int64_t){ty_dtype_precision(call->out[0]->type.dtype)},
                1);
}

static ty_status run_randn(ty_call *call) { return sample(call, "sample_normal", NULL, 0); }

// Attributes: shape, low, high.
static ty_status run_randint(ty_call *call) {
  uint64_t low = TY_ATTR(call, randint, high).i,
           span = (uint64_t)TY_ATTR(call, randint, shape).i - low + 1;
  return sample(call, "sample_integers", (int64_t[]){(int64_t)low, (int64_t)span}, 2);
}

#define ON_HOST .host_operands = TY_FROM_OPERAND(0)

const ty_kernel ty_gpu_generate_kernels[] = {
    {TY_OP_iota, TY_ALL_DTYPES, .run = run_iota, ON_HOST},
    {TY_OP_rand, TY_ALL_DTYPES, .run = run_rand, ON_HOST},
    {TY_OP_randn, TY_ALL_DTYPES, .run = run_randn, ON_HOST},
    {TY_OP_integers, TY_ALL_DTYPES, .run = run_randint, ON_HOST},
    {0},
};
