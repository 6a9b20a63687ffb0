// Faults that kernels meet. A launch that may meet one gets a key, and the kernel keeps the least
// key in a record on the device. The host reads that only when it must wait anyway.
#pragma once

#include "kernels/gpu/launch.h"

typedef struct ty_suspect {
  ty_culprit culprit;
  bool checks_indices; // else it divides
  ty_type indices;
  int64_t base, size;
} ty_suspect;

ty_status ty_gpu_open_record(ty_device *device);
// The fault in the record, which one of the first `suspects` has met, or TY_OK.
ty_status ty_gpu_read_record(ty_device *device, size_t suspects);
// Adds the arguments FAULTS.
void ty_gpu_add_faults(ty_gpu_launch *launch, ty_suspect suspect);
