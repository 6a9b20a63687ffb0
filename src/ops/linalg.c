#include "src/ops/compose.h"

ty_op_def ty_linalg_ops[] = {{0}};
