// The functions that networks spend their time in, inline and so open to generated code. In f32,
// exp is within 2 ulp, and tanh and erf within 6, or within 8 in plain C, whose multiply-add rounds
// twice. In f64 all are within 1 ulp, or within 1.5 in plain C.
#pragma once

#include "kernels/cpu/simd/simd.h"
#include "src/runtime/formulas.h"

// Coefficients go from the constant term up. All are minimax fits.
#define POLYNOMIAL(T, x, ...)                                                                      \
  polynomial_##T(x, (const T[]){__VA_ARGS__}, sizeof((T[]){__VA_ARGS__}) / sizeof(T))

TY_INLINE vf32 polynomial_f32(vf32 x, const f32 *coefficients, int count) {
  vf32 sum = splat_f32(coefficients[count - 1]);
  UNROLLED(i, count - 1) sum = fma_f32(sum, x, splat_f32(coefficients[count - 2 - i]));
  return sum;
}

// The higher terms go in pairs, which shortens the chain of steps that wait for each other.
TY_INLINE vf64 polynomial_f64(vf64 x, const f64 *c, int count) {
  const int single = count % 2 ? 2 : 3, pairs = (count - 1 - single) / 2;
  vf64 sum = splat_f64(c[count - 1]);
  UNROLLED(i, pairs) {
    const f64 *pair = c + count - 3 - 2 * i;
    sum = fma_f64(sum, x * x, fma_f64(splat_f64(pair[1]), x, splat_f64(pair[0])));
  }
  UNROLLED(i, single) sum = fma_f64(sum, x, splat_f64(c[single - 1 - i]));
  return sum;
}

// `limit` lets NaN pass. `signed_by` negates where the sign bit of `sign` is set.
#define DEFINE_HELPERS(T)                                                                          \
  TY_INLINE v##T limit_##T(v##T x, T low, T high) {                                                \
    return smaller_##T(splat_##T(high), larger_##T(splat_##T(low), x));                            \
  }                                                                                                \
  TY_INLINE v##T signed_by_##T(v##T x, v##T sign) {                                                \
    return (v##T)((m##T)x ^ ((m##T)sign & (m##T)splat_##T(-0.0F)));                                \
  }

DEFINE_HELPERS(f32)
DEFINE_HELPERS(f64)

// A sum with one of these holds a whole number in its low bits.
#define SHIFTER_f32 0x1.8p23F
#define SHIFTER_f64 0x1.8p52

// y 2^n, rounded once. Without an instruction for it there are two factors, since 2^n alone may not
// be a normal number when the result is one.
#if VECTOR_BYTES == 64
#define DEFINE_SCALING(T, x86, U, fraction, bias)                                                  \
  TY_INLINE v##T times_power_##T(v##T y, v##T n) { return _mm512_scalef_##x86(y, n); }
