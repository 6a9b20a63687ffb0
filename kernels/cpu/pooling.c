// Pooling, and its gradients. A plane, which is one channel of one image, is the work of one
// thread.
#include <math.h>
#include <string.h>

#include "kernels/cpu/planes.h"
#include "src/runtime/epilogue.h"

// Each is inlined into a caller in which `wide`, for f64, is a constant.
#define SPECIALIZED static inline __attribute__((always_inline))

static inline bool is_gradient(ty_pooling_action what) {
  return what == TY_ROUTE || what == TY_SPREAD;
}

typedef struct job {
  ty_window window;
  void *image, *pooled;
  const ty_call *call;
  bool wide;
  bool counts_padding;
} job;

// A window at one position. `corner` is the index in the image of its first element.
typedef struct box {
  int64_t corner;
  ty_reach z, y, x;
} box;

#define EACH_ELEMENT(b, at)                                                                        \
  for (int64_t z = 0; z < (b).z.count; z++)                                                        \
    for (int64_t y = 0; y < (b).y.count; y++)                                                      \
      for (int64_t x = 0, at = (b).corner + z * (b).z.step + y * (b).y.step; x < (b).x.count;      \
           x++, at += (b).x.step)

SPECIALIZED double load(const void *data, int64_t at, bool wide) {
  return wide ? ((const double *)data)[at] : ((const float *)data)[at];
}

SPECIALIZED void store(void *data, int64_t at, double value, bool wide) {
  if (wide) ((double *)data)[at] = value;
  else ((float *)data)[at] = (float)value;
}

SPECIALIZED void add(void *data, int64_t at, double value, bool wide) {
  store(data, at, load(data, at, wide) + value, wide);
}

// The index of the first largest element, or of the last NaN. Which element wins cannot be
// predicted, so the choice is made without a branch.
SPECIALIZED int64_t find_largest(const job *j, box b, bool wide) {
  int64_t best = b.corner;
  double largest = -INFINITY;
  EACH_ELEMENT(b, at) {
    double value = load(j->image, at, wide);
    best += (at - best) & -(int64_t)(value > largest);
    largest = value > largest ? value : largest;
    if (__builtin_expect(isnan(value), 0)) {
      best = at;
      largest = value;
    }
  }
  return best;
}

// `origin` is where the plane begins in the image, and `pooled` is the window's index.
SPECIALIZED void visit(const job *j, int64_t origin, box b, int64_t pooled, ty_pooling_action what,
                       bool wide) {
  double divisor = b.z.divisor * b.y.divisor * b.x.divisor;
  if (what == TY_LARGEST) {
    store(j->pooled, pooled, load(j->image, find_largest(j, b, wide), wide), wide);
  } else if (what == TY_INDEX) {
    ((int64_t *)j->pooled)[pooled] = find_largest(j, b, wide) - origin;
  } else if (what == TY_ROUTE) {
    add(j->call->out[0]->data, find_largest(j, b, wide), load(j->pooled, pooled, wide), wide);
  } else if (what == TY_MEAN) {
    double sum = 0;
    EACH_ELEMENT(b, at) sum += load(j->image, at, wide);
    store(j->pooled, pooled, sum / divisor, wide);
  } else {
    double share = load(j->pooled, pooled, wide) / divisor;
    EACH_ELEMENT(b, at) add(j->image, at, share, wide);
  }
}

// The job is a copy, which the compiler knows that no store changes.
SPECIALIZED void visit_planes(job j, int64_t begin, int64_t end, ty_pooling_action what,
                              bool wide) {
  const ty_window w = j.window;
  int64_t elements = ty_window_elements(&w), bytes = wide ? sizeof(double) : sizeof(float);
  for (int64_t plane = begin, pooled = begin * ty_window_positions(&w); plane < end; plane++) {
    int64_t origin = plane * elements;
    if (is_gradient(what))
      memset((char *)j.call->out[0]->data + origin * bytes, 0, elements * bytes);
    for (int64_t z = 0; z < w.depth.positions; z++) {
      ty_reach zs = ty_reach_at(&w.depth, z, w.height.size * w.width.size, j.counts_padding);
      for (int64_t y = 0; y < w.height.positions; y++) {
        ty_reach ys = ty_reach_at(&w.height, y, w.width.size, j.counts_padding);
        for (int64_t x = 0; x < w.width.positions; x++) {
          ty_reach xs = ty_reach_at(&w.width, x, 1, j.counts_padding);
          box b = {origin + zs.first + ys.first + xs.first, zs, ys, xs};
          visit(&j, origin, b, pooled++, what, wide);
        }
      }
    }
    if (what == TY_ROUTE) ty_finish_planes(j.call, &w, plane, 1);
  }
}

static ty_status run_by_vectors(const job *j, ty_pooling_action what, int64_t planes, bool *done) {
  const ty_plane_loops *loops = TY_SIMD_PICK(ty_plane_loops, j->call->runtime->isa);
  ty_band whole = {j->window, j->counts_padding, .image = j->image, .output = j->pooled,
                   .image_sums = is_gradient(what) ? j->call->out[0]->data : NULL};
  return ty_run_on_bands(j->call, &whole, 1, planes, loops->pool_band[what], done);
}

