// What kernels/cpu/direct_plan.h describes.
#include "kernels/cpu/direct_plan.h"

#include "kernels/cpu/planes.h"

enum {
  LONGEST_SUM = 576,     // rows of a block, unless the window is large
  SHORTEST_CHUNK = 16,   // and the fewest channels for which a single tap is a segment
  WORK_OF_THREAD = 6000, // multiply-adds of vectors that repay waking one
  SPARE_SOURCES = 8,     // that filling a table may write beyond its end
};

static bool is_by_lanes(const ty_convolution *c, int64_t lanes) {
  return c->groups > 1 && c->channels == c->filters && c->channels < lanes &&
         lanes % c->channels == 0;
}

bool ty_suits_direct(const ty_convolution *c) {
  int64_t lanes = TY_SIMD_PICK(ty_direct_loops, c->call->runtime->isa)->lanes;
  int64_t columns = c->unknown == TY_FIND_IMAGE ? c->channels : c->filters;
  return 2 * columns * (is_by_lanes(c, lanes) ? c->groups : 1) > lanes;
}

// With few channels, the taps of a row are read as one run, from a copy that holds the padding.
static bool joins_taps(const ty_convolution *c) {
  const ty_window_axis *w = &c->window.width;
  return c->unknown != TY_FIND_IMAGE && c->groups == 1 && c->channels < SHORTEST_CHUNK &&
         w->dilation == 1 && TY_MAX(w->padding, w->padding_after) < w->taps;
}

ty_direct_plan ty_direct_plan_of(const ty_convolution *c) {
  ty_direct_plan p = {c, TY_SIMD_PICK(ty_direct_loops, c->call->runtime->isa)};
  bool is_reversed = c->unknown == TY_FIND_IMAGE;
  p.by_lanes = is_by_lanes(c, p.loops->lanes);
  p.groups = p.by_lanes ? 1 : c->groups;
  p.columns = (is_reversed ? c->channels : c->filters) * (p.by_lanes ? c->groups : 1);
  p.channels = is_reversed ? c->filters : c->channels;
  p.vectors = TY_CEIL_DIV(p.columns, p.loops->lanes);
  p.panels = TY_CEIL_DIV(p.vectors, p.loops->widest_panel);
  p.taps = ty_window_taps(&c->window);
  p.joined_taps = joins_taps(c) ? c->window.width.taps : 1;
  int64_t longest = TY_MAX(LONGEST_SUM / p.taps / SHORTEST_CHUNK, 1) * SHORTEST_CHUNK;
  p.chunk = ty_even_part_up_to(p.channels, longest, SHORTEST_CHUNK);
  p.pixels = c->batch;
  p.segments = 1;
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++) {
    const ty_window_axis *w = &c->window.axes[axis];
    p.window_sizes[axis] = w->taps;
    p.target_sizes[axis] = is_reversed ? w->size : w->positions;
    p.pixels *= p.target_sizes[axis];
    p.segments *= is_reversed ? TY_CEIL_DIV(w->taps, ty_tap_step(w)) : w->taps;
  }
  p.segments /= p.joined_taps;
  return p;
}

ty_panel ty_panel_at(const ty_direct_plan *p, int64_t index) {
  int64_t group = index / p->panels, own = index % p->panels, lanes = p->loops->lanes;
  int64_t first = own * p->vectors / p->panels * lanes;
  int64_t end = (own + 1) * p->vectors / p->panels * lanes;
  return (ty_panel){group,
                    first,
                    group * p->columns + first,
                    TY_MIN(end, p->columns) - first,
                    end - first,
                    (group * p->vectors * lanes + first) * p->channels * p->taps};
}

ty_direct_block ty_block_at(const ty_direct_plan *p, const ty_panel *panel, int64_t channel,
                            float *packed) {
  int64_t channels = TY_MIN(p->chunk, p->channels - channel);
  return (ty_direct_block){.offset =
                               p->by_lanes ? panel->left : panel->group * p->channels + channel,
                           .depth = channels * p->joined_taps,
                           .panel = packed + panel->start + channel * p->taps * panel->width,
                           .channels = channels,
                           .left = panel->left,
                           .columns = panel->columns};
}

