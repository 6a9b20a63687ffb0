// How generated code moves elements to and from vectors. Each function takes the element at which
// to begin, and how many are left: it touches no more than that. It also has the folds that
// such code shares with the kernels of reductions.
#pragma once

#include "kernels/cpu/simd/elementary.h"
#include "kernels/cpu/simd/widen.h"

#define DEFINE_LANES(T)                                                                            \
  typedef uint8_t bytes_##T __attribute__((vector_size(LANES_##T)));                               \
  TY_INLINE v##T spread_real_##T(const char *from) { return splat_##T(*(const T *)from); }         \
  TY_INLINE m##T spread_mask_##T(const char *from) { return (m##T){0} - (*from != 0); }            \
  TY_INLINE v##T read_real_##T(const char *from, int64_t at, int64_t left) {                       \
    return left >= LANES_##T ? load_##T((const T *)from + at)                                      \
                             : load_part_##T((const T *)from + at, (int)left);                     \
  }                                                                                                \
  TY_INLINE void write_real_##T(char *to, int64_t at, int64_t left, v##T a) {                      \
    if (left >= LANES_##T) store_##T((T *)to + at, a);                                             \
    else store_part_##T((T *)to + at, a, (int)left);                                               \
  }                                                                                                \
  TY_INLINE m##T read_mask_##T(const char *from, int64_t at, int64_t left) {                       \
    bytes_##T bytes = {0};                                                                         \
    if (left >= LANES_##T) memcpy(&bytes, from + at, LANES_##T);                                   \
    else memcpy(&bytes, from + at, left);                                                          \
    return __builtin_convertvector(bytes, m##T) != 0;                                              \
  }                                                                                                \
  TY_INLINE void write_mask_##T(char *to, int64_t at, int64_t left, m##T mask) {                   \
    bytes_##T bytes = __builtin_convertvector(-mask, bytes_##T);                                   \
    if (left >= LANES_##T) memcpy(to + at, &bytes, LANES_##T);                                     \
    else memcpy(to + at, &bytes, left);                                                            \
  }

// `maximum` and `minimum`. With a mask register they take half the instructions.
#if VECTOR_BYTES == 64
#define DEFINE_FOLD(T, x86, name, formula)                                                         \
  TY_INLINE v##T fold_##name##_##T(v##T a, v##T b) {                                               \
    return _mm512_mask_##name##_##x86(a, _mm512_cmp_##x86##_mask(a, a, _CMP_ORD_Q), a, b);         \
  }
#else
#define DEFINE_FOLD(T, x86, name, formula)                                                         \
  TY_INLINE v##T fold_##name##_##T(v##T a, v##T b) { return formula##_##T(a, b); }
#endif

DEFINE_FOLD(f32, ps, max, maximum)
DEFINE_FOLD(f32, ps, min, minimum)
DEFINE_FOLD(f64, pd, max, maximum)
DEFINE_FOLD(f64, pd, min, minimum)
DEFINE_LANES(f32)
DEFINE_LANES(f64)

#define DEFINE_HALF_LANES(name, ID)                                                                \
  TY_INLINE vf32 spread_##name##_f32(const char *from) {                                           \
    return splat_f32(element_as_f32(from, ID));                                                    \
  }                                                                                                \
  TY_INLINE vf32 read_##name##_f32(const char *from, int64_t at, int64_t left) {                   \
    return left >= LANES_f32 ? load_as_f32(from + 2 * at, ID)                                      \
                             : load_part_as_f32(from + 2 * at, (int)left, ID);                     \
  }                                                                                                \
  TY_INLINE void write_##name##_f32(char *to, int64_t at, int64_t left, vf32 a) {                  \
    vu16 halves = narrowed(a, ID);                                                                 \
    if (left >= LANES_f32) memcpy(to + 2 * at, &halves, sizeof halves);                            \
    else memcpy(to + 2 * at, &halves, 2 * left);                                                   \
  }

DEFINE_HALF_LANES(f16, TY_F16)
DEFINE_HALF_LANES(bf16, TY_BF16)
