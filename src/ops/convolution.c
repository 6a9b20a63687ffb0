// Convolutions. An image, a weight and an output are tied by one sum of products, and there is a
// primitive that gives each from the other two. So the three are each other's gradients.
#include "src/ops/table.h"
#include "src/ops/window.h"

static ty_status check_groups(const ty_type *weight, int64_t groups) {
  if (groups < 1 || groups > INT32_MAX)
    return TY_INVALID("groups must be from 1 to %d, not %" PRId64, INT32_MAX, groups);
  if (weight->shape[0] < 0 || weight->shape[0] % groups == 0) return TY_OK;
  return TY_INVALID("the first axis of the weight %s does not divide into %" PRId64 " groups",
                    TY_SHOW(weight), groups);
}

// The channels of the image that goes with a weight.
static int64_t channels_of(const ty_type *weight, int64_t groups) {
  int64_t channels = weight->shape[1];
  if (channels < 0) return groups == 1 ? channels : TY_UNKNOWN;
  return __builtin_mul_overflow(channels, groups, &channels) ? INT64_MAX : channels;
}

// `x` may lack the axis of the batch.
static ty_status check_channels(const ty_type *x, const ty_type *weight, int64_t groups,
                                bool transposed) {
  TY_TRY(check_groups(weight, groups));
  int64_t have = x->shape[x->rank - weight->rank + 1],
          wanted = transposed ? weight->shape[0] : channels_of(weight, groups);
  if (ty_sizes_agree(have, wanted)) return TY_OK;
  return ty_hint(TY_INVALID("%s has %" PRId64 " channels, but the weight %s needs %" PRId64,
                            TY_SHOW(x), have, TY_SHOW(weight), wanted),
                 "channels come after the batch, and the weight is [%s / groups, ...]",
                 transposed ? "in, out" : "out, in");
}

static ty_status check_operands(const ty_call *call) {
  const ty_type *a = &call->in[0]->type, *b = &call->in[1]->type;
  if (a->rank != b->rank || a->dtype != b->dtype)
    return TY_INVALID("%s and %s must have one number of axes and one dtype", TY_SHOW(a),
                      TY_SHOW(b));
  return ty_check_window_lists(call, TY_OP_convolve, a->rank - 2);
}

static ty_status find_output(const ty_call *call, const ty_type *image, const ty_type *weight,
                             ty_type *output) {
  TY_TRY(check_channels(image, weight, TY_ATTR(call, convolve, groups).i, false));
  *output = ty_dense_type(image->dtype, image->rank, image->shape);
  output->shape[1] = weight->shape[0];
  ty_window window = ty_convolution_window(call, image, weight, NULL);
  return ty_count_positions(&window, false, output);
}

static ty_status check_output(const ty_call *call, const ty_type *image, const ty_type *weight,
                              const ty_type *output) {
  ty_type wanted;
  TY_TRY(find_output(call, image, weight, &wanted));
  if (ty_shapes_agree(&wanted, output)) return TY_OK;
  return TY_INVALID("the image %s and the weight %s go with %s, not %s", TY_SHOW(image),
                    TY_SHOW(weight), TY_SHOW(&wanted), TY_SHOW(output));
}

static ty_status infer_output(ty_call *call) {
  TY_TRY(check_operands(call));
  return find_output(call, &call->in[0]->type, &call->in[1]->type, &call->out[0]->type);
}

static ty_status infer_image(ty_call *call) {
  const ty_type *output = &call->in[0]->type, *weight = &call->in[1]->type;
  int64_t groups = TY_ATTR(call, convolve, groups).i;
  TY_TRY(check_operands(call));
  TY_TRY(check_channels(output, weight, groups, true));
  ty_type image = *output;
  image.shape[1] = channels_of(weight, groups);
  TY_TRY(ty_infer_last_sizes(call, 2, image.rank - 2, &image));
  TY_TRY(check_output(call, &image, weight, output));
  return ty_result(call, image);
}

static ty_status infer_weight(ty_call *call) {
  const ty_type *image = &call->in[0]->type, *output = &call->in[1]->type;
  TY_TRY(check_operands(call));
  int64_t groups = TY_ATTR(call, convolve, groups).i, channels = image->shape[1];
  ty_type weight = *image;
  weight.shape[0] = output->shape[1];
  weight.shape[1] = groups <= 1 ? channels : channels < 0 ? TY_UNKNOWN : channels / groups;
  TY_TRY(ty_infer_last_sizes(call, 2, weight.rank - 2, &weight));
  TY_TRY(check_output(call, image, &weight, output));
  return ty_result(call, weight);
}

