// Making keys, and ranking a few of them without a branch.
#include "kernels/cpu/sorting.h"

#include "kernels/cpu/simd/simd.h"

// U holds the bits of an element. `precision` is 0 for integers.
#define DEFINE_KEYS(U)                                                                             \
  TY_INLINE void keys_of_##U(uint64_t *restrict keys, const U *restrict x, int64_t step,           \
                             int64_t count, int precision, U flip) {                               \
    const U sign = (U)1 << (8 * sizeof(U) - 1);                                                    \
    const U infinity = precision ? sign - ((U)1 << (precision - 1)) : 0;                           \
    for (int64_t i = 0; i < count; i++) {                                                          \
      U key = x[i * step], size = key & (sign - 1);                                                \
      if (precision)                                                                               \
        key = size > infinity ? sign + infinity + 1 : key & sign ? sign - size : sign + size;      \
      keys[i] = (U)(key ^ flip);                                                                   \
    }                                                                                              \
  }                                                                                                \
  static void make_##U(uint64_t *keys, const U *x, int64_t step, int64_t count, int precision,     \
                       U flip) {                                                                   \
    if (precision) keys_of_##U(keys, x, step, count, precision, flip);                             \
    else keys_of_##U(keys, x, step, count, 0, flip);                                               \
  }
DEFINE_KEYS(uint8_t)
DEFINE_KEYS(uint16_t)
DEFINE_KEYS(uint32_t)
DEFINE_KEYS(uint64_t)

static void make_keys(uint64_t *keys, const ty_sorted_lane *lane, int64_t first, int64_t count) {
  int64_t item = ty_dtype_size(lane->dtype);
  const void *x = (const char *)lane->data + first * lane->step * item;
  int precision = ty_dtypes[lane->dtype].precision;
  bool is_signed = ty_is_integer(lane->dtype) && !ty_is_unsigned(lane->dtype);
  uint64_t flip = (lane->descends ? UINT64_MAX : 0) ^ (uint64_t)is_signed << (8 * item - 1);
#define MAKE(U) make_##U(keys, x, lane->step, count, precision, (U)flip)
  if (item == 4) MAKE(uint32_t);
  else if (item == 8) MAKE(uint64_t);
  else if (item == 2) MAKE(uint16_t);
  else MAKE(uint8_t);
}

static int64_t find_below(const uint64_t *keys, int64_t at, int64_t count, uint64_t bound) {
  enum { GROUP = 32 };
  for (; at + GROUP <= count; at += GROUP) {
    uint64_t bits = 0;
#pragma GCC unroll 1
    for (uint64_t i = 0; i < GROUP; i++) bits |= (uint64_t)(keys[at + i] < bound) << i;
    if (bits) return at + __builtin_ctzll(bits);
  }
  while (at < count && keys[at] >= bound) at++;
  return at;
}

static ty_key_range find_range(const uint64_t *keys, int64_t count) {
  ty_key_range range = {UINT64_MAX, 0};
  for (int64_t i = 0; i < count; i++) {
    range.least = TY_MIN(range.least, keys[i]);
    range.most = TY_MAX(range.most, keys[i]);
  }
  return range;
}

// With its position in the low bits each key is unique, and its rank is the number of smaller ones.
static bool rank_few(int64_t ranks[TY_FEW_KEYS], const uint64_t *keys, int64_t count) {
  enum { GROUP = 2 * LANES_f64 };
  int64_t unique[TY_FEW_KEYS];
  uint64_t outside = 0;
  for (int64_t i = 0; i < count; i++) {
    uint64_t distance = keys[i] - keys[0], half = (uint64_t)1 << (TY_FEW_KEY_BITS - 1);
    outside |= (distance + half) >> TY_FEW_KEY_BITS | ((keys[i] < keys[0]) ^ distance >> 63);
    unique[i] = (int64_t)(distance * TY_FEW_KEYS + i);
  }
  for (int64_t first = 0; first < count && !outside; first += GROUP) {
    mf64 own[2], smaller[2] = {{0}};
    memcpy(own, unique + first, sizeof own); // the ranks of lanes beyond `count` are not used
    for (int64_t i = 0; i < count; i++) UNROLLED(g, 2) smaller[g] -= own[g] > unique[i];
    memcpy(ranks + first, smaller, sizeof smaller);
  }
  return !outside;
}

const ty_sorting_loops TY_SIMD_NAME(ty_sorting_loops) = {make_keys, find_below, find_range,
                                                         rank_few};
