// The part of CUDA's interface that the driver uses, declared here so that Tycho builds without the
// toolkit. spec/c/cuda_declarations.c checks all of it against NVIDIA's headers.
//
// A function goes by the name of its symbol, which fixes its version for ever. The headers give
// some of those names to later versions, by macros.
#pragma once

#include <stddef.h>

typedef unsigned ty_cuda_result; // of any of the three libraries; 0 is success
typedef unsigned long long ty_cuda_address;
typedef struct CUctx_st *ty_cuda_context;
typedef struct CUstream_st *ty_cuda_stream;
typedef struct CUmod_st *ty_cuda_module;
typedef struct CUfunc_st *ty_cuda_function;
typedef struct CUgraph_st *ty_cuda_graph;
typedef struct CUgraphNode_st *ty_cuda_node;
typedef struct CUgraphExec_st *ty_cuda_executable;
typedef struct _nvrtcProgram *ty_nvrtc_program;
typedef struct cublasContext *ty_cublas_handle;

typedef struct ty_cuda_launch {
  ty_cuda_function function;
  unsigned grid[3], block[3], shared_bytes;
  void **arguments, **extra;
} ty_cuda_launch;

#define TY_CUDA_CONSTANTS(X)                                                                       \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                   \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                  \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)                                        \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                              \
  X(CU_STREAM_NON_BLOCKING, 1)                                                                     \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                        \
  X(NVRTC_ERROR_OUT_OF_MEMORY, 1)                                                                  \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                                 \
  X(CUBLAS_OP_N, 0)                                                                                \
  X(CUBLAS_OP_T, 1)

#define TY_CUDA_CONSTANT(name, value) TY_##name = (value),
enum { TY_CUDA_CONSTANTS(TY_CUDA_CONSTANT) };

// Each list has the result, the name and the parameters of its functions.
// clang-format off
#define TY_CUDA_FUNCTIONS(X)                                                                       \
  X(ty_cuda_result, cuInit, unsigned)                                                              \
  X(ty_cuda_result, cuGetErrorName, ty_cuda_result, const char **)                                 \
  X(ty_cuda_result, cuGetErrorString, ty_cuda_result, const char **)                               \
  X(ty_cuda_result, cuDriverGetVersion, int *)                                                     \
  X(ty_cuda_result, cuDeviceGetCount, int *)                                                       \
  X(ty_cuda_result, cuDeviceGet, int *, int)                                                       \
  X(ty_cuda_result, cuDeviceGetName, char *, int, int)                                             \
  X(ty_cuda_result, cuDeviceGetAttribute, int *, unsigned, int)                                    \
  X(ty_cuda_result, cuDeviceTotalMem_v2, size_t *, int)                                            \
  X(ty_cuda_result, cuDevicePrimaryCtxRetain, ty_cuda_context *, int)                              \
  X(ty_cuda_result, cuDevicePrimaryCtxRelease_v2, int)                                             \
  X(ty_cuda_result, cuCtxPushCurrent_v2, ty_cuda_context)                                          \
  X(ty_cuda_result, cuCtxPopCurrent_v2, ty_cuda_context *)                                         \
  X(ty_cuda_result, cuStreamCreate, ty_cuda_stream *, unsigned)                                    \
  X(ty_cuda_result, cuStreamSynchronize, ty_cuda_stream)                                           \
  X(ty_cuda_result, cuStreamDestroy_v2, ty_cuda_stream)                                            \
  X(ty_cuda_result, cuMemAlloc_v2, ty_cuda_address *, size_t)                                      \
  X(ty_cuda_result, cuMemFree_v2, ty_cuda_address)                                                 \
  X(ty_cuda_result, cuMemcpyHtoDAsync_v2, ty_cuda_address, const void *, size_t, ty_cuda_stream)   \
  X(ty_cuda_result, cuMemcpyDtoHAsync_v2, void *, ty_cuda_address, size_t, ty_cuda_stream)         \
  X(ty_cuda_result, cuModuleLoadData, ty_cuda_module *, const void *)                              \
  X(ty_cuda_result, cuModuleGetFunction, ty_cuda_function *, ty_cuda_module, const char *)         \
  X(ty_cuda_result, cuModuleUnload, ty_cuda_module)                                                \
  X(ty_cuda_result, cuLaunchKernel, ty_cuda_function, unsigned, unsigned, unsigned, unsigned,      \
    unsigned, unsigned, unsigned, ty_cuda_stream, void **, void **)