static ty_status check_gate(const ty_call *call) {
  const ty_type *image = &call->in[0]->type, *gate = &call->in[2]->type;
  ty_type wanted = ty_gate_type(image), same = call->out[0]->type;
  same.shape[same.rank - 1] = image->shape[image->rank - 1];
  bool is_pointwise = ty_size_product(&call->in[1]->type, 2, image->rank) == 1;
  for (int axis = 0; axis < image->rank - 2; axis++)
    is_pointwise &= TY_ATTR(call, convolve, stride).ints.at[axis] == 1;
  if (is_pointwise && ty_shapes_agree(&same, image) && ty_types_agree(gate, &wanted)) return TY_OK;
  return TY_INVALID("a gate needs a pointwise convolution, and must be %s, not %s",
                    TY_SHOW(&wanted), TY_SHOW(gate));
}

// Uneven padding is inferred as a part of the image, as the script has it.
static ty_status infer_convolve_last(ty_call *call) {
  ty_tensor image = {call->in[0]->type};
  TY_TRY(ty_check_window_lists(call, TY_OP_convolve_last, image.type.rank - 2));
  ty_attrs_convolve_last attrs;
  memcpy(&attrs, call->attrs, sizeof attrs);
  int64_t even[TY_MOST_WINDOW_AXES];
  for (int axis = 0; axis < image.type.rank - 2; axis++) {
    int64_t before = attrs.padding.ints.at[axis], after = attrs.padding_after.ints.at[axis];
    int64_t *size = &image.type.shape[1 + axis];
    even[axis] = TY_MIN(before, after);
    if (before != after) *size = *size < 0 ? TY_UNKNOWN : *size + before + after - 2 * even[axis];
  }
  attrs.padding.ints.at = even;
  ty_call plain = {(ty_tensor *[]){&image, call->in[1]}, call->out, 2, 1, (ty_attr *)&attrs};
  TY_TRY(ty_infer_channels_last(&plain, TY_OP_convolve_last));
  return call->n_in > 2 ? check_gate(call) : TY_OK;
}

TY_DEFINE_INFER_LAST(convolve_to_image_last)
TY_DEFINE_INFER_LAST(convolve_to_weight_last)

// Gives an image or a weight that ends in these sizes.
static ty_value *convolve_to_shape(ty_builder *b, ty_op_id id, ty_value *x, ty_value *y,
                                   ty_sizes sizes, const ty_attr *attrs) {
  ty_args args = {ty_op_def_of(id), (ty_value *[]){x, y}, 2, attrs};
  return ty_emit_with_sizes(b, &args, sizes);
}

static ty_value *convolve_to(ty_builder *b, ty_op_id id, ty_value *x, ty_value *y, ty_value *like,
                             const ty_attr *attrs) {
  return convolve_to_shape(b, id, x, y, ty_last_sizes(b, like, ty_rank_of(like) - 2), attrs);
}

static void grad_output(ty_builder *b, const ty_grad *g) {
  DX(0, convolve_to(b, TY_OP_convolve_to_image, g->dy, g->in[1], g->in[0], g->attrs));
  DX(1, convolve_to(b, TY_OP_convolve_to_weight, g->in[0], g->dy, g->in[1], g->attrs));
}

static void grad_image(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_convolve, (g->dy, g->in[1]), g->attrs));
  DX(1, convolve_to(b, TY_OP_convolve_to_weight, g->dy, g->in[0], g->in[1], g->attrs));
}

static void grad_weight(ty_builder *b, const ty_grad *g) {
  DX(0, convolve_to(b, TY_OP_convolve_to_image, g->in[1], g->dy, g->in[0], g->attrs));
  DX(1, EMIT_WITH(TY_OP_convolve, (g->in[0], g->dy), g->attrs));
}

// `count` is the number of axes of the window.
static ty_status check_call(const ty_args *args, int count, bool transposed) {
  const ty_type *x = ty_type_of(args->in[0]), *weight = ty_type_of(args->in[1]);
  int64_t groups = TY_ATTR(args, convolve, groups).i;
  TY_TRY(ty_check_images(x, count));
  if (weight->rank != count + 2)
    return TY_INVALID("the weight must be [%s / groups, %s], not %s",
                      transposed ? "in, out" : "out, in", ty_window_axis_names(count),
                      TY_SHOW(weight));
  TY_TRY(check_channels(x, weight, groups, transposed));
  ty_type bias = {.rank = 1,
                  .shape = {transposed ? channels_of(weight, groups) : weight->shape[0]}};
  if (!args->in[2] || ty_shapes_agree(&bias, ty_type_of(args->in[2]))) return TY_OK;
  return TY_INVALID("the bias %s must have one element for each output channel of the weight %s",
                    TY_SHOW(ty_type_of(args->in[2])), TY_SHOW(weight));
}

