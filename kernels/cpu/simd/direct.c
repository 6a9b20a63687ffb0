// The loops that kernels/cpu/direct_loops.h describes.
#include "kernels/cpu/direct_loops.h"
#include "kernels/cpu/simd/lanes.h"

enum {
  VECTORS = VECTOR_BYTES == 64 ? 4 : 2, // across a panel; AVX-512 has twice the registers
  MOST_ROWS = 12,
  NARROW_ROWS = 3 * VECTORS, // of a tile of one vector
  SEGMENTS_AT_ONCE = 3,
};

// Tables

// The first pixel of a phase that is not before `index`.
TY_INLINE int64_t pixel_from(const ty_phase_axis *axis, int64_t index) {
  return axis->step == 1 ? index : (index - axis->first + axis->step - 1) / axis->step;
}

// Also sets the targets and the number of pixels. Gives the number of lines.
static int64_t list_lines(ty_pixel_table *t, const ty_table_request *r) {
  const ty_phase_axis *depth = &r->phase[0], *height = &r->phase[1], *width = &r->phase[2];
  const int64_t length = r->sizes[2], line = r->pixels.begin / length, slice = line / r->sizes[1];
  int64_t y = line % r->sizes[1], z = slice % r->sizes[0], image = slice / r->sizes[0];
  int64_t count = 0, pixels = 0;
  for (int64_t start = line * length, ahead; start < r->pixels.end; start += ahead * length) {
    int64_t own_z = pixel_from(depth, z), own_y = pixel_from(height, y);
    // The first line of the phase in this slice from `y` on, if there is one.
    int64_t next_y = depth->first + own_z * depth->step == z
                         ? TY_MIN(height->first + own_y * height->step, r->sizes[1])
                         : r->sizes[1];
    ty_span x = {pixel_from(width, TY_MAX(r->pixels.begin - start, 0)),
                 pixel_from(width, TY_MIN(r->pixels.end - start, length))};
    if (next_y == y && x.begin < x.end) {
      t->lines[count++] = (ty_pixel_line){
          r->source->data + image * r->source->image_step, depth->origin + own_z * depth->stride,
          height->origin + own_y * height->stride, x, pixels - x.begin};
      int64_t at = (start - r->pixels.begin + width->first) * r->target_step;
      for (int64_t i = x.begin, step = width->step * r->target_step; i < x.end; i++)
        t->targets[pixels++] = r->target + (at + i * step);
    }
    ahead = TY_MAX(next_y - y, 1);
    y += ahead;
    if (y < r->sizes[1]) continue;
    y = 0;
    if (++z < r->sizes[0]) continue;
    z = 0;
    image++;
  }
  t->pixels = pixels;
  return count;
}

// Writes whole vectors, so up to one beyond `count`, which a later call or the table's spare room
// takes.
TY_INLINE void fill_evenly(const float **to, const float *first, int64_t step, int64_t count) {
  mf64 addresses = {0};
  EACH_LANE(f64, addresses, i);
  addresses = addresses * (step * (int64_t)sizeof(float)) + (intptr_t)first;
  for (int64_t i = 0; i < count; i += LANES_f64) {
    memcpy((void *)(to + i), &addresses, sizeof addresses);
    addresses += step * (int64_t)sizeof(float) * LANES_f64;
  }
}

// `z`, `y` and `x` are what the segment adds to the position of the first tap.
TY_INLINE void fill_segment(const float **sources, const ty_pixel_line *lines, int64_t n_lines,
                            const ty_table_request *r, int64_t z, int64_t y, int64_t x) {
  const ty_pixels from = *r->source;
  const int64_t stride = r->phase[2].stride;
  ty_span inside = ty_span_inside(x, stride, r->sizes[2], from.sizes[2]);
  for (const ty_pixel_line *line = lines; line < lines + n_lines; line++) {
    int64_t begin = TY_MAX(inside.begin, line->x.begin), end = TY_MIN(inside.end, line->x.end);
    if (begin >= end || (uint64_t)(line->z + z) >= (uint64_t)from.sizes[0] ||
        (uint64_t)(line->y + y) >= (uint64_t)from.sizes[1]) {
      fill_evenly(sources + (line->column + line->x.begin), r->zeros, 0,
                  line->x.end - line->x.begin);
      continue;
    }
    const float *first =
        line->image + ((line->z + z) * from.steps[0] + (line->y + y) * from.steps[1] +
                       (x + begin * stride) * from.steps[2]);
    fill_evenly(sources + (line->column + line->x.begin), r->zeros, 0, begin - line->x.begin);
    fill_evenly(sources + (line->column + begin), first, stride * from.steps[2], end - begin);
    fill_evenly(sources + (line->column + end), r->zeros, 0, line->x.end - end);
  }
}

