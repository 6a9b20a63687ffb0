#include "kernels/cpu/patches.h"

#include <string.h>

// Each is inlined into a caller in which `bytes` and `adds` are constants.
#define SPECIALIZED static inline __attribute__((always_inline))

SPECIALIZED void add_element(char *to, const char *from, int64_t bytes) {
  if (bytes == sizeof(float)) *(float *)to += *(const float *)from;
  else *(double *)to += *(const double *)from;
}

// Four at a time, from two vectors that overlap so as not to read past the last.
static inline void read_every_second(float *to, const float *from, int64_t count) {
  typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
  for (int64_t i = 0; i < count; i += 4) {
    int64_t at = TY_MIN(i, count - 4);
    *(four *)(to + at) = __builtin_shufflevector(*(const four *)(from + 2 * at),
                                                 *(const four *)(from + 2 * at + 3), 0, 2, 5, 7);
  }
}

SPECIALIZED void move_run(char *restrict image, char *restrict block, int64_t count, int64_t stride,
                          int64_t bytes, bool adds) {
  if (!adds && stride == 1) memcpy(block, image, count * bytes);
  else if (!adds && stride == 2 && bytes == sizeof(float) && count >= 4)
    read_every_second((float *)block, (const float *)image, count);
  else if (!adds)
    for (int64_t i = 0; i < count; i++)
      memcpy(block + i * bytes, image + i * stride * bytes, bytes);
  else if (stride == 1)
    for (int64_t i = 0; i < count; i++) add_element(image + i * bytes, block + i * bytes, bytes);
  else
    for (int64_t i = 0; i < count; i++)
      add_element(image + i * stride * bytes, block + i * bytes, bytes);
}

// One tap of one channel. At the first place it is on row `top` and column `left` of the plane.
SPECIALIZED void move_row(const ty_patches *p, char *plane, int64_t top, int64_t left,
                          ty_span columns, char *row, int64_t bytes, bool adds) {
  const ty_window down = p->down, across = p->across;
  ty_span ys = ty_span_inside(top, down.stride, down.places, down.size);
  ty_span xs = ty_span_inside(left, across.stride, across.places, across.size);
  for (int64_t y = TY_MAX(ys.begin, columns.begin / across.places);
       y < ys.end && y * across.places < columns.end; y++) {
    int64_t first = y * across.places, begin = TY_MAX(xs.begin, columns.begin - first),
            end = TY_MIN(xs.end, columns.end - first);
    if (begin >= end) continue;
    int64_t at = (top + y * down.stride) * across.size + left + begin * across.stride;
    move_run(plane + at * bytes, row + (first + begin - columns.begin) * bytes, end - begin,
             across.stride, bytes, adds);
  }
}

SPECIALIZED void move_block(const ty_patches *p, char *image, ty_span rows, ty_span columns,
                            char *block, int64_t bytes, bool adds) {
  const ty_window down = p->down, across = p->across;
  int64_t row_bytes = (columns.end - columns.begin) * bytes;
  int64_t x = rows.begin % across.taps, y = rows.begin / across.taps % down.taps,
          channel = rows.begin / across.taps / down.taps;
  for (int64_t row = rows.begin; row < rows.end; row++, block += row_bytes) {
    if (!adds && (down.padding || across.padding)) memset(block, 0, row_bytes);
    move_row(p, image + channel * down.size * across.size * bytes, y * down.dilation - down.padding,
             x * across.dilation - across.padding, columns, block, bytes, adds);
    if (++x == across.taps) x = 0, y++;
    if (y == down.taps) y = 0, channel++;
  }
}

void ty_patches_read(const ty_patches *p, const void *image, ty_span rows, ty_span columns,
                     void *block) {
  if (p->dtype == TY_F32) move_block(p, (char *)image, rows, columns, block, sizeof(float), false);
  else move_block(p, (char *)image, rows, columns, block, sizeof(double), false);
}

void ty_patches_add(const ty_patches *p, void *image, ty_span rows, ty_span columns,
                    const void *block) {
  if (p->dtype == TY_F32) move_block(p, image, rows, columns, (char *)block, sizeof(float), true);
  else move_block(p, image, rows, columns, (char *)block, sizeof(double), true);
}
