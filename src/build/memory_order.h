// Eager ops on permuted views.
#pragma once

#include "src/ir/op_def.h"

// Like `ty_evaluate`, but a large element-wise op or reduction goes through a permuted operand in
// the order of its memory. The result is then permuted in the same way.
ty_status ty_evaluate_in_memory_order(const ty_op_def *def, ty_call *call);
