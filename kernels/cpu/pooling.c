// Pooling, and its gradients. A plane, which is one channel of one image, is the work of one
// thread.
#include <math.h>
#include <string.h>

#include "kernels/cpu/planes.h"

// Each is inlined into a caller in which `wide`, for f64, is a constant.
#define SPECIALIZED static inline __attribute__((always_inline))

typedef enum action { LARGEST, INDEX, MEAN, SPREAD, ROUTE } action;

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
SPECIALIZED void visit(const job *j, int64_t origin, box b, int64_t pooled, action what,
                       bool wide) {
  double divisor = b.z.divisor * b.y.divisor * b.x.divisor;
  if (what == LARGEST) {
    store(j->pooled, pooled, load(j->image, find_largest(j, b, wide), wide), wide);
  } else if (what == INDEX) {
    ((int64_t *)j->pooled)[pooled] = find_largest(j, b, wide) - origin;
  } else if (what == ROUTE) {
    add(j->call->out[0]->data, find_largest(j, b, wide), load(j->pooled, pooled, wide), wide);
  } else if (what == MEAN) {
    double sum = 0;
    EACH_ELEMENT(b, at) sum += load(j->image, at, wide);
    store(j->pooled, pooled, sum / divisor, wide);
  } else {
    double share = load(j->pooled, pooled, wide) / divisor;
    EACH_ELEMENT(b, at) add(j->image, at, share, wide);
  }
}

// The job is a copy, which the compiler knows that no store changes.
SPECIALIZED void visit_planes(job j, int64_t begin, int64_t end, action what, bool wide) {
  const ty_window w = j.window;
  int64_t elements = ty_window_elements(&w), bytes = wide ? sizeof(double) : sizeof(float);
  for (int64_t plane = begin, pooled = begin * ty_window_positions(&w); plane < end; plane++) {
    int64_t origin = plane * elements;
    if (what >= SPREAD) memset((char *)j.call->out[0]->data + origin * bytes, 0, elements * bytes);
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
    if (what == ROUTE) ty_finish_planes(j.call, &w, plane, 1);
  }
}

static ty_status run_by_vectors(const job *j, action what, int64_t planes, bool *done) {
  const ty_plane_loops *loops = TY_SIMD_PICK(ty_plane_loops, j->call->runtime->isa);
  ty_band_loop *const by_action[] = {[LARGEST] = loops->max_pool,
                                     [MEAN] = loops->avg_pool,
                                     [SPREAD] = loops->avg_unpool,
                                     [ROUTE] = loops->max_unpool};
  ty_band whole = {j->window, j->counts_padding, .image = j->image, .output = j->pooled,
                   .image_sums = what >= SPREAD ? j->call->out[0]->data : NULL};
  return ty_run_on_bands(j->call, &whole, 1, planes, by_action[what], done);
}

static ty_status run(const ty_call *call, action what, ty_task task) {
  enum { FEWEST_PLANES = 3 };
  const ty_tensor *image = what == SPREAD ? call->out[0] : call->in[what == ROUTE],
                  *pooled = what >= SPREAD ? call->in[0] : call->out[0];
  ty_op_id pool = what == MEAN || what == SPREAD ? TY_OP_avg_pool : TY_OP_max_pool;
  job j = {.window = ty_pool_window(call, pool, &image->type, &pooled->type),
           .image = image->data,
           .pooled = pooled->data,
           .call = call,
           .wide = image->type.dtype == TY_F64,
           .counts_padding =
               pool == TY_OP_avg_pool && TY_ATTR(call, avg_pool, count_include_pad).i};
  int64_t planes = ty_size_product(&image->type, 0, image->type.rank - j.window.count);
  bool done = !planes;
  if (what != INDEX && !j.wide && planes >= FEWEST_PLANES)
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

DEFINE_RUN(largest, LARGEST)
DEFINE_RUN(index, INDEX)
DEFINE_RUN(mean, MEAN)
DEFINE_RUN(spread, SPREAD)
DEFINE_RUN(route, ROUTE)

const ty_kernel ty_cpu_pooling_kernels[] = {
    {TY_OP_max_pool, TY_FLOATS, 0, NULL, run_largest},
    {TY_OP_argmax_pool, TY_FLOATS, 0, NULL, run_index},
    {TY_OP_max_unpool, TY_FLOATS, TY_KERNEL_EPILOGUE, NULL, run_route},
    {TY_OP_avg_pool, TY_FLOATS, 0, NULL, run_mean},
    {TY_OP_avg_unpool, TY_FLOATS, 0, NULL, run_spread},
    {0},
};
