// The arithmetic and the memory that an op stands for, from its shapes alone. docs/profiling.md
// gives users the same rules.
#pragma once

#include "src/ir/ir.h"

typedef struct ty_work {
  const char *name;
  const ty_origin *origin;
  double flops, bytes;
  double weight; // its claim on the time of its group
  bool falls_back; // the CPU did it for a device
} ty_work;

// Of a call that has succeeded. A result that lies in an operand's buffer has no bytes, unless the
// call `writes`, as it does over a variable.
ty_work ty_work_of(const ty_op_def *def, const ty_call *call, const ty_origin *origin, bool writes);

// One for each member of a fused op that has run. Gives their number, or 0 if memory runs out.
int ty_work_of_members(const ty_op *fused, const ty_call *call, ty_arena *arena, ty_work **works);
