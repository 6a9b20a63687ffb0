// For those who must know that an indexed write will succeed before they let it begin.
#pragma once

#include "src/runtime/kernel.h"

// The only way in which such a kernel fails. Its result may be its first operand.
ty_status ty_check_indices(const ty_call *call);
// For the element with this row-major number among indices of this type.
ty_status ty_bad_index(const ty_type *type, int64_t number, int64_t index, int64_t base,
                       int64_t size);
