// Fused groups, element-wise ops and reductions on a device: all are programs of the generator.
#pragma once

#include "src/runtime/tile_program.h"

struct ty_device;

// Takes a ty_tile_program that has no product, and never folds both rows and columns. An
// operand on the CPU must have one element.
extern const ty_kernel ty_gpu_tile_kernel;

// Whether a launch has room for the arguments of such a call.
bool ty_gpu_tiles_fit(const ty_call *call);
ty_status ty_gpu_run_loop(ty_call *call, int loop);
// Folds these axes of `x`, a bit for each, into the contiguous `result`.
void ty_gpu_fold(struct ty_device *device, ty_fold fold, const ty_tensor *x, uint64_t axes,
                 const ty_tensor *result);
