// The vector parts of kernels on f32 images. They gather a few planes into one, with a vector of
// channels for each pixel; then any window is whole vectors, however narrow the image is.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/window.h"

enum { TY_MOST_GATHERED_PIXELS = 1 << 17 }; // of a plane that is gathered whole

// Pixels of `count` planes, at most a vector of them. Pixel (y, x) of the planes is at
// `origin + y * row_step + x * pixel_step` floats among the gathered ones.
typedef struct ty_planes {
  int64_t count, plane_step; // in floats
  int64_t height, width;
  int64_t row_step, pixel_step;
} ty_planes;

// All `pixels` of each plane, with nothing between them once they are gathered.
static inline ty_planes ty_whole_planes(int64_t count, int64_t pixels, int64_t lanes) {
  return (ty_planes){count, pixels, 1, pixels, pixels * lanes, lanes};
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
  int64_t counted = counts_padding ? TY_MIN(w->taps, w->size + w->padding - start) : count;
  return (ty_reach){(start + taps.begin * w->dilation) * unit, count, w->dilation * unit,
                    (double)counted};
}

typedef struct ty_pool_planes {
  ty_window window;
  int64_t count;
  bool counts_padding;
  const float *image, *pooled; // those that are operands
  float *result;
  float *scratch; // for two images and one result, gathered
} ty_pool_planes;

// A filter for each of `count` planes. Two of the three tensors are read, and the other is written.
typedef struct ty_depthwise_planes {
  ty_window window;
  int64_t count;
  float *image, *weight, *output;
  float *scratch; // a vector for each padded pixel and each position, and two for each tap
} ty_depthwise_planes;

typedef struct ty_depthwise_loops {
  void (*find[3])(const ty_depthwise_planes *p); // by ty_unknown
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

typedef struct ty_plane_loops {
  int64_t lanes;
  // Lanes past `count` become zeros, and are not written back.
  void (*gather)(float *origin, const float *planes, const ty_planes *shape);
  void (*scatter)(float *planes, const float *origin, const ty_planes *shape);
  void (*max_pool)(const ty_pool_planes *p);
  void (*max_unpool)(const ty_pool_planes *p);
  void (*avg_pool)(const ty_pool_planes *p);
  void (*avg_unpool)(const ty_pool_planes *p);
} ty_plane_loops;

typedef struct ty_winograds {
  ty_winograd by_two, by_four;
} ty_winograds;

TY_SIMD_DECLARE(ty_plane_loops, ty_plane_loops);
TY_SIMD_DECLARE(ty_depthwise_loops, ty_depthwise_loops);
TY_SIMD_DECLARE(ty_winograds, ty_winograds);
