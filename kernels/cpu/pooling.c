// Pooling, and its gradients. Each plane is the work of one thread.
#include <math.h>
#include <string.h>

#include "kernels/cpu/planes.h"
#include "src/runtime/epilogue.h"

// Each is inlined into a caller in which `wide`, for f64, is a constant.
#define SPECIALIZED static inline __attribute__((always_inline))

typedef struct job {
  ty_window down, across;
  void *image, *pooled;
  const ty_call *call;
  float *scratch; // for each worker, if planes are gathered into vectors
  int64_t planes, scratch_floats;

  bool wide;
  bool counts_padding;
} job;

// The part of a window that is inside the image, along one axis.
typedef struct reach {
  int64_t first, count;
  int64_t divisor; // of a mean
} reach;

SPECIALIZED reach reach_of(const job *j, const ty_window *w, int64_t place) {
  int64_t start = place * w->stride - w->padding;
  ty_span taps = ty_span_inside(start, w->dilation, w->taps, w->size);
  int64_t count = taps.end - taps.begin;
  return (reach){start + taps.begin * w->dilation, count,
                 j->counts_padding ? TY_MIN(w->taps, w->size + w->padding - start) : count};
}

SPECIALIZED double load(const void *data, int64_t at, bool wide) {
  return wide ? ((const double *)data)[at] : ((const float *)data)[at];
}

SPECIALIZED void store(void *data, int64_t at, double value, bool wide) {
  if (wide) ((double *)data)[at] = value;
  else ((float *)data)[at] = (float)value;
}

// The position of the first largest element, or of the last NaN. Which element wins cannot be
// predicted, so the choice is made without a branch.
SPECIALIZED int64_t find_largest(const job *j, int64_t corner, reach ys, reach xs, bool wide) {
  int64_t best = corner;
  double largest = -INFINITY;
  for (int64_t y = 0; y < ys.count; y++)
    for (int64_t x = 0; x < xs.count; x++) {
      int64_t at = corner + y * j->down.dilation * j->across.size + x * j->across.dilation;
      double value = load(j->image, at, wide);
      best += (at - best) & -(int64_t)(value > largest);
      largest = value > largest ? value : largest;
      if (__builtin_expect(isnan(value), 0)) best = at, largest = value;
    }
  return best;
}

SPECIALIZED double add_up(const job *j, int64_t corner, reach ys, reach xs, bool wide) {
  double sum = 0;
  for (int64_t y = 0; y < ys.count; y++)
    for (int64_t x = 0; x < xs.count; x++)
      sum += load(j->image, corner + y * j->across.size + x, wide);
  return sum;
}

SPECIALIZED void add_to_each(const job *j, int64_t corner, reach ys, reach xs, double value,
                             bool wide) {
  for (int64_t y = 0; y < ys.count; y++)
    for (int64_t x = 0; x < xs.count; x++) {
      int64_t at = corner + y * j->across.size + x;
      store(j->image, at, load(j->image, at, wide) + value, wide);
    }
}

SPECIALIZED void route(const job *j, int64_t winner, int64_t at, bool wide) {
  void *sums = j->call->out[0]->data;
  store(sums, winner, load(sums, winner, wide) + load(j->pooled, at, wide), wide);
}

typedef enum action { LARGEST, POSITION, MEAN, SPREAD, ROUTE } action;

SPECIALIZED void visit(const job *j, int64_t origin, reach ys, reach xs, int64_t at, action what,
                       bool wide) {
  int64_t corner = origin + ys.first * j->across.size + xs.first;
  double divisor = (double)(ys.divisor * xs.divisor);
  if (what == LARGEST)
    store(j->pooled, at, load(j->image, find_largest(j, corner, ys, xs, wide), wide), wide);
  else if (what == POSITION)
    ((int64_t *)j->pooled)[at] = find_largest(j, corner, ys, xs, wide) - origin;
  else if (what == ROUTE) route(j, find_largest(j, corner, ys, xs, wide), at, wide);
  else if (what == MEAN) store(j->pooled, at, add_up(j, corner, ys, xs, wide) / divisor, wide);
  else add_to_each(j, corner, ys, xs, load(j->pooled, at, wide) / divisor, wide);
}

// The job is a copy, which the compiler knows that no store changes.
SPECIALIZED void visit_planes(job j, int64_t begin, int64_t end, action what, bool wide) {
  int64_t area = j.down.size * j.across.size, bytes = wide ? sizeof(double) : sizeof(float);
  for (int64_t plane = begin, at = begin * j.down.places * j.across.places; plane < end; plane++) {
    if (what >= SPREAD)
      memset((char *)j.call->out[0]->data + plane * area * bytes, 0, area * bytes);
    for (int64_t y = 0; y < j.down.places; y++) {
      reach ys = reach_of(&j, &j.down, y);
      for (int64_t x = 0; x < j.across.places; x++)
        visit(&j, plane * area, ys, reach_of(&j, &j.across, x), at++, what, wide);
    }
    ty_finish_area(j.call, (ty_area){plane, 0, 1, area});
  }
}