// From the first to the last of the elements of an axis, when they are `step` apart.
static ty_value *spread_out(ty_builder *b, ty_value *x, int axis, int64_t step) {
  ty_value *gaps = ty_size_add(b, ty_size(b, x, axis), INT(-1));
  if (!gaps || !gaps->weak) return MUL(gaps, INT(step));
  int64_t distance;
  if (!__builtin_mul_overflow(gaps->number.i, step, &distance) && distance < INT64_MAX / 4)
    return INT(distance);
  return ty_builder_fail(b, ty_fail(TY_RESOURCE_EXHAUSTED, "the size of the result overflows"));
}

static ty_value *convolve_back(ty_builder *b, ty_value *x, ty_value *weight, const ty_args *args) {
  ty_sizes sizes = {0};
  for (int axis = 0; axis < ty_rank_of(x) - 2 && !b->status; axis++) {
    int64_t stride = TY_ATTR(args, conv_transpose1d, stride).ints.at[axis];
    int64_t padding = TY_ATTR(args, conv_transpose1d, padding).ints.at[axis];
    int64_t dilation = TY_ATTR(args, conv_transpose1d, dilation).ints.at[axis];
    int64_t extra = TY_ATTR(args, conv_transpose1d, output_padding).ints.at[axis];
    if (!ty_type_of(x)->shape[2 + axis])
      return TY_REFUSE(b, "the images of %s are empty", TY_SHOW(ty_type_of(x)));
    if (extra && extra >= stride)
      return TY_REFUSE(b, "output_padding must be less than the stride %" PRId64 ", not %" PRId64,
                       stride, extra);
    ty_value *last_position = spread_out(b, x, 2 + axis, stride);
    ty_value *last = ty_size_add(b, last_position, spread_out(b, weight, 2 + axis, dilation));
    sizes.at[sizes.count++] = ty_size_add(b, last, INT(1 + extra - 2 * padding));
  }
  return convolve_to_shape(b, TY_OP_convolve_to_image, x, weight, sizes, args->attrs);
}

// Adds to a primitive the checks, the dtype, an absent batch and the bias.
static ty_value *build_either(ty_builder *b, const ty_args *args, bool transposed) {
  int count = (int)TY_ATTR(args, convolve, stride).ints.count;
  ty_dtype dtype;
  ty_builder_fail(b, check_call(args, count, transposed));
  if (!ty_common_dtype(b, args->in, 3, &dtype)) return NULL;
  if (!ty_is_float(dtype)) dtype = TY_F32;
  bool batched = ty_rank_of(args->in[0]) == count + 2;
  ty_value *x = ty_cast(b, batched ? args->in[0] : ty_unsqueeze(b, args->in[0], 0), dtype);
  ty_value *weight = ty_cast(b, args->in[1], dtype);
  ty_value *y = transposed ? convolve_back(b, x, weight, args)
                           : EMIT_WITH(TY_OP_convolve, (x, weight), args->attrs);
  if (args->in[2]) {
    ty_sizes by_channel = {count + 1, {ty_size(b, y, 1), INT(1), INT(1), INT(1)}};
    y = ADD(y, ty_reshape(b, args->in[2], by_channel));
  }
  return batched ? y : ty_squeeze(b, y, 0);
}

static ty_value *build_conv(ty_builder *b, const ty_args *args) {
  return build_either(b, args, false);
}

static ty_value *build_conv_transpose(ty_builder *b, const ty_args *args) {
  return build_either(b, args, true);
}

#define OPTIONS(count)                                                                             \
  PER_AXIS("stride", OPTION, count, 1), PER_AXIS("padding", OPTION, count, 0),                     \
      PER_AXIS("dilation", OPTION, count, 1), OPTION("groups", INT, 1)
#define CONV(count) TENSOR("x"), TENSOR("weight"), OPTIONAL("bias", TENSOR, 0), OPTIONS(count)
#define CONV_TRANSPOSE(count) CONV(count), PER_AXIS("output_padding", OPTION, count, 0)
#define SIZES PARAM("sizes", TENSORS)

static double output_flops(const ty_call *call) {
  return 2 * ty_elements(call->out[0]) * ty_elements_of_row(call->in[1]);
}
static double image_flops(const ty_call *call) {
  return 2 * ty_elements(call->in[0]) * ty_elements_of_row(call->in[1]);
}
static double weight_flops(const ty_call *call) {
  return 2 * ty_elements(call->in[1]) * ty_elements_of_row(call->out[0]);
}