TY_INLINE int64_t tap_number(const ty_phase_axis *axis, int64_t tap) {
  return axis->first_tap + tap * axis->tap_step;
}

static void fill_table(ty_pixel_table *t, const ty_table_request *r) {
  const ty_phase_axis *depth = &r->phase[0], *height = &r->phase[1], *width = &r->phase[2];
  int64_t n_lines = list_lines(t, r);
  t->segments = 0;
  for (int64_t z = 0; z < depth->taps && n_lines; z++)
    for (int64_t y = 0; y < height->taps; y++)
      for (int64_t x = 0; x < width->taps; x++) {
        fill_segment(t->sources + t->segments * t->pixels, t->lines, n_lines, r,
                     z * depth->dilation, y * height->dilation,
                     width->origin + x * width->dilation);
        t->taps[t->segments++] =
            (tap_number(depth, z) * r->taps[1] + tap_number(height, y)) * r->taps[2] +
            tap_number(width, x);
      }
}

static void scale_sources(const float **sources, int64_t count, const float *factors,
                          int64_t channels, float *copies) {
  for (int64_t p = 0; p < count; p++) {
    const char *from = (const char *)sources[p];
    sources[p] = copies;
    for (int64_t c = 0; c < channels; c += LANES_f32, copies += LANES_f32)
      store_f32(copies, read_real_f32(from, c, channels - c) *
                            read_real_f32((const char *)factors, c, channels - c));
  }
}

// Tiles, whose sums live in registers: `rows` and `vectors` are constants.

typedef vf32 tile[MOST_ROWS][VECTORS];

// With `part`, the last vector has only that many lanes.
TY_INLINE vf32 load_column(const float *row, int v, int vectors, int part) {
  return load_some(row + v * LANES_f32, v == vectors - 1 ? part : 0);
}

TY_INLINE void store_tile(float *const *to, int64_t left, tile sums, int rows, int vectors,
                          int part) {
  UNROLLED(i, rows) {
    float *row = to[i] + left;
    UNROLLED(v, vectors) store_some(row + v * LANES_f32, sums[i][v], v == vectors - 1 ? part : 0);
  }
}

TY_INLINE void add_to_tile(tile sums, float *const *from, int64_t left, int rows, int vectors,
                           int part) {
  UNROLLED(i, rows)
  UNROLLED(v, vectors) sums[i][v] += load_column(from[i] + left, v, vectors, part);
}

// Adding 0 turns -0 into 0, as the segments that were skipped might have done.
TY_INLINE void finish_tile(const ty_direct_block *b, int64_t top, tile sums, int rows, int vectors,
                           int part) {
  float *const *targets = b->table->targets + top;
  const ty_short_epilogue e = b->finish;
  UNROLLED(v, vectors) {
    vf32 bias = e.bias ? load_column(e.bias + b->left, v, vectors, part) + 0.0F : (vf32){0};
    UNROLLED(i, rows) sums[i][v] += bias;
  }
  if (e.residual) UNROLLED(i, rows) UNROLLED(v, vectors) {
      sums[i][v] += load_column(e.residual + (targets[i] - b->origin) + b->left, v, vectors, part);
    }
  UNROLLED(i, rows) UNROLLED(v, vectors) {
    sums[i][v] = smaller_f32(splat_f32(e.high), larger_f32(splat_f32(e.low), sums[i][v]));
  }
  store_tile(targets, b->left, sums, rows, vectors, part);
}

TY_INLINE bool are_all(const float *const *sources, int count, const float *source) {
  UNROLLED(i, count) if (sources[i] != source) return false;
  return true;
}

// How many segments from these on are one run of memory for every row, and so can be summed as one.
TY_INLINE int64_t count_adjacent(const ty_direct_block *b, const float *const *first, int rows) {
  const ty_pixel_table *t = b->table;
  if (b->adjacent <= 1) return 1;
  const float *const *last = first + (b->adjacent - 1) * t->pixels;
  const uintptr_t distance = (b->adjacent - 1) * b->depth * sizeof(float);
  uintptr_t differs = 0;
  UNROLLED(i, rows) differs |= ((uintptr_t)last[i] - (uintptr_t)first[i]) ^ distance;
  return differs ? 1 : b->adjacent;
}

// Memory to fetch into the cache meanwhile: `step` bytes further on for each row of the panel.
typedef struct lookahead {
  uintptr_t at, step;
} lookahead;

