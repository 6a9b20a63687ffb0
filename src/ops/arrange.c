#include "src/ops/compose.h"

ty_op_def ty_arrange_ops[] = {{0}};
