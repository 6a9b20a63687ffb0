// The faults that kernels can meet in their data, which every backend reports in the same words.
#pragma once

#include "src/runtime/kernel.h"

// For the element with this row-major number among indices of this type.
ty_status ty_bad_index(const ty_type *type, int64_t number, int64_t index, int64_t base,
                       int64_t size);
// Checks the indices of a call of `take` or of an op with the same attributes. They must be
// contiguous and on the CPU.
ty_status ty_check_indices(const ty_call *call);

ty_status ty_division_by_zero(void);
