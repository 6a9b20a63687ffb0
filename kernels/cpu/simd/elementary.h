// The other functions of f32, and the remainder, inline and so open to generated code. All are
// within 1 ulp. Most compute in f64, where a short polynomial is enough and no step needs care.
#pragma once

#include "kernels/cpu/simd/maths.h"

// Evaluates a formula of f64 for each half of the lanes. In it, WIDE(a) is that half of `a`.
#define WIDE(a) half_as_f64(a, is_upper)
#define HALF_OF(which, formula)                                                                    \
  __extension__({                                                                                  \
    const int is_upper = which;                                                                    \
    formula;                                                                                       \
  })
#define IN_F64(formula) halves_as_f32(HALF_OF(0, formula), HALF_OF(1, formula))

#define RARELY(condition) __builtin_expect(condition, 0)

// Leaves to the C library the rare lanes in which the vector code is not right.
#define REDO_WHERE(T, mask, y, formula)                                                            \
  if (RARELY(any_lane((mf32)(mask))))                                                              \
  _Pragma("GCC unroll 1") EACH_LANE(T, y, (mask)[i] ? (T)(formula) : (y)[i])

// Logarithms

// The number is 2^k (1 + f), with f from -1/4 to 1/2.
typedef struct log_parts {
  vf32 k, f;
} log_parts;

// The k of 0, of infinity and of what has no logarithm is that logarithm.
TY_INLINE log_parts split_for_log(vf32 x) {
  vf32 normal = x, more = splat_f32(0);
  if (RARELY(any_lane((vu32)x - 0x00800000 >= 0x7F000000))) {
    normal = select_f32(x < 0x1p-126F, x * 0x1p23F, x);
    more = select_f32(x < 0x1p-126F, splat_f32(-23), select_f32(x < INFINITY, more, x));
    more = select_f32(x <= 0, select_f32(x == 0, splat_f32(-INFINITY), splat_f32(NAN)), more);
  }
  mf32 k = (mf32)((vu32)normal - (vu32)splat_f32(0.75F)) >> 23;
  return (log_parts){__builtin_convertvector(k, vf32) + more,
                     (vf32)((vu32)normal - ((vu32)k << 23)) - 1};
}

// `error` is what `f` lacks, relative to 1 + f.
TY_INLINE vf32 log_of_parts(log_parts x, vf32 error) {
  vf32 p =
      POLYNOMIAL(f32, x.f, 3.333345056e-01F, -2.500010133e-01F, 1.999081522e-01F, -1.664707810e-01F,
                 1.447851509e-01F, -1.316342056e-01F, 1.046706215e-01F, -4.509720206e-02F);
  vf32 small = fma_f32(x.f * x.f, fma_f32(p, x.f, splat_f32(-0.5F)),
                       fma_f32(x.k, splat_f32(0x1.7f7d1cp-20F), error));
  return fma_f32(x.k, splat_f32(0x1.62e4p-1F), x.f + small);
}

TY_INLINE vf32 log_f32(vf32 x) { return log_of_parts(split_for_log(x), splat_f32(-0.0F)); }

TY_INLINE vf32 log1p_f32(vf32 x) {
  vf32 sum = x + 1;
  log_parts parts = split_for_log(sum);
  mf32 is_near = parts.k == 0;
  vf32 error = (vf32)((mf32)((x - (sum - 1)) / sum) & ~is_near & (abs_f32(parts.k) < 30));
  parts.f = select_f32(is_near, x, parts.f);
  return select_f32(x == 0, x, log_of_parts(parts, error));
}

// Powers

// exp(x) = power (1 + rest), for x from -700 to 700.
typedef struct exp_parts {
  vf64 power, rest;
} exp_parts;

TY_INLINE exp_parts split_exp(vf64 x) {
  vf64 shifted = fma_f64(x, splat_f64(1.4426950408889634), splat_f64(SHIFTER_f64 + 1023));
  vf64 r = fma_f64(shifted - (SHIFTER_f64 + 1023), splat_f64(-0.6931471805599453), x);
  vf64 p = POLYNOMIAL(f64, r, 1.0000000000307678, 0.500000004658243, 0.1666666625618185,
                      0.04166635467212051, 0.0083334014337029, 0.0013940991226230888,
                      0.00019842069708880258);
  return (exp_parts){(vf64)((vu64)shifted << 52), r * p};
}

TY_INLINE vf64 wide_expm1(vf64 x) {
  exp_parts e = split_exp(x);
  return fma_f64(e.power, e.rest, -(1 - e.power)); // which keeps the sign of 0
}

