// Single commands, and the errors of CUDA's driver.
#include "kernels/gpu/cuda/session.h"

ty_status ty_cuda_check(const ty_session *s, ty_cuda_result result, const char *doing) {
  if (!result) return TY_OK;
  const char *name = NULL, *meaning = NULL;
  ty_error_kind kind = result == TY_CUDA_ERROR_OUT_OF_MEMORY ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL;
  if (s->cuda.cuGetErrorName(result, &name) || s->cuda.cuGetErrorString(result, &meaning))
    return ty_fail(kind, "CUDA cannot %s: error %u", doing, result);
  return ty_fail(kind, "CUDA cannot %s: %s (%s)", doing, name, meaning);
}

ty_cuda_launch ty_cuda_launch_of(ty_cuda_command command, uint64_t *words, void **pointers) {
  for (size_t i = 1; i < command.word_count; i++) pointers[i - 1] = &words[i];
  return (ty_cuda_launch){.function = command.function,
                          .grid = {(unsigned)words[0], 1, 1},
                          .block = {TY_GPU_GROUP, 1, 1},
                          .arguments = pointers};
}

ty_status ty_cuda_issue(ty_session *s, ty_cuda_command command, uint64_t *words) {
  if (!command.function) return ty_cublas_issue(s, words);
  void *pointers[TY_GPU_ARGUMENTS];
  ty_cuda_launch l = ty_cuda_launch_of(command, words, pointers);
  ty_cuda_result result =
      s->cuda.cuLaunchKernel(l.function, l.grid[0], l.grid[1], l.grid[2], l.block[0], l.block[1],
                             l.block[2], l.shared_bytes, s->stream, l.arguments, l.extra);
  return ty_cuda_check(s, result, "launch a kernel");
}
