// Memory that a host lends.
#pragma once

#include "src/tensor/tensor.h"

// Gives `tensor`, whose type and data are set, a buffer that stands for memory which is not
// Tycho's. Its owner may change that between runs, so nothing that outlasts a run may keep it, and
// nothing may write to it. `release` may be NULL, and is not called on failure.
ty_status ty_tensor_lend(ty_heap *heap, ty_tensor *tensor, void (*release)(void *owner),
                         void *owner);
bool ty_tensor_is_lent(const ty_tensor *tensor);

// The same window, but one that ty_make_contiguous copies if its memory is lent. Borrowed.
static inline ty_tensor ty_tensor_to_keep(const ty_tensor *tensor) {
  ty_tensor window = *tensor;
  if (ty_tensor_is_lent(tensor)) window.buffer = NULL;
  return window;
}
