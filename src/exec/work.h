// The arithmetic and the memory that an op stands for, from its shapes alone. docs/profiling.md
// gives users the same rules.
#pragma once

#include "src/ir/ir.h"

typedef struct ty_work {
  const char *name;
  const ty_origin *origin;
  double flops, bytes;
  double weight;   // its weight when the time of its group is divided
  bool falls_back; // whether it fell back from a device to the CPU
} ty_work;

// The work of a call that has succeeded. A result that lies in an operand's buffer counts no bytes,
// unless the call `writes` there, as it does over a variable.
ty_work ty_work_of(const ty_op_def *def, const ty_call *call, const ty_origin *origin, bool writes);

// Gives the work of each member of a fused op that has run. Returns their number, or 0 if memory
// runs out.
int ty_work_of_members(const ty_op *fused, const ty_call *call, ty_arena *arena, ty_work **works);
