// The output of a direct convolution, and its gradient with respect to the image. A task is a box
// of neighbouring pixels, by some panels.
//
// For the gradient, the pixels of the image fall into phases by their remainders modulo the stride.
// Each phase is a convolution of the output, with stride 1, by some of the taps.
#include <math.h>

#include "kernels/cpu/direct_plan.h"
#include "kernels/cpu/planes.h"
#include "src/base/map.h"
#include "src/runtime/epilogue.h"
#include "src/runtime/finite.h"
#include "src/runtime/paging.h"

enum {
  CACHED_WEIGHTS = 64 << 10, // floats that stay in the second-level cache
  FINISHED_FLOATS = 6 << 10, // of a box that an epilogue finds in the first level
  SHORTEST_BOX = 96,         // pixels that repay reading a panel from the second level
  LONGEST_BOX = 240,         // likewise, from memory
  FEWEST_PIXELS = 12,        // for a thread, if the panels could be divided instead
  LARGEST_TABLE = 1 << 18,   // sources, beyond which a long window gets a shorter box
  TASKS_OF_THREAD = 8,
};

// A packed weight begins with this.
typedef union header {
  bool is_finite; // so that the products with the padding may be left out
  char line[TY_ALIGNMENT];
} header;

typedef struct job {
  ty_direct_plan plan;
  const ty_tensor *result;
  const ty_short_epilogue *in_short; // if the tiles compute the epilogue
  ty_tensor gate;                    // contiguous, or without data
  const float *weight;
  header *packed;
  int threads;
  int64_t box_floats;    // of a worker's scratch; a table of one pixel may follow
  int64_t boxes, strips; // the pixels and the panels are cut into this many parts
  bool by_strips;        // whether a thread's tasks share panels, and not pixels
} job;

static float *panels_of(const job *j) { return (float *)(j->packed + 1); }

// Packing

static void pack_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_direct_plan *p = &j->plan;
  int64_t chunks = TY_CEIL_DIV(p->channels, p->chunk);
  for (int64_t i = begin; i < end; i++) {
    ty_panel panel = ty_panel_at(p, i / chunks);
    ty_pack_block(p, &panel, i % chunks * p->chunk, j->weight, panels_of(j));
  }
}

// Whether to look at every weight. That pays if it is done once, or if much of the window lies in
// the padding. For the image it decides what the result is.
static bool checks_weight(const ty_convolution *c, bool is_kept) {
  if (c->unknown == TY_FIND_IMAGE) return true;
  for (const ty_window_axis *w = c->window.axes; w < c->window.axes + TY_MOST_WINDOW_AXES; w++)
    if ((w->padding || w->padding_after) && (is_kept || 4 * w->padding > w->size)) return true;
  return false;
}

static ty_status pack(job *j, bool is_kept, ty_buffer **form) {
  const ty_direct_plan *p = &j->plan;
  const ty_runtime *runtime = p->convolution->call->runtime;
  ty_tensor weight;
  TY_TRY(ty_make_contiguous(runtime, p->convolution->weight, &weight));
  ty_status status =
      ty_buffer_new(runtime->heap, sizeof(header) + ty_packed_floats(p) * sizeof(float), form);
  if (!status) {
    int64_t blocks = p->groups * p->panels * TY_CEIL_DIV(p->channels, p->chunk);
    j->weight = weight.data;
    j->packed = (*form)->data;
    j->packed->is_finite = checks_weight(p->convolution, is_kept) && ty_is_finite(runtime, &weight);
    ty_parallel(j->threads, blocks, ty_grain(ty_packed_floats(p) / blocks), pack_blocks, j);
  }
  ty_tensor_release(&weight);
  return status;
}

static uint64_t key_of_weight(const ty_direct_plan *p) {
  const ty_convolution *c = p->convolution;
  int64_t identity[] = {(intptr_t)c->weight->data, c->unknown, c->groups, p->loops->lanes};
  size_t bytes = c->weight->type.rank * sizeof(int64_t);
  uint64_t key = ty_hash_bytes(2, identity, sizeof identity);
  return ty_hash_bytes(ty_hash_bytes(key, c->weight->type.shape, bytes), c->weight->strides, bytes);
}

