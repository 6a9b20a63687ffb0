#include "kernels/cpu/sparse_rows.h"

#include "kernels/cpu/simd/simd.h"

enum { MOST_VECTORS = 8 };

// `vectors` is a constant, so that the sums live in registers. With one, `part` may cut it short.
#define DEFINE_ROW(T, number)                                                                      \
  TY_INLINE void sum_columns_##T(number *sum, const ty_sparse_terms *t, int64_t begin,             \
                                 int64_t end, int64_t left, int vectors, int part) {               \
    v##T sums[MOST_VECTORS];                                                                       \
    UNROLLED(v, vectors) sums[v] = (v##T){0};                                                      \
    for (int64_t i = begin; i < end; i++) {                                                        \
      int64_t entry = t->order ? t->order[i] : i;                                                  \
      const number *from = (const number *)t->dense + (t->columns[entry] - 1) * t->width + left;   \
      v##T scale = splat_##T(((const number *)t->values)[entry]);                                  \
      if (part) sums[0] = fma_##T(scale, load_part_##T(from, part), sums[0]);                      \
      else UNROLLED(v, vectors) sums[v] = fma_##T(scale, load_##T(from + v * LANES_##T), sums[v]); \
    }                                                                                              \
    if (part) store_part_##T(sum + left, sums[0], part);                                           \
    else UNROLLED(v, vectors) store_##T(sum + left + v * LANES_##T, sums[v]);                      \
  }                                                                                                \
  static void row_##T(void *sum, const ty_sparse_terms *t, int64_t begin, int64_t end) {           \
    int64_t left = 0;                                                                              \
    UNROLLED(halvings, 4) {                                                                        \
      int vectors = MOST_VECTORS >> halvings;                                                      \
      for (; left + vectors * LANES_##T <= t->width; left += vectors * LANES_##T)                  \
        sum_columns_##T(sum, t, begin, end, left, vectors, 0);                                     \
    }                                                                                              \
    if (left < t->width) sum_columns_##T(sum, t, begin, end, left, 1, (int)(t->width - left));     \
  }

DEFINE_ROW(f32, float)
DEFINE_ROW(f64, double)

const ty_sparse_rows TY_SIMD_NAME(ty_sparse_rows) = {row_f32, row_f64};
