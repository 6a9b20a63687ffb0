// Moving a matrix of items: by transposing squares, by shuffling vectors, or one item at a time.
#include "kernels/cpu/moves.h"

#include "kernels/cpu/simd/simd.h"

enum { SHORT_BYTES = 16, FEW_COLUMNS = 8, MANY_ITEMS = 64 };

typedef uint8_t short_vector __attribute__((vector_size(SHORT_BYTES)));

// Interleaves the items of the first halves of two vectors, or those of the second halves.
TY_INLINE short_vector zipped(short_vector a, short_vector b, bool second, int item) {
#define AT(i, half, size)                                                                          \
  ((i) / (size) % 2 * 16 + (i) / (size) / 2 * (size) + (i) % (size) + (half))
#define TWO(i, ...) AT(i, __VA_ARGS__), AT((i) + 1, __VA_ARGS__)
#define EIGHT(i, ...)                                                                              \
  TWO(i, __VA_ARGS__), TWO((i) + 2, __VA_ARGS__), TWO((i) + 4, __VA_ARGS__),                       \
      TWO((i) + 6, __VA_ARGS__)
#define ZIP(...) __builtin_shufflevector(a, b, EIGHT(0, __VA_ARGS__), EIGHT(8, __VA_ARGS__))
  return second ? TY_WITH_ITEM(item, ZIP, 8) : TY_WITH_ITEM(item, ZIP, 0);
}

TY_INLINE void transpose_square(char *to, int64_t down, const char *from, int64_t across,
                                int item) {
  const int side = SHORT_BYTES / item;
  short_vector lines[SHORT_BYTES], next[SHORT_BYTES];
  UNROLLED(i, side) memcpy(&lines[i], from + i * across, SHORT_BYTES);
  UNROLLED(round, __builtin_ctz(side)) {
    UNROLLED(i, side) next[i] = zipped(lines[i / 2], lines[i / 2 + side / 2], i % 2, item);
    UNROLLED(i, side) lines[i] = next[i];
  }
  UNROLLED(i, side) memcpy(to + i * down, &lines[i], SHORT_BYTES);
}

// The last square on each axis overlaps the one before it.
TY_INLINE void transpose_squares(char *to, const char *from, ty_move_shape s, int item) {
  const int side = SHORT_BYTES / item;
  for (int64_t across = 0; across < s.columns; across += side)
    for (int64_t down = 0, left = TY_MIN(across, s.columns - side); down < s.rows; down += side) {
      int64_t top = TY_MIN(down, s.rows - side);
      transpose_square(to + top * s.to.down + left * item, s.to.down,
                       from + top * item + left * s.from.across, s.from.across, item);
    }
}

// Rows that are far apart may fall on the same sets of the cache. So they are made side by side,
// and then copied.
TY_INLINE void transpose_tile(char *to, const char *from, ty_move_shape s, int item) {
  _Alignas(VECTOR_BYTES) char staged[TY_MOVED_BYTES];
  int64_t down = s.to.down, bytes = s.columns * item;
  bool is_staged = down != bytes && s.rows * bytes <= TY_MOVED_BYTES;
  if (is_staged) s.to.down = bytes;
  transpose_squares(is_staged ? staged : to, from, s, item);
  for (int64_t row = 0; row < s.rows && is_staged; row++)
    ty_move_item(to + row * down, staged + row * bytes, bytes);
}

// With a constant number of planes, the compiler turns these two into shuffles.
TY_INLINE void interleave(char *restrict to, const char *restrict from, int64_t step, int64_t count,
                          int planes, int item) {
  for (int64_t i = 0; i < count; i++)
    UNROLLED(k, planes) memcpy(to + (i * planes + k) * item, from + k * step + i * item, item);
}

TY_INLINE void separate(char *restrict to, const char *restrict from, int64_t step, int64_t count,
                        int planes, int item) {
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; i++)
    UNROLLED(k, planes) memcpy(to + k * step + i * item, from + (i * planes + k) * item, item);
}

#define WITH_PLANES(planes, function, ...)                                                         \
  ((planes) == 2   ? function(__VA_ARGS__, 2, item)                                                \
   : (planes) == 3 ? function(__VA_ARGS__, 3, item)                                                \
                   : function(__VA_ARGS__, 4, item))

// The rows of `to` and the columns of `from` are contiguous. False if no method fits the shape.
TY_INLINE bool transpose(char *to, const char *from, ty_move_shape s, int item) {
  if (s.columns <= 4 && s.to.down == s.columns * item)
    WITH_PLANES(s.columns, interleave, to, from, s.from.across, s.rows);
  else if (s.rows <= 4 && s.from.across == s.rows * item)
    WITH_PLANES(s.rows, separate, to, from, s.to.down, s.columns);
  else if (TY_MIN(s.rows, s.columns) * item >= SHORT_BYTES) transpose_tile(to, from, s, item);
  else return false;
  return true;
}

TY_INLINE void move_items(char *restrict to, const char *restrict from, ty_move_shape s,
                          int64_t item) {
  for (int64_t row = 0; row < s.rows; row++, to += s.to.down, from += s.from.down)
#pragma GCC unroll 4
    for (int64_t i = 0; i < s.columns; i++)
      ty_move_item(to + i * s.to.across, from + i * s.from.across, item);
}