#else
#define DEFINE_SCALING(T, x86, U, fraction, bias)                                                  \
  TY_INLINE v##T times_power_##T(v##T y, v##T n) {                                                 \
    U both = (U)(n + (SHIFTER_##T + 2 * (bias))), half = both >> 1;                                \
    return y * (v##T)(half << (fraction)) * (v##T)((both - half) << (fraction));                   \
  }
#endif

DEFINE_SCALING(f32, ps, vu32, 23, 127)
DEFINE_SCALING(f64, pd, vu64, 52, 1023)

// exp(x) = 2^n exp(r), with r = x - n ln 2.
TY_INLINE vf32 rest_of(vf32 x, vf32 n) {
  return fma_f32(n, splat_f32(-0x1.7f7d1cp-20F), fma_f32(n, splat_f32(-0x1.62e4p-1F), x));
}

enum { EXP_TERMS = 7, EXPS_AT_ONCE = 4 };
static const float exp_terms[EXP_TERMS] = {
    1, 1, 4.999999344e-01F, 1.666652048e-01F, 4.166838988e-02F, 8.368735812e-03F, 1.381455989e-03F};

TY_INLINE vf32 exp_f32(vf32 x) {
  x = limit_f32(x, -104.0F, 89.0F);
  vf32 n = fma_f32(x, splat_f32(1.442695041F), splat_f32(SHIFTER_f32)) - SHIFTER_f32;
  return times_power_f32(polynomial_f32(rest_of(x, n), exp_terms, EXP_TERMS), n);
}

// In place, for x up to 0, where 2^(n + 32) is always a normal number, so that one factor is
// enough. The vectors take each step together: one after another, their long chains would fill the
// processor's queues.
TY_INLINE void exps_of_negative_f32(vf32 *x, int count) {
  const vf32 shifter = splat_f32(SHIFTER_f32 + 127 + 32);
  const float unit = VECTOR_BYTES == 64 ? 1 : 0x1p-32F;
  vf32 shifted[EXPS_AT_ONCE], rest[EXPS_AT_ONCE];
  UNROLLED(v, count) x[v] = larger_f32(splat_f32(-104.0F), x[v]);
  UNROLLED(v, count) shifted[v] = fma_f32(x[v], splat_f32(1.442695041F), shifter);
  UNROLLED(v, count) rest[v] = rest_of(x[v], shifted[v] - shifter);
  UNROLLED(v, count) x[v] = splat_f32(exp_terms[EXP_TERMS - 1] * unit);
  UNROLLED(i, EXP_TERMS - 1)
  UNROLLED(v, count) x[v] = fma_f32(x[v], rest[v], splat_f32(exp_terms[EXP_TERMS - 2 - i] * unit));
  UNROLLED(v, count)
  x[v] = VECTOR_BYTES == 64 ? times_power_f32(x[v], shifted[v] - shifter)
                            : x[v] * (vf32)((vu32)shifted[v] << 23);
}

TY_INLINE vf32 exp_of_negative_f32(vf32 x) {
  exps_of_negative_f32(&x, 1);
  return x;
}

// An odd function that is exactly -1 or 1 from `edge` outwards, and never beyond them.
TY_INLINE vf32 saturate(vf32 x, vf32 y, float edge) {
  return limit_f32(select_f32(abs_f32(x) >= edge, x, y), -1.0F, 1.0F);
}

TY_INLINE vf32 tanh_f32(vf32 x) {
  vf32 s = x * x;
  vf32 p = POLYNOMIAL(f32, s, 1.0F, 1.338102697e-01F, 3.495589675e-03F, 2.060910620e-05F,
                      1.335469134e-08F);
  vf32 q = POLYNOMIAL(f32, s, 1.0F, 4.671434257e-01F, 2.587698818e-02F, 3.285637283e-04F,
                      7.776571214e-07F);
  return saturate(x, x * p / q, 9.0F);
}

TY_INLINE vf32 erf_f32(vf32 x) {
  vf32 s = x * x;
  vf32 p = POLYNOMIAL(f32, s, 1.128379148F, 1.896675219e-01F, 5.266817741e-02F, 3.738376647e-03F,
                      2.850629988e-04F, 2.066469405e-06F);
  vf32 q = POLYNOMIAL(f32, s, 1.0F, 5.014212464e-01F, 1.138192486e-01F, 1.491433818e-02F,
                      1.157383792e-03F, 3.827002264e-05F);
  return saturate(x, x * p / q, 3.9F);
}

TY_INLINE vf64 exp_f64(vf64 x) {
  x = limit_f64(x, -746, 710);
  vf64 n = fma_f64(x, splat_f64(1.4426950408889634), splat_f64(SHIFTER_f64)) - SHIFTER_f64;
  vf64 high = fma_f64(n, splat_f64(-0x1.62e42feep-1), x), low = n * -0x1.a39ef35793c76p-33;
  vf64 r = high + low;
  vf64 p = POLYNOMIAL(f64, r, 0.5000000000000011, 0.16666666666666444, 0.041666666666527664,
                      0.00833333333347839, 0.001388888894410196, 0.00019841269536218515,
                      2.4801492716507085e-05, 2.7557562996216514e-06, 2.76303607779084e-07,
                      2.5006760635353656e-08);
  return times_power_f64(1 + (high + fma_f64(r * r, p, low)), n);
}

TY_INLINE vf64 exp_of_negative_f64(vf64 x) { return exp_f64(x); }
TY_INLINE void exps_of_negative_f64(vf64 *x, int count) { UNROLLED(v, count) x[v] = exp_f64(x[v]); }

TY_INLINE vf64 tanh_f64(vf64 x) {
  vf64 a = abs_f64(x), s = x * x;
  vf64 p = POLYNOMIAL(f64, s, -0.3333333333333331, 0.13333333333330188, -0.05396825396681346,
                      0.021869488502701814, -0.008863235066658882, 0.0035921238498082173,
                      -0.0014558082713172138, 0.0005899108940883935, -0.00023874834853634277,
                      9.599220661484813e-05, -3.7606877764613976e-05, 1.3658222000799107e-05,
                      -4.175600451759167e-06, 9.129643288292226e-07, -1.025529980994929e-07);
  vf64 far = 1 - 2 / (exp_f64(a + a) + 1);
  return signed_by_f64(select_f64((mf64)(a < 0.9), fma_f64(s * p, a, a), far), x);
}

// Far from 0, the polynomial is the logarithm of 1 - erf.
TY_INLINE vf64 erf_f64(vf64 x) {
  vf64 a = abs_f64(x);
  vf64 p = POLYNOMIAL(f64, x * x, 0.1283791670955126, -0.37612638903184137, 0.1128379167097494,
                      -0.026866170649117237, 0.005223977666518944, -0.0008548329486572058,
                      0.0001205542464516425, -1.49278237554529e-05, 1.6494721350094631e-06,
                      -1.6659509954659667e-07, 1.6155842307185212e-08, -1.3487465858024147e-09);
  vf64 q = POLYNOMIAL(f64, smaller_f64(splat_f64(5), a - 1), -1.8496055099332482,
                      -2.6389675142347917, -0.8431072563584966, -0.04156109804641499,
                      0.010033825435478708, -0.001977903033544146, 0.00023732470960206997,
                      2.6270754566129924e-05, -2.7143251104970836e-05, 9.583549699330635e-06,
                      -2.030152465686578e-06, 1.173153424415906e-07, 1.1388019469906916e-07,
                      -5.97235774071269e-08, 1.753378331347629e-08, -3.493560832686544e-09,
                      4.688553245648605e-10, -3.8406746384903083e-11, 1.4510524703355204e-12);
  return signed_by_f64(select_f64((mf64)(a < 0.875), fma_f64(p, a, a), 1 - exp_f64(q)), x);
}

DEFINE_EXTREMES(f32)
DEFINE_EXTREMES(f64)
DEFINE_GELU(f32)
DEFINE_GELU(f64)
