// Running sums, and the positions at which a mask is true.
#include "kernels/cpu/scans.h"

#include "kernels/cpu/simd/simd.h"

// The sum of each run of rows starts afresh, so that the rounding errors of a long axis do not pile
// up. Integers have none; their sums are unsigned, so that they wrap round.
enum { RUN = 1024, GROUP = 32 };

#define DEFINE_CUMSUM(name, element, total, result)                                                \
  static void sum_row_##name(result *y, const element *x, int64_t size) {                          \
    total earlier = 0;                                                                             \
    for (int64_t top = 0; top < size; top += RUN) {                                                \
      total sum = 0;                                                                               \
      _Pragma("GCC unroll 4") for (int64_t i = top; i < TY_MIN(top + RUN, size); i++) y[i] =       \
          (result)(earlier + (sum += (total)x[i]));                                                \
      earlier += sum;                                                                              \
    }                                                                                              \
  }                                                                                                \
  static void sum_columns_##name(result *restrict y, const element *restrict x, int64_t size,      \
                                 int64_t step, int64_t width) {                                    \
    total earlier[TY_SCANNED_COLUMNS], sums[TY_SCANNED_COLUMNS];                                   \
    memset(earlier, 0, width * sizeof *earlier);                                                   \
    for (int64_t top = 0; top < size; top += RUN) {                                                \
      memset(sums, 0, width * sizeof *sums);                                                       \
      for (int64_t row = top; row < TY_MIN(top + RUN, size); row++, x += step, y += step)          \
        for (int64_t k = 0; k < width; k++)                                                        \
          y[k] = (result)(earlier[k] + (sums[k] += (total)x[k]));                                  \
      for (int64_t k = 0; k < width; k++) earlier[k] += sums[k];                                   \
    }                                                                                              \
  }                                                                                                \
  static void cumsum_##name(void *out, const void *in, int64_t size, int64_t step,                 \
                            int64_t width) {                                                       \
    if (step == 1) sum_row_##name(out, in, size);                                                  \
    else sum_columns_##name(out, in, size, step, width);                                           \
  }
#define DEFINE_FLOAT(_, ID, number, name, kind, T, ...) DEFINE_CUMSUM(ID, T, double, T)
#define DEFINE_WHOLE(_, ID, number, name, kind, T, ...) DEFINE_CUMSUM(ID, T, uint64_t, uint64_t)
TY_EACH_FLOAT_DTYPE(DEFINE_FLOAT, )
TY_EACH_WHOLE_DTYPE(DEFINE_WHOLE, )

static void iota(void *data, int64_t begin, int64_t end, int worker) {
  for (int64_t i = begin; i < end; i++) ((int64_t *)data)[i] = i;
}

static int64_t count_true(const uint8_t *mask, int64_t count) {
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += UINT16_MAX) {
    uint16_t some = 0;
    for (int64_t i = first; i < TY_MIN(count, first + UINT16_MAX); i++) some += mask[i] != 0;
    total += some;
  }
  return total;
}

// Every position is written, and only a true one is kept, so no branch depends on one element.
static int64_t list_true(int64_t *restrict out, const uint8_t *restrict mask, int64_t count,
                         int64_t first) {
  int64_t *next = out;
  for (int64_t at = 0; at < count; at += GROUP) {
    static const uint8_t none[GROUP];
    if (at + GROUP <= count && memcmp(mask + at, none, GROUP) == 0) continue;
#pragma GCC unroll 8
    for (int64_t i = at; i < TY_MIN(at + GROUP, count); i++) {
      *next = first + i;
      next += mask[i] != 0;
    }
  }
  return next - out;
}

#define ENTRY(_, ID, ...) [TY_##ID] = cumsum_##ID,
const ty_scan_loops TY_SIMD_NAME(ty_scan_loops) = {
    {TY_EACH_WHOLE_DTYPE(ENTRY, ) TY_EACH_FLOAT_DTYPE(ENTRY, )}, iota, count_true, list_true};
