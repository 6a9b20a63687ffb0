#include "src/ops/compose.h"

ty_op_def ty_transfer_ops[] = {{0}};
