// A window that slides along the last one, two or three axes of an image, as convolution and
// pooling share it.
#pragma once

#include "src/runtime/span.h"

// Along one axis. Tap `t` of position `p` reads element `p * stride - padding + t * dilation`.
typedef struct ty_window_axis {
  int64_t size; // of the image
  int64_t taps, stride, padding, dilation;
  int64_t positions;
  int64_t padding_after; // the same as `padding`, except in a part that a kernel has cut out
} ty_window_axis;

static inline int64_t ty_padded_size(const ty_window_axis *w) {
  return w->padding + w->size + w->padding_after;
}

// Every window has all three axes. The first of them have size 1 if the image lacks them, so one
// kernel serves any number.
typedef struct ty_window {
  int count; // of the axes that the image has
  union {
    ty_window_axis axes[TY_MOST_WINDOW_AXES];
    struct {
      ty_window_axis depth, height, width;
    };
  };
} ty_window;

// Axis number `axis` among those that the image has.
static inline ty_window_axis *ty_window_at(ty_window *w, int axis) {
  return &w->axes[TY_MOST_WINDOW_AXES - w->count + axis];
}

// For one channel: the elements of the image, the taps of the window, and its positions.
static inline int64_t ty_window_elements(const ty_window *w) {
  return w->depth.size * w->height.size * w->width.size;
}
static inline int64_t ty_window_taps(const ty_window *w) {
  return w->depth.taps * w->height.taps * w->width.taps;
}
static inline int64_t ty_window_positions(const ty_window *w) {
  return w->depth.positions * w->height.positions * w->width.positions;
}

// The type of an image as [batch, channels, ...], wherever its channels are.
ty_type ty_with_channels_second(const ty_type *image, bool has_channels_last);

// The positions are the last sizes of `output` or `pooled`. Inference has none yet, and gives NULL.
ty_window ty_convolution_window(const ty_call *call, const ty_type *image, const ty_type *weight,
                                const ty_type *output);
// `pool` is `max_pool` or `avg_pool`, whichever the call has the attributes of.
ty_window ty_pool_window(const ty_call *call, ty_op_id pool, const ty_type *image,
                         const ty_type *pooled);
