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
} ty_planes;

typedef struct ty_pool_planes {
  ty_window window;
  int64_t count;
  const float *image, *pooled; // `pooled` is read only by `unpool`
  float *result;
  float *scratch; // for two images and one result, gathered
} ty_pool_planes;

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
} ty_plane_loops;

typedef struct ty_winograds {
  ty_winograd by_two, by_four;
} ty_winograds;

TY_SIMD_DECLARE(ty_plane_loops, ty_plane_loops);
TY_SIMD_DECLARE(ty_winograds, ty_winograds);
