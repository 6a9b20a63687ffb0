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
  if (a->rank == 4 && b->rank == 4 && a->dtype == b->dtype) return TY_OK;
  return TY_INVALID("%s and %s must have 4 axes and one dtype", TY_SHOW(a), TY_SHOW(b));
}

static ty_status find_output(const ty_attr *attrs, const ty_type *image, const ty_type *weight,
                             ty_type *output) {
  TY_TRY(check_channels(image, weight, attrs[TY_CONV_GROUPS].i, false));
  *output = ty_dense_type(image->dtype, 4, (int64_t[]){image->shape[0], weight->shape[0], 0, 0});
  for (int axis = 0; axis < 2; axis++) {
    ty_window window = ty_conv_window(attrs, image, weight, axis);
    TY_TRY(ty_count_places(&window, false));
    output->shape[2 + axis] = window.places;
  }
  return TY_OK;
}

static ty_status check_output(const ty_attr *attrs, const ty_type *image, const ty_type *weight,
                              const ty_type *output) {
  ty_type wanted;
  TY_TRY(find_output(attrs, image, weight, &wanted));
  if (ty_shapes_agree(&wanted, output)) return TY_OK;
  return TY_INVALID("the image %s and the weight %s go with %s, not %s", TY_SHOW(image),
                    TY_SHOW(weight), TY_SHOW(&wanted), TY_SHOW(output));
}

static ty_status infer_output(ty_call *call) {
  TY_TRY(check_operands(call));
  return find_output(call->attrs, &call->in[0]->type, &call->in[1]->type, &call->out[0]->type);
}

static ty_status infer_image(ty_call *call) {
  const ty_type *output = &call->in[0]->type, *weight = &call->in[1]->type;
  int64_t groups = call->attrs[TY_CONV_GROUPS].i;
  TY_TRY(check_operands(call));
  TY_TRY(check_channels(output, weight, groups, true));
  ty_type image = *output;
  image.shape[1] = channels_of(weight, groups);
  TY_TRY(ty_infer_plane(call, &image));
  TY_TRY(check_output(call->attrs, &image, weight, output));
  return ty_result(call, image);
}

static ty_status infer_weight(ty_call *call) {
  const ty_type *image = &call->in[0]->type, *output = &call->in[1]->type;
  int64_t groups = call->attrs[TY_CONV_GROUPS].i, channels = image->shape[1];
  TY_TRY(check_operands(call));
  ty_type weight = *image;
  weight.shape[0] = output->shape[1];
  weight.shape[1] = groups <= 1 ? channels : channels < 0 ? TY_UNKNOWN : channels / groups;
  TY_TRY(ty_infer_plane(call, &weight));
  TY_TRY(check_output(call->attrs, image, &weight, output));
  return ty_result(call, weight);
}

