// Pooling, and its gradients. A plane, which is one channel of one image, is the work of one
// thread.
#include <math.h>
#include <string.h>

#include "kernels/cpu/planes.h"
#include "src/runtime/epilogue.h"

// Each is inlined into a caller in which `wide`, for f64, is a constant.
#define SPECIALIZED static inline __attribute__((always_inline))

typedef enum action { LARGEST, INDEX, MEAN, SPREAD, ROUTE } action;

typedef struct job {
  action action;
  ty_window window;
  void *image, *pooled;
  const ty_call *call;
  float *scratch; // for each worker, if planes are gathered into vectors
  int64_t planes, scratch_floats;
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

// Without a batch, a plane is several rows of the matrix that an epilogue sees.
static void finish_planes(const job *j, int64_t first, int64_t count) {
  const ty_type *type = &j->call->out[0]->type;
  int64_t rows = type->rank == j->window.count + 2 ? 1 : type->shape[1];
  ty_finish_area(j->call,
                 (ty_area){first * rows, 0, count * rows, ty_size_product(type, 2, type->rank)});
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
    if (what == ROUTE) finish_planes(&j, plane, 1);
  }
}

static void visit_vectors(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_plane_loops *loops = TY_SIMD_PICK(ty_plane_loops, j->call->runtime->isa);
  int64_t elements = ty_window_elements(&j->window), positions = ty_window_positions(&j->window);
  void (*const by_action[])(const ty_pool_planes *) = {[LARGEST] = loops->max_pool,
                                                       [MEAN] = loops->avg_pool,
                                                       [SPREAD] = loops->avg_unpool,
                                                       [ROUTE] = loops->max_unpool};
  int64_t results = j->action >= SPREAD ? elements : positions;
  for (int64_t plane = begin * loops->lanes; plane < end * loops->lanes; plane += loops->lanes) {
    ty_pool_planes p = {j->window,
                        TY_MIN(loops->lanes, j->planes - plane),
                        j->counts_padding,
                        (float *)j->image + plane * elements,
                        (float *)j->pooled + plane * positions,
                        (float *)j->call->out[0]->data + plane * results,
                        j->scratch + worker * j->scratch_floats};
    by_action[j->action](&p);
    if (j->action == ROUTE) finish_planes(j, plane, p.count);
  }
}

static ty_status run_by_vectors(job *j) {
  const ty_runtime *runtime = j->call->runtime;
  int64_t lanes = TY_SIMD_PICK(ty_plane_loops, runtime->isa)->lanes;
  int64_t elements = ty_window_elements(&j->window);
  ty_buffer *scratch;
  j->scratch_floats = (2 * elements + ty_window_positions(&j->window)) * lanes;
  TY_TRY(
      ty_buffer_new(runtime->heap, runtime->threads * j->scratch_floats * sizeof(float), &scratch));
  j->scratch = scratch->data;
  ty_parallel(runtime->threads, TY_CEIL_DIV(j->planes, lanes), ty_grain(elements * lanes),
              visit_vectors, j);
  ty_buffer_release(scratch);
  return TY_OK;
}

static ty_status run(const ty_call *call, action what, ty_task task) {
  enum { FEWEST_PLANES = 3 };
  const ty_tensor *image = what == SPREAD ? call->out[0] : call->in[what == ROUTE],
                  *pooled = what >= SPREAD ? call->in[0] : call->out[0];
  ty_op_id pool = what == MEAN || what == SPREAD ? TY_OP_avg_pool : TY_OP_max_pool;
  job j = {.action = what,
           .window = ty_pool_window(call, pool, &image->type, &pooled->type),
           .image = image->data,
           .pooled = pooled->data,
           .call = call,
           .wide = image->type.dtype == TY_F64,
           .counts_padding =
               pool == TY_OP_avg_pool && TY_ATTR(call, avg_pool, count_include_pad).i};
  j.planes = ty_size_product(&image->type, 0, image->type.rank - j.window.count);
  int64_t elements = ty_window_elements(&j.window);
  if (what != INDEX && !j.wide && j.planes >= FEWEST_PLANES &&
      elements <= TY_MOST_GATHERED_PIXELS && ty_numel(&image->type) && ty_numel(&pooled->type))
    return run_by_vectors(&j);
  ty_parallel(call->runtime->threads, j.planes, ty_grain(4 * elements), task, &j);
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
