// Keeping one form of a loaded weight in memory. Once a kernel has cached another form of it, such
// as its packed panels, the original moves to a file that has no name and is mapped at the same
// address. Its pages come back if anything reads them, so no holder of the tensor has to know.
// Computed tensors stay, since training replaces those at each step.
#pragma once

#include "src/runtime/kernel.h"

// For a weight from which something has just been cached. It does nothing while the cache is small.
void ty_page_out(const ty_runtime *runtime, const ty_tensor *weight);
// For a new `result` that stands for `source`, in another dtype or with factors folded in. It
// counts as loaded if the source does. The source's pages leave the process if they are in a file.
void ty_note_conversion(const ty_tensor *source, const ty_tensor *result);

// A kernel that reads a long-lived weight where it lies says so, since that weight cannot leave.
static inline void ty_note_read_in_place(const ty_tensor *weight) {
  if (weight->buffer) ty_buffer_note(weight->buffer, TY_IS_READ_IN_PLACE);
}
// False if a form that a kernel can do without would keep a large model in memory twice.
bool ty_is_worth_a_form(const ty_runtime *runtime, const ty_tensor *weight);
