// Looking for NaNs and infinities.
#pragma once

#include "src/runtime/kernel.h"

// These take a value of any kind, dtype, layout and strides.
bool ty_has_nan(const ty_runtime *runtime, const ty_tensor *x);
bool ty_has_infinity(const ty_runtime *runtime, const ty_tensor *x);
bool ty_is_finite(const ty_runtime *runtime, const ty_tensor *x);
