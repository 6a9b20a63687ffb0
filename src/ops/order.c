#include "src/ops/compose.h"

ty_op_def ty_order_ops[] = {{0}};
