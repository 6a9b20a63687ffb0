// The vector parts of direct convolution, on images whose channels are last.
//
// A table says where each pixel of a list reads for each segment of its window. So one loop serves
// any stride, dilation and padding, any number of axes, and the gradient with respect to the image.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/epilogue.h"
#include "src/runtime/window.h"

// The pixels along one axis that use the same taps. Pixel `j` is at `first + j * step`, and its tap
// `t` is number `first_tap + t * tap_step` and reads `origin + j * stride + t * dilation`.
typedef struct ty_phase_axis {
  int64_t first, step;
  int64_t taps, first_tap, tap_step;
  int64_t origin, stride, dilation;
} ty_phase_axis;

// An image with three axes after the batch, and contiguous channels. Steps are in floats.
typedef struct ty_pixels {
  float *data;
  int64_t sizes[TY_MOST_WINDOW_AXES], steps[TY_MOST_WINDOW_AXES], image_step;
} ty_pixels;

// Pixels of a table that follow each other along the last axis.
typedef struct ty_pixel_line {
  const float *image;
  int64_t z, y;   // what the first tap reads along the other axes, which may be in the padding
  ty_span x;      // the pixels, numbered as in their phase
  int64_t column; // of the table, at which pixel 0 would be
} ty_pixel_line;

typedef struct ty_pixel_table {
  int64_t pixels, segments;
  const float **sources; // [segments, pixels]
  int64_t *taps;         // the first of each segment
  float **targets;       // for each pixel: its sums, or their gradient
  ty_pixel_line *lines;  // room for as many as there are pixels
} ty_pixel_table;

typedef struct ty_table_request {
  const ty_pixels *source;
  const float *zeros; // what the padding reads
  const ty_phase_axis *phase;
  const int64_t *sizes, *taps; // of the image of the targets, and of the whole window
  ty_span pixels;              // counted through the batch; the table gets those in the phase
  float *target;               // of the first of them
  int64_t target_step;
} ty_table_request;

// A panel has a row for each tap and channel, of whole vectors of columns.
typedef struct ty_direct_block {
  const ty_pixel_table *table;
  int64_t offset, depth; // a segment reads this many floats, from this far into its source
  // If not 0, the segments come in rows of this many, whose sources follow each other in memory
  // unless one is in the padding.
  int64_t adjacent;
  float *panel;
  int64_t channels;      // the rows of a tap
  int64_t left, columns; // of the targets
  bool accumulates;
  // What becomes of the targets' sums at the end. The residual is that of the target `origin`.
  ty_short_epilogue finish;
  const float *origin;
  const float *skipped; // the sources that would add nothing, or NULL
  float *scratch;       // for the gradient of a panel: a row for each pixel
} ty_direct_block;

typedef void ty_direct_loop(const ty_direct_block *block);

typedef struct ty_direct_loops {
  int64_t lanes, widest_panel; // the latter in vectors
  void (*fill_table)(ty_pixel_table *table, const ty_table_request *request);
  // Points each source at its product with the factors. They lie in `copies`, in whole vectors.
  void (*scale_sources)(const float **sources, int64_t count, const float *factors,
                        int64_t channels, float *copies);
  // Each column reads all of a segment. The first also fetches the memory that follows the panel.
  ty_direct_loop *find_targets, *find_panel;
  // Each column reads the `depth` floats of its own group, of which a vector holds a whole number.
  ty_direct_loop *find_targets_by_lanes, *find_panel_by_lanes;
} ty_direct_loops;

TY_SIMD_DECLARE(ty_direct_loops, ty_direct_loops);
