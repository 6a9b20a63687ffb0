// The inference that convolution and pooling share.
#pragma once

#include "src/build/compose.h"
#include "src/runtime/window.h"

// "height, width", for messages.
const char *ty_window_axis_names(int count);
// Checks that `x` has channels, perhaps a batch before them, and `count` axes after them.
ty_status ty_check_images(const ty_type *x, int count);

// Checks that a window may have `count` axes, and that each list of the call has as many entries.
ty_status ty_check_window_lists(const ty_call *call, ty_op_id op, int64_t count);
// Checks a window and counts its positions, which become the last sizes of `result`. They are
// TY_UNKNOWN where the size or the taps are. `ceil_mode` adds a last one that hangs over the end.
ty_status ty_count_positions(ty_window *window, bool ceil_mode, ty_type *result);

// A stride loses the sizes that a window slides along, so a gradient takes them as its last
// operands. This emits `args` with `sizes` after its own operands.
ty_value *ty_emit_with_sizes(ty_builder *b, const ty_args *args, ty_sizes sizes);
ty_sizes ty_last_sizes(ty_builder *b, ty_value *x, int count);
// Sets the last `count` sizes of `type` from the operands that follow the first `n_tensors`.
ty_status ty_infer_last_sizes(ty_call *call, int n_tensors, int count, ty_type *type);

// An op on images, and the same for images whose channels are last, which only lowering makes.
typedef struct ty_twins {
  ty_op_id plain, last;
  int images; // among the first operands
  bool gives_image, is_convolution;
} ty_twins;

// `op` may be either. NULL if it has no twin.
const ty_twins *ty_twins_of(ty_op_id op);
// The permutation that puts the channels of an image last.
ty_axis_order ty_channels_last_order(int rank);

// Infers as the plain twin does, so that a fault names shapes as the script has them.
ty_status ty_infer_channels_last(ty_call *call, ty_op_id op);
#define TY_DEFINE_INFER_LAST(op)                                                                   \
  static ty_status infer_##op(ty_call *call) { return ty_infer_channels_last(call, TY_OP_##op); }

// One element for each channel of each image, when the channels are last.
static inline ty_type ty_gate_type(const ty_type *image) {
  ty_type gate = *image;
  for (int axis = 1; axis < gate.rank - 1; axis++) gate.shape[axis] = 1;
  return gate;
}
