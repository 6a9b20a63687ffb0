// Convolving gathered planes, each with its own filter. The padding is gathered too, as zeros, so
// every tap of every position is a whole vector at a fixed offset.
#include "kernels/cpu/planes.h"
#include "kernels/cpu/simd/simd.h"

enum {
  LONGEST_STRIP = 64, // of positions, whose pixels stay in the first-level cache
  SUMS = 4,           // that are under way at once
  MOST_POSITIONS = 8,
  MOST_SLIDING = 4, // taps whose weights are in registers
};

#define LOOPS (&TY_SIMD_NAME(ty_plane_loops))

// Steps and offsets are in floats.
typedef struct gathered {
  float *image, *weight, *output;
  int64_t *offsets; // of each tap, from the first
  int64_t taps, row_step, slice_step, position_step;
  int64_t sliding; // how many taps follow each other as positions do
  ty_planes filters, outputs;
} gathered;

static gathered lay_out(const ty_band *p) {
  const ty_window *w = &p->window;
  gathered g = {.image = p->scratch,
                .taps = ty_window_taps(w),
                .row_step = ty_padded_size(&w->width) * LANES_f32,
                .position_step = w->width.stride * LANES_f32};
  g.sliding = w->width.dilation == w->width.stride ? w->width.taps : 1;
  g.slice_step = ty_padded_size(&w->height) * g.row_step;
  g.filters = ty_run_of_pixels(p->count, g.taps, g.taps, LANES_f32);
  g.outputs = ty_run_of_pixels(p->count, p->output_step, ty_window_positions(w), LANES_f32);
  g.weight = g.image + ty_padded_size(&w->depth) * g.slice_step;
  g.output = g.weight + g.filters.row_step;
  g.offsets = (int64_t *)(g.output + g.outputs.row_step);
  int64_t *offset = g.offsets;
  for (int64_t z = 0; z < w->depth.taps; z++)
    for (int64_t y = 0; y < w->height.taps; y++)
      for (int64_t x = 0; x < w->width.taps; x++)
        *offset++ = z * w->depth.dilation * g.slice_step + y * w->height.dilation * g.row_step +
                    x * w->width.dilation * LANES_f32;
  return g;
}

static void clear_image(const gathered *g) {
  memset(g->image, 0, (g->weight - g->image) * sizeof(float));
}

// Between the planes and the inside of the padded image.
static void move_image(const ty_band *p, const gathered *g, float *planes, bool gathers) {
  const ty_window *w = &p->window;
  ty_planes slice = {p->count,      p->image_step, w->height.size,
                     w->width.size, g->row_step,   LANES_f32};
  if (gathers && g->weight - g->image > ty_window_elements(w) * LANES_f32) clear_image(g);
  for (int64_t z = 0; z < w->depth.size; z++) {
    float *plain = planes + z * slice.height * slice.width;
    float *inside = g->image + (z + w->depth.padding) * g->slice_step +
                    w->height.padding * g->row_step + w->width.padding * LANES_f32;
    if (gathers) LOOPS->gather(inside, plain, &slice);
    else LOOPS->scatter(plain, inside, &slice);
  }
}

// Works on `count` positions along the last axis. `image` is at the first tap of the first.
typedef void strip_loop(const gathered *g, float *image, float *output, int64_t count);

TY_INLINE void each_strip(const ty_window *w, const gathered *g, strip_loop *loop) {
  float *output = g->output;
  for (int64_t z = 0; z < w->depth.positions; z++)
    for (int64_t y = 0; y < w->height.positions; y++) {
      float *row =
          g->image + z * w->depth.stride * g->slice_step + y * w->height.stride * g->row_step;
      for (int64_t x = 0; x < w->width.positions; x += LONGEST_STRIP)
        loop(g, row + x * g->position_step, output + x * LANES_f32,
             TY_MIN(w->width.positions - x, LONGEST_STRIP));
      output += w->width.positions * LANES_f32;
    }
}

// Neighbouring taps of neighbouring positions read the same pixels, and each is loaded once. The
// numbers are constants, so that all of this is in registers.
TY_INLINE void add_taps(vf32 *sums, int count, const float *image, int64_t step,
                        const float *weight, int taps) {
  vf32 weights[MOST_SLIDING];
  UNROLLED(t, taps) weights[t] = load_f32(weight + t * LANES_f32);
  UNROLLED(i, count + taps - 1) {
    vf32 x = load_f32(image + i * step);
    IN_REGISTER(x);
    UNROLLED(t, taps) if (i - t >= 0 && i - t < count) {
      sums[i - t] = fma_f32(weights[t], x, sums[i - t]);
    }
  }
}