static void visit_vectors(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_plane_loops *loops = TY_SIMD_PICK(ty_plane_loops, j->call->runtime->isa);
  int64_t area = j->down.size * j->across.size, places = j->down.places * j->across.places;
  bool routes = j->call->n_in > 1;
  for (int64_t plane = begin * loops->lanes; plane < end * loops->lanes; plane += loops->lanes) {
    ty_pool_planes p = {j->down,
                        j->across,
                        TY_MIN(loops->lanes, j->planes - plane),
                        (float *)j->image + plane * area,
                        (float *)j->pooled + plane * places,
                        (float *)j->call->out[0]->data + plane * (routes ? area : places),
                        j->scratch + worker * j->scratch_floats};
    (routes ? loops->max_unpool : loops->max_pool)(&p);
    ty_finish_area(j->call, (ty_area){plane, 0, p.count, area});
  }
}

static ty_status run_by_vectors(job *j) {
  const ty_runtime *runtime = j->call->runtime;
  int64_t lanes = TY_SIMD_PICK(ty_plane_loops, runtime->isa)->lanes,
          area = j->down.size * j->across.size;
  ty_buffer *scratch;
  j->scratch_floats = (2 * area + j->down.places * j->across.places) * lanes;
  TY_TRY(
      ty_buffer_new(runtime->heap, runtime->threads * j->scratch_floats * sizeof(float), &scratch));
  j->scratch = scratch->data;
  ty_parallel(runtime->threads, TY_CEIL_DIV(j->planes, lanes), ty_grain(area * lanes),
              visit_vectors, j);
  ty_buffer_release(scratch);
  return TY_OK;
}

static ty_status run(const ty_call *call, action what, ty_task task) {
  enum { FEWEST_PLANES = 3, LARGEST_GATHERED = 1 << 17 };
  const ty_tensor *image = what == SPREAD ? call->out[0] : call->in[what == ROUTE],
                  *pooled = what >= SPREAD ? call->in[0] : call->out[0];
  bool dilated = what != MEAN && what != SPREAD;
  job j = {.down = ty_pool_window(call->attrs, &image->type, dilated, 0),
           .across = ty_pool_window(call->attrs, &image->type, dilated, 1),
           .image = image->data,
           .pooled = pooled->data,
           .call = call,
           .planes = ty_size_product(&image->type, 0, image->type.rank - 2),
           .wide = image->type.dtype == TY_F64,
           .counts_padding = !dilated && call->attrs[TY_POOL_COUNTS_PADDING].i};
  j.down.places = ty_plane_size(&pooled->type, 0);
  j.across.places = ty_plane_size(&pooled->type, 1);
  if ((what == LARGEST || what == ROUTE) && !j.wide && j.planes >= FEWEST_PLANES &&
      j.down.size * j.across.size <= LARGEST_GATHERED && ty_numel(&image->type) &&
      ty_numel(&pooled->type))
    return run_by_vectors(&j);
  ty_parallel(call->runtime->threads, j.planes, ty_grain(4 * j.down.size * j.across.size), task,
              &j);
  return TY_OK;
}

#define DEFINE_RUN(name, what)                                                                     \
  static void name##_planes(void *arg, int64_t begin, int64_t end, int worker) {                   \
    const job *j = arg;                                                                            \
    if (j->wide) visit_planes(*j, begin, end, what, true);                                         \
    else visit_planes(*j, begin, end, what, false);                                                \
  }                                                                                                \
  static ty_status run_##name(ty_call *call) { return run(call, what, name##_planes); }

DEFINE_RUN(largest, LARGEST)
DEFINE_RUN(position, POSITION)
DEFINE_RUN(mean, MEAN)
DEFINE_RUN(spread, SPREAD)
DEFINE_RUN(route, ROUTE)

const ty_kernel ty_cpu_pooling_kernels[] = {
    {TY_OP_max_pool2d, TY_FLOATS, 0, NULL, run_largest},
    {TY_OP_argmax_pool2d, TY_FLOATS, 0, NULL, run_position},
    {TY_OP_max_unpool2d, TY_FLOATS, TY_KERNEL_EPILOGUE, NULL, run_route},
    {TY_OP_avg_pool2d, TY_FLOATS, 0, NULL, run_mean},
    {TY_OP_avg_unpool2d, TY_FLOATS, 0, NULL, run_spread},
    {0},
};
