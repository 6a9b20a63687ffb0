// The loops that kernels/cpu/sparse_rows.h describes.
#include "kernels/cpu/sparse_rows.h"

#include "kernels/cpu/compensated.h"
#include "kernels/cpu/simd/simd.h"

enum { MOST_VECTORS = 8, AHEAD = 8, STRIP = 128 };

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
  TY_INLINE void row_##T(number *sum, const ty_sparse_terms *t, int64_t begin, int64_t end,        \
                         int64_t columns) {                                                        \
    int64_t left = 0;                                                                              \
    UNROLLED(halvings, 4) {                                                                        \
      int vectors = MOST_VECTORS >> halvings;                                                      \
      for (; left + vectors * LANES_##T <= columns; left += vectors * LANES_##T)                   \
        sum_columns_##T(sum, t, begin, end, left, vectors, 0);                                     \
    }                                                                                              \
    if (left < columns) sum_columns_##T(sum, t, begin, end, left, 1, (int)(columns - left));       \
  }                                                                                                \
  /* Adds the halves of a long row, as `sum` does, for as many columns as fit on the stack. */     \
  static void halves_##T(number *sum, const ty_sparse_terms *t, int64_t begin, int64_t end,        \
                         int64_t columns) {                                                        \
    if (end - begin <= TY_MOST_PLAIN_TERMS) {                                                      \
      row_##T(sum, t, begin, end, columns);                                                        \
      return;                                                                                      \
    }                                                                                              \
    number second[STRIP];                                                                          \
    int64_t middle = begin + (end - begin) / 2;                                                    \
    halves_##T(sum, t, begin, middle, columns);                                                    \
    halves_##T(second, t, middle, end, columns);                                                   \
    for (int64_t i = 0; i < columns; i++) sum[i] += second[i];                                     \
  }                                                                                                \
  static void long_row_##T(number *sum, ty_sparse_terms t, int64_t begin, int64_t end) {           \
    const number *dense = t.dense;                                                                 \
    for (int64_t left = 0; left < t.width; left += STRIP) {                                        \
      t.dense = dense + left;                                                                      \
      halves_##T(sum + left, &t, begin, end, TY_MIN(STRIP, t.width - left));                       \
    }                                                                                              \
  }                                                                                                \
  static void rows_##T(void *arg, int64_t begin, int64_t end, int worker) {                        \
    const ty_sparse_terms t = *(const ty_sparse_terms *)arg;                                       \
    for (int64_t row = begin; row < end; row++) {                                                  \
      number *sum = (number *)t.sums + row * t.width;                                              \
      int64_t first = t.starts[row], last = t.starts[row + 1];                                     \
      if (last - first > TY_MOST_PLAIN_TERMS) long_row_##T(sum, t, first, last);                   \
      else row_##T(sum, &t, first, last, t.width);                                                 \
    }                                                                                              \
  }

#define DEFINE_SAMPLES(T, number)                                                                  \
  static void samples_##T(void *arg, int64_t begin, int64_t end, int worker) {                     \
    const ty_sparse_samples s = *(const ty_sparse_samples *)arg;                                   \
    for (int64_t i = begin; i < end; i++) {                                                        \
      const number *a = (const number *)s.a + (s.rows[i] - 1) * s.width;                           \
      const number *b = (const number *)s.b + (s.columns[i] - 1) * s.width;                        \
      const number *next =                                                                         \
          (const number *)s.b + (s.columns[TY_MIN(i + AHEAD, end - 1)] - 1) * s.width;             \
      v##T even = {0}, odd = {0};                                                                  \
      int64_t k = 0;                                                                               \
      for (; k + 2 * LANES_##T <= s.width; k += 2 * LANES_##T) {                                   \
        __builtin_prefetch(next + k);                                                              \
        even = fma_##T(load_##T(a + k), load_##T(b + k), even);                                    \
        odd = fma_##T(load_##T(a + k + LANES_##T), load_##T(b + k + LANES_##T), odd);              \
      }                                                                                            \
      for (int part; k < s.width; k += part) {                                                     \
        part = (int)TY_MIN(s.width - k, LANES_##T);                                                \
        even = fma_##T(load_part_##T(a + k, part), load_part_##T(b + k, part), even);              \
      }                                                                                            \
      ((number *)s.dots)[i] = total_##T(even + odd);                                               \
    }                                                                                              \
  }

DEFINE_ROW(f32, float)
DEFINE_ROW(f64, double)
DEFINE_SAMPLES(f32, float)
DEFINE_SAMPLES(f64, double)

const ty_sparse_rows TY_SIMD_NAME(ty_sparse_rows) = {rows_f32, rows_f64, samples_f32, samples_f64};
