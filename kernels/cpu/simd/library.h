// The functions of f64 that call a library. SLEEF gives results within 1 ulp.
#pragma once

#include <sleef.h>

#include "kernels/cpu/simd/elementary.h"

#if VECTOR_BYTES == 64
#define SLEEF(name) Sleef_##name##d8_u10avx512f
#elif VECTOR_BYTES == 32
#define SLEEF(name) Sleef_##name##d4_u10avx2
#elif defined(TY_NEON)
#define SLEEF(name) Sleef_##name##d2_u10advsimd
#else
#define SLEEF(name) Sleef_##name##d2_u10
#endif

#define expm1_f64 SLEEF(expm1)
#define log_f64 SLEEF(log)
#define pow_f64 SLEEF(pow)
#define sin_f64 SLEEF(sin)
#define cos_f64 SLEEF(cos)
#define tan_f64 SLEEF(tan)
#define asin_f64 SLEEF(asin)
#define acos_f64 SLEEF(acos)
#define atan_f64 SLEEF(atan)
#define atan2_f64 SLEEF(atan2)

// SLEEF's log1p, sinh and cosh give infinity a little too early. A large argument is moved back
// into their range, and the result makes up for it.
TY_INLINE vf64 log1p_f64(vf64 a) {
  mf64 large = (mf64)(a > 0x1p120);
  vf64 y = SLEEF(log1p)(select_f64(large, a * 0x1p-8, a));
  return select_f64(large, y + 8 * M_LN2, y);
}

#define DEFINE_HYPERBOLIC(name)                                                                    \
  TY_INLINE vf64 name##_f64(vf64 a) {                                                              \
    mf64 large = (mf64)(abs_f64(a) > 709);                                                         \
    vf64 y = SLEEF(name)(select_f64(large, a - signed_by_f64(splat_f64(2), a), a));                \
    return select_f64(large, y * 7.38905609893065023 /* e^2 */, y);                                \
  }

DEFINE_HYPERBOLIC(sinh)
DEFINE_HYPERBOLIC(cosh)
