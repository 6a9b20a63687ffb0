// Goes before each file that is built for AVX-512, so that it runs on AVX2. SIMDe stands in for the
// intrinsics, and this file for the masked moves, which it lacks, and for SLEEF's widest functions.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>
#include <sleef.h>

// Only now, when the headers above have seen the real processor.
#define __AVX512F__ 1

#define SHIM_MASKED(T, V, x86) \
  static inline V shim_load_##x86(unsigned mask, const T *from) { \
    V a = {0}; \
    for (unsigned i = 0; i < sizeof(V) / sizeof(T); i++) \
      if (mask >> i & 1) a[i] = from[i]; \
    return a; \
  } \
  static inline void shim_store_##x86(T *to, unsigned mask, V a) { \
    for (unsigned i = 0; i < sizeof(V) / sizeof(T); i++) \
      if (mask >> i & 1) to[i] = a[i]; \
  }

SHIM_MASKED(float, simde__m512, ps)
SHIM_MASKED(double, simde__m512d, pd)
#define _mm512_maskz_loadu_ps shim_load_ps
#define _mm512_maskz_loadu_pd shim_load_pd
#define _mm512_mask_storeu_ps shim_store_ps
#define _mm512_mask_storeu_pd shim_store_pd

#define SHIM_HALVES(V, H, wide, narrow, parameters, arguments) \
  static inline V wide parameters { \
    union { V whole; H half[2]; } y; \
    for (int i = 0; i < 2; i++) y.half[i] = narrow arguments; \
    return y.whole; \
  }
#define SHIM_HALF(V, H, x) ((union { V whole; H half[2]; }){x}).half[i]
#define SHIM_UNARY(V, H, wide, narrow) SHIM_HALVES(V, H, wide, narrow, (V a), (SHIM_HALF(V, H, a)))
#define SHIM_BINARY(V, H, wide, narrow) \
  SHIM_HALVES(V, H, wide, narrow, (V a, V b), (SHIM_HALF(V, H, a), SHIM_HALF(V, H, b)))
#define SHIM_SLEEF(KIND, name) \
  SHIM_##KIND(simde__m512, __m256, Sleef_##name##f16_u10avx512f, Sleef_##name##f8_u10avx2) \
  SHIM_##KIND(simde__m512d, __m256d, Sleef_##name##d8_u10avx512f, Sleef_##name##d4_u10avx2)

// All that SLEEF has within 1 ulp, so that a new op needs no line here.
SHIM_SLEEF(UNARY, acos)
SHIM_SLEEF(UNARY, acosh)
SHIM_SLEEF(UNARY, asin)
SHIM_SLEEF(UNARY, asinh)
SHIM_SLEEF(UNARY, atan)
SHIM_SLEEF(UNARY, atanh)
SHIM_SLEEF(UNARY, cbrt)
SHIM_SLEEF(UNARY, cos)
SHIM_SLEEF(UNARY, cosh)
SHIM_SLEEF(UNARY, erf)
SHIM_SLEEF(UNARY, exp)
SHIM_SLEEF(UNARY, exp10)
SHIM_SLEEF(UNARY, exp2)
SHIM_SLEEF(UNARY, expm1)
SHIM_SLEEF(UNARY, lgamma)
SHIM_SLEEF(UNARY, log)
SHIM_SLEEF(UNARY, log10)
SHIM_SLEEF(UNARY, log1p)
SHIM_SLEEF(UNARY, log2)
SHIM_SLEEF(UNARY, sin)
SHIM_SLEEF(UNARY, sinh)
SHIM_SLEEF(UNARY, tan)
SHIM_SLEEF(UNARY, tanh)
SHIM_SLEEF(UNARY, tgamma)
SHIM_SLEEF(BINARY, atan2)
SHIM_SLEEF(BINARY, pow)

SHIM_HALVES(simde__m512, __m256, shim_widen_f16, _mm256_cvtph_ps, (__m256i a),
            (SHIM_HALF(__m256i, __m128i, a)))
SHIM_HALVES(simde__m512i, __m256i, shim_widen_u16, _mm256_cvtepu16_epi32, (__m256i a),
            (SHIM_HALF(__m256i, __m128i, a)))
#define _mm512_cvtph_ps shim_widen_f16
#define _mm512_cvtepu16_epi32 shim_widen_u16