// One vector of columns needs a load for each multiply-add, which is more than the cache gives. So
// this takes two rows of the panel at a time: `sums[i][0]` has the even columns, with the two rows
// in neighbouring lanes, and `sums[i][1]` the odd ones.
TY_INLINE void add_pairs(tile sums, const float *const *from, int rows, ty_span depth,
                         const float *weights, lookahead *ahead) {
  for (int64_t k = depth.begin; k < depth.end; k += 2, weights += 2 * LANES_f32) {
    __builtin_prefetch((const void *)(ahead->at += 2 * ahead->step), 0, 2);
    vf32 first = load_f32(weights), second = load_f32(weights + LANES_f32);
    vf32 even = even_lanes_f32(first, second), odd = odd_lanes_f32(first, second);
    UNROLLED(i, rows) {
      int64_t pair;
      memcpy(&pair, from[i] + k, sizeof pair);
      vf32 x = (vf32)((mf64){0} + pair);
      sums[i][0] = fma_f32(x, even, sums[i][0]);
      sums[i][1] = fma_f32(x, odd, sums[i][1]);
    }
  }
}

TY_INLINE void add_rows(tile sums, const float *const *from, int rows, int vectors, ty_span depth,
                        const float *weights, lookahead *ahead) {
#pragma GCC unroll 2
  for (int64_t k = depth.begin; k < depth.end; k++, weights += vectors * LANES_f32) {
    vf32 column[VECTORS];
    if (vectors > 1) __builtin_prefetch((const void *)(ahead->at += ahead->step), 0, 2);
    UNROLLED(v, vectors) column[v] = load_f32(weights + v * LANES_f32);
    UNROLLED(i, rows) {
      vf32 x = splat_f32(from[i][k]);
      UNROLLED(v, vectors) sums[i][v] = fma_f32(x, column[v], sums[i][v]);
    }
  }
}

TY_INLINE void sum_targets(const ty_direct_block *b, int64_t top, int rows, int vectors,
                           lookahead *next) {
  const ty_pixel_table *t = b->table;
  const bool by_pairs = vectors == 1 && b->depth % 2 == 0;
  const float *const *sources = t->sources + top;
  lookahead ahead = *next;
  tile sums;
  UNROLLED(i, rows) UNROLLED(v, TY_MAX(vectors, 2)) sums[i][v] = (vf32){0};
  for (int64_t s = 0, count, row_end = 0; s < t->segments;
       s += count, sources += count * t->pixels) {
    count = s == row_end ? count_adjacent(b, sources, rows) : 1;
    if (s == row_end) row_end += b->adjacent;
    if (are_all(sources, rows, b->skipped)) continue;
    const ty_span depth = {b->offset, b->offset + count * b->depth};
    const float *weights = b->panel + t->taps[s] * b->channels * vectors * LANES_f32;
    const float *from[MOST_ROWS];
    UNROLLED(i, rows) from[i] = sources[i];
    if (by_pairs) add_pairs(sums, from, rows, depth, weights, &ahead);
    else add_rows(sums, from, rows, vectors, depth, weights, &ahead);
  }
  next->at = ahead.at;
  if (by_pairs) UNROLLED(i, rows) {
      sums[i][0] = even_lanes_f32(sums[i][0], sums[i][1]) + odd_lanes_f32(sums[i][0], sums[i][1]);
    }
  int part = (int)(b->columns % LANES_f32);
  if (b->accumulates) add_to_tile(sums, t->targets + top, b->left, rows, vectors, part);
  if (part) finish_tile(b, top, sums, rows, vectors, part);
  else finish_tile(b, top, sums, rows, vectors, 0);
}

// The gradients of the targets are in the block's scratch.
TY_INLINE void sum_panel(const ty_direct_block *b, int64_t top, int rows, int vectors) {
  const ty_pixel_table *t = b->table;
  const int64_t width = vectors * LANES_f32;
  for (int64_t s = 0; s < t->segments; s++) {
    const float *const *sources = t->sources + s * t->pixels;
    const float *gradient = b->scratch;
    float *to[MOST_ROWS];
    tile sums;
    UNROLLED(i, rows) UNROLLED(v, vectors) sums[i][v] = (vf32){0};
#pragma GCC unroll 2
    for (int64_t p = 0; p < t->pixels; p++, gradient += width) {
      const float *from = sources[p] + b->offset + top;
      vf32 column[VECTORS];
      UNROLLED(v, vectors) column[v] = load_f32(gradient + v * LANES_f32);
      UNROLLED(i, rows) {
        vf32 x = splat_f32(from[i]);
        UNROLLED(v, vectors) sums[i][v] = fma_f32(x, column[v], sums[i][v]);
      }
    }
    UNROLLED(i, rows) to[i] = b->panel + (t->taps[s] * b->channels + top + i) * width;
    if (b->accumulates) add_to_tile(sums, to, 0, rows, vectors, 0);
    store_tile(to, 0, sums, rows, vectors, 0);
  }
}

