#include "kernels/kernel.h"

const ty_kernel ty_cpu_order_kernels[] = {{0}};
