// The vector maths that is inline, and so open to generated code: the three functions of f32 that
// networks spend their time in. exp is within 2 ulp, and tanh and erf within 6, or within 8 in
// plain C, whose multiply-add rounds twice.
#pragma once

#include "kernels/cpu/simd/simd.h"
#include "src/runtime/formulas.h"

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
TY_INLINE vf32 rest_of(vf32 x, vf32 n) {
  return fma_f32(n, splat_f32(-0x1.7f7d1cp-20F), fma_f32(n, splat_f32(-0x1.62e4p-1F), x));
}

enum { EXP_TERMS = 7, EXPS_AT_ONCE = 4 };
static const float exp_terms[EXP_TERMS] = {
    1, 1, 4.999999344e-01F, 1.666652048e-01F, 4.166838988e-02F, 8.368735812e-03F, 1.381455989e-03F};

TY_INLINE vf32 exp_f32(vf32 x) {
  const vf32 shifter = splat_f32(0x1.8p23F); // a sum with it holds a whole number in its low bits
  x = limit_f32(x, -104.0F, 89.0F);
  vf32 shifted = fma_f32(x, splat_f32(1.442695041F), shifter);
  vf32 y = polynomial(rest_of(x, shifted - shifter), exp_terms, EXP_TERMS);
  // Two factors, since 2^n alone may not be a normal number when the result is one.
  mf32 whole = (mf32)((vu32)shifted - (vu32)shifter), half = whole >> 1;
  return y * (vf32)(((vu32)half + 127) << 23) * (vf32)(((vu32)(whole - half) + 127) << 23);
}

// In place, for x up to 0, where 2^(n + 32) is always a normal number. The vectors take each step
// together: one after another, their long chains would fill the processor's queues.
TY_INLINE void exps_of_negative_f32(vf32 *x, int count) {
  const vf32 shifter = splat_f32(0x1.8p23F + 127 + 32);
  vf32 shifted[EXPS_AT_ONCE], rest[EXPS_AT_ONCE];
  UNROLLED(v, count) x[v] = larger_f32(splat_f32(-104.0F), x[v]);
  UNROLLED(v, count) shifted[v] = fma_f32(x[v], splat_f32(1.442695041F), shifter);
  UNROLLED(v, count) rest[v] = rest_of(x[v], shifted[v] - shifter);
  UNROLLED(v, count) x[v] = splat_f32(exp_terms[EXP_TERMS - 1] * 0x1p-32F);
  UNROLLED(i, EXP_TERMS - 1)
  UNROLLED(v, count)
  x[v] = fma_f32(x[v], rest[v], splat_f32(exp_terms[EXP_TERMS - 2 - i] * 0x1p-32F));
  UNROLLED(v, count) x[v] *= (vf32)((vu32)shifted[v] << 23);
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

DEFINE_EXTREMES(f32)
DEFINE_EXTREMES(f64)
DEFINE_GELU(f32)
