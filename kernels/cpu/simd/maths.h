// Vector maths. SLEEF gives results within 1 ulp. The three functions that networks spend their
// time in are inline for f32: exp within 2 ulp, and tanh and erf within 6, or within 8 in plain
// C, whose multiply-add rounds twice.
#pragma once

#include <sleef.h>

#include "kernels/cpu/simd/simd.h"

#if VECTOR_BYTES == 64
#define SLEEF_f32(name) Sleef_##name##f16_u10avx512f
#define SLEEF_f64(name) Sleef_##name##d8_u10avx512f
#elif VECTOR_BYTES == 32
#define SLEEF_f32(name) Sleef_##name##f8_u10avx2
#define SLEEF_f64(name) Sleef_##name##d4_u10avx2
#else
#define SLEEF_f32(name) Sleef_##name##f4_u10
#define SLEEF_f64(name) Sleef_##name##d2_u10
#endif
#define SLEEF(name) JOIN(SLEEF_, T)(name)

TY_INLINE vf64 exp_f64(vf64 x) { return SLEEF_f64(exp)(x); }
TY_INLINE vf64 tanh_f64(vf64 x) { return SLEEF_f64(tanh)(x); }
TY_INLINE vf64 erf_f64(vf64 x) { return SLEEF_f64(erf)(x); }

// Coefficients go from the constant term up. All are minimax fits of the relative error.
#define POLYNOMIAL(x, ...)                                                                         \
  polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

TY_INLINE vf32 polynomial(vf32 x, const float *coefficients, int count) {
  vf32 sum = splat_f32(coefficients[count - 1]);
#pragma GCC unroll 8
  for (int i = count - 2; i >= 0; i--) sum = fma_f32(sum, x, splat_f32(coefficients[i]));
  return sum;
}

// NaN passes through.
TY_INLINE vf32 limit_f32(vf32 x, float low, float high) {
  return smaller_f32(splat_f32(high), larger_f32(splat_f32(low), x));
}

// exp(x) = 2^n exp(r), with r = x - n ln 2.
TY_INLINE vf32 exp_f32(vf32 x) {
  const vf32 shifter = splat_f32(0x1.8p23F); // a sum with it holds a whole number in its low bits
  x = limit_f32(x, -104.0F, 89.0F);
  vf32 shifted = fma_f32(x, splat_f32(1.442695041F), shifter), n = shifted - shifter;
  vf32 r = fma_f32(n, splat_f32(-0x1.62e4p-1F), x);
  r = fma_f32(n, splat_f32(-0x1.7f7d1cp-20F), r);
  vf32 y = POLYNOMIAL(r, 1.0F, 1.0F, 4.999999344e-01F, 1.666652048e-01F, 4.166838988e-02F,
                      8.368735812e-03F, 1.381455989e-03F);
  // Two factors, since 2^n alone may not be a normal number when the result is one.
  mf32 whole = (mf32)((vu32)shifted - (vu32)shifter), half = whole >> 1;
  return y * (vf32)(((vu32)half + 127) << 23) * (vf32)(((vu32)(whole - half) + 127) << 23);
}

// An odd function that is exactly -1 or 1 from `edge` outwards, and never beyond them.
TY_INLINE vf32 saturate(vf32 x, vf32 y, float edge) {
  return limit_f32(select_f32(abs_f32(x) >= edge, x, y), -1.0F, 1.0F);
}

TY_INLINE vf32 tanh_f32(vf32 x) {
  vf32 s = x * x;
  vf32 p =
      POLYNOMIAL(s, 1.0F, 1.338102697e-01F, 3.495589675e-03F, 2.060910620e-05F, 1.335469134e-08F);
  vf32 q =
      POLYNOMIAL(s, 1.0F, 4.671434257e-01F, 2.587698818e-02F, 3.285637283e-04F, 7.776571214e-07F);
  return saturate(x, x * p / q, 9.0F);
}

TY_INLINE vf32 erf_f32(vf32 x) {
  vf32 s = x * x;
  vf32 p = POLYNOMIAL(s, 1.128379148F, 1.896675219e-01F, 5.266817741e-02F, 3.738376647e-03F,
                      2.850629988e-04F, 2.066469405e-06F);
  vf32 q = POLYNOMIAL(s, 1.0F, 5.014212464e-01F, 1.138192486e-01F, 1.491433818e-02F,
                      1.157383792e-03F, 3.827002264e-05F);
  return saturate(x, x * p / q, 3.9F);
}

// `maximum` and `minimum` let NaN through. `mod` has the sign of the divisor, as in Lua.
#define DEFINE_DERIVED(T, libm)                                                                    \
  TY_INLINE v##T maximum_##T(v##T a, v##T b) {                                                     \
    return select_##T((m##T)(a != a), a, larger_##T(a, b));                                        \
  }                                                                                                \
  TY_INLINE v##T minimum_##T(v##T a, v##T b) {                                                     \
    return select_##T((m##T)(a != a), a, smaller_##T(a, b));                                       \
  }                                                                                                \
  TY_INLINE v##T mod_##T(v##T a, v##T b) {                                                         \
    EACH_LANE(T, a, fmod##libm(a[i], b[i]));                                                       \
    return select_##T((m##T)(((a > 0) & (b < 0)) | ((a < 0) & (b > 0))), a + b, a);                \
  }

DEFINE_DERIVED(f32, f)
DEFINE_DERIVED(f64, )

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
