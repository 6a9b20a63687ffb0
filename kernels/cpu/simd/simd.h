// The thin layer over an instruction set. Vectors are the compiler's own, so `+ - * / & | <` work
// on them; this file adds what has no operator. A comparison gives a mask: all ones where true.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define TY_INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#elif defined(TY_NEON) // not __ARM_NEON, which holds for plain C on the same processors too
#include <arm_neon.h>
#define VECTOR_BYTES 16
#else
#define VECTOR_BYTES 16
#endif

#define LANES_f32 (VECTOR_BYTES / 4)
#define LANES_f64 (VECTOR_BYTES / 8)

typedef float f32;
typedef double f64;
typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t mf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t mf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));

#define EACH_LANE(T, result, expression)                                                           \
  for (int i = 0; i < LANES_##T; i++) (result)[i] = (expression)

#define UNROLLED(index, count)                                                                     \
  _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)

// Stops the compiler from loading a vector again for each of its uses.
#ifdef X86
#define IN_REGISTER(a) __asm__("" : "+v"(a))
#else
#define IN_REGISTER(a) (void)(a)
#endif

// `larger` and `smaller` give `b` when either is NaN. `fma` rounds once, except in plain C.
#ifdef X86
#define DEFINE_NATIVE(T, x86, libm)                                                                \
  TY_INLINE v##T fma_##T(v##T a, v##T b, v##T c) { return X86(fmadd_##x86)(a, b, c); }             \
  TY_INLINE v##T sqrt_##T(v##T a) { return X86(sqrt_##x86)(a); }                                   \
  TY_INLINE v##T larger_##T(v##T a, v##T b) { return X86(max_##x86)(a, b); }                       \
  TY_INLINE v##T smaller_##T(v##T a, v##T b) { return X86(min_##x86)(a, b); }                      \
  TY_INLINE v##T round_##T(v##T a) { return ROUND(x86)(a, _MM_FROUND_TO_NEAREST_INT); }            \
  TY_INLINE v##T floor_##T(v##T a) { return ROUND(x86)(a, _MM_FROUND_TO_NEG_INF); }
#if VECTOR_BYTES == 64
#define ROUND(x86) _mm512_roundscale_##x86
#else
#define ROUND(x86) _mm256_round_##x86
#endif
#elif defined(TY_NEON)
#define DEFINE_NATIVE(T, x86, libm)                                                                \
  TY_INLINE v##T fma_##T(v##T a, v##T b, v##T c) { return vfmaq_##T(c, a, b); }                    \
  TY_INLINE v##T sqrt_##T(v##T a) { return vsqrtq_##T(a); }                                        \
  TY_INLINE v##T round_##T(v##T a) { return vrndnq_##T(a); }                                       \
  TY_INLINE v##T floor_##T(v##T a) { return vrndmq_##T(a); }                                       \
  BY_COMPARISON(T) /* neither of NEON's two maxima treats NaN so */
#else
#define DEFINE_NATIVE(T, x86, libm)                                                                \
  TY_INLINE v##T fma_##T(v##T a, v##T b, v##T c) { return a * b + c; }                             \
  BY_COMPARISON(T)                                                                                 \
  BY_LANE(T, sqrt, sqrt##libm) BY_LANE(T, round, rint##libm) BY_LANE(T, floor, floor##libm)
#define BY_LANE(T, name, function)                                                                 \
  TY_INLINE v##T name##_##T(v##T a) {                                                              \
    EACH_LANE(T, a, function(a[i]));                                                               \
    return a;                                                                                      \
  }
#endif
#define BY_COMPARISON(T)                                                                           \
  TY_INLINE v##T larger_##T(v##T a, v##T b) { return select_##T((m##T)(a > b), a, b); }            \
  TY_INLINE v##T smaller_##T(v##T a, v##T b) { return select_##T((m##T)(a < b), a, b); }

// The `_part` forms touch only the first `count` lanes, which is fewer than all.
#if VECTOR_BYTES == 64
#define DEFINE_PARTS(T, x86)                                                                       \
  TY_INLINE v##T load_part_##T(const T *from, int count) {                                         \
    return _mm512_maskz_loadu_##x86((1U << count) - 1, from);                                      \
  }                                                                                                \
  TY_INLINE void store_part_##T(T *to, v##T a, int count) {                                        \
    _mm512_mask_storeu_##x86(to, (1U << count) - 1, a);                                            \
  }