typedef void tile_loop(const ty_direct_block *b, int64_t top, lookahead *next);

// Vector registers bound the rows of a wide panel, and those for addresses the rows of a narrow
// one.
#define ROWS_FOR(vectors) ((vectors) == VECTORS ? 6 : (vectors) == 1 ? NARROW_ROWS : 8)
#define EXISTS(rows, vectors) ((vectors) <= VECTORS && (rows) <= ROWS_FOR(vectors))
#define DEFINE_TILE(rows, vectors)                                                                 \
  static void targets_##rows##_##vectors(const ty_direct_block *b, int64_t top, lookahead *next) { \
    if (EXISTS(rows, vectors)) sum_targets(b, top, rows, TY_MIN(vectors, VECTORS), next);          \
  }                                                                                                \
  static void panel_##rows##_##vectors(const ty_direct_block *b, int64_t top, lookahead *next) {   \
    if (EXISTS(rows, vectors)) sum_panel(b, top, rows, TY_MIN(vectors, VECTORS));                  \
  }
#define EACH_HEIGHT(X, v)                                                                          \
  X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v) X(9, v) X(10, v) X(11, v) X(12, v)
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#define TARGETS(rows, vectors) targets_##rows##_##vectors,
#define PANEL(rows, vectors) panel_##rows##_##vectors,

EACH_TILE(DEFINE_TILE)
static tile_loop *const target_tiles[] = {EACH_TILE(TARGETS)}, *const panel_tiles[] = {
                                                                   EACH_TILE(PANEL)};

TY_INLINE int vectors_of(const ty_direct_block *b) {
  return (int)TY_CEIL_DIV(b->columns, LANES_f32);
}

// The tiles differ by at most one row, so that none is too low to keep the multipliers busy.
TY_INLINE void run_tiles(const ty_direct_block *b, tile_loop *const *by_shape, int64_t rows) {
  int vectors = vectors_of(b);
  uint32_t count = TY_CEIL_DIV((uint32_t)rows, ROWS_FOR(vectors)), low = (uint32_t)rows / count;
  uint32_t row_bytes = vectors * VECTOR_BYTES, higher = (uint32_t)rows - low * count;
  lookahead next = {(uintptr_t)b->panel + b->table->segments * b->depth * row_bytes,
                    TY_CEIL_DIV(row_bytes, count)};
  for (int64_t i = 0, top = 0; i < count; top += low + (i < higher), i++)
    by_shape[(vectors - 1) * MOST_ROWS + low + (i < higher) - 1](b, top, &next);
}

static void find_targets(const ty_direct_block *b) { run_tiles(b, target_tiles, b->table->pixels); }

// The gradients are copied, unless they already lie as a panel does.
static void find_panel(const ty_direct_block *block) {
  const ty_pixel_table *t = block->table;
  ty_direct_block b = *block;
  int vectors = vectors_of(&b), part = (int)(b.columns % LANES_f32);
  bool is_packed = !part && t->pixels > 1 && t->targets[1] - t->targets[0] == b.columns;
  float *to = b.scratch;
  for (int64_t p = 0; p < t->pixels && !is_packed; p++)
    for (int v = 0; v < vectors; v++, to += LANES_f32)
      store_f32(to, load_column(t->targets[p] + b.left, v, vectors, part));
  if (is_packed) b.scratch = t->targets[0];
  run_tiles(&b, panel_tiles, b.depth);
}

// Small groups, which lie side by side in the lanes

// Each lane takes channel `k` of its group. Without `is_grouped`, a group is one lane.
TY_INLINE vf32 channel_of_group(vf32 x, int64_t size, int64_t k, bool is_grouped) {
  if (!is_grouped) return x;
  mf32 lanes = {0};
  EACH_LANE(f32, lanes, i);
  return permuted_f32(x, (lanes & -(int32_t)size) + (int32_t)k);
}

