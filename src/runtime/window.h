// A window that slides over an image, as convolution and pooling share it.
#pragma once

#include "src/runtime/span.h"

// Along one axis. Tap `t` of place `p` reads element `p * stride - padding + t * dilation`.
typedef struct ty_window {
  int64_t size; // of the image
  int64_t taps, stride, padding, dilation;
  int64_t places;
} ty_window;

// The order of the attributes. Only `max_pool2d` has a dilation among the pooling ops.
enum { TY_CONV_STRIDE, TY_CONV_PADDING, TY_CONV_DILATION, TY_CONV_GROUPS };
enum {
  TY_POOL_SIZE,
  TY_POOL_STRIDE,
  TY_POOL_PADDING,
  TY_POOL_CEIL_MODE,
  TY_POOL_DILATION,
  TY_POOL_COUNTS_PADDING = TY_POOL_DILATION,
};

// `axis` is 0 for the height and 1 for the width, which are the last two of every type.
static inline int64_t ty_plane_size(const ty_type *type, int axis) {
  return type->shape[type->rank - 2 + axis];
}

// These leave `places` to the caller.
static inline ty_window ty_conv_window(const ty_attr *attrs, const ty_type *image,
                                       const ty_type *weight, int axis) {
  return (ty_window){.size = ty_plane_size(image, axis),
                     .taps = ty_plane_size(weight, axis),
                     .stride = ty_pair_at(attrs[TY_CONV_STRIDE], axis),
                     .padding = ty_pair_at(attrs[TY_CONV_PADDING], axis),
                     .dilation = ty_pair_at(attrs[TY_CONV_DILATION], axis)};
}

static inline ty_window ty_pool_window(const ty_attr *attrs, const ty_type *image, bool dilated,
                                       int axis) {
  return (ty_window){.size = ty_plane_size(image, axis),
                     .taps = ty_pair_at(attrs[TY_POOL_SIZE], axis),
                     .stride = ty_pair_at(attrs[TY_POOL_STRIDE], axis),
                     .padding = ty_pair_at(attrs[TY_POOL_PADDING], axis),
                     .dilation = dilated ? ty_pair_at(attrs[TY_POOL_DILATION], axis) : 1};
}