#elif VECTOR_BYTES == 32
// Half a vector moves whole, so that a load can take it straight from the store before it.
#define DEFINE_PARTS(T, x86)                                                                       \
  TY_INLINE v##T load_part_##T(const T *from, int count) {                                         \
    if (count == LANES_##T / 2)                                                                    \
      return (v##T)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));                    \
    return _mm256_maskload_##x86(from, (__m256i)first_lanes_##T(count));                           \
  }                                                                                                \
  TY_INLINE void store_part_##T(T *to, v##T a, int count) {                                        \
    if (count == LANES_##T / 2) _mm_storeu_si128((void *)to, _mm256_castsi256_si128((__m256i)a));  \
    else                                                                                           \
      for (int i = 0; i < LANES_##T; i++) /* a masked store is far slower on AMD */                \
        if (i < count) to[i] = a[i];                                                               \
  }
#else
#define DEFINE_PARTS(T, x86)                                                                       \
  TY_INLINE v##T load_part_##T(const T *from, int count) {                                         \
    v##T a = {0};                                                                                  \
    EACH_LANE(T, a, i < count ? from[i] : 0);                                                      \
    return a;                                                                                      \
  }                                                                                                \
  TY_INLINE void store_part_##T(T *to, v##T a, int count) {                                        \
    for (int i = 0; i < count; i++) to[i] = a[i];                                                  \
  }
#endif

// Exchanges each run of `bytes` with its neighbour. `bytes` is a constant, and a power of two.
TY_INLINE vu32 exchanged(vu32 a, int bytes) {
#define FOUR(first, x) (first) ^ (x), ((first) + 1) ^ (x), ((first) + 2) ^ (x), ((first) + 3) ^ (x)
#if VECTOR_BYTES == 64
#define ALL(x) FOUR(0, x), FOUR(4, x), FOUR(8, x), FOUR(12, x)
  if (bytes == 32) return __builtin_shufflevector(a, a, ALL(8));
#elif VECTOR_BYTES == 32
#define ALL(x) FOUR(0, x), FOUR(4, x)
#else
#define ALL(x) FOUR(0, x)
#endif
#if VECTOR_BYTES > 16
  if (bytes == 16) return __builtin_shufflevector(a, a, ALL(4));
#endif
  return bytes == 8 ? __builtin_shufflevector(a, a, ALL(2)) : __builtin_shufflevector(a, a, ALL(1));
#undef ALL
#undef FOUR
}

// The even lanes of `a` and of `b` in turn, and likewise the odd ones.
#define EACH_PAIR(X, n) EACH_PAIR_##n(X, 0)
#define EACH_PAIR_16(X, i) X(i), X((i) + 2)
#define EACH_PAIR_32(X, i) EACH_PAIR_16(X, i), EACH_PAIR_16(X, (i) + 4)
#define EACH_PAIR_64(X, i) EACH_PAIR_32(X, i), EACH_PAIR_32(X, (i) + 8)
#define PAIRS_OF(X, bytes) EACH_PAIR(X, bytes)
#define EVEN_PAIR(i) (i), (i) + LANES_f32
#define ODD_PAIR(i) EVEN_PAIR((i) + 1)
TY_INLINE vf32 even_lanes_f32(vf32 a, vf32 b) {
  return __builtin_shufflevector(a, b, PAIRS_OF(EVEN_PAIR, VECTOR_BYTES));
}
TY_INLINE vf32 odd_lanes_f32(vf32 a, vf32 b) {
  return __builtin_shufflevector(a, b, PAIRS_OF(ODD_PAIR, VECTOR_BYTES));
}

// Leaves in the first lane of `a` the fold of all. `expression` combines `a` and `b`.
#define FOLD_LANES(T, a, b, expression)                                                            \
  _Pragma("GCC unroll 4") for (int bytes = VECTOR_BYTES / 2; bytes >= (int)sizeof(T);              \
                               bytes /= 2) {                                                       \
    __typeof__(a) b = (__typeof__(a))exchanged((vu32)(a), bytes);                                  \
    (a) = (expression);                                                                            \
  }

#define DEFINE_COMMON(T)                                                                           \
  TY_INLINE v##T splat_##T(T x) { return x - (v##T){0}; }                                          \
  TY_INLINE v##T load_##T(const T *from) {                                                         \
    v##T a;                                                                                        \
    memcpy(&a, from, sizeof a);                                                                    \
    return a;                                                                                      \
  }                                                                                                \
  TY_INLINE void store_##T(T *to, v##T a) { memcpy(to, &a, sizeof a); }                            \
  TY_INLINE v##T select_##T(m##T mask, v##T a, v##T b) {                                           \
    return (v##T)((mask & (m##T)a) | (~mask & (m##T)b));                                           \
  }                                                                                                \
  TY_INLINE v##T abs_##T(v##T a) { return (v##T)((m##T)a & ~(m##T)splat_##T(-0.0F)); }             \
  TY_INLINE m##T first_lanes_##T(int count) {                                                      \
    m##T lane = {0};                                                                               \
    EACH_LANE(T, lane, i);                                                                         \
    return lane < count;                                                                           \
  }                                                                                                \
  TY_INLINE T total_##T(v##T a) {                                                                  \
    FOLD_LANES(T, a, b, a + b)                                                                     \
    return a[0];                                                                                   \
  }

