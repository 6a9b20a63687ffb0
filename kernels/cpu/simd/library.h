// The vector maths that calls a library. SLEEF gives results within 1 ulp.
#pragma once

#include <sleef.h>

#include "kernels/cpu/simd/maths.h"

#if VECTOR_BYTES == 64
#define SLEEF_f32(name) Sleef_##name##f16_u10avx512f
#define SLEEF_f64(name) Sleef_##name##d8_u10avx512f
#elif VECTOR_BYTES == 32
#define SLEEF_f32(name) Sleef_##name##f8_u10avx2
#define SLEEF_f64(name) Sleef_##name##d4_u10avx2
#elif defined(TY_NEON)
#define SLEEF_f32(name) Sleef_##name##f4_u10advsimd
#define SLEEF_f64(name) Sleef_##name##d2_u10advsimd
#else
#define SLEEF_f32(name) Sleef_##name##f4_u10
#define SLEEF_f64(name) Sleef_##name##d2_u10
#endif
#define SLEEF(name) JOIN(SLEEF_, T)(name)

TY_INLINE vf64 exp_f64(vf64 x) { return SLEEF_f64(exp)(x); }
TY_INLINE vf64 exp_of_negative_f64(vf64 x) { return exp_f64(x); }
TY_INLINE void exps_of_negative_f64(vf64 *x, int count) { UNROLLED(v, count) x[v] = exp_f64(x[v]); }
TY_INLINE vf64 tanh_f64(vf64 x) { return SLEEF_f64(tanh)(x); }
TY_INLINE vf64 erf_f64(vf64 x) { return SLEEF_f64(erf)(x); }

DEFINE_GELU(f64)

// It has the sign of the divisor, as in Lua.
#define DEFINE_MOD(T, libm)                                                                        \
  TY_INLINE v##T mod_##T(v##T a, v##T b) {                                                         \
    EACH_LANE(T, a, fmod##libm(a[i], b[i]));                                                       \
    return select_##T((m##T)(((a > 0) & (b < 0)) | ((a < 0) & (b > 0))), a + b, a);                \
  }

DEFINE_MOD(f32, f)
DEFINE_MOD(f64, )

// SLEEF's log1p, sinh and cosh give infinity a little too early. Beyond `edge` the argument is
// moved back into their range, and the result makes up for it.
#define DEFINE_LARGE(T, edge)                                                                      \
  TY_INLINE v##T log1p_##T(v##T a) {                                                               \
    m##T large = (m##T)(a > (T)0x1p120);                                                           \
    v##T y = SLEEF_##T(log1p)(select_##T(large, a * (T)0x1p-8, a));                                \
    return select_##T(large, y + (T)(8 * M_LN2), y);                                               \
  }                                                                                                \
  HYPERBOLIC(T, sinh, edge) HYPERBOLIC(T, cosh, edge)
#define HYPERBOLIC(T, name, edge)                                                                  \
  TY_INLINE v##T name##_##T(v##T a) {                                                              \
    m##T large = (m##T)(abs_##T(a) > (edge));                                                      \
    v##T y = SLEEF_##T(name)(select_##T(large, select_##T((m##T)(a > 0), a - 2, a + 2), a));       \
    return select_##T(large, y * (T)7.38905609893065023 /* e^2 */, y);                             \
  }

DEFINE_LARGE(f32, 88)
DEFINE_LARGE(f64, 709)