// A driver before 11.4 lacks some of these, and then runs no graphs.
#define TY_CUDA_GRAPH_FUNCTIONS(X)                                                                 \
  X(ty_cuda_result, cuStreamBeginCapture_v2, ty_cuda_stream, unsigned)                             \
  X(ty_cuda_result, cuStreamEndCapture, ty_cuda_stream, ty_cuda_graph *)                           \
  X(ty_cuda_result, cuGraphCreate, ty_cuda_graph *, unsigned)                                      \
  X(ty_cuda_result, cuGraphDestroy, ty_cuda_graph)                                                 \
  X(ty_cuda_result, cuGraphAddKernelNode, ty_cuda_node *, ty_cuda_graph, const ty_cuda_node *,     \
    size_t, const ty_cuda_launch *)                                                                \
  X(ty_cuda_result, cuGraphAddChildGraphNode, ty_cuda_node *, ty_cuda_graph, const ty_cuda_node *, \
    size_t, ty_cuda_graph)                                                                         \
  X(ty_cuda_result, cuGraphInstantiateWithFlags, ty_cuda_executable *, ty_cuda_graph,              \
    unsigned long long)                                                                            \
  X(ty_cuda_result, cuGraphExecKernelNodeSetParams, ty_cuda_executable, ty_cuda_node,              \
    const ty_cuda_launch *)                                                                        \
  X(ty_cuda_result, cuGraphExecChildGraphNodeSetParams, ty_cuda_executable, ty_cuda_node,          \
    ty_cuda_graph)                                                                                 \
  X(ty_cuda_result, cuGraphLaunch, ty_cuda_executable, ty_cuda_stream)                             \
  X(ty_cuda_result, cuGraphExecDestroy, ty_cuda_executable)

#define TY_NVRTC_FUNCTIONS(X)                                                                      \
  X(const char *, nvrtcGetErrorString, ty_cuda_result)                                             \
  X(ty_cuda_result, nvrtcVersion, int *, int *)                                                    \
  X(ty_cuda_result, nvrtcGetNumSupportedArchs, int *)                                              \
  X(ty_cuda_result, nvrtcGetSupportedArchs, int *)                                                 \
  X(ty_cuda_result, nvrtcCreateProgram, ty_nvrtc_program *, const char *, const char *, int,       \
    const char *const *, const char *const *)                                                      \
  X(ty_cuda_result, nvrtcDestroyProgram, ty_nvrtc_program *)                                       \
  X(ty_cuda_result, nvrtcCompileProgram, ty_nvrtc_program, int, const char *const *)               \
  X(ty_cuda_result, nvrtcGetProgramLogSize, ty_nvrtc_program, size_t *)                            \
  X(ty_cuda_result, nvrtcGetProgramLog, ty_nvrtc_program, char *)                                  \
  X(ty_cuda_result, nvrtcGetCUBINSize, ty_nvrtc_program, size_t *)                                 \
  X(ty_cuda_result, nvrtcGetCUBIN, ty_nvrtc_program, char *)                                       \
  X(ty_cuda_result, nvrtcGetPTXSize, ty_nvrtc_program, size_t *)                                   \
  X(ty_cuda_result, nvrtcGetPTX, ty_nvrtc_program, char *)

#define TY_CUBLAS_PRODUCT(T)                                                                       \
  ty_cublas_handle, unsigned, unsigned, int, int, int, const T *, const T *, int, long long,       \
  const T *, int, long long, const T *, T *, int, long long, int

#define TY_CUBLAS_FUNCTIONS(X)                                                                     \
  X(ty_cuda_result, cublasCreate_v2, ty_cublas_handle *)                                           \
  X(ty_cuda_result, cublasDestroy_v2, ty_cublas_handle)                                            \
  X(ty_cuda_result, cublasSetStream_v2, ty_cublas_handle, ty_cuda_stream)                          \
  X(ty_cuda_result, cublasSetWorkspace_v2, ty_cublas_handle, void *, size_t)                       \
  X(ty_cuda_result, cublasSgemmStridedBatched, TY_CUBLAS_PRODUCT(float))                           \
  X(ty_cuda_result, cublasDgemmStridedBatched, TY_CUBLAS_PRODUCT(double))

// The first releases of cuBLAS 11 lack it.
#define TY_CUBLAS_LATER_FUNCTIONS(X) X(const char *, cublasGetStatusName, ty_cuda_result)
// clang-format on
