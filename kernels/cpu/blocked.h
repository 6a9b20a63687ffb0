// Moving dense tensors between layouts.
#pragma once

#include "src/runtime/kernel.h"

// Both are contiguous, with one shape and dtype.
void ty_change_layout(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);
