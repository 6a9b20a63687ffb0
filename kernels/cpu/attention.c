#include "kernels/kernel.h"

const ty_kernel ty_cpu_attention_kernels[] = {{0}};
