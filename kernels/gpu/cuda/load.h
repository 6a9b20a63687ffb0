// Finding NVIDIA's libraries. Each session has its own tables, since its device decides which
// versions will do. No library is ever closed.
#pragma once

#include "kernels/gpu/cuda/api.h"
#include "src/base/status.h"

#define TY_CUDA_FIELD(result, name, ...) result (*name)(__VA_ARGS__);

typedef struct ty_cuda_library {
  TY_CUDA_FUNCTIONS(TY_CUDA_FIELD)
  TY_CUDA_GRAPH_FUNCTIONS(TY_CUDA_FIELD)
  bool has_graphs;
} ty_cuda_library;

typedef struct ty_nvrtc_library {
  TY_NVRTC_FUNCTIONS(TY_CUDA_FIELD)
  int major, minor;
} ty_nvrtc_library;

typedef struct ty_cublas_library {
  TY_CUBLAS_FUNCTIONS(TY_CUDA_FIELD)
  TY_CUBLAS_LATER_FUNCTIONS(TY_CUDA_FIELD)
} ty_cublas_library;

enum { TY_CUDA_OLDEST = 11, TY_CUDA_NEWEST = 13 }; // major versions

ty_status ty_cuda_load(ty_cuda_library *cuda);
// These take the latest major version up to `newest`.
ty_status ty_nvrtc_load(ty_nvrtc_library *nvrtc, int newest);
bool ty_cublas_load(ty_cublas_library *cublas, int newest);
