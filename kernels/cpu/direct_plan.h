// What the three directions of direct convolution share: the source image, the tables of pixels and
// the packed form of the weight.
//
// The columns are the channels of the targets. They are cut into panels, and the channels of the
// source into chunks. The packed weight has a block [taps, channels, columns] for each chunk of
// each panel, in that order. A chunk is summed from zero, which keeps the error down, and depends
// on shapes alone, so the bits do not depend on the number of threads.
#pragma once

#include "kernels/cpu/direct.h"
#include "kernels/cpu/direct_loops.h"

typedef struct ty_direct_plan {
  const ty_convolution *convolution;
  const ty_direct_loops *loops;
  bool by_lanes;             // small groups share a vector, and count as one group here
  int64_t groups, columns;   // the latter in a group, as are the next three
  int64_t channels, vectors; // of the source; of the columns
  int64_t panels, chunk;
  int64_t taps, joined_taps; // the latter along the last axis, which make one segment
  int64_t segments;          // the most in a table
  int64_t pixels;            // of the targets, through the batch
  int64_t target_sizes[TY_MOST_WINDOW_AXES], window_sizes[TY_MOST_WINDOW_AXES];
  // The rest is set by `ty_direct_open`.
  ty_pixels source;
  ty_buffer *source_copy, *scratch;
  int64_t most_pixels, zero_bytes, table_bytes, worker_bytes;
} ty_direct_plan;

typedef struct ty_panel {
  int64_t group, first; // the latter among the columns of the group
  int64_t left;         // among those of all groups
  int64_t columns, width;
  int64_t start; // in the packed weight
} ty_panel;

ty_direct_plan ty_direct_plan_of(const ty_convolution *c);
// `index` counts through the groups.
ty_panel ty_panel_at(const ty_direct_plan *p, int64_t index);
// The fields that concern the chunk from `channel` on. `packed` is the whole weight.
ty_direct_block ty_block_at(const ty_direct_plan *p, const ty_panel *panel, int64_t channel,
                            float *packed);

static inline int64_t ty_packed_floats(const ty_direct_plan *p) {
  return p->groups * p->vectors * p->loops->lanes * p->channels * p->taps;
}

// From one tap to the next that reads the same elements of the image, at other positions.
static inline int64_t ty_tap_step(const ty_window_axis *w) {
  return w->stride / ty_common_divisor(w->stride, w->dilation);
}

// The threads that the work repays.
int ty_direct_threads(const ty_direct_plan *p);

// Readies the source, and for each thread a table of `pixels` and `floats` of scratch. The plan
// must be closed even if this fails.
ty_status ty_direct_open(ty_direct_plan *p, int threads, int64_t pixels, int64_t floats);
void ty_direct_close(ty_direct_plan *p);

// What the padding reads. There is room for a row of taps on each side, so no image seems adjacent.
static inline const float *ty_direct_zeros(const ty_direct_plan *p) {
  return (const float *)((char *)p->scratch->data + p->zero_bytes);
}
float *ty_direct_scratch(const ty_direct_plan *p, int worker);
// The worker's table of those `pixels` that are in a phase. `target` is that of the first pixel.
ty_pixel_table ty_direct_table(const ty_direct_plan *p, int worker, const ty_phase_axis *phase,
                               ty_span pixels, float *target, int64_t target_step);
// The one phase of the output, which has all its pixels.
void ty_output_phase(const ty_direct_plan *p, ty_phase_axis *phase);

// A view of an image of the convolution as [batch, depth, height, width, channels].
ty_tensor ty_with_channels_last(const ty_convolution *c, const ty_tensor *image);

// Moves one block between a contiguous weight and its packed form.
void ty_pack_block(const ty_direct_plan *p, const ty_panel *panel, int64_t channel,
                   const float *weight, float *packed);
void ty_unpack_block(const ty_direct_plan *p, const ty_panel *panel, int64_t channel, float *weight,
                     float *packed);
