// Direct convolution of f32, and its two gradients, with vectors along the channels. An image whose
// channels are not last is transposed on the way in or out.
#pragma once

#include "src/runtime/window.h"

typedef enum ty_unknown { TY_FIND_OUTPUT, TY_FIND_IMAGE, TY_FIND_WEIGHT } ty_unknown;

// The three tensors of a call, whichever of them is its result. None is empty.
typedef struct ty_convolution {
  const ty_call *call;
  ty_unknown unknown;
  bool has_channels_last;
  const ty_tensor *image, *weight, *output;
  const ty_tensor *gate; // of a pointwise one: a factor for each channel of each image; or NULL
  ty_window window;
  int64_t batch, groups;
  int64_t channels, filters; // in a group
} ty_convolution;

// Whether most lanes of the vectors would be in use.
bool ty_suits_direct(const ty_convolution *c);
// Computes the output or the image, and hands it to the call's epilogue.
ty_status ty_convolve_directly(const ty_convolution *c);
ty_status ty_find_weight_directly(const ty_convolution *c);
