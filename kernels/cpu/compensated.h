// Sums whose terms come one at a time, so that they cannot be added in pairs as `sum` does.
#pragma once

#include <math.h>

#include "src/runtime/sums.h"

// Kahan's summation: `excess`, which starts at 0, is what rounding has added to `sum` so far.
#define TY_DEFINE_COMPENSATED(T)                                                                   \
  static inline void ty_add_##T(T sum[1], T excess[1], T term) {                                   \
    T corrected = term - *excess, next = *sum + corrected, over = next - *sum - corrected;         \
    *excess = isfinite(over) ? over : 0;                                                           \
    *sum = next;                                                                                   \
  }

TY_DEFINE_COMPENSATED(float)
TY_DEFINE_COMPENSATED(double)
