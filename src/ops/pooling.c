#include "src/ops/compose.h"

ty_op_def ty_pooling_ops[] = {{0}};