DEFINE_COMMON(f32)
DEFINE_COMMON(f64)
DEFINE_PARTS(f32, ps)
DEFINE_PARTS(f64, pd)
DEFINE_NATIVE(f32, ps, f)
DEFINE_NATIVE(f64, pd, )

// A `part` of 0 is a whole vector.
TY_INLINE vf32 load_some(const float *from, int part) {
  return part ? load_part_f32(from, part) : load_f32(from);
}

TY_INLINE void store_some(float *to, vf32 a, int part) {
  if (part) store_part_f32(to, a, part);
  else store_f32(to, a);
}

// Lane i of the result is lane `order[i]` of `a`.
TY_INLINE vf32 permuted_f32(vf32 a, mf32 order) {
#if VECTOR_BYTES == 64
  return _mm512_permutexvar_ps((__m512i)order, a);
#elif VECTOR_BYTES == 32
  return _mm256_permutevar8x32_ps(a, (__m256i)order);
#else
  return (vf32){a[order[0] & 3], a[order[1] & 3], a[order[2] & 3], a[order[3] & 3]};
#endif
}

// Whether a mask of either type is true anywhere.
TY_INLINE int any_lane(mf32 mask) {
#if VECTOR_BYTES == 64
  return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif VECTOR_BYTES == 32
  return _mm256_movemask_ps((__m256)mask) != 0;
#else
  return (((vu64)mask)[0] | ((vu64)mask)[1]) != 0;
#endif
}

// The lower or the upper half of the lanes, in f64.
TY_INLINE vf64 half_as_f64(vf32 a, int is_upper) {
#if VECTOR_BYTES == 64
  return _mm512_cvtps_pd(is_upper ? _mm512_extractf32x8_ps(a, 1) : _mm512_castps512_ps256(a));
#elif VECTOR_BYTES == 32
  return _mm256_cvtps_pd(is_upper ? _mm256_extractf128_ps(a, 1) : _mm256_castps256_ps128(a));
#else
  return is_upper ? (vf64){a[2], a[3]} : (vf64){a[0], a[1]};
#endif
}

TY_INLINE vf32 halves_as_f32(vf64 lower, vf64 upper) {
#if VECTOR_BYTES == 64
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(lower)), _mm512_cvtpd_ps(upper),
                            1);
#elif VECTOR_BYTES == 32
  return _mm256_set_m128(_mm256_cvtpd_ps(upper), _mm256_cvtpd_ps(lower));
#else
  return (vf32){(f32)lower[0], (f32)lower[1], (f32)upper[0], (f32)upper[1]};
#endif
}

// Transposes a square of vectors, by rounds that interleave the two halves.
TY_INLINE void transpose_f32(vf32 rows[LANES_f32]) {
#if VECTOR_BYTES == 64
#define LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
  enum { GROUP = 16 };
#elif VECTOR_BYTES == 32
#define LOW 0, 8, 1, 9, 4, 12, 5, 13 // AVX2 shuffles cheaply only within each half
#define HIGH 2, 10, 3, 11, 6, 14, 7, 15
  enum { GROUP = 4 };
#else
#define LOW 0, 4, 1, 5
#define HIGH 2, 6, 3, 7
  enum { GROUP = 4 };
#endif
  vf32 next[LANES_f32];
#pragma GCC unroll 4
  for (int span = 1; span < GROUP; span *= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < LANES_f32; i += 2) {
      int from = i / GROUP * GROUP + i % GROUP / 2;
      next[i] = __builtin_shufflevector(rows[from], rows[from + GROUP / 2], LOW);
      next[i + 1] = __builtin_shufflevector(rows[from], rows[from + GROUP / 2], HIGH);
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES_f32; i++) rows[i] = next[i];
  }
#if VECTOR_BYTES == 32
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    rows[i] = __builtin_shufflevector(next[i], next[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    rows[i + 4] = __builtin_shufflevector(next[i], next[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
#endif
#undef LOW
#undef HIGH
}

// Code that is included once for each float type defines T as f32 or f64, and uses these.
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define V JOIN(v, T) // the vector
#define M JOIN(m, T) // its mask
#define LANES JOIN(LANES_, T)
#define F(name) JOIN(name##_, T) // F(sqrt)(a)
#define K(x) F(splat)((T)(x))