TY_INLINE void sum_taps(const gathered *g, const float *image, float *output, int count) {
  vf32 sums[MOST_POSITIONS] = {0};
  for (int64_t row = 0; row < g->taps; row += g->sliding)
    for (int64_t tap = row, left = g->sliding, taken; left; tap += taken, left -= taken) {
      const float *first = image + g->offsets[tap], *weight = g->weight + tap * LANES_f32;
      if (left >= MOST_SLIDING)
        add_taps(sums, count, first, g->position_step, weight, (int)(taken = MOST_SLIDING));
      else if (left == 3) add_taps(sums, count, first, g->position_step, weight, (int)(taken = 3));
      else add_taps(sums, count, first, g->position_step, weight, (int)(taken = 1));
    }
  UNROLLED(i, count) store_f32(output + i * LANES_f32, sums[i]);
}

// The last tile goes back over positions that are done.
TY_INLINE void sum_tiles(const gathered *g, const float *image, float *output, int64_t count,
                         int tile) {
  for (int64_t next = 0; next < count; next += tile) {
    int64_t x = TY_MIN(next, count - tile);
    sum_taps(g, image + x * g->position_step, output + x * LANES_f32, tile);
  }
}

static void find_outputs(const gathered *g, float *image, float *output, int64_t count) {
  const gathered own = *g; // a copy, which no store changes
  bool fewer_suffice = TY_CEIL_DIV(count, MOST_POSITIONS - 1) == TY_CEIL_DIV(count, MOST_POSITIONS);
  if (count < SUMS) sum_tiles(&own, image, output, count, 1);
  else if (count < MOST_POSITIONS - 1) sum_tiles(&own, image, output, count, SUMS);
  else if (fewer_suffice) sum_tiles(&own, image, output, count, MOST_POSITIONS - 1);
  else sum_tiles(&own, image, output, count, MOST_POSITIONS);
}

static void add_to_image(const gathered *g, float *image, float *output, int64_t count) {
  const int64_t step = g->position_step;
  for (int64_t tap = 0; tap < g->taps; tap++) {
    vf32 weight = load_f32(g->weight + tap * LANES_f32);
    float *to = image + g->offsets[tap];
    for (int64_t x = 0; x < count; x++, to += step)
      store_f32(to, fma_f32(weight, load_f32(output + x * LANES_f32), load_f32(to)));
  }
}

static void add_to_weight(const gathered *g, float *image, float *output, int64_t count) {
  const int64_t step = g->position_step;
  for (int64_t tap = 0; tap < g->taps; tap++) {
    const float *from = image + g->offsets[tap];
    vf32 sums[SUMS] = {0};
    for (int64_t x = 0; x < count; x += SUMS) UNROLLED(i, SUMS) {
        if (x + i == count) break;
        sums[i] = fma_f32(load_f32(from + (x + i) * step), load_f32(output + (x + i) * LANES_f32),
                          sums[i]);
      }
    float *to = g->weight + tap * LANES_f32;
    store_f32(to, load_f32(to) + ((sums[0] + sums[1]) + (sums[2] + sums[3])));
  }
}

static void find_output(const ty_band *p) {
  gathered g = lay_out(p);
  move_image(p, &g, p->image, true);
  LOOPS->gather(g.weight, p->weight, &g.filters);
  each_strip(&p->window, &g, find_outputs);
  LOOPS->scatter(p->output, g.output, &g.outputs);
}

static void find_image(const ty_band *p) {
  gathered g = lay_out(p);
  if (p->accumulates) move_image(p, &g, p->image_sums, true);
  else clear_image(&g);
  LOOPS->gather(g.weight, p->weight, &g.filters);
  LOOPS->gather(g.output, p->output, &g.outputs);
  each_strip(&p->window, &g, add_to_image);
  move_image(p, &g, p->image_sums, false);
}

static void find_weight(const ty_band *p) {
  gathered g = lay_out(p);
  move_image(p, &g, p->image, true);
  if (p->accumulates) LOOPS->gather(g.weight, p->weight_sums, &g.filters);
  else memset(g.weight, 0, g.filters.row_step * sizeof(float));
  LOOPS->gather(g.output, p->output, &g.outputs);
  each_strip(&p->window, &g, add_to_weight);
  LOOPS->scatter(p->weight_sums, g.weight, &g.filters);
}

const ty_depthwise_loops TY_SIMD_NAME(ty_depthwise_loops) = {find_output, find_image, find_weight};
