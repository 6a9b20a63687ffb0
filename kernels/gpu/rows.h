// Launching the kernels of source/rows.cl, which work along the last axis.
#pragma once

#include "kernels/gpu/launch.h"

// Begins with the rows of this type. Gives the number of threads.
int64_t ty_gpu_begin_rows(ty_gpu_launch *launch, ty_device *device, const ty_type *type);
