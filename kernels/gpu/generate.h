// The source of a fused kernel for a device, from the same program and the same formulas as the
// CPU's. It holds the structure of the group and nothing else: sizes and scalars are arguments.
#pragma once

#include "src/runtime/device.h"
#include "src/runtime/tile_program.h"

// How a kernel reaches an input, which decides its arguments.
typedef enum ty_reach {
  TY_BY_VALUE, // one element on the CPU: its bits
  TY_IN_ORDER, // its address
  TY_AS_ONE,   // likewise, for one element that stands for all
  TY_BY_WALK,  // its address, the first step, and the size and the step of each later axis
} ty_reach;

// The work that the threads of a kernel divide among themselves.
typedef enum ty_sweep { TY_OVER_ELEMENTS, TY_ALONG_ROWS, TY_DOWN_COLUMNS } ty_sweep;

ty_reach ty_reach_of(const ty_call *call, const ty_tile_input *input);
ty_sweep ty_sweep_of(const ty_tile_program *program);
bool ty_program_divides(const ty_tile_program *program);

// The arguments are a count or LINES, FAULTS if it divides, the inputs, and the results.
void ty_gpu_write_kernel(ty_text *out, ty_device *device, const ty_call *call,
                         const ty_tile_program *program);