// Strides lose the height and the width of an image or a weight, so they are taken from `like`.
static ty_value *convolve_to(ty_builder *b, ty_op_id id, ty_value *x, ty_value *y, ty_value *like,
                             const ty_attr *attrs) {
  ty_value *height = ty_size(b, like, 2), *width = ty_size(b, like, 3);
  return EMIT_WITH(id, (x, y, height, width), attrs);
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

// In the user's own shapes, which those of the primitives are not.
static ty_status check_call(const ty_args *args, int rank, bool transposed) {
  const ty_type *x = ty_type_of(args->in[0]), *weight = ty_type_of(args->in[1]);
  const char *plane = rank == 3 ? "length" : "height, width";
  int64_t groups = args->attrs[TY_CONV_GROUPS].i;
  if (x->rank != rank && x->rank != rank - 1)
    return TY_INVALID("x must be [batch, channels, %s], with or without the batch, not %s", plane,
                      TY_SHOW(x));
  if (weight->rank != rank)
    return TY_INVALID("the weight must be [%s / groups, %s], not %s",
                      transposed ? "in, out" : "out, in", plane, TY_SHOW(weight));
  TY_TRY(check_channels(x, weight, groups, transposed));
  ty_type bias = {.rank = 1,
                  .shape = {transposed ? channels_of(weight, groups) : weight->shape[0]}};
  if (!args->in[2] || ty_shapes_agree(&bias, ty_type_of(args->in[2]))) return TY_OK;
  return TY_INVALID("the bias %s must have one element for each output channel of the weight %s",
                    TY_SHOW(ty_type_of(args->in[2])), TY_SHOW(weight));
}

typedef ty_value *convolver(ty_builder *b, ty_value *x, ty_value *weight, const ty_attr *attrs);

// What the three functions share: checks, the dtype, an absent batch and the bias.
static ty_value *build_with(ty_builder *b, const ty_args *args, int rank, bool transposed,
                            convolver *convolve) {
  ty_dtype dtype;
  ty_builder_fail(b, check_call(args, rank, transposed));
  if (!ty_common_dtype(b, args->in, 3, &dtype)) return NULL;
  if (!ty_is_float(dtype)) dtype = TY_F32;
  bool batched = ty_rank_of(args->in[0]) == rank;
  ty_value *x = ty_cast(b, batched ? args->in[0] : ty_unsqueeze(b, args->in[0], 0), dtype);
  ty_value *y = convolve(b, x, ty_cast(b, args->in[1], dtype), args->attrs);
  if (args->in[2]) {
    ty_sizes column = {rank - 1, {ty_size(b, y, 1), INT(1), INT(1)}};
    y = ADD(y, ty_reshape(b, args->in[2], column));
  }
  return batched ? y : ty_squeeze(b, y, 0);
}

static ty_value *convolve_plane(ty_builder *b, ty_value *x, ty_value *weight,
                                const ty_attr *attrs) {
  return EMIT_WITH(TY_OP_convolve, (x, weight), attrs);
}

// A sequence is an image of one row.
static ty_value *convolve_row(ty_builder *b, ty_value *x, ty_value *weight, const ty_attr *attrs) {
  static const char *const names[] = {"stride", "padding", "dilation"};
  ty_attr pairs[4];
  memcpy(pairs, attrs, sizeof pairs);
  for (int i = 0; i < TY_CONV_GROUPS; i++) {
    int least = i != TY_CONV_PADDING;
    if (attrs[i].i < least || attrs[i].i > INT32_MAX)
      return TY_REFUSE(b, "%s must be from %d to %d, not %" PRId64, names[i], least, INT32_MAX,
                       attrs[i].i);
    pairs[i].i = TY_PAIR(least, attrs[i].i);
  }
  x = ty_unsqueeze(b, x, 2);
  return ty_squeeze(b, convolve_plane(b, x, ty_unsqueeze(b, weight, 2), pairs), 2);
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

static ty_value *convolve_back(ty_builder *b, ty_value *x, ty_value *weight, const ty_attr *attrs) {
  ty_value *sizes[2];
  for (int axis = 0; axis < 2 && !b->status; axis++) {
    ty_window w = ty_conv_window(attrs, ty_type_of(x), ty_type_of(weight), axis);
    int64_t extra = ty_pair_at(attrs[TY_CONV_GROUPS + 1], axis);
    if (!w.size) return TY_REFUSE(b, "the images of %s are empty", TY_SHOW(ty_type_of(x)));
    if (extra && extra >= w.stride)
      return TY_REFUSE(b, "output_padding must be less than the stride %" PRId64 ", not %" PRId64,
                       w.stride, extra);
    ty_value *last_place = spread_out(b, x, 2 + axis, w.stride);
    ty_value *last = ty_size_add(b, last_place, spread_out(b, weight, 2 + axis, w.dilation));
    sizes[axis] = ty_size_add(b, last, INT(1 + extra - 2 * w.padding));
  }
  if (b->status) return NULL;
  return EMIT_WITH(TY_OP_convolve_to_image, (x, weight, sizes[0], sizes[1]), attrs);
}

static ty_value *build_conv1d(ty_builder *b, const ty_args *args) {
  return build_with(b, args, 3, false, convolve_row);
}
static ty_value *build_conv2d(ty_builder *b, const ty_args *args) {
  return build_with(b, args, 4, false, convolve_plane);
}
static ty_value *build_conv_transpose2d(ty_builder *b, const ty_args *args) {
  return build_with(b, args, 4, true, convolve_back);
}

#define OPERANDS TENSOR("x"), TENSOR("weight"), OPTIONAL("bias", TENSOR, 0)
#define PLANE TENSOR("height"), TENSOR("width")
#define OPTIONS                                                                                    \
  PAIR_OPTION("stride", 1), PAIR_OPTION("padding", 0), PAIR_OPTION("dilation", 1),                 \
      OPTION("groups", INT, 1)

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
   {OPERANDS, OPTION("stride", INT, 1), OPTION("padding", INT, 0), OPTION("dilation", INT, 1), OPTION("groups", INT, 1)},
   .build = build_conv1d, .example = "ty.conv1d(ty.ones { 1, 2, 8 }, ty.ones { 4, 2, 3 }, nil, { padding = 1 })"},
  {TY_OP_conv2d, "Slides a weight `[out, in / groups, height, width]` over `[batch, in, height, width]`. The batch may be "
   "absent. Stride, padding and dilation are each a number or a pair.",
   {OPERANDS, OPTIONS}, .build = build_conv2d,
   .example = WITH_IMAGES "ty.conv2d(images, ty.randn { 4, 3, 3, 3 }, nil, { stride = 2, padding = 1 })"},
  {TY_OP_conv_transpose2d, "The transpose of `conv2d`, with a weight `[in, out / groups, height, width]`. "
   "`output_padding`, which is less than the stride, adds to the size of the result.",
   {OPERANDS, OPTIONS, PAIR_OPTION("output_padding", 0)}, .build = build_conv_transpose2d,
   .example = WITH_IMAGES "ty.conv_transpose2d(images, ty.randn { 3, 4, 2, 2 }, nil, { stride = 2 })"},
  {TY_OP_convolve, "`conv2d` of a batch, without a bias.",
   {TENSOR("image"), TENSOR("weight"), OPTIONS}, TY_PRIVATE, NULL, infer_output, .grad = grad_output,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .fusion = TY_FUSED_IMAGE, .flops = output_flops},
  {TY_OP_convolve_to_image, "The gradient of `convolve` by its image.",
   {TENSOR("output"), TENSOR("weight"), PLANE, OPTIONS}, TY_PRIVATE, NULL, infer_image, .grad = grad_image,
   .engine = ty_offered, .sizes = TY_FROM_OPERAND(2), .flops = image_flops},
  {TY_OP_convolve_to_weight, "The gradient of `convolve` by its weight.",
   {TENSOR("image"), TENSOR("output"), PLANE, OPTIONS}, TY_PRIVATE, NULL, infer_weight, .grad = grad_weight,
   .flops = weight_flops},
  {0},
};
// clang-format on
