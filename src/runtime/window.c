// The window of a call, from its attributes and shapes.
#include "src/runtime/window.h"

static int64_t size_among_last(const ty_type *type, int count, int axis) {
  return type->shape[type->rank - count + axis];
}

// `dilation` may be NULL.
static ty_window make_window(const ty_type *image, const ty_type *result, ty_ints taps,
                             const int64_t *stride, const int64_t *padding,
                             const int64_t *dilation) {
  const ty_window_axis missing = {.size = 1, .taps = 1, .stride = 1, .dilation = 1, .positions = 1};
  ty_window w = {(int)taps.count, .axes = {missing, missing, missing}};
  for (int axis = 0; axis < w.count; axis++)
    *ty_window_at(&w, axis) =
        (ty_window_axis){.size = size_among_last(image, w.count, axis),
                         .taps = taps.at[axis],
                         .stride = stride[axis],
                         .padding = padding[axis],
                         .padding_after = padding[axis],
                         .dilation = dilation ? dilation[axis] : 1,
                         .positions = result ? size_among_last(result, w.count, axis) : TY_UNKNOWN};
  return w;
}

ty_type ty_with_channels_second(const ty_type *image, bool has_channels_last) {
  ty_type type = *image;
  for (int axis = 1; axis < type.rank && has_channels_last; axis++)
    type.shape[axis] = image->shape[axis == 1 ? type.rank - 1 : axis - 1];
  return type;
}

ty_window ty_convolution_window(const ty_call *call, const ty_type *image, const ty_type *weight,
                                const ty_type *output) {
  return make_window(image, output, (ty_ints){weight->rank - 2, weight->shape + 2},
                     TY_ATTR(call, convolve, stride).ints.at,
                     TY_ATTR(call, convolve, padding).ints.at,
                     TY_ATTR(call, convolve, dilation).ints.at);
}

// The two poolings have the same attributes but for the last.
ty_window ty_pool_window(const ty_call *call, ty_op_id pool, const ty_type *image,
                         const ty_type *pooled) {
  return make_window(image, pooled, TY_ATTR(call, max_pool, size).ints,
                     TY_ATTR(call, max_pool, stride).ints.at,
                     TY_ATTR(call, max_pool, padding).ints.at,
                     pool == TY_OP_max_pool ? TY_ATTR(call, max_pool, dilation).ints.at : NULL);
}