// A vector of results costs about as much as eight multiply-adds, and so does a vector of weights.
int ty_direct_threads(const ty_direct_plan *p) {
  const ty_convolution *c = p->convolution;
  double vectors = (double)(p->groups * p->vectors), rows = (double)(p->channels * p->taps);
  double positions = (double)(c->batch * ty_window_positions(&c->window));
  double work = vectors * (rows * (positions + 8) + 8 * (double)p->pixels);
  return (int)TY_MAX(TY_MIN(work / WORK_OF_THREAD, c->call->runtime->threads), 1);
}

// Sources and tables

ty_tensor ty_with_channels_last(const ty_convolution *c, const ty_tensor *image) {
  enum { RANK = TY_MOST_WINDOW_AXES + 2 };
  int rank = image->type.rank, channels = c->has_channels_last ? rank - 1 : 1;
  ty_tensor view = *image;
  view.type.rank = RANK;
  for (int axis = 1; axis < RANK; axis++) {
    int own = axis == RANK - 1 ? channels : axis - (RANK - rank) + !c->has_channels_last;
    bool exists = axis > RANK - rank;
    view.type.shape[axis] = exists ? image->type.shape[own] : 1;
    view.strides[axis] = exists ? image->strides[own] : 0;
  }
  return view;
}

// Makes `view` a contiguous copy, with `margin` pixels of zeros at both ends of each row.
static ty_status copy_source(ty_direct_plan *p, ty_tensor *view, int64_t margin) {
  const ty_runtime *runtime = p->convolution->call->runtime;
  ty_tensor copy = {view->type};
  copy.type.shape[3] += 2 * margin;
  TY_TRY(ty_tensor_allocate(runtime->heap, &copy));
  p->source_copy = copy.buffer;
  int64_t edge = margin * copy.type.shape[4], row = copy.type.shape[3] * copy.type.shape[4];
  for (int64_t at = 0, end = ty_numel(&copy.type); at < end && margin; at += row) {
    memset((float *)copy.data + at, 0, edge * sizeof(float));
    memset((float *)copy.data + at + row - edge, 0, edge * sizeof(float));
  }
  ty_tensor inside = copy;
  inside.type = view->type;
  inside.data = (float *)copy.data + edge;
  ty_copy(runtime, &inside, view);
  *view = copy;
  return TY_OK;
}

static ty_status find_source(ty_direct_plan *p) {
  const ty_convolution *c = p->convolution;
  ty_tensor view = ty_with_channels_last(c, c->unknown == TY_FIND_IMAGE ? c->output : c->image);
  const int64_t *shape = view.type.shape, *steps = view.strides;
  const ty_window_axis *w = &c->window.width;
  int64_t margin = p->joined_taps > 1 ? TY_MAX(w->padding, w->padding_after) : 0;
  if (margin || (shape[4] > 1 && steps[4] != 1) || (p->joined_taps > 1 && steps[3] != shape[4]))
    TY_TRY(copy_source(p, &view, margin));
  p->source = (ty_pixels){
      view.data, {shape[1], shape[2], shape[3]}, {steps[1], steps[2], steps[3]}, steps[0]};
  p->zero_bytes =
      TY_ROUND_UP(shape[4] * (int64_t)sizeof(float), TY_ALIGNMENT) * c->window.width.taps;
  return TY_OK;
}

ty_status ty_direct_open(ty_direct_plan *p, int threads, int64_t pixels, int64_t floats) {
  TY_TRY(find_source(p));
  int64_t words = p->segments + pixels + p->segments * pixels + SPARE_SOURCES;
  p->most_pixels = pixels;
  p->table_bytes =
      (int64_t)TY_ROUND_UP(pixels * sizeof(ty_pixel_line) + words * sizeof(int64_t), TY_ALIGNMENT);
  p->worker_bytes = p->table_bytes + TY_ROUND_UP(floats * (int64_t)sizeof(float), TY_ALIGNMENT);
  TY_TRY(ty_buffer_new(p->convolution->call->runtime->heap,
                       2 * p->zero_bytes + threads * p->worker_bytes, &p->scratch));
  memset((float *)ty_direct_zeros(p), 0, p->zero_bytes / p->window_sizes[2] * p->joined_taps);
  return TY_OK;
}

void ty_direct_close(ty_direct_plan *p) {
  ty_buffer_release(p->source_copy);
  ty_buffer_release(p->scratch);
}

static char *memory_of(const ty_direct_plan *p, int worker) {
  return (char *)p->scratch->data + 2 * p->zero_bytes + worker * p->worker_bytes;
}

float *ty_direct_scratch(const ty_direct_plan *p, int worker) {
  return (float *)(memory_of(p, worker) + p->table_bytes);
}