// Also gives the type of the image, with its channels second.
static job describe(const ty_call *call, ty_pooling_action what, bool has_channels_last,
                    ty_type *type) {
  const ty_tensor *image = what == TY_SPREAD ? call->out[0] : call->in[what == TY_ROUTE],
                  *pooled = is_gradient(what) ? call->in[0] : call->out[0];
  ty_op_id pool = what == TY_MEAN || what == TY_SPREAD ? TY_OP_avg_pool : TY_OP_max_pool;
  ty_type small = ty_with_channels_second(&pooled->type, has_channels_last);
  *type = ty_with_channels_second(&image->type, has_channels_last);
  return (job){.window = ty_pool_window(call, pool, type, &small),
               .image = image->data,
               .pooled = pooled->data,
               .call = call,
               .wide = type->dtype == TY_F64,
               .counts_padding =
                   pool == TY_OP_avg_pool && TY_ATTR(call, avg_pool, count_include_pad).i};
}

static ty_status run(const ty_call *call, ty_pooling_action what, ty_task task) {
  enum { FEWEST_PLANES = 3 };
  ty_type type;
  job j = describe(call, what, false, &type);
  int64_t planes = ty_size_product(&type, 0, type.rank - j.window.count);
  bool done = !planes;
  if (what != TY_INDEX && !j.wide && planes >= FEWEST_PLANES)
    TY_TRY(run_by_vectors(&j, what, planes, &done));
  if (!done)
    ty_parallel(call->runtime->threads, planes, ty_grain(4 * ty_window_elements(&j.window)), task,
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

DEFINE_RUN(largest, TY_LARGEST)
DEFINE_RUN(index, TY_INDEX)
DEFINE_RUN(mean, TY_MEAN)
DEFINE_RUN(spread, TY_SPREAD)
DEFINE_RUN(route, TY_ROUTE)

// Images whose channels are last. A task is one row of the result. For a gradient, whose windows
// may add to the same element, it is a strip of the channels of one image.

typedef struct pixel_job {
  job whole;
  ty_pooling_action what;
  int64_t channels, strip, parts; // the last are the tasks of an image
} pixel_job;

static void pool_part(const pixel_job *j, int64_t image, int64_t part) {
  const ty_call *call = j->whole.call;
  const ty_window *w = &j->whole.window;
  const bool adds = is_gradient(j->what);
  int64_t pixels = ty_window_elements(w), left = adds ? part * j->strip : 0;
  int64_t start = image * pixels * j->channels + left;
  ty_pixel_pooling p = {
      w,
      j->whole.counts_padding,
      (float *)j->whole.image + start,
      (float *)j->whole.pooled + image * ty_window_positions(w) * j->channels + left,
      adds ? (float *)call->out[0]->data + start : NULL,
      TY_MIN(j->strip, j->channels - left),
      j->channels,
      adds ? (ty_span){0, w->depth.positions * w->height.positions} : (ty_span){part, part + 1}};
  p.overwrites = j->what == TY_ROUTE;
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++)
    p.overwrites &= ty_is_tiled(&w->axes[axis]) && w->axes[axis].dilation == 1;
  int64_t run = p.channels == p.step ? pixels : 1;
  for (int64_t i = 0; i < pixels && adds && !p.overwrites; i += run)
    memset(p.sums + i * p.step, 0, run * p.channels * sizeof(float));
  TY_SIMD_PICK(ty_plane_loops, call->runtime->isa)->pool_pixels[j->what](&p);
  if (adds) ty_finish_area(call, (ty_area){image * pixels, left, pixels, p.channels});
}

static void pool_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const pixel_job *j = arg;
  for (int64_t task = begin; task < end; task++) pool_part(j, task / j->parts, task % j->parts);
}

static ty_status run_last(const ty_call *call, ty_pooling_action what) {
  enum { ENOUGH_TASKS = 16, NARROWEST_STRIP = 16 };
  ty_type type;
  pixel_job j = {describe(call, what, true, &type), what};
  const ty_window *w = &j.whole.window;
  if (!ty_numel(&type)) return TY_OK;
  j.strip = j.channels = type.shape[1];
  j.parts = w->depth.positions * w->height.positions;
  if (is_gradient(what)) {
    j.strip = ty_even_part(j.channels, TY_CEIL_DIV(ENOUGH_TASKS, type.shape[0]), NARROWEST_STRIP);
    j.parts = TY_CEIL_DIV(j.channels, j.strip);
  }
  int64_t tasks = type.shape[0] * j.parts;
  ty_parallel(call->runtime->threads, tasks, ty_grain(2 * ty_numel(&type) / tasks), pool_parts, &j);
  return TY_OK;
}

static ty_status run_largest_last(ty_call *call) { return run_last(call, TY_LARGEST); }
static ty_status run_mean_last(ty_call *call) { return run_last(call, TY_MEAN); }
static ty_status run_route_last(ty_call *call) { return run_last(call, TY_ROUTE); }
static ty_status run_spread_last(ty_call *call) { return run_last(call, TY_SPREAD); }

const ty_kernel ty_cpu_pooling_kernels[] = {
    {TY_OP_max_pool_last, TY_DTYPE_BIT(TY_F32), 0, NULL, run_largest_last},
    {TY_OP_max_unpool_last, TY_DTYPE_BIT(TY_F32), TY_KERNEL_EPILOGUE, NULL, run_route_last},
    {TY_OP_avg_pool_last, TY_DTYPE_BIT(TY_F32), 0, NULL, run_mean_last},
    {TY_OP_avg_unpool_last, TY_DTYPE_BIT(TY_F32), 0, NULL, run_spread_last},
    {TY_OP_max_pool, TY_FLOATS, 0, NULL, run_largest},
    {TY_OP_argmax_pool, TY_FLOATS, 0, NULL, run_index},
    {TY_OP_max_unpool, TY_FLOATS, TY_KERNEL_EPILOGUE, NULL, run_route},
    {TY_OP_avg_pool, TY_FLOATS, 0, NULL, run_mean},
    {TY_OP_avg_unpool, TY_FLOATS, 0, NULL, run_spread},
    {0},
};
