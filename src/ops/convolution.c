#include "src/ops/compose.h"

ty_op_def ty_convolution_ops[] = {{0}};
