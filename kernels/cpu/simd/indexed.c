// Reading, writing and adding at indices. Each loop is made twice: for elements, and for slices.
#include "kernels/cpu/indexed.h"

#include "kernels/cpu/compensated.h"
#include "kernels/cpu/moves.h"
#include "kernels/cpu/simd/simd.h"

enum { LINE_BYTES = 64, AHEAD = 8, FETCHED_BYTES = 4 * LINE_BYTES };

// An index is outside if its distance from either end is negative.
static bool are_inside(const int64_t *indices, int64_t count, int64_t base, int64_t size) {
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    uint64_t index = (uint64_t)indices[i] - base;
    signs |= index | (size - 1 - index);
  }
  return !(signs >> 63);
}

// Handles one pair of items. `column` is the position of the index.
typedef void action(const ty_indexed *s, int64_t offset, int64_t row, int64_t column, char *part,
                    int64_t item);

TY_INLINE void each_element(const ty_indexed *given, action *act, int64_t item) {
  ty_indexed s = *given;
  for (int64_t row = 0; row < s.rows;
       row++, s.indices += s.indices_down, s.part += s.columns * item) {
    int64_t start = row * s.down - s.base * s.step;
    if (!s.across && s.step == item)
#pragma GCC unroll 4
      for (int64_t i = 0; i < s.columns; i++)
        act(&s, start + s.indices[i] * item, row, i, s.part + i * item, item);
    else
      for (int64_t i = 0; i < s.columns; i++)
        act(&s, start + i * s.across + s.indices[i] * s.step, row, i, s.part + i * item, item);
  }
}

TY_INLINE bool holds(ty_span span, int64_t index) {
  return index >= span.begin && index < span.end;
}

// The processor cannot guess where the next slices begin, so they are fetched ahead.
TY_INLINE void each_slice(const ty_indexed *given, action *act) {
  ty_indexed s = *given;
  for (int64_t row = 0; row < s.rows; row++)
    for (int64_t i = 0; i < s.columns; i++, s.part += s.item) {
      int64_t index = s.indices[i] - s.base,
              later = s.indices[TY_MIN(i + AHEAD, s.columns - 1)] - s.base;
      for (int64_t at = 0; at < TY_MIN(s.item, FETCHED_BYTES) && holds(s.owned, later);
           at += LINE_BYTES)
        __builtin_prefetch(s.whole + row * s.down + later * s.step + at);
      if (holds(s.owned, index)) act(&s, row * s.down + index * s.step, row, i, s.part, s.item);
    }
}

TY_INLINE void read_item(const ty_indexed *s, int64_t offset, int64_t row, int64_t column,
                         char *part, int64_t item) {
  ty_move_item(part, s->whole + offset, item);
}

TY_INLINE void write_item(const ty_indexed *s, int64_t offset, int64_t row, int64_t column,
                          char *part, int64_t item) {
  ty_move_item(s->whole + offset, part, item);
}

static void read_items(const ty_indexed *s) {
  if (ty_is_element_size(s->item)) TY_WITH_ITEM(s->item, each_element, s, read_item);
  else each_slice(s, read_item);
}

static void write_items(const ty_indexed *s) {
  if (ty_is_element_size(s->item)) TY_WITH_ITEM(s->item, each_element, s, write_item);
  else each_slice(s, write_item);
}

// Integers are added without their sign, so that they wrap round.
#define DEFINE_ADD(name, T, Sum, statement)                                                        \
  TY_INLINE void name##_item(const ty_indexed *s, int64_t offset, int64_t row, int64_t column,     \
                             char *part, int64_t item) {                                           \
    Sum *restrict sums = (Sum *)(s->whole + offset * (int64_t)(sizeof(Sum) / sizeof(T)));          \
    const T *restrict terms = (const T *)part;                                                     \
    for (int64_t i = 0; i < item / (int64_t)sizeof(T); i++) statement;                             \
  }                                                                                                \
  static void name(const ty_indexed *s) {                                                          \
    if (s->item == sizeof(T)) each_element(s, name##_item, sizeof(T));                             \
    else each_slice(s, name##_item);                                                               \
  }
#define EXCESSES(T)                                                                                \
  ((T *)(s->excesses + (s->firsts ? (row * s->columns + s->firsts[column]) * item : offset)))

#define DEFINE_WHOLE(_, ID, number, name, kind, T, ...)                                            \
  DEFINE_ADD(add_##name, T, T, sums[i] = (T)((uint64_t)sums[i] + (uint64_t)terms[i]))
#define DEFINE_FLOAT(_, ID, number, name, kind, T, ...)                                            \
  DEFINE_ADD(add_##name, T, T, sums[i] += terms[i])                                                \
  DEFINE_ADD(compensate_##name, T, T, ty_add_##T(sums + i, EXCESSES(T) + i, terms[i]))
TY_EACH_WHOLE_DTYPE(DEFINE_WHOLE, )
TY_EACH_FLOAT_DTYPE(DEFINE_FLOAT, )
DEFINE_ADD(add_widened, float, double, sums[i] += terms[i])

#define ENTRY(prefix, ID, number, name, ...) [TY_##ID] = prefix##_##name,
const ty_indexed_loops TY_SIMD_NAME(ty_indexed_loops) = {
    are_inside,
    read_items,
    write_items,
    add_widened,
    {TY_EACH_WHOLE_DTYPE(ENTRY, add) TY_EACH_FLOAT_DTYPE(ENTRY, add)},
    {TY_EACH_FLOAT_DTYPE(ENTRY, compensate)}};