ty_pixel_table ty_direct_table(const ty_direct_plan *p, int worker, const ty_phase_axis *phase,
                               ty_span pixels, float *target, int64_t target_step) {
  ty_pixel_table table = {.lines = (ty_pixel_line *)memory_of(p, worker)};
  table.taps = (int64_t *)(table.lines + p->most_pixels);
  table.targets = (float **)(table.taps + p->segments);
  table.sources = (const float **)(table.targets + p->most_pixels);
  p->loops->fill_table(&table,
                       &(ty_table_request){&p->source, ty_direct_zeros(p), phase, p->target_sizes,
                                           p->window_sizes, pixels, target, target_step});
  return table;
}

void ty_output_phase(const ty_direct_plan *p, ty_phase_axis *phase) {
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++) {
    const ty_window_axis *w = &p->convolution->window.axes[axis];
    phase[axis] = (ty_phase_axis){0, 1, w->taps, 0, 1, -w->padding, w->stride, w->dilation};
  }
  if (p->joined_taps == 1) return;
  phase[2].taps = 1;
  const ty_window_axis *w = &p->convolution->window.width;
  phase[2].origin = TY_MAX(w->padding_after - w->padding, 0);
}

// The packed weight

static const ty_plane_loops *plane_loops(const ty_direct_plan *p) {
  return TY_SIMD_PICK(ty_plane_loops, p->convolution->call->runtime->isa);
}

// Each filter is a plane of [channels, taps].
static void move_filters(const ty_direct_plan *p, const ty_panel *panel, int64_t channel,
                         float *weight, float *packed, bool packs) {
  ty_direct_block block = ty_block_at(p, panel, channel, packed);
  ty_planes shape = {0,       p->channels * p->taps, block.channels,
                     p->taps, panel->width,          block.channels * panel->width};
  for (int64_t i = 0; i < panel->columns; i += p->loops->lanes) {
    float *filters = weight + ((panel->left + i) * p->channels + channel) * p->taps;
    shape.count = TY_MIN(p->loops->lanes, panel->columns - i);
    if (packs) plane_loops(p)->gather(block.panel + i, filters, &shape);
    else plane_loops(p)->scatter(filters, block.panel + i, &shape);
  }
}

// For the gradient with respect to the image, each row of a tap is a filter.
static void pack_reversed(const ty_direct_plan *p, const ty_panel *panel, ty_direct_block block,
                          const float *weight) {
  ty_planes shape = {0, p->taps, 1, p->taps, 0, block.channels * panel->width};
  for (int64_t row = 0; row < block.channels; row++) {
    const float *from = weight + ((block.offset + row) * p->columns + panel->first) * p->taps;
    float *to = block.panel + row * panel->width;
    if (p->taps == 1) {
      memcpy(to, from, panel->columns * sizeof *to);
      memset(to + panel->columns, 0, (panel->width - panel->columns) * sizeof *to);
    }
    for (int64_t i = 0; i < panel->columns && p->taps > 1; i += p->loops->lanes) {
      shape.count = TY_MIN(p->loops->lanes, panel->columns - i);
      plane_loops(p)->gather(to + i, from + i * p->taps, &shape);
    }
  }
}

static void pack_reversed_by_lanes(const ty_direct_plan *p, const ty_panel *panel, float *to,
                                   const float *weight) {
  const int64_t size = p->channels;
  for (int64_t tap = 0; tap < p->taps; tap++)
    for (int64_t k = 0; k < size; k++)
      for (int64_t column = panel->left; column < panel->left + panel->width; column++) {
        int64_t own = column & (size - 1), filter = column - own + k;
        *to++ = column < p->columns ? weight[(filter * size + own) * p->taps + tap] : 0;
      }
}

void ty_pack_block(const ty_direct_plan *p, const ty_panel *panel, int64_t channel,
                   const float *weight, float *packed) {
  if (p->convolution->unknown != TY_FIND_IMAGE)
    move_filters(p, panel, channel, (float *)weight, packed, true);
  else if (p->by_lanes) pack_reversed_by_lanes(p, panel, packed + panel->start, weight);
  else pack_reversed(p, panel, ty_block_at(p, panel, channel, packed), weight);
}

void ty_unpack_block(const ty_direct_plan *p, const ty_panel *panel, int64_t channel, float *weight,
                     float *packed) {
  move_filters(p, panel, channel, weight, packed, false);
}
