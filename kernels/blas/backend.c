// Linear algebra, on the LAPACK of OpenBLAS.
#include "src/runtime/backend.h"

extern const ty_kernel ty_lapack_kernels[];

static const ty_kernel *const families[] = {ty_lapack_kernels, NULL};

const ty_backend ty_blas_backend = {"blas", families};
