// The loops that kernels/cpu/planes.h describes.
#include "kernels/cpu/planes.h"

#include "kernels/cpu/simd/lanes.h"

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

static void copy_pixels(float *gathered, float *flat, const ty_planes s, bool gathers) {
  const int part = (int)(s.count % LANES_f32);
  cursor c = {0, s.width};
  for (int64_t i = 0; i < s.height * s.width; i++, flat += s.spacing)
    if (gathers) store_f32(gathered + next_pixel(&c, &s), load_some(flat, part));
    else store_some(flat, load_f32(gathered + next_pixel(&c, &s)), part);
}

static void gather_planes(float *origin, const float *planes, const ty_planes *shape) {
  OVER_SQUARES(gather_square, origin, planes + at)
}

static void scatter_planes(float *planes, const float *origin, const ty_planes *shape) {
  OVER_SQUARES(scatter_square, planes + at, origin)
}

static void gather(float *origin, const float *planes, const ty_planes *shape) {
  if (shape->spacing) copy_pixels(origin, (float *)planes, *shape, true);
  else gather_planes(origin, planes, shape);
}

static void scatter(float *planes, const float *origin, const ty_planes *shape) {
  if (shape->spacing) copy_pixels((float *)origin, planes, *shape, false);
  else scatter_planes(planes, origin, shape);
}

#define EACH_TAP(at)                                                                               \
  for (int64_t z = 0; z < zs.count; z++)                                                           \
  _Pragma("GCC unroll 3") for (int64_t y = 0; y < ys.count; y++)                                   \
      _Pragma("GCC unroll 3") for (int64_t x = 0, at = z * zs.step + y * ys.step; x < xs.count;    \
                                   x++, at += xs.step)

// The first largest element wins, or the last NaN. With `gradient`, that goes to the winner.
TY_INLINE vf32 take_largest(const float *image, ty_reach zs, ty_reach ys, ty_reach xs, float *sums,
                            const float *gradient, bool overwrites, int part) {
  vf32 largest = splat_f32(-INFINITY);
  mf32 winner = {0}, tap = {0};
  EACH_TAP(at) {
    vf32 value = load_some(image + at, part);
    mf32 wins = (value > largest) | (value != value); // NOLINT(misc-redundant-expression): NaN
    largest = fold_max_f32(value, largest);
    winner = (wins & tap) | (~wins & winner);
    tap += 1;
  }
  if (!sums) return largest;
  mf32 share = (mf32)load_some(gradient, part);
  tap = (mf32){0};
  EACH_TAP(at) {
    vf32 old = overwrites ? (vf32){0} : load_some(sums + at, part);
    store_some(sums + at, old + (vf32)((winner == tap) & share), part);
    tap += 1;
  }
  return largest;
}

// Means are worked out in f64, and so have the bits of those of single planes.
typedef double doubles __attribute__((vector_size(2 * VECTOR_BYTES)));
#define WIDEN(from) __builtin_convertvector(load_some(from, part), doubles)

// For one vector of channels. `corner` is the offset of the window's first element.
TY_INLINE void take_window(ty_pooling_action what, const ty_pixel_pooling *p, int64_t corner,
                           float *pooled, ty_reach zs, ty_reach ys, ty_reach xs, int part) {
  double divisor = zs.divisor * ys.divisor * xs.divisor;
  if (what == TY_LARGEST) {
    store_some(pooled, take_largest(p->image + corner, zs, ys, xs, NULL, NULL, false, part), part);
  } else if (what == TY_ROUTE) {
    take_largest(p->image + corner, zs, ys, xs, p->sums + corner, pooled, p->overwrites, part);
  } else if (what == TY_MEAN) {
    doubles sum = {0};
    EACH_TAP(at) sum += WIDEN(p->image + corner + at);
    store_some(pooled, __builtin_convertvector(sum / divisor, vf32), part);
  } else {
    doubles share = WIDEN(pooled) / divisor;
    EACH_TAP(at) {
      float *to = p->sums + corner + at;
      store_some(to, __builtin_convertvector(WIDEN(to) + share, vf32), part);
    }
  }
}

