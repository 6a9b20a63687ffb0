#include "kernels/kernel.h"

const ty_kernel ty_lapack_kernels[] = {{0}};
