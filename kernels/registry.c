// Every backend, in order of preference. No other file names one.
#include "src/runtime/backend.h"

extern const ty_backend ty_onednn_backend, ty_cpu_backend, ty_blas_backend, ty_mpi_backend,
    ty_gpu_backend;

const ty_backend *const ty_backends[] = {
    &ty_onednn_backend, &ty_cpu_backend, &ty_blas_backend, &ty_mpi_backend, &ty_gpu_backend, NULL,
};