// (e^x + sign e^-x) / 2
TY_INLINE vf64 wide_hyperbolic(vf64 x, int sign) {
  vf64 e = wide_expm1(x);
  return (sign < 0 ? e + e / (e + 1) : e + 1 + 1 / (e + 1)) * 0.5;
}

TY_INLINE vf32 expm1_f32(vf32 x) {
  x = limit_f32(x, -100, 100);
  return IN_F64(wide_expm1(WIDE(x)));
}

TY_INLINE vf32 sinh_f32(vf32 x) {
  vf32 a = smaller_f32(splat_f32(100), abs_f32(x));
  return signed_by_f32(IN_F64(wide_hyperbolic(WIDE(a), -1)), x);
}

TY_INLINE vf32 cosh_f32(vf32 x) {
  vf32 a = smaller_f32(splat_f32(100), abs_f32(x));
  return IN_F64(wide_hyperbolic(WIDE(a), 1));
}

TY_INLINE vf64 wide_pow(vf64 k, vf64 f, vf64 y) {
  vf64 s = f / (f + 2);
  vf64 p = POLYNOMIAL(f64, s * s, 2.0000000000400306, 0.6666666168448762, 0.4000099046234689,
                      0.2850276145323147, 0.24147330717601193);
  exp_parts e = split_exp(limit_f64(y * fma_f64(s, p, k * 0.6931471805599453), -110, 110));
  return fma_f64(e.power, e.rest, e.power);
}

TY_INLINE vf32 pow_f32(vf32 x, vf32 y) {
  vf32 a = abs_f32(x), half = y * 0.5F;
  log_parts parts = split_for_log(a);
  vf32 size = IN_F64(wide_pow(WIDE(parts.k), WIDE(parts.f), WIDE(y)));
  if (!RARELY(any_lane(size != size) | any_lane((mf32)x < 0))) return size;
  size = select_f32((a == 1) | (y == 0), splat_f32(1), size);
  mf32 is_whole = floor_f32(y) == y, is_odd = is_whole & (floor_f32(half) != half);
  return select_f32((x < 0) & (a < INFINITY) & ~is_whole, y * NAN,
                    signed_by_f32(size, (vf32)((mf32)x & is_odd)));
}

// Angles

// Up to here, each multiple of the first part of pi is exact.
#define LARGEST_REDUCED_ANGLE 0x1p20F

TY_INLINE vf64 less_half_turns(vf64 x, vf64 n) {
  return fma_f64(n, splat_f64(-0x1.0b4611a626331p-33), fma_f64(n, splat_f64(-0x1.921fb544p1), x));
}

// sin(x), or cos(x) = sin(x + pi / 2), from the distance to the nearest of its zeros.
TY_INLINE vf64 wide_sine(vf64 x, int is_cosine) {
  const vf64 per_half_turn = splat_f64(0.3183098861837907);
  vf64 shifted = is_cosine ? fma_f64(x, per_half_turn, splat_f64(0.5)) + SHIFTER_f64
                           : fma_f64(x, per_half_turn, splat_f64(SHIFTER_f64));
  vf64 r = less_half_turns(x, is_cosine ? shifted - SHIFTER_f64 - 0.5 : shifted - SHIFTER_f64);
  vf64 p = POLYNOMIAL(f64, r * r, 0.9999999946658237, -0.1666665667314768, 0.008333025022197784,
                      -0.00019807415296532047, 2.6019021826163445e-06);
  return (vf64)((vu64)(r * p) ^ (vu64)shifted << 63);
}

// By the continued fraction of the tangent, about the nearest zero or pole.
TY_INLINE vf64 wide_tan(vf64 x) {
  vf64 shifted = fma_f64(x, splat_f64(0.3183098861837907), splat_f64(SHIFTER_f64 / 2));
  vf64 r = less_half_turns(x, shifted - SHIFTER_f64 / 2), s = r * r;
  vf64 p = r * fma_f64(s - 105, s, splat_f64(945)), q = POLYNOMIAL(f64, s, 945, -420, 15);
  mf64 is_pole = (mf64)((vu64)shifted << 63) < 0;
  return select_f64(is_pole, -q, p) / select_f64(is_pole, p, q);
}

#define DEFINE_PERIODIC(name, formula)                                                             \
  TY_INLINE vf32 name##_f32(vf32 x) {                                                              \
    vf32 y = IN_F64(formula);                                                                      \
    mf32 is_far = abs_f32(x) > LARGEST_REDUCED_ANGLE;                                              \
    REDO_WHERE(f32, is_far, y, name((double)x[i]));                                                \
    return y;                                                                                      \
  }

DEFINE_PERIODIC(sin, wide_sine(WIDE(x), 0))
DEFINE_PERIODIC(cos, wide_sine(WIDE(x), 1))
DEFINE_PERIODIC(tan, wide_tan(WIDE(x)))

