// The vector parts of kernels on f32 images. They gather a few planes into one, with a vector of
// channels for each pixel; then any window is whole vectors, however narrow the image is.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/window.h"

// Pixels of `count` planes, at most a vector of them. Pixel (y, x) of the planes is at
// `origin + y * row_step + x * pixel_step` floats among the gathered ones.
typedef struct ty_planes {
  int64_t count, plane_step; // in floats
  int64_t height, width;
  int64_t row_step, pixel_step;
  int64_t spacing; // if not 0, the planes have their channels last, and their pixels this far apart
} ty_planes;

// A run of `pixels` in each plane, with nothing between them once they are gathered.
static inline ty_planes ty_run_of_pixels(int64_t count, int64_t plane_step, int64_t pixels,
                                         int64_t lanes) {
  return (ty_planes){count, plane_step, 1, pixels, pixels * lanes, lanes};
}

// The part of a pooling window that is inside the image along one axis, on which neighbours are
// `unit` apart.
typedef struct ty_reach {
  int64_t first, count, step;
  double divisor; // of a mean
} ty_reach;

static inline __attribute__((always_inline)) ty_reach
ty_reach_at(const ty_window_axis *w, int64_t position, int64_t unit, bool counts_padding) {
  int64_t start = position * w->stride - w->padding;
  ty_span taps = ty_span_inside(start, w->dilation, w->taps, w->size);
  int64_t count = taps.end - taps.begin;
  int64_t counted = counts_padding ? TY_MIN(w->taps, w->size + w->padding_after - start) : count;
  return (ty_reach){(start + taps.begin * w->dilation) * unit, count, w->dilation * unit,
                    (double)counted};
}

// Pooling or a depthwise convolution, on `count` planes. Large planes are cut into bands along
// their first axis, so that what is gathered stays in the cache; `window` is then that of one band.
typedef struct ty_band {
  ty_window window;
  bool counts_padding;
  // Those that the op has. It writes one of the two sums, which are gradients, or else `output`.
  float *image, *weight, *output, *image_sums, *weight_sums;
  // The rest is set by `ty_run_on_bands`.
  int64_t count, image_step, output_step; // from one plane to the next
  bool accumulates;                       // the sums hold those of earlier bands
  float *scratch; // two vectors for each padded pixel and each tap, and one for each position
} ty_band;

// Whether the windows along an axis neither overlap nor leave gaps.
static inline bool ty_is_tiled(const ty_window_axis *w) {
  return (w->taps - 1) * w->dilation + 1 == w->stride &&
         w->positions * w->stride >= w->padding + w->size;
}

typedef void ty_band_loop(const ty_band *band);

// Runs `loop` on each vector of the `channels` of each image, and hands the result to the call's
// epilogue. Each image has its own `weight_sums`. It sets `done` unless a band would be too large.
ty_status ty_run_on_bands(const ty_call *call, const ty_band *whole, int64_t batch,
                          int64_t channels, ty_band_loop *loop, bool *done);
// Hands planes to the epilogue of a call whose result is an image.
void ty_finish_planes(const ty_call *call, const ty_window *window, int64_t first, int64_t count);

typedef struct ty_depthwise_loops {
  ty_band_loop *find_output, *find_image, *find_weight;
} ty_depthwise_loops;

// Winograd's minimal filtering: a 3×3 window over a square of `side` outputs takes one product at
// each of (side + 2)² points. Each of these works on one vector of channels of one tile.
typedef struct ty_winograd {
  int side;
  // `down` and `across` are the steps of a square of pixels or taps; all are in floats.
  void (*image_to_points)(float *to, int64_t point_step, const float *from, int64_t down,
                          int64_t across);
  void (*output_to_points)(float *to, int64_t point_step, const float *from, int64_t down,
                           int64_t across);
  void (*weight_to_points)(float *to, int64_t point_step, const float *from, int64_t down,
                           int64_t across);
  void (*points_to_output)(float *to, int64_t down, int64_t across, const float *from,
                           int64_t point_step);
  void (*points_to_weight)(float *to, int64_t down, int64_t across, const float *from,
                           int64_t point_step);
} ty_winograd;

// Pooling some rows of one image whose channels are last, as are those of gathered planes.
typedef struct ty_pixel_pooling {
  const ty_window *window;
  bool counts_padding;
  float *image, *pooled, *sums; // a gradient adds `pooled` to `sums`
  int64_t channels, step;       // the latter from one pixel to the next
  ty_span rows;                 // of `pooled`, counted through its depth
  bool overwrites; // each element is in one window, so the sums need not be cleared first
} ty_pixel_pooling;

// TY_ROUTE and TY_SPREAD are the gradients of the first two.
typedef enum ty_pooling_action {
  TY_LARGEST,
  TY_MEAN,
  TY_ROUTE,
  TY_SPREAD,
  TY_INDEX
} ty_pooling_action;

typedef struct ty_plane_loops {
  int64_t lanes;
  // Lanes past `count` become zeros, and are not written back.
  void (*gather)(float *origin, const float *planes, const ty_planes *shape);
  void (*scatter)(float *planes, const float *origin, const ty_planes *shape);
  ty_band_loop *pool_band[TY_INDEX]; // by action
  void (*pool_pixels[TY_INDEX])(const ty_pixel_pooling *p);
} ty_plane_loops;

typedef struct ty_winograds {
  ty_winograd by_two, by_four;
} ty_winograds;

TY_SIMD_DECLARE(ty_plane_loops, ty_plane_loops);
TY_SIMD_DECLARE(ty_depthwise_loops, ty_depthwise_loops);
TY_SIMD_DECLARE(ty_winograds, ty_winograds);
