// The loops of `resample`. A tap whose weight is 0 adds nothing, even if it is not finite.
#pragma once

#include "kernels/cpu/dispatch.h"

// One tap of a vector of positions, whose elements all lie in the vector that begins at `start`.
typedef struct ty_tap_vector {
  int32_t order[16];
  float weights[16];
  int64_t start, count; // how many of those elements there are
} ty_tap_vector;

// One axis. Each of `count` new positions has `taps` indices, from 0, and as many weights.
typedef struct ty_taps {
  const int64_t *indices;
  const void *weights;
  int64_t count, taps;
  const ty_tap_vector *vectors; // if `pack` has made them
} ty_taps;

typedef struct ty_resample_loops {
  // Resamples the first axis of [size, inner].
  void (*axis)(void *out, const void *in, const ty_taps *taps, int64_t inner);
  // The weighted sum of rows of `width` elements.
  void (*rows)(void *out, const void *const *rows, const void *weights, int64_t taps,
               int64_t width);
} ty_resample_loops;

typedef struct ty_resampling {
  ty_resample_loops f32, f64;
  int64_t lanes;
  // For f32 with an `inner` of 1. False if the elements of a vector are too far apart.
  bool (*pack)(ty_tap_vector *vectors, const ty_taps *taps, int64_t size);
} ty_resampling;

TY_SIMD_DECLARE(ty_resampling, ty_resampling);
