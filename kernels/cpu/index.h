// For those who must know that an indexed write will succeed before they let it begin.
#pragma once

#include "kernels/kernel.h"

// The only way in which such a kernel fails. Its result may be its first operand.
ty_status ty_check_indices(const ty_call *call);
