// From source to what a GPU loads, through NVRTC, which needs neither a GPU nor its driver.
#pragma once

#include "kernels/gpu/cuda/load.h"

typedef struct ty_cuda_compiler {
  ty_nvrtc_library nvrtc;
  int architecture; // ten times the compute capability
  bool is_ptx;      // NVRTC is older than the device, so the driver finishes the work
} ty_cuda_compiler;

extern const char ty_cuda_dialect[];

// For a device of that architecture, with an NVRTC no later than the major version `newest`.
ty_status ty_cuda_compiler_open(ty_cuda_compiler *compiler, int architecture, int newest);
// `source` begins with the dialect.
ty_status ty_cuda_compile(const ty_cuda_compiler *compiler, const char *source, ty_text *binary);
