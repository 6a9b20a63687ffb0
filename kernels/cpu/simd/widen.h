// Reading f32, f16 or bf16 as f32, and rounding to them. The dtype is a constant wherever these are
// inlined.
#pragma once

#include "kernels/cpu/simd/simd.h"
#include "src/tensor/dtype.h"

typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES / 2)));

TY_INLINE const void *advanced(const void *from, int64_t elements, ty_dtype dtype) {
  return (const char *)from + elements * (dtype == TY_F32 ? 4 : 2);
}

TY_INLINE vf32 widened(vu16 halves, ty_dtype dtype) {
#if VECTOR_BYTES == 64
  if (dtype == TY_F16) return _mm512_cvtph_ps((__m256i)halves);
  vu32 bits = (vu32)_mm512_cvtepu16_epi32((__m256i)halves);
#elif VECTOR_BYTES == 32
  if (dtype == TY_F16) return _mm256_cvtph_ps((__m128i)halves);
  vu32 bits = (vu32)_mm256_cvtepu16_epi32((__m128i)halves);
#else
  vu32 bits = __builtin_convertvector(halves, vu32);
#endif
  vf32 wide = (vf32)(bits << 16);
  if (dtype == TY_F16) EACH_LANE(f32, wide, ty_f16_to_f32(halves[i]));
  return wide;
}

TY_INLINE vu16 f16_of(vf32 a) {
#ifdef X86
  return (vu16)X86(cvtps_ph)(a, _MM_FROUND_TO_NEAREST_INT);
#else
  vu16 halves = {0};
  EACH_LANE(f32, halves, ty_f32_to_f16(a[i]));
  return halves;
#endif
}

// The nearest f32 that the dtype holds.
TY_INLINE vf32 rounded_as(vf32 a, ty_dtype dtype) {
  if (dtype == TY_F16) return widened(f16_of(a), TY_F16);
  vu32 bits = (vu32)a, nearest = bits + 0x7FFF + (bits >> 16 & 1);
  // NOLINTNEXTLINE(misc-redundant-expression): NaN
  return (vf32)((vu32)select_f32(a != a, (vf32)(bits | 0x400000), (vf32)nearest) & 0xFFFF0000);
}

// Of a vector that has been rounded.
TY_INLINE vu16 narrowed(vf32 a, ty_dtype dtype) {
  return dtype == TY_F16 ? f16_of(a) : __builtin_convertvector((vu32)a >> 16, vu16);
}

TY_INLINE vf32 load_as_f32(const void *from, ty_dtype dtype) {
  if (dtype == TY_F32) return load_f32(from);
  vu16 halves;
  memcpy(&halves, from, sizeof halves);
  return widened(halves, dtype);
}

TY_INLINE vf32 load_part_as_f32(const void *from, int count, ty_dtype dtype) {
  if (dtype == TY_F32) return load_part_f32(from, count);
  vu16 halves = {0};
  memcpy(&halves, from, count * sizeof(uint16_t));
  return widened(halves, dtype);
}

TY_INLINE float element_as_f32(const void *from, ty_dtype dtype) {
  if (dtype == TY_F32) return *(const float *)from;
  return dtype == TY_F16 ? ty_f16_to_f32(*(const uint16_t *)from)
                         : ty_bf16_to_f32(*(const uint16_t *)from);
}