// The packed form of a long-lived weight is cached on its buffer.
static ty_status find_packed(job *j, ty_buffer **form) {
  const ty_convolution *c = j->plan.convolution;
  ty_buffer *holder = c->call->lasting & 2 ? c->weight->buffer : NULL;
  uint64_t key = holder ? key_of_weight(&j->plan) : 0;
  *form = holder ? ty_cache_find(&holder->derived, key) : NULL;
  if (!*form) {
    TY_TRY(pack(j, holder != NULL, form));
    if (holder && ty_cache_offer(&holder->derived, key, *form))
      ty_page_out(c->call->runtime, c->weight);
  }
  j->packed = (*form)->data;
  return TY_OK;
}

// Boxes

typedef struct box {
  ty_span pixels, panels;
  float *target; // where column 0 of the first pixel would be
  int64_t target_step;
  int worker;
} box;

// The plan's own count of groups is 1 if they share vectors.
static int64_t source_channels(const ty_direct_plan *p) {
  return p->convolution->groups * p->channels;
}

static int64_t gated_step(const ty_direct_plan *p) {
  return TY_ROUND_UP(source_channels(p), p->loops->lanes);
}

// For a pointwise convolution: makes the table read copies of the pixels, times their gates.
static void apply_gates(const job *j, const box *b, const ty_pixel_table *table) {
  const ty_direct_plan *p = &j->plan;
  const int64_t area = p->pixels / p->convolution->batch, channels = source_channels(p);
  for (int64_t at = 0, count; at < table->pixels; at += count) {
    int64_t pixel = b->pixels.begin + at;
    count = TY_MIN(area - pixel % area, table->pixels - at);
    p->loops->scale_sources(table->sources + at, count,
                            (const float *)j->gate.data + pixel / area * channels, channels,
                            ty_direct_scratch(p, b->worker) + at * gated_step(p));
  }
}

static void sum_table(const job *j, const box *b, const ty_phase_axis *phase,
                      const ty_pixel_table *table) {
  const ty_direct_plan *p = &j->plan;
  ty_direct_loop *loop = p->by_lanes ? p->loops->find_targets_by_lanes : p->loops->find_targets;
  for (int64_t i = b->panels.begin; i < b->panels.end; i++) {
    ty_panel panel = ty_panel_at(p, i);
    for (int64_t channel = 0; channel < p->channels; channel += p->chunk) {
      ty_direct_block block = ty_block_at(p, &panel, channel, panels_of(j));
      block.table = table;
      block.accumulates = channel > 0;
      if (phase && phase[2].tap_step == 1 && phase[2].dilation * p->source.steps[2] == block.depth)
        block.adjacent = phase[2].taps;
      bool finishes = j->in_short && channel + p->chunk >= p->channels;
      block.finish = finishes ? *j->in_short : (ty_short_epilogue){.low = -INFINITY, INFINITY};
      block.origin = j->result->data;
      block.skipped = j->packed->is_finite ? ty_direct_zeros(p) : NULL;
      if (!p->convolution->has_channels_last) block.left -= ty_panel_at(p, b->panels.begin).left;
      loop(&block);
    }
  }
}

// Beyond the output there are no zeros, but nothing at all. A weight that is not finite would show
// the difference, so each pixel then gets a table of only the taps that reach it.
static void sum_pixel_by_pixel(const job *j, const box *b, const ty_pixel_table *table) {
  for (int64_t pixel = 0; pixel < table->pixels; pixel++) {
    ty_pixel_table own = {.pixels = 1, .targets = table->targets + pixel};
    own.taps = (int64_t *)(ty_direct_scratch(&j->plan, b->worker) + j->box_floats);
    own.sources = (const float **)(own.taps + table->segments);
    for (int64_t s = 0; s < table->segments; s++) {
      own.taps[own.segments] = table->taps[s];
      own.sources[own.segments] = table->sources[s * table->pixels + pixel];
      own.segments += own.sources[own.segments] != ty_direct_zeros(&j->plan);
    }
    sum_table(j, b, NULL, &own);
  }
}

static bool goes_pixel_by_pixel(const job *j) {
  return j->plan.convolution->unknown == TY_FIND_IMAGE && !j->packed->is_finite;
}

