#include "kernels/kernel.h"

const ty_kernel ty_cpu_pooling_kernels[] = {{0}};
