// Philox 4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with a counter
// in each lane, and the transforms of its bits. Every instruction set gives the same numbers.
#include "kernels/cpu/random.h"

#include "kernels/cpu/simd/library.h"

enum { LANES_u64 = LANES_f64, CHAINS = VECTOR_BYTES == 64 ? 4 : 2 };

// Of the lower 32 bits of each lane.
TY_INLINE vu64 times(vu64 a, uint32_t factor) {
#if VECTOR_BYTES == 64
  return (vu64)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(factor));
#elif VECTOR_BYTES == 32
  return (vu64)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(factor));
#else
  return (vu64){(uint32_t)a[0] * (uint64_t)factor, (uint32_t)a[1] * (uint64_t)factor};
#endif
}

// Each word of the state is the lower half of a lane, whose upper half means nothing.
static void draw(ty_random_bits *bits, const int64_t *state, uint64_t first, int count) {
  const uint64_t seed = state[0], stream = state[1];
  vu64 lanes = {0};
  EACH_LANE(u64, lanes, i);
  for (int at = 0; at < count; at += CHAINS * LANES_u64) {
    vu64 a[CHAINS], b[CHAINS], c[CHAINS], d[CHAINS];
    UNROLLED(v, CHAINS) {
      a[v] = lanes + (first + at + v * LANES_u64);
      b[v] = a[v] >> 32;
      c[v] = (vu64){0} + stream;
      d[v] = c[v] >> 32;
    }
    UNROLLED(round, 10) UNROLLED(v, CHAINS) {
      vu64 left = times(a[v], 0xD2511F53), right = times(c[v], 0xCD9E8D57);
      a[v] = right >> 32 ^ b[v] ^ (seed + round * UINT64_C(0x9E3779B9));
      c[v] = left >> 32 ^ d[v] ^ ((seed >> 32) + round * UINT64_C(0xBB67AE85));
      b[v] = right;
      d[v] = left;
    }
    UNROLLED(v, CHAINS) {
      store_f64((f64 *)bits->low + at + v * LANES_u64, (vf64)(b[v] << 32 | (a[v] & 0xFFFFFFFF)));
      store_f64((f64 *)bits->high + at + v * LANES_u64, (vf64)(d[v] << 32 | (c[v] & 0xFFFFFFFF)));
    }
  }
}

// From the upper 53 bits, of which `precision` are kept. The last has no room in a fraction.
TY_INLINE vf64 unit_interval(const uint64_t *words, int precision) {
  vu64 kept = (vu64)load_f64((const f64 *)words) & UINT64_MAX << (64 - precision);
  vf64 last = (vf64)(-(kept >> 11 & 1) & (vu64)splat_f64(0x1p-53));
  return (vf64)(kept >> 12 | (vu64)splat_f64(1)) - 1 + last;
}

TY_INLINE void store_pairs(double *out, vf64 first, vf64 second) {
  for (int i = 0; i < LANES_f64; i++) {
    out[2 * i] = first[i];
    out[2 * i + 1] = second[i];
  }
}

// Only the bits that fit are kept, so that no result rounds up to 1.
static void uniform(double *out, const ty_random_bits *bits, int count, int precision) {
  for (int at = 0; at < count; at += LANES_f64)
    store_pairs(out + 2 * at, unit_interval(bits->low + at, precision),
                unit_interval(bits->high + at, precision));
}

// Whether an error of some units in the last place could change the nearest f32.
TY_INLINE mf64 is_near_tie(vf64 x) {
  return (mf64)((((vu64)x - (1 << 28) + 64) & ((1 << 29) - 128)) == 0);
}

// The Box-Muller transform. The numbers are defined by the C library's functions, which are called
// wherever the vector functions might give another result.
static void normal(double *out, const ty_random_bits *bits, int count, int precision) {
  for (int at = 0; at < count; at += LANES_f64) {
    vf64 rest = 1 - unit_interval(bits->low + at, 53),
         angle = 2 * M_PI * unit_interval(bits->high + at, 53);
    vf64 x = {0}, y = {0};
    mf64 is_doubtful = ~(mf64){0};
    if (precision <= 24) {
      vf64 radius = sqrt_f64(-2 * log_f64(rest));
      __auto_type turned = SLEEF(sincos)(angle);
      x = radius * (vf64)turned.y;
      y = radius * (vf64)turned.x;
      is_doubtful = is_near_tie(x) | is_near_tie(y);
    }
    store_pairs(out + 2 * at, x, y);
    if (!any_lane((mf32)is_doubtful)) continue;
    for (int i = 0; i < LANES_f64 && at + i < count; i++) {
      double radius = sqrt(-2 * log(rest[i]));
      out[2 * (at + i)] = radius * cos(angle[i]);
      out[2 * (at + i) + 1] = radius * sin(angle[i]);
    }
  }
}

const ty_random_loops TY_SIMD_NAME(ty_random_loops) = {draw, uniform, normal};