static void sum_phase(const job *j, const box *b, const ty_phase_axis *phase) {
  ty_pixel_table table =
      ty_direct_table(&j->plan, b->worker, phase, b->pixels, b->target, b->target_step);
  if (j->gate.data) apply_gates(j, b, &table);
  if (goes_pixel_by_pixel(j)) sum_pixel_by_pixel(j, b, &table);
  else if (table.pixels) sum_table(j, b, phase, &table);
}

// It may have no taps.
static ty_phase_axis phase_from(const ty_window_axis *w, int64_t first) {
  ty_phase_axis phase = {first, w->stride, .tap_step = ty_tap_step(w), .stride = 1};
  phase.dilation = -w->dilation * phase.tap_step / w->stride;
  for (int64_t tap = 0; tap < TY_MIN(w->taps, phase.tap_step) && !phase.taps; tap++) {
    int64_t distance = first + w->padding - tap * w->dilation;
    if (distance % w->stride) continue;
    phase.first_tap = tap;
    phase.taps = TY_CEIL_DIV(w->taps - tap, phase.tap_step);
    phase.origin = distance / w->stride;
  }
  return phase;
}

static int64_t phases_along(const ty_window_axis *w) { return TY_MIN(w->stride, w->size); }

static void sum_phases(const job *j, const box *b, ty_phase_axis *phase, int axis) {
  const ty_window_axis *w = &j->plan.convolution->window.axes[axis];
  for (int64_t first = 0; first < phases_along(w); first++) {
    phase[axis] = phase_from(w, first);
    if (axis + 1 < TY_MOST_WINDOW_AXES) sum_phases(j, b, phase, axis + 1);
    else sum_phase(j, b, phase);
  }
}

// Moves the sums of a box into a result whose channels are not last.
static void finish_planes(const job *j, const box *b, int64_t left, int64_t columns) {
  const ty_direct_plan *p = &j->plan;
  const ty_call *call = p->convolution->call;
  const ty_plane_loops *loops = TY_SIMD_PICK(ty_plane_loops, call->runtime->isa);
  const int64_t area = p->pixels / p->convolution->batch;
  for (int64_t at = b->pixels.begin, count; at < b->pixels.end; at += count) {
    int64_t plane = at / area * p->groups * p->columns + left, pixel = at % area;
    count = TY_MIN(area - pixel, b->pixels.end - at);
    for (int64_t i = 0; i < columns; i += loops->lanes)
      loops->scatter(
          (float *)j->result->data + (plane + i) * area + pixel,
          b->target + (at - b->pixels.begin) * b->target_step + i,
          &(ty_planes){TY_MIN(loops->lanes, columns - i), area, 1, count, 0, b->target_step});
    ty_finish_area(call, (ty_area){plane, pixel, columns, count});
  }
}

static ty_span part_of(int64_t size, int64_t parts, int64_t index) {
  int64_t least = size / parts, longer = size % parts;
  return (ty_span){index * least + TY_MIN(index, longer),
                   (index + 1) * least + TY_MIN(index + 1, longer)};
}

// Of the scratch in which a box is summed. The spare vector keeps pixels on different sets of the
// cache.
static int64_t scratch_step(const job *j) {
  const ty_direct_plan *p = &j->plan;
  int64_t panels = TY_CEIL_DIV(p->groups * p->panels, j->strips);
  return (panels * TY_CEIL_DIV(p->vectors, p->panels) + 1) * p->loops->lanes;
}

static void run_box(const job *j, box b) {
  const ty_direct_plan *p = &j->plan;
  const ty_convolution *c = p->convolution;
  ty_panel last = ty_panel_at(p, b.panels.end - 1);
  int64_t left = ty_panel_at(p, b.panels.begin).left, columns = last.left + last.columns - left;
  b.target_step = c->has_channels_last ? p->groups * p->columns : scratch_step(j);
  b.target = c->has_channels_last ? (float *)j->result->data + b.pixels.begin * b.target_step
                                  : ty_direct_scratch(p, b.worker);
  ty_phase_axis phase[TY_MOST_WINDOW_AXES];
  if (c->unknown == TY_FIND_IMAGE) {
    sum_phases(j, &b, phase, 0);
  } else {
    ty_output_phase(p, phase);
    sum_phase(j, &b, phase);
  }
  if (!c->has_channels_last) finish_planes(j, &b, left, columns);
  else if (!j->in_short)
    ty_finish_area(c->call,
                   (ty_area){b.pixels.begin, left, b.pixels.end - b.pixels.begin, columns});
}