TY_INLINE void fill_rows(char *restrict to, const char *restrict from, ty_move_shape s, int item) {
  for (int64_t row = 0; row < s.rows; row++, to += s.to.down, from += s.from.down)
    for (int64_t i = 0; i < s.columns; i++) memcpy(to + i * item, from, item);
}

// For items of any size: what has been written is copied, so its length doubles.
static void fill_by_doubling(char *to, const char *from, ty_move_shape s) {
  for (int64_t row = 0, bytes = s.columns * s.item; row < s.rows; row++, to += s.to.down) {
    memcpy(to, from + row * s.from.down, s.item);
    for (int64_t done = s.item; done < bytes; done *= 2)
      memcpy(to + done, to, TY_MIN(done, bytes - done));
  }
}

// Fills a vector of `width` bytes with the units of another one, in the order that is listed.
TY_INLINE void shuffle(char *to, const char *from, const uint8_t *order, int unit, int width) {
#if defined(X86)
  if (unit == 1)
    _mm_storeu_si128((void *)to, _mm_shuffle_epi8(_mm_loadu_si128((const void *)from),
                                                  _mm_loadu_si128((const void *)order)));
  else
    store_f32((f32 *)to,
              permuted_f32(load_f32((const f32 *)from), (mf32)load_f32((const f32 *)order)));
#elif defined(TY_NEON)
  vst1q_u8((uint8_t *)to, vqtbl1q_u8(vld1q_u8((const uint8_t *)from), vld1q_u8(order)));
#else
  for (int i = 0; i < width; i += unit) memcpy(to + i, from + order[i] * unit, unit);
#endif
}

// Packs as many items at a time as one vector of `from` holds. A store may spill over, but only
// onto later items of its row.
TY_INLINE bool shuffle_rows(char *restrict to, const char *restrict from, ty_move_shape s, int unit,
                            int width) {
  int64_t step = s.from.across, spacing = step < 0 ? -step : step;
  if (spacing < s.item || spacing + s.item > width || s.columns * s.item < width) return false;
  int64_t each = (width - s.item) / spacing + 1, start = step < 0 ? width - s.item : 0;
  int64_t last = s.columns - TY_CEIL_DIV(width, s.item);
  _Alignas(VECTOR_BYTES) uint8_t order[VECTOR_BYTES] = {0};
  for (int64_t i = 0; i < each; i++)
    for (int64_t k = 0; k < s.item; k += unit)
      order[i * s.item + k] = (uint8_t)((start + i * step + k) / unit);
  for (int64_t row = 0; row < s.rows; row++, to += s.to.down, from += s.from.down) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += each)
      shuffle(to + i * s.item, from + i * step - start, order, unit, width);
    shuffle(to + last * s.item, from + last * step - start, order, unit, width);
    for (int64_t i = last + each; i < s.columns; i++)
      if (s.item == unit) memcpy(to + i * unit, from + i * step, unit);
      else ty_move_item(to + i * s.item, from + i * step, s.item);
  }
  return true;
}

// The rows of `to` are contiguous. False if no method fits the shape.
static bool pack_rows(char *to, const char *from, ty_move_shape s) {
  if (s.from.across)
    return VECTOR_BYTES > SHORT_BYTES && (s.item | s.from.across) % 4 == 0
               ? shuffle_rows(to, from, s, 4, VECTOR_BYTES)
               : shuffle_rows(to, from, s, 1, SHORT_BYTES);
  if (s.rows == 1 && memcmp(from, from + 1, s.item - 1) == 0) memset(to, *from, s.columns * s.item);
  else if (ty_is_element_size(s.item)) TY_WITH_ITEM(s.item, fill_rows, to, from, s);
  else if (s.columns >= MANY_ITEMS && s.item < VECTOR_BYTES) fill_by_doubling(to, from, s);
  else return false;
  return true;
}

static ty_move_shape with_axes_swapped(ty_move_shape s) {
  return (ty_move_shape){
      s.columns, s.rows, s.item, {s.to.across, s.to.down}, {s.from.across, s.from.down}};
}

static void move_matrix(char *to, const char *from, const ty_move_shape *shape) {
  ty_move_shape s = *shape;
  while (s.columns > 1 && s.to.across == s.item && s.from.across == s.item) {
    s.item *= s.columns;
    s.columns = 1;
    s = with_axes_swapped(s);
  }
  bool is_large = s.rows * s.columns >= MANY_ITEMS, is_element = ty_is_element_size(s.item);
  if (is_large && is_element && TY_MIN(s.rows, s.columns) > 1 && s.to.across == s.item &&
      s.from.down == s.item && TY_WITH_ITEM(s.item, transpose, to, from, s))
    return;
  if (s.columns < TY_MIN(s.rows, FEW_COLUMNS) && s.item < SHORT_BYTES) s = with_axes_swapped(s);
  if (is_large && s.to.across == s.item && pack_rows(to, from, s)) return;
  if (is_element) TY_WITH_ITEM(s.item, move_items, to, from, s);
  else move_items(to, from, s, s.item);
}

const ty_moves TY_SIMD_NAME(ty_moves) = {move_matrix};
