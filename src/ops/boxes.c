// Choosing among the boxes that a detector has found.
#include "src/build/compose.h"
#include "src/ops/table.h"

static ty_status infer_nms(ty_call *call) {
  const ty_type *boxes = &call->in[0]->type, *scores = &call->in[1]->type;
  if (boxes->rank != 3 || scores->rank != 3 || !ty_sizes_agree(boxes->shape[2], 4) ||
      !ty_sizes_agree(boxes->shape[0], scores->shape[0]) ||
      !ty_sizes_agree(boxes->shape[1], scores->shape[2]))
    return TY_INVALID("boxes must be [images, n, 4] and scores [images, classes, n], not %s and %s",
                      TY_SHOW(boxes), TY_SHOW(scores));
  for (int i = 0; i < call->n_in; i++)
    TY_TRY(ty_check_operand(call, i, i == 2 ? TY_I64 : TY_F32, i < 2 ? 3 : 0));
  return ty_result(call, ty_dense_type(TY_I64, 2, (int64_t[]){TY_UNKNOWN, 3}));
}

static ty_value *build_nms(ty_builder *b, const ty_args *args) {
  ty_value *const *in = args->in;
  return EMIT_WITH(TY_OP_nms,
                   (ty_cast(b, in[0], TY_F32), ty_cast(b, in[1], TY_F32), ty_size_given(b, in[2]),
                    ty_cast(b, in[3], TY_F32), ty_cast(b, in[4], TY_F32)),
                   args->attrs);
}

// clang-format off
ty_op_def ty_box_ops[] = {
  {TY_OP_nms, "Non-maximum suppression, in `f32`. `boxes` is `[images, count, 4]`, with two opposite corners each, and "
   "`scores` is `[images, classes, count]`. For each image and class it keeps up to `n` boxes whose score is above `least`, "
   "best first, and skips a box whose intersection over union with a kept one is above `iou`. It gives a row of "
   "image, class and box for each.",
   {TENSOR("boxes"), TENSOR("scores"), TENSOR("n"), TENSOR("iou"), TENSOR("least"), BASE_OPTION}, TY_NO_METHOD, build_nms, infer_nms,
   .example = "local boxes = ty.tensor { { { 0, 0, 2, 2 }, { 0, 0, 2, 3 }, { 5, 5, 6, 6 } } }\n"
   "ty.nms(boxes, ty.tensor { { { 0.8, 0.9, 0.3 } } }, 10, 0.5, 0)"},
  {0},
};
// clang-format on