TY_INLINE ty_reach with_count(ty_reach reach, int64_t count) {
  reach.count = count;
  return reach;
}

// Windows of the usual sizes are unrolled.
TY_INLINE void take_pixel(ty_pooling_action what, const ty_pixel_pooling *p, float *pooled,
                          ty_reach zs, ty_reach ys, ty_reach xs) {
  int64_t corner = zs.first + ys.first + xs.first, c = 0;
  for (; c + LANES_f32 <= p->channels; c += LANES_f32)
    if (ys.count == 2 && xs.count == 2)
      take_window(what, p, corner + c, pooled + c, zs, with_count(ys, 2), with_count(xs, 2), 0);
    else if (ys.count == 3 && xs.count == 3)
      take_window(what, p, corner + c, pooled + c, zs, with_count(ys, 3), with_count(xs, 3), 0);
    else take_window(what, p, corner + c, pooled + c, zs, ys, xs, 0);
  if (c < p->channels)
    take_window(what, p, corner + c, pooled + c, zs, ys, xs, (int)(p->channels - c));
}

// `p` is a copy, which the compiler knows that no store changes.
TY_INLINE void pool_pixels(ty_pooling_action what, const ty_pixel_pooling p) {
  const ty_window w = *p.window;
  const int64_t row_step = w.width.size * p.step;
  float *pooled = p.pooled + p.rows.begin * w.width.positions * p.step;
  int64_t z = p.rows.begin / w.height.positions, y = p.rows.begin % w.height.positions;
  for (int64_t row = p.rows.begin; row < p.rows.end; row++) {
    ty_reach zs = ty_reach_at(&w.depth, z, w.height.size * row_step, p.counts_padding);
    ty_reach ys = ty_reach_at(&w.height, y, row_step, p.counts_padding);
    for (int64_t x = 0; x < w.width.positions; x++, pooled += p.step)
      take_pixel(what, &p, pooled, zs, ys, ty_reach_at(&w.width, x, p.step, p.counts_padding));
    if (++y < w.height.positions) continue;
    y = 0;
    z++;
  }
}

TY_INLINE void pool_band(ty_pooling_action what, const ty_band *p) {
  const ty_window *w = &p->window;
  ty_planes large = ty_run_of_pixels(p->count, p->image_step, ty_window_elements(w), LANES_f32);
  ty_planes small = ty_run_of_pixels(p->count, p->output_step, ty_window_positions(w), LANES_f32);
  float *image = p->scratch, *pooled = image + large.row_step, *sums = pooled + small.row_step;
  bool is_gradient = what == TY_ROUTE || what == TY_SPREAD;
  if (what != TY_SPREAD) gather(image, p->image, &large);
  if (is_gradient) gather(pooled, p->output, &small);
  if (p->accumulates) gather(sums, p->image_sums, &large);
  else if (is_gradient) memset(sums, 0, large.row_step * sizeof *sums);
  pool_pixels(what, (ty_pixel_pooling){w,
                                       p->counts_padding,
                                       image,
                                       pooled,
                                       sums,
                                       LANES_f32,
                                       LANES_f32,
                                       {0, w->depth.positions * w->height.positions}});
  if (is_gradient) scatter(p->image_sums, sums, &large);
  else scatter(p->output, pooled, &small);
}

#define DEFINE_POOLING(name, what)                                                                 \
  static void name##_band(const ty_band *p) { pool_band(what, p); }                                \
  static void name##_pixels(const ty_pixel_pooling *p) { pool_pixels(what, *p); }

DEFINE_POOLING(largest, TY_LARGEST)
DEFINE_POOLING(mean, TY_MEAN)
DEFINE_POOLING(route, TY_ROUTE)
DEFINE_POOLING(spread, TY_SPREAD)

const ty_plane_loops TY_SIMD_NAME(ty_plane_loops) = {
    LANES_f32,
    gather,
    scatter,
    {largest_band, mean_band, route_band, spread_band},
    {largest_pixels, mean_pixels, route_pixels, spread_pixels}};