#define RIGHT_ANGLE 1.5707963267948966

// So many right angles, and atan(t) for t from -1 to 1.
TY_INLINE vf64 wide_atan(vf64 quarters, vf64 t) {
  vf64 p = POLYNOMIAL(f64, t * t, 0.999999997612167, -0.33333283433612687, 0.19998261823088753,
                      -0.14261898496056663, 0.10941883958709428, -0.08376959013568981,
                      0.05754694650028974, -0.03080021253177561, 0.010724922004499192,
                      -0.0017535404389920721);
  return fma_f64(t, p, quarters * RIGHT_ANGLE);
}

TY_INLINE vf32 atan2_f32(vf32 y, vf32 x) {
  vf32 up = abs_f32(y), along = abs_f32(x);
  mf32 is_steep = up > along;
  vf32 small = select_f32(is_steep, along, up), large = select_f32(is_steep, up, along);
  if (RARELY(any_lane(small == large))) { // two zeros and two infinities have no quotient
    small = select_f32((small == large) & (small != 0), splat_f32(1), small);
    large = select_f32(up == along, splat_f32(1), large);
  }
  small = signed_by_f32(small, (vf32)((mf32)x ^ is_steep));
  vf32 quarters = select_f32(is_steep, splat_f32(1), 1 - signed_by_f32(splat_f32(1), x));
  return signed_by_f32(IN_F64(wide_atan(WIDE(quarters), WIDE(small) / WIDE(large))), y);
}

TY_INLINE vf64 wide_atan_of(vf64 x) {
  vf64 a = abs_f64(x);
  mf64 is_steep = (mf64)(a > 1);
  return wide_atan((vf64)(is_steep & (mf64)splat_f64(1)), select_f64(is_steep, -1 / a, a));
}

TY_INLINE vf32 atan_f32(vf32 x) { return signed_by_f32(IN_F64(wide_atan_of(WIDE(x))), x); }

// asin(x) or acos(x) as so many right angles and a multiple of the arcsine of a small number:
// beyond 1/2, asin(a) = pi / 2 - 2 asin(sqrt((1 - a) / 2)).
TY_INLINE vf64 wide_asin(vf64 x, int is_cosine) {
  vf64 a = abs_f64(x), square = smaller_f64(x * x, fma_f64(a, splat_f64(-0.5), splat_f64(0.5)));
  mf64 is_small = (mf64)(a < 0.5);
  vf64 p = POLYNOMIAL(f64, square, 0.9999999955861205, 0.16666790022888986, 0.07494438678870143,
                      0.04554965146707715, 0.023860946406653323, 0.04263076852051991);
  vf64 factor = select_f64(is_small, a, sqrt_f64(square) * -2);
  vf64 angle =
      signed_by_f64(fma_f64(factor, p, (vf64)(~is_small & (mf64)splat_f64(RIGHT_ANGLE))), x);
  return is_cosine ? RIGHT_ANGLE - angle : angle;
}

TY_INLINE vf32 asin_f32(vf32 x) { return IN_F64(wide_asin(WIDE(x), 0)); }
TY_INLINE vf32 acos_f32(vf32 x) { return IN_F64(wide_asin(WIDE(x), 1)); }

// The remainder, with the sign of the divisor as in Lua. While the quotient is a whole number that
// T holds, a multiply-add that rounds once gives it exactly. The quotient may be 1 too large.
#if defined(X86) || defined(TY_NEON)
#define LARGEST_QUOTIENT(fraction) (fraction)
#else
#define LARGEST_QUOTIENT(fraction) 0
#endif
#define DEFINE_MOD(T, libm, fraction)                                                              \
  TY_INLINE v##T mod_##T(v##T a, v##T b) {                                                         \
    v##T x = abs_##T(a), y = abs_##T(b), quotient = floor_##T(x / y);                              \
    v##T rest = fma_##T(-quotient, y, x);                                                          \
    rest = signed_by_##T(select_##T((m##T)(rest < 0), rest + y, rest), a);                         \
    m##T is_hard = ~(m##T)((quotient < LARGEST_QUOTIENT(fraction)) & (y < INFINITY));              \
    REDO_WHERE(T, is_hard, rest, fmod##libm(a[i], b[i]));                                          \
    m##T differs = (m##T)(((rest > 0) & (b < 0)) | ((rest < 0) & (b > 0)));                        \
    return select_##T(differs, rest + b, rest);                                                    \
  }

DEFINE_MOD(f32, f, 0x1p23F)
DEFINE_MOD(f64, , 0x1p52)