static void run_boxes(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_direct_plan *p = &j->plan;
  for (int64_t task = begin; task < end; task++) {
    int64_t index = j->by_strips ? task % j->boxes : task / j->strips;
    int64_t strip = j->by_strips ? task / j->boxes : task % j->strips;
    run_box(j, (box){part_of(p->pixels, j->boxes, index),
                     part_of(p->groups * p->panels, j->strips, strip), .worker = worker});
  }
}

// Threads divide the pixels, so that each finds in its cache what it wrote in the layer before.
// They divide a weight that is much larger than the image, so that each reads only a part of it.
static void cut_into_tasks(job *j) {
  const ty_direct_plan *p = &j->plan;
  const ty_convolution *c = p->convolution;
  int64_t panels = p->groups * p->panels, weights = ty_packed_floats(p), phases = 1;
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES && c->unknown == TY_FIND_IMAGE; axis++)
    phases *= phases_along(&c->window.axes[axis]);
  j->strips = TY_MIN(TY_CEIL_DIV(weights, CACHED_WEIGHTS), panels);
  bool finishes_in_cache = j->strips == 1 && c->has_channels_last && !j->in_short;
  int64_t length = finishes_in_cache ? FINISHED_FLOATS / (p->groups * p->columns) : LONGEST_BOX;
  if (j->gate.data) length = TY_MIN(length, FINISHED_FLOATS / source_channels(p));
  length = TY_MIN(TY_MAX(length, SHORTEST_BOX), LONGEST_BOX) * phases;
  length = TY_MIN(length, TY_MAX(LARGEST_TABLE / p->segments, FEWEST_PIXELS * phases));
  j->boxes = TY_CEIL_DIV(p->pixels, length);
  j->by_strips = weights > 2 * p->pixels * source_channels(p) && !p->by_lanes;
  int64_t wanted = j->threads > 1 ? TASKS_OF_THREAD * j->threads : 1;
  if (j->boxes * j->strips >= wanted) return;
  if (j->strips > 1 && !j->by_strips) // strips differ in width
    j->boxes = TY_MAX(j->boxes, TY_MIN(wanted / j->strips, 2 * p->pixels / SHORTEST_BOX));
  if (j->by_strips || p->pixels < j->threads * FEWEST_PIXELS)
    j->strips = TY_MIN(TY_CEIL_DIV(wanted, j->boxes), panels);
  int64_t shares = TY_MAX(j->threads / ty_common_divisor(j->strips, j->threads), 1);
  j->boxes = TY_MIN(TY_ROUND_UP(j->boxes, shares), p->pixels);
}

static ty_status convolve(job *j, ty_buffer **form) {
  const ty_convolution *c = j->plan.convolution;
  if (c->gate) TY_TRY(ty_make_contiguous(c->call->runtime, c->gate, &j->gate));
  cut_into_tasks(j);
  int64_t pixels = TY_CEIL_DIV(j->plan.pixels, j->boxes);
  int64_t step = !c->has_channels_last ? scratch_step(j) : c->gate ? gated_step(&j->plan) : 0;
  TY_TRY(find_packed(j, form));
  j->box_floats = pixels * step;
  int64_t words = goes_pixel_by_pixel(j) ? 2 * j->plan.segments : 0;
  TY_TRY(ty_direct_open(&j->plan, j->threads, pixels, j->box_floats + 2 * words));
  ty_parallel(j->threads, j->boxes * j->strips, 1, run_boxes, j);
  return TY_OK;
}

ty_status ty_convolve_directly(const ty_convolution *c) {
  job j = {ty_direct_plan_of(c), c->call->out[0]};
  if (c->has_channels_last && c->call->epilogue) j.in_short = c->call->epilogue->in_short;
  j.threads = ty_direct_threads(&j.plan);
  ty_buffer *form = NULL;
  ty_status status = convolve(&j, &form);
  ty_direct_close(&j.plan);
  ty_buffer_release(form);
  ty_tensor_release(&j.gate);
  return status;
}
