// OpenBLAS, loaded on first use, since loading it takes longer than all the rest of start-up.
#pragma once

#include "src/base/status.h"

// Finds a function of BLAS or LAPACK. `function` is the address of a function pointer.
ty_status ty_openblas_find(const char *name, void *function);
