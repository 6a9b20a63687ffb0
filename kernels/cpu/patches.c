// Gathering blocks of the matrix of patches from an image (im2col), and adding them back (col2im).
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

// Columns of a block that follow each other along the last axis.
typedef struct segment {
  int64_t z, y;   // the first tap's element along the other axes, which may be in the padding
  ty_span x;      // the positions
  int64_t column; // of the block, at which position 0 would be
} segment;

static int cut_into_segments(const ty_window *w, ty_span columns, segment *segments) {
  int64_t line = columns.begin / w->width.positions;
  int64_t z = line / w->height.positions, y = line % w->height.positions;
  int count = 0;
  for (int64_t first = line * w->width.positions; first < columns.end;
       first += w->width.positions) {
    segments[count++] = (segment){
        z * w->depth.stride - w->depth.padding,
        y * w->height.stride - w->height.padding,
        {TY_MAX(columns.begin - first, 0), TY_MIN(columns.end - first, w->width.positions)},
        first - columns.begin};
    if (++y < w->height.positions) continue;
    y = 0;
    z++;
  }
  return count;
}

// Elements of a channel, `stride` apart, for columns that follow each other.
typedef struct run {
  int64_t element, column, end;
} run;

// What one tap reads, which is the same in every channel. A run may go on from one segment into the
// next, over columns that are in the padding; so those are cleared apart from the runs.
typedef struct tap_plan {
  int n_runs, n_gaps;
  run runs[TY_MOST_PATCHES];
  ty_span gaps[TY_MOST_PATCHES]; // the columns in the padding
} tap_plan;

// The channel and the tap of a row of the matrix.
typedef struct tap {
  int64_t channel, z, y, x;
} tap;

static tap tap_of_row(const ty_window *w, int64_t row) {
  int64_t line = row / w->width.taps, slice = line / w->height.taps;
  return (tap){slice / w->depth.taps, slice % w->depth.taps, line % w->height.taps,
               row % w->width.taps};
}

// Goes on to the next row, without dividing.
SPECIALIZED void advance(const ty_window *w, tap *t) {
  if (++t->x < w->width.taps) return;
  t->x = 0;
  if (++t->y < w->height.taps) return;
  t->y = 0;
  if (++t->z < w->depth.taps) return;
  t->z = 0;
  t->channel++;
}

SPECIALIZED void plan_tap(const ty_window *w, tap t, const segment *segments, int n_segments,
                          int64_t columns, tap_plan *restrict plan) {
  const int64_t stride = w->width.stride;
  int64_t z = t.z * w->depth.dilation, y = t.y * w->height.dilation;
  int64_t x = t.x * w->width.dilation - w->width.padding;
  ty_span inside = ty_span_inside(x, stride, w->width.positions, w->width.size);
  int64_t column = 0; // the first that is not planned yet
  int64_t origin = 0; // the element that column 0 would have in the last run
  int n_runs = 0, n_gaps = 0;
  for (const segment *s = segments; s < segments + n_segments; s++) {
    int64_t begin = TY_MAX(inside.begin, s->x.begin), end = TY_MIN(inside.end, s->x.end);
    if (begin >= end || s->z + z < 0 || s->z + z >= w->depth.size || s->y + y < 0 ||
        s->y + y >= w->height.size)
      continue;
    int64_t first = s->column + begin;
    int64_t element = ((s->z + z) * w->height.size + s->y + y) * w->width.size + x + begin * stride;
    if (column < first) plan->gaps[n_gaps++] = (ty_span){column, first};
    if (!n_runs || element != origin + first * stride) plan->runs[n_runs++] = (run){element, first};
    origin = element - first * stride;
    column = s->column + end;
    plan->runs[n_runs - 1].end = column;
  }
  if (column < columns) plan->gaps[n_gaps++] = (ty_span){column, columns};
  plan->n_runs = n_runs;
  plan->n_gaps = n_gaps;
}

// Most gaps are a column or two, for which a call of memset would cost more than the stores.
SPECIALIZED void clear_gaps(const tap_plan *plan, char *row, int64_t bytes) {
  for (const ty_span *gap = plan->gaps, *end = gap + plan->n_gaps; gap < end; gap++) {
    int64_t first = gap->begin, count = gap->end - first;
    memset(row + first * bytes, 0, bytes);
    if (count == 1) continue;
    memset(row + (first + 1) * bytes, 0, bytes);
    if (count > 2) memset(row + first * bytes, 0, count * bytes);
  }
}

SPECIALIZED void move_block(const ty_patches *p, char *image, ty_span rows, ty_span columns,
                            char *block, int64_t bytes, bool adds) {
  const ty_window window = p->window, *w = &window; // a copy, which no store changes
  const int64_t taps = ty_window_taps(w), stride = w->width.stride;
  const int64_t row_bytes = (columns.end - columns.begin) * bytes;
  const int64_t channel_bytes = ty_window_elements(w) * bytes;
  segment segments[TY_MOST_PATCHES];
  tap_plan plan;
  int n_segments = cut_into_segments(w, columns, segments);
  tap t = tap_of_row(w, rows.begin);
  for (int64_t first = rows.begin; first < TY_MIN(rows.end, rows.begin + taps); first++) {
    plan_tap(w, t, segments, n_segments, columns.end - columns.begin, &plan);
    char *channel = image + t.channel * channel_bytes;
    advance(w, &t);
    for (int64_t row = first; row < rows.end; row += taps, channel += channel_bytes) {
      char *own = block + (row - rows.begin) * row_bytes;
      if (adds) clear_gaps(&plan, own, bytes);
      for (const run *r = plan.runs, *end = r + plan.n_runs; r < end; r++)
        move_run(channel + r->element * bytes, own + r->column * bytes, r->end - r->column, stride,
                 bytes, adds);
      if (!adds) clear_gaps(&plan, own, bytes);
    }
  }
}

void ty_patches_read(const ty_patches *p, const void *image, ty_span rows, ty_span columns,
                     void *block) {
  if (p->dtype == TY_F32) move_block(p, (char *)image, rows, columns, block, sizeof(float), false);
  else move_block(p, (char *)image, rows, columns, block, sizeof(double), false);
}

void ty_patches_add(const ty_patches *p, void *image, ty_span rows, ty_span columns, void *block) {
  if (p->dtype == TY_F32) move_block(p, image, rows, columns, block, sizeof(float), true);
  else move_block(p, image, rows, columns, block, sizeof(double), true);
}