// clang-format off
ty_op_def ty_convolution_ops[] = {
  {TY_OP_conv1d, "Slides a weight `[out, in / groups, taps]` along `[batch, in, length]`. The batch may be absent.",
   {CONV(1)}, .build = build_conv,
   .example = "ty.conv1d(ty.ones { 1, 2, 8 }, ty.ones { 4, 2, 3 }, nil, { padding = 1 })"},
  {TY_OP_conv2d, "Slides a weight `[out, in / groups, height, width]` over `[batch, in, height, width]`. The batch may be "
   "absent. Stride, padding and dilation are each a number or a pair.",
   {CONV(2)}, .build = build_conv,
   .example = WITH_IMAGES "ty.conv2d(images, ty.randn { 4, 3, 3, 3 }, nil, { stride = 2, padding = 1 })"},
  {TY_OP_conv3d, "Slides a weight `[out, in / groups, depth, height, width]` through `[batch, in, depth, height, width]`. "
   "The batch may be absent. Stride, padding and dilation are each a number or a list of three.",
   {CONV(3)}, .build = build_conv,
   .example = "ty.conv3d(ty.ones { 1, 2, 3, 4, 4 }, ty.ones { 1, 2, 3, 3, 3 })"},
  {TY_OP_conv_transpose1d, "The transpose of `conv1d`, with a weight `[in, out / groups, taps]`. "
   "`output_padding`, which is less than the stride, adds to the size of the result.",
   {CONV_TRANSPOSE(1)}, .build = build_conv_transpose,
   .example = "ty.conv_transpose1d(ty.ones { 1, 2, 3 }, ty.ones { 2, 1, 2 }, nil, { stride = 2 })"},
  {TY_OP_conv_transpose2d, "The transpose of `conv2d`, with a weight `[in, out / groups, height, width]`. "
   "`output_padding`, which is less than the stride, adds to the size of the result.",
   {CONV_TRANSPOSE(2)}, .build = build_conv_transpose,
   .example = WITH_IMAGES "ty.conv_transpose2d(images, ty.randn { 3, 4, 2, 2 }, nil, { stride = 2 })"},
  {TY_OP_conv_transpose3d, "The transpose of `conv3d`, with a weight `[in, out / groups, depth, height, width]`. "
   "`output_padding`, which is less than the stride, adds to the size of the result.",
   {CONV_TRANSPOSE(3)}, .build = build_conv_transpose,
   .example = "ty.conv_transpose3d(ty.ones { 1, 2, 1, 2, 2 }, ty.ones { 2, 1, 2, 2, 2 })"},
  {TY_OP_convolve, "The convolution of a batch along one, two or three axes, without a bias.",
   {TENSOR("image"), TENSOR("weight"), OPTIONS(1)}, TY_PRIVATE, NULL, infer_output, .grad = grad_output,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .fusion = TY_FUSED_IMAGE, .flops = output_flops},
  {TY_OP_convolve_to_image, "The gradient of `convolve` with respect to its image, whose last sizes are given.",
   {TENSOR("output"), TENSOR("weight"), SIZES, OPTIONS(1)}, TY_PRIVATE, NULL, infer_image, .grad = grad_image,
   .engine = ty_offered, .sizes = TY_FROM_OPERAND(2), .flops = image_flops},
  {TY_OP_convolve_to_weight, "The gradient of `convolve` with respect to its weight, whose last sizes are given.",
   {TENSOR("image"), TENSOR("output"), SIZES, OPTIONS(1)}, TY_PRIVATE, NULL, infer_weight, .grad = grad_weight,
   .flops = weight_flops},
  {TY_OP_convolve_last, "`convolve` for images whose channels are last. Lowering makes it. A pointwise one may "
   "multiply the image by a gate first.",
   {TENSOR("image"), TENSOR("weight"), OPTIONAL("gate", TENSOR, 0), OPTIONS(1), PER_AXIS("padding_after", OPTION, 1, 0)},
   TY_PRIVATE, NULL, infer_convolve_last,
   .may_fail = ty_fails_by_shapes, .fusion = TY_FUSED_MATRIX, .flops = output_flops},
  {TY_OP_convolve_to_image_last, "`convolve_to_image` for images whose channels are last. Lowering makes it.",
   {TENSOR("output"), TENSOR("weight"), SIZES, OPTIONS(1)}, TY_PRIVATE, NULL, infer_convolve_to_image_last,
   .may_fail = ty_fails_by_shapes, .sizes = TY_FROM_OPERAND(2), .fusion = TY_FUSED_MATRIX, .flops = image_flops},
  {TY_OP_convolve_to_weight_last, "`convolve_to_weight` for images whose channels are last. Lowering makes it.",
   {TENSOR("image"), TENSOR("output"), SIZES, OPTIONS(1)}, TY_PRIVATE, NULL, infer_convolve_to_weight_last,
   .sizes = TY_FROM_OPERAND(2), .flops = weight_flops},
  {0},
};
// clang-format on