TY_INLINE void sum_targets_by_lanes(const ty_direct_block *b, int64_t top, int rows, int vectors,
                                    int part, bool is_grouped) {
  const ty_pixel_table *t = b->table;
  const int64_t depth = is_grouped ? b->depth : 1, width = vectors * LANES_f32;
  const float *const *sources = t->sources + top;
  tile sums;
  UNROLLED(i, rows) UNROLLED(v, vectors) sums[i][v] = (vf32){0};
  for (int64_t s = 0; s < t->segments; s++, sources += t->pixels)
    for (int64_t k = 0; k < depth; k++) {
      vf32 column[VECTORS];
      UNROLLED(v, vectors)
      column[v] = load_f32(b->panel + (t->taps[s] * depth + k) * width + v * LANES_f32);
      UNROLLED(i, rows) UNROLLED(v, vectors) {
        vf32 x = load_column(sources[i] + b->offset, v, vectors, part);
        sums[i][v] = fma_f32(channel_of_group(x, depth, k, is_grouped), column[v], sums[i][v]);
      }
    }
  finish_tile(b, top, sums, rows, vectors, part);
}

// The last tile goes back over pixels that are done.
TY_INLINE void targets_by_lanes(const ty_direct_block *b, int vectors, int part, bool is_grouped) {
  const int rows = vectors == 1 ? 8 : 4;
  const int64_t pixels = b->table->pixels;
  for (int64_t top = 0; top < pixels && pixels < rows; top++)
    sum_targets_by_lanes(b, top, 1, vectors, part, is_grouped);
  for (int64_t top = 0; top < pixels && pixels >= rows; top += rows)
    sum_targets_by_lanes(b, TY_MIN(top, pixels - rows), rows, vectors, part, is_grouped);
}

// A last tile with too few segments repeats one.
TY_INLINE void panel_by_lanes(const ty_direct_block *b, int vectors, int part, bool is_grouped) {
  const ty_pixel_table *t = b->table;
  const int64_t depth = is_grouped ? b->depth : 1;
  for (int64_t first = 0; first < t->segments; first += SEGMENTS_AT_ONCE)
    for (int64_t k = 0; k < depth; k++) {
      const float *const *sources[SEGMENTS_AT_ONCE];
      float *to[SEGMENTS_AT_ONCE];
      tile sums;
      UNROLLED(i, SEGMENTS_AT_ONCE) {
        int64_t s = TY_MIN(first + i, t->segments - 1);
        sources[i] = t->sources + s * t->pixels;
        to[i] = b->panel + (t->taps[s] * depth + k) * vectors * LANES_f32;
        UNROLLED(v, vectors) sums[i][v] = (vf32){0};
      }
      for (int64_t p = 0; p < t->pixels; p++) UNROLLED(v, vectors) {
          vf32 gradient = load_column(t->targets[p] + b->left, v, vectors, part);
          UNROLLED(i, SEGMENTS_AT_ONCE) {
            vf32 x = load_column(sources[i][p] + b->offset, v, vectors, part);
            sums[i][v] = fma_f32(channel_of_group(x, depth, k, is_grouped), gradient, sums[i][v]);
          }
        }
      if (b->accumulates) add_to_tile(sums, to, 0, SEGMENTS_AT_ONCE, vectors, 0);
      store_tile(to, 0, sums, SEGMENTS_AT_ONCE, vectors, 0);
    }
}

// Calls `loop` with constants. The block is a copy, which the compiler knows that no store changes.
#define DEFINE_BY_LANES(name, loop)                                                                \
  TY_INLINE void name##_with(const ty_direct_block *b, int part, bool is_grouped) {                \
    if (vectors_of(b) == 1) loop(b, 1, part, is_grouped);                                          \
    else if (VECTORS == 2 || vectors_of(b) == 2) loop(b, 2, part, is_grouped);                     \
    else if (vectors_of(b) == 3) loop(b, TY_MIN(3, VECTORS), part, is_grouped);                    \
    else loop(b, VECTORS, part, is_grouped);                                                       \
  }                                                                                                \
  static void name(const ty_direct_block *block) {                                                 \
    const ty_pixel_table table = *block->table;                                                    \
    ty_direct_block b = *block;                                                                    \
    int part = (int)(b.columns % LANES_f32);                                                       \
    b.table = &table;                                                                              \
    if (b.depth > 1) name##_with(&b, part, true);                                                  \
    else if (part) name##_with(&b, part, false);                                                   \
    else name##_with(&b, 0, false);                                                                \
  }

DEFINE_BY_LANES(find_targets_by_lanes, targets_by_lanes)
DEFINE_BY_LANES(find_panel_by_lanes, panel_by_lanes)

const ty_direct_loops TY_SIMD_NAME(ty_direct_loops) = {LANES_f32,
                                                       VECTORS,
                                                       fill_table,
                                                       scale_sources,
                                                       find_targets,
                                                       find_panel,
                                                       find_targets_by_lanes,
                                                       find_panel_by_lanes};
