#include "kernels/kernel.h"

const ty_kernel ty_cpu_convolution_kernels[] = {{0}};
