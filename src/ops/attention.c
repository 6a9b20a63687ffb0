#include "src/ops/compose.h"

ty_op_def ty_attention_ops[] = {{0}};
