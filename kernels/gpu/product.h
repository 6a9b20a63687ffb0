// Matrix products on a device, which convolution and attention are made of too.
#pragma once

#include "kernels/gpu/launch.h"

// The operands may have any strides, and their batches broadcast to that of `c`, which is
// contiguous.
void ty_gpu_multiply(ty_device *device, const ty_tensor *a, const ty_tensor *b, const ty_tensor *c);

// The same for weights `a`, in which -0 stands for a term that is left out, whatever `b` holds.
void ty_gpu_multiply_seen(ty_device *device, const ty_tensor *a, const ty_tensor *b,
                          const ty_tensor *c);

// A view with the last two axes swapped.
static inline ty_tensor ty_gpu_transposed(const ty_tensor *x) {
  ty_tensor view = *x;
  for (int i = 1, rank = x->type.rank; i <= 2; i++) {
    view.type.shape[rank - i] = x->type.shape[rank - 3 + i];
    view.strides[rank - i] = x->strides[rank - 3 + i];
  }
  return view;
}
