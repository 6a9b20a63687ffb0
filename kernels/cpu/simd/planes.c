// The loops that kernels/cpu/planes.h describes.
#include "kernels/cpu/planes.h"

#include "kernels/cpu/simd/simd.h"

// The offset among the gathered pixels of the next one in row-major order.
typedef struct cursor {
  int64_t at, left; // in its row
} cursor;

TY_INLINE int64_t next_pixel(cursor *c, const ty_planes *s) {
  int64_t at = c->at;
  c->at += s->pixel_step;
  if (!--c->left) {
    c->left = s->width;
    c->at += s->row_step - s->width * s->pixel_step;
  }
  return at;
}

TY_INLINE void gather_square(float *origin, const float *from, const ty_planes *s, cursor *c,
                             int planes, int pixels) {
  vf32 square[LANES_f32];
  UNROLLED(i, LANES_f32) {
    const float *own = from + (i < planes ? i : 0) * s->plane_step;
    square[i] = i >= planes           ? (vf32){0}
                : pixels == LANES_f32 ? load_f32(own)
                                      : load_part_f32(own, pixels);
  }
  transpose_f32(square);
  UNROLLED(i, LANES_f32) if (i < pixels) store_f32(origin + next_pixel(c, s), square[i]);
}

TY_INLINE void scatter_square(float *to, const float *origin, const ty_planes *s, cursor *c,
                              int planes, int pixels) {
  vf32 square[LANES_f32];
  UNROLLED(i, LANES_f32) square[i] = i < pixels ? load_f32(origin + next_pixel(c, s)) : (vf32){0};
  transpose_f32(square);
  UNROLLED(i, LANES_f32) {
    if (i < planes && pixels == LANES_f32) store_f32(to + i * s->plane_step, square[i]);
    else if (i < planes) store_part_f32(to + i * s->plane_step, square[i], pixels);
  }
}

// The last square goes back over pixels that are done, which is quicker than a partial one.
#define OVER_SQUARES(square, gathered, flat)                                                       \
  const ty_planes s = *shape;                                                                      \
  int64_t area = s.height * s.width;                                                               \
  cursor c = {0, s.width};                                                                         \
  if (s.count < LANES_f32 || area < LANES_f32) {                                                   \
    for (int64_t at = 0; at < area; at += LANES_f32)                                               \
      square(gathered, flat, &s, &c, (int)s.count, (int)TY_MIN(area - at, LANES_f32));             \
    return;                                                                                        \
  }                                                                                                \
  for (int64_t at = 0; at < area; at += LANES_f32) {                                               \
    if (at + LANES_f32 > area) {                                                                   \
      at = area - LANES_f32;                                                                       \
      c = (cursor){at / s.width * s.row_step + at % s.width * s.pixel_step,                        \
                   s.width - at % s.width};                                                        \
    }                                                                                              \
    square(gathered, flat, &s, &c, LANES_f32, LANES_f32);                                          \
  }

static void gather(float *origin, const float *planes, const ty_planes *shape) {
  OVER_SQUARES(gather_square, origin, planes + at)
}

static void scatter(float *planes, const float *origin, const ty_planes *shape) {
  OVER_SQUARES(scatter_square, planes + at, origin)
}

#define EACH_TAP(at)                                                                               \
  for (int64_t z = 0; z < zs.count; z++)                                                           \
  _Pragma("GCC unroll 3") for (int64_t y = 0; y < ys.count; y++)                                   \
      _Pragma("GCC unroll 3") for (int64_t x = 0, at = z * zs.step + y * ys.step; x < xs.count;    \
                                   x++, at += xs.step)

// The first largest element wins, or the last NaN. With `gradient`, that goes to the winner.
TY_INLINE vf32 take_largest(const float *image, ty_reach zs, ty_reach ys, ty_reach xs, float *sums,
                            const float *gradient) {
  int64_t corner = zs.first + ys.first + xs.first;
  vf32 largest = splat_f32(-INFINITY);
  mf32 winner = {0}, tap = {0};
  EACH_TAP(at) {
    vf32 value = load_f32(image + corner + at);
    mf32 wins = (value > largest) | (value != value); // NOLINT(misc-redundant-expression): NaN
    largest = select_f32(wins, value, largest);
    winner = (wins & tap) | (~wins & winner);
    tap += 1;
  }
  if (!sums) return largest;
  tap = (mf32){0};
  EACH_TAP(at) {
    float *to = sums + corner + at;
    store_f32(to, load_f32(to) + (vf32)((winner == tap) & (mf32)load_f32(gradient)));
    tap += 1;
  }
  return largest;
}

