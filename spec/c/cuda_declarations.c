// Compiles only if kernels/gpu/cuda/api.h agrees with the toolkit's headers.

// With this, cuda.h declares every version of a function under the name of its symbol.
#define __CUDA_API_VERSION_INTERNAL
#define CUBLASAPI
#include <cublas_api.h>
#include <cuda.h>
#include <nvrtc.h>

#include "kernels/gpu/cuda/api.h"

#define SAME_PLACE(ours, theirs)                                                                   \
  _Static_assert(offsetof(ty_cuda_launch, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, theirs),   \
                 #theirs);
SAME_PLACE(function, func)
SAME_PLACE(grid[0], gridDimX)
SAME_PLACE(grid[2], gridDimZ)
SAME_PLACE(block[0], blockDimX)
SAME_PLACE(block[2], blockDimZ)
SAME_PLACE(shared_bytes, sharedMemBytes)
SAME_PLACE(arguments, kernelParams)
SAME_PLACE(extra, extra)
_Static_assert(sizeof(ty_cuda_launch) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1), "ty_cuda_launch");
#define ty_cuda_launch CUDA_KERNEL_NODE_PARAMS_v1

#define SAME_VALUE(name, value) _Static_assert(name == (value), #name);
TY_CUDA_CONSTANTS(SAME_VALUE)

// A name that is a macro stands for some other symbol.
#define SPELLING(name) #name
#define SAME_TYPE(result, name, ...)                                                               \
  _Static_assert(sizeof #name == sizeof SPELLING(name), #name " is a macro");                      \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
TY_CUDA_FUNCTIONS(SAME_TYPE)
TY_CUDA_GRAPH_FUNCTIONS(SAME_TYPE)
TY_NVRTC_FUNCTIONS(SAME_TYPE)
TY_CUBLAS_FUNCTIONS(SAME_TYPE)
TY_CUBLAS_LATER_FUNCTIONS(SAME_TYPE)
