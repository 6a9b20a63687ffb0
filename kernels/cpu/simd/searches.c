// The searches of kernels/cpu/rows.h, as plain loops that the compiler vectorises.
#include "kernels/cpu/rows.h"

#define SEARCH_COLUMNS(T, beats)                                                                   \
  for (int64_t row = 1; row < rows; row++)                                                         \
    for (int64_t i = 0; i < width; i++) {                                                          \
      T next = ((const T *)in)[row * step + i], old = held[i];                                     \
      int64_t wins = -(int64_t)((next beats old) | ((next != next) & (old == old)));               \
      held[i] = wins ? next : old;                                                                 \
      at[i] += (row - at[i]) & wins;                                                               \
    }

#define DEFINE_SEARCHES(_, ID, number, name, kind, T, ...)                                         \
  static void in_rows_##ID(int64_t *found, const void *in, int64_t rows, int64_t width,            \
                           const void *extremes) {                                                 \
    for (int64_t row = 0; row < rows; row++) {                                                     \
      const T *x = (const T *)in + row * width, extreme = ((const T *)extremes)[row];              \
      int first = TY_RUN_CHUNK;                                                                    \
      for (int i = 0; i < (int)width; i++) {                                                       \
        int hit = i | ((x[i] != extreme) & (x[i] == x[i])) * TY_RUN_CHUNK;                         \
        first = TY_MIN(first, hit);                                                                \
      }                                                                                            \
      found[row] += first;                                                                         \
    }                                                                                              \
  }                                                                                                \
  static void in_columns_##ID(int64_t *found, const void *in, int64_t rows, int64_t step,          \
                              int64_t width, bool largest) {                                       \
    T held[TY_COLUMN_STRIP];                                                                       \
    int64_t at[TY_COLUMN_STRIP];                                                                   \
    memcpy(held, in, width * sizeof(T));                                                           \
    memset(at, 0, width * sizeof *at);                                                             \
    if (largest) SEARCH_COLUMNS(T, >)                                                              \
    else SEARCH_COLUMNS(T, <)                                                                      \
    memcpy(found, at, width * sizeof *at);                                                         \
  }
// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself
TY_EACH_WHOLE_DTYPE(DEFINE_SEARCHES, )
TY_EACH_FLOAT_DTYPE(DEFINE_SEARCHES, )
// NOLINTEND(misc-redundant-expression)

#define ENTRY(_, ID, ...) [TY_##ID] = {in_rows_##ID, in_columns_##ID},

const ty_search_table TY_SIMD_NAME(ty_search_table) = {
    {TY_EACH_WHOLE_DTYPE(ENTRY, ) TY_EACH_FLOAT_DTYPE(ENTRY, )}};