// Means are worked out in f64, and so have the bits of those of single planes.
typedef double widened __attribute__((vector_size(2 * VECTOR_BYTES)));
#define WIDEN(from) __builtin_convertvector(load_f32(from), widened)

typedef enum action { LARGEST, ROUTE, MEAN, SPREAD } action;

// ROUTE and SPREAD add the gradient at `pooled` to `sums`. The others write it.
TY_INLINE void take_window(action what, const float *image, float *pooled, float *sums, ty_reach zs,
                           ty_reach ys, ty_reach xs) {
  int64_t corner = zs.first + ys.first + xs.first;
  double divisor = zs.divisor * ys.divisor * xs.divisor;
  if (what == LARGEST) {
    store_f32(pooled, take_largest(image, zs, ys, xs, NULL, NULL));
  } else if (what == ROUTE) {
    take_largest(image, zs, ys, xs, sums, pooled);
  } else if (what == MEAN) {
    widened sum = {0};
    EACH_TAP(at) sum += WIDEN(image + corner + at);
    store_f32(pooled, __builtin_convertvector(sum / divisor, vf32));
  } else {
    widened share = WIDEN(pooled) / divisor;
    EACH_TAP(at) {
      float *to = sums + corner + at;
      store_f32(to, __builtin_convertvector(WIDEN(to) + share, vf32));
    }
  }
}

TY_INLINE ty_reach with_count(ty_reach reach, int64_t count) {
  reach.count = count;
  return reach;
}

// Windows of the usual sizes are unrolled.
TY_INLINE void take_windows(action what, const ty_band *p, const float *image, float *pooled,
                            float *sums) {
  const ty_window w = p->window;
  const int64_t row = w.width.size * LANES_f32;
  for (int64_t z = 0; z < w.depth.positions; z++) {
    ty_reach zs = ty_reach_at(&w.depth, z, w.height.size * row, p->counts_padding);
    for (int64_t y = 0; y < w.height.positions; y++) {
      ty_reach ys = ty_reach_at(&w.height, y, row, p->counts_padding);
      for (int64_t x = 0; x < w.width.positions; x++, pooled += LANES_f32) {
        ty_reach xs = ty_reach_at(&w.width, x, LANES_f32, p->counts_padding);
        if (ys.count == 2 && xs.count == 2)
          take_window(what, image, pooled, sums, zs, with_count(ys, 2), with_count(xs, 2));
        else if (ys.count == 3 && xs.count == 3)
          take_window(what, image, pooled, sums, zs, with_count(ys, 3), with_count(xs, 3));
        else take_window(what, image, pooled, sums, zs, ys, xs);
      }
    }
  }
}

TY_INLINE void pool(action what, const ty_band *p) {
  ty_planes large =
      ty_run_of_pixels(p->count, p->image_step, ty_window_elements(&p->window), LANES_f32);
  ty_planes small =
      ty_run_of_pixels(p->count, p->output_step, ty_window_positions(&p->window), LANES_f32);
  float *image = p->scratch, *pooled = image + large.row_step, *sums = pooled + small.row_step;
  bool is_gradient = what == ROUTE || what == SPREAD;
  if (what != SPREAD) gather(image, p->image, &large);
  if (is_gradient) gather(pooled, p->output, &small);
  if (p->accumulates) gather(sums, p->image_sums, &large);
  else if (is_gradient) memset(sums, 0, large.row_step * sizeof *sums);
  take_windows(what, p, image, pooled, sums);
  if (is_gradient) scatter(p->image_sums, sums, &large);
  else scatter(p->output, pooled, &small);
}

static void max_pool(const ty_band *p) { pool(LARGEST, p); }
static void max_unpool(const ty_band *p) { pool(ROUTE, p); }
static void avg_pool(const ty_band *p) { pool(MEAN, p); }
static void avg_unpool(const ty_band *p) { pool(SPREAD, p); }

const ty_plane_loops TY_SIMD_NAME(ty_plane_loops) = {LANES_f32,  gather,   scatter,   max_pool,
                                                     max_unpool, avg_pool, avg_unpool};
