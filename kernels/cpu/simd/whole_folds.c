// The folds of kernels/cpu/rows.h for integers and bool, as plain loops that the compiler
// vectorises.
#include "kernels/cpu/rows.h"

// Sums and products are unsigned, so that they wrap round. A chunk of 8-bit or 16-bit elements
// cannot overflow 32 bits, which gives a vector more lanes.
#define PARTIAL_SUM(type) __typeof__(__builtin_choose_expr(sizeof(type) < 4, 0, (uint64_t)0))
_Static_assert(TY_RUN_CHUNK <= 1 << 15 && TY_ROW_CHUNK <= 1 << 15, "a chunk's sum fits in an int");

#define FOLD(name, In, Partial, Out, start, value)                                                 \
  static void rows_##name(void *out, const void *in, int64_t rows, int64_t step, int64_t width) {  \
    for (int64_t row = 0; row < rows; row++) {                                                     \
      const In *x = (const In *)in + row * step;                                                   \
      Partial a = (start);                                                                         \
      for (int64_t i = 0; i < width; i++) {                                                        \
        Partial b = (Partial)x[i];                                                                 \
        a = (value);                                                                               \
      }                                                                                            \
      ((Out *)out)[row] = (Out)a;                                                                  \
    }                                                                                              \
  }                                                                                                \
  static void columns_##name(void *out, const void *in, int64_t rows, int64_t step, int64_t width, \
                             bool goes_on) {                                                       \
    Partial held[TY_COLUMN_STRIP];                                                                 \
    const In *x = in;                                                                              \
    for (int64_t i = 0; i < width; i++) held[i] = (Partial)x[i];                                   \
    for (int64_t row = 1; row < rows; row++)                                                       \
      for (int64_t i = 0; i < width; i++) {                                                        \
        Partial a = held[i], b = (Partial)x[row * step + i];                                       \
        held[i] = (value);                                                                         \
      }                                                                                            \
    for (int64_t i = 0; i < width; i++) ((Out *)out)[i] = (Out)held[i];                            \
  }

#define FOLDS(_, ID, number, name, kind, type, ...)                                                \
  FOLD(sum_##ID, type, PARTIAL_SUM(type), uint64_t, 0, a + b)                                      \
  FOLD(prod_##ID, type, uint64_t, uint64_t, 1, a *b)                                               \
  FOLD(max_##ID, type, type, type, x[0], a > b ? a : b)                                            \
  FOLD(min_##ID, type, type, type, x[0], a < b ? a : b)
// NOLINTNEXTLINE(bugprone-signed-char-misuse): instances of generic code
TY_EACH_WHOLE_DTYPE(FOLDS, )

#define LIST(way, ID)                                                                              \
  { way##_sum_##ID, way##_prod_##ID, way##_max_##ID, way##_min_##ID }
#define ENTRY(_, ID, ...) [TY_##ID] = {LIST(rows, ID), LIST(columns, ID)},

const ty_whole_folds TY_SIMD_NAME(ty_whole_folds) = {{TY_EACH_WHOLE_DTYPE(ENTRY, )}};
