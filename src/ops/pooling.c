// Pooling: the largest element or the mean of each window of an image, and their gradients.

#include "src/ops/table.h"
#include "src/ops/window.h"

// Every window must hold an element of the image: padding has no largest element and no mean.
static ty_status check_reach(ty_window_axis w, const ty_type *image) {
  if (!w.size) return TY_INVALID("the images of %s are empty", TY_SHOW(image));
  if (w.padding > w.taps / 2)
    return TY_INVALID("padding must be at most half of the size %" PRId64 ", not %" PRId64, w.taps,
                      w.padding);
  if (w.padding && w.size > 0 && w.dilation > w.size)
    return TY_INVALID("with padding, a dilation of %" PRId64 " can step over all of %s", w.dilation,
                      TY_SHOW(image));
  return TY_OK;
}

static int axes_of(const ty_attr *attrs) {
  return (int)((const ty_attrs_max_pool *)attrs)->size.ints.count;
}

static ty_status check_operand(const ty_call *call, ty_op_id pool, const ty_type *x) {
  TY_TRY(ty_check_window_lists(call, pool, axes_of(call->attrs)));
  return ty_check_images(x, axes_of(call->attrs));
}

// `pool` is `max_pool` or `avg_pool`, whichever the call has the attributes of.
static ty_status find_pooled(const ty_call *call, ty_op_id pool, const ty_type *image,
                             ty_type *pooled) {
  TY_TRY(check_operand(call, pool, image));
  ty_window window = ty_pool_window(call, pool, image, NULL);
  *pooled = *image;
  TY_TRY(ty_count_positions(&window, TY_ATTR(call, max_pool, ceil_mode).i, pooled));
  for (int axis = 0; axis < window.count; axis++)
    TY_TRY(check_reach(*ty_window_at(&window, axis), image));
  return TY_OK;
}

static ty_status infer_max_pool(ty_call *call) {
  return find_pooled(call, TY_OP_max_pool, &call->in[0]->type, &call->out[0]->type);
}

static ty_status infer_argmax_pool(ty_call *call) {
  TY_TRY(infer_max_pool(call));
  call->out[0]->type.dtype = TY_I64;
  return TY_OK;
}

static ty_status infer_max_unpool(ty_call *call) {
  const ty_type *pooled = &call->in[0]->type, *image = &call->in[1]->type;
  ty_type wanted;
  TY_TRY(find_pooled(call, TY_OP_max_pool, image, &wanted));
  if (ty_types_agree(&wanted, pooled)) return ty_result(call, *image);
  return TY_INVALID("the image %s pools to %s, not %s", TY_SHOW(image), TY_SHOW(&wanted),
                    TY_SHOW(pooled));
}

static ty_status infer_avg_pool(ty_call *call) {
  return find_pooled(call, TY_OP_avg_pool, &call->in[0]->type, &call->out[0]->type);
}

static ty_status infer_avg_unpool(ty_call *call) {
  const ty_type *pooled = &call->in[0]->type;
  ty_type image = *pooled, wanted;
  TY_TRY(check_operand(call, TY_OP_avg_pool, pooled));
  TY_TRY(ty_infer_last_sizes(call, 1, axes_of(call->attrs), &image));
  TY_TRY(find_pooled(call, TY_OP_avg_pool, &image, &wanted));
  if (!ty_shapes_agree(&wanted, pooled))
    return TY_INVALID("pooling %s gives %s, not %s", TY_SHOW(&image), TY_SHOW(&wanted),
                      TY_SHOW(pooled));
  return ty_result(call, image);
}

TY_DEFINE_INFER_LAST(max_pool_last)
TY_DEFINE_INFER_LAST(max_unpool_last)
TY_DEFINE_INFER_LAST(avg_pool_last)
TY_DEFINE_INFER_LAST(avg_unpool_last)

// The two poolings have the same attributes but for the last.
static ty_value *build_pool(ty_builder *b, ty_op_id pool, const ty_args *args) {
  ty_attrs_max_pool attrs;
  memcpy(&attrs, args->attrs, sizeof attrs);
  if (attrs.stride.ints.at[0] < 0) attrs.stride = attrs.size;
  return EMIT_WITH(pool, (ty_to_float(b, args->in[0])), (ty_attr *)&attrs);
}

static ty_value *build_max_pool(ty_builder *b, const ty_args *args) {
  return build_pool(b, TY_OP_max_pool, args);
}

static ty_value *build_avg_pool(ty_builder *b, const ty_args *args) {
  return build_pool(b, TY_OP_avg_pool, args);
}

// The winners are found again, so that a program without gradients never stores them.
static void grad_max_pool(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_max_unpool, (g->dy, g->in[0]), g->attrs));
}

static void grad_max_unpool(ty_builder *b, const ty_grad *g) {
  if (!WANTS_DX(0)) return;
  ty_value *x = g->in[1];
  int first = ty_rank_of(x) - axes_of(g->attrs), last = ty_rank_of(x) - 1;
  ty_value *winners = EMIT_WITH(TY_OP_argmax_pool, (x), g->attrs);
  winners = APPLY(flatten, (winners), .from.i = first, .to.i = last);
  ty_value *flat = APPLY(flatten, (g->dy), .from.i = first, .to.i = last);
  ty_value *picked = APPLY(gather, (flat, winners), .axis.i = first, .base.i = 0);
  DX(0, ty_reshape(b, picked, ty_sizes_of(b, g->in[0])));
}

static void grad_avg_pool(ty_builder *b, const ty_grad *g) {
  ty_args args = {ty_op_def_of(TY_OP_avg_unpool), &g->dy, 1, g->attrs};
  DX(0, ty_emit_with_sizes(b, &args, ty_last_sizes(b, g->in[0], axes_of(g->attrs))));
}

static void grad_avg_unpool(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_avg_pool, (g->dy), g->attrs));
}

// Adaptive pooling cuts an axis of `size` elements into `count` windows. Window `i` reaches from
// floor(i * size / count) up to ceil((i + 1) * size / count). This pools the first axis, so that
// all it moves and compares is whole rows.
static ty_value *adapt_first_axis(ty_builder *b, ty_op_id pool, ty_value *x, int64_t count) {
  ty_value *size = ty_size(b, x, 0);
  if (!size) return NULL;
  ty_value *longest = size->weak ? INT((size->number.i + 2 * count - 2) / count)
                                 : OP2(idiv, ADD(size, INT(2 * count - 2)), INT(count));
  ty_value *starts = MUL(ty_unsqueeze(b, EMIT(iota, (INT(count)), {0}), 1), size);
  ty_value *begins = OP2(idiv, starts, INT(count));
  ty_value *ends = OP2(idiv, ADD(ADD(starts, size), INT(count - 1)), INT(count));
  // [count, longest]. A shorter window repeats its last element.
  ty_value *indices = ADD(begins, EMIT(iota, (longest), {0}));
  ty_value *inside = OP2(minimum, indices, SUB(ends, INT(1)));
  ty_value *windows = APPLY(take, (x, inside), .axis.i = 0, .base.i = 0);
  if (pool == TY_OP_max_pool) {
    // The first of equals gets the whole gradient, as in `max_pool`.
    ty_value *winners = APPLY(argmax, (windows), .axis.i = 1, .keepdims.i = true);
    return ty_squeeze(b, APPLY(gather, (windows, winners), .axis.i = 1), 1);
  }
  ty_value *is_own = OP2(lt, indices, ends);
  ty_value *lengths = ty_squeeze(b, ty_cast(b, SUB(ends, begins), ty_dtype_of(x)), 1);
  for (int axis = 1; axis < ty_rank_of(x); axis++) {
    is_own = ty_unsqueeze(b, is_own, 2);
    lengths = ty_unsqueeze(b, lengths, 1);
  }
  return DIV(ty_reduce(b, TY_OP_sum, WHERE(is_own, windows, INT(0)), 1 << 1, false), lengths);
}

// Along the axes that are known to divide evenly, it is ordinary pooling.
static ty_value *build_adaptive(ty_builder *b, ty_op_id pool, const ty_args *args) {
  static const int64_t zeros[TY_MOST_WINDOW_AXES], ones[] = {1, 1, 1};
  const ty_type *type = ty_type_of(args->in[0]);
  ty_ints counts = TY_ATTR(args, adaptive_max_pool1d, size).ints;
  ty_builder_fail(b, ty_check_images(type, (int)counts.count));
  int first = type->rank - (int)counts.count;
  int64_t taps[TY_MOST_WINDOW_AXES], whole_axes = 0;
  for (int i = 0; i < counts.count && !b->status; i++) {
    int64_t size = type->shape[first + i], count = counts.at[i];
    if (!size) return TY_REFUSE(b, "the images of %s are empty", TY_SHOW(type));
    if (!count) return TY_REFUSE(b, "size must be at least 1, not 0");
    if (count == 1 && pool == TY_OP_avg_pool) whole_axes |= 1 << (first + i);
    bool is_even = size > 0 && size <= INT32_MAX && size % count == 0;
    taps[i] = is_even && !(whole_axes >> (first + i) & 1) ? size / count : 1;
  }
  if (b->status) return NULL;
  ty_value *x = ty_to_float(b, args->in[0]);
  if (whole_axes) x = ty_reduce(b, TY_OP_mean, x, whole_axes, true);
  for (int i = (int)counts.count - 1; i >= 0 && !b->status; i--) {
    if (taps[i] > 1 || ty_type_of(x)->shape[first + i] == counts.at[i]) continue;
    x = adapt_first_axis(b, pool, ty_transpose(b, x, 0, first + i), counts.at[i]);
    x = ty_transpose(b, x, 0, first + i);
  }
  if (memcmp(taps, ones, counts.count * sizeof *taps) == 0) return x;
  ty_attr size = {.ints = {counts.count, taps}}, padding = {.ints = {counts.count, zeros}};
  if (pool == TY_OP_avg_pool) return EMIT(avg_pool, (x), size, size, padding);
  return EMIT(max_pool, (x), size, size, padding, .dilation.ints = {counts.count, ones});
}

static ty_value *build_adaptive_max(ty_builder *b, const ty_args *args) {
  return build_adaptive(b, TY_OP_max_pool, args);
}

static ty_value *build_adaptive_avg(ty_builder *b, const ty_args *args) {
  return build_adaptive(b, TY_OP_avg_pool, args);
}

#define SIZE(count) PER_AXIS("size", REQUIRED, count, 0)
// In a primitive the stride is required too.
#define WINDOW(count, form)                                                                        \
  SIZE(count), PER_AXIS("stride", form, count, -1), PER_AXIS("padding", OPTION, count, 0),         \
      OPTION("ceil_mode", BOOL, 0)
#define MAX_WINDOW(count, form) WINDOW(count, form), PER_AXIS("dilation", OPTION, count, 1)
#define AVG_WINDOW(count, form) WINDOW(count, form), OPTION("count_include_pad", BOOL, 1)

#define WITH_VOLUMES "local volumes = ty.randn { 1, 1, 2, 4, 4 }\n"

// Runtimes disagree on how to average a window that hangs over the edge.
static ty_engine_use average_for_engine(const ty_op *op) {
  return TY_ATTR(op, avg_pool, ceil_mode).i ? TY_NOT_OFFERED : TY_OFFERED;
}

// clang-format off
ty_op_def ty_pooling_ops[] = {
  {TY_OP_max_pool1d, "`max_pool2d` along the last axis of `[batch, channels, length]`.",
   {TENSOR("x"), MAX_WINDOW(1, OPTION)}, .build = build_max_pool,
   .example = WITH_MATRIX "ty.max_pool1d(x, 2)"},
  {TY_OP_max_pool2d, "The largest element of each window over the last two axes. Sizes are each a number or a pair, and "
   "the stride is by default the size. NaN passes through. Integers become `f32`.",
   {TENSOR("x"), MAX_WINDOW(2, OPTION)}, .build = build_max_pool,
   .example = WITH_IMAGES "ty.max_pool2d(images, 4)"},
  {TY_OP_max_pool3d, "`max_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.",
   {TENSOR("x"), MAX_WINDOW(3, OPTION)}, .build = build_max_pool,
   .example = WITH_VOLUMES "ty.max_pool3d(volumes, { 1, 2, 2 })"},
  {TY_OP_avg_pool1d, "`avg_pool2d` along the last axis of `[batch, channels, length]`.",
   {TENSOR("x"), AVG_WINDOW(1, OPTION)}, .build = build_avg_pool,
   .example = WITH_MATRIX "ty.avg_pool1d(x, 2)"},
  {TY_OP_avg_pool2d, "The mean of each window over the last two axes. The stride is by default the size.",
   {TENSOR("x"), AVG_WINDOW(2, OPTION)}, .build = build_avg_pool,
   .example = WITH_IMAGES "ty.avg_pool2d(images, 4)"},
  {TY_OP_avg_pool3d, "`avg_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.",
   {TENSOR("x"), AVG_WINDOW(3, OPTION)}, .build = build_avg_pool,
   .example = WITH_VOLUMES "ty.avg_pool3d(volumes, { 1, 2, 2 })"},
  {TY_OP_adaptive_max_pool1d, "`adaptive_max_pool2d` along the last axis.",
   {TENSOR("x"), SIZE(1)}, .build = build_adaptive_max,
   .example = WITH_MATRIX "ty.adaptive_max_pool1d(x, 2)"},
  {TY_OP_adaptive_max_pool2d, "The largest element of each window, with windows that bring the last two axes to `size`, "
   "which is a number or a pair. Where they do not divide an axis, they overlap as in PyTorch.",
   {TENSOR("x"), SIZE(2)}, .build = build_adaptive_max,
   .example = WITH_IMAGES "ty.adaptive_max_pool2d(images, 4)"},
  {TY_OP_adaptive_max_pool3d, "`adaptive_max_pool2d` over the last three axes.",
   {TENSOR("x"), SIZE(3)}, .build = build_adaptive_max,
   .example = WITH_VOLUMES "ty.adaptive_max_pool3d(volumes, { 1, 2, 2 })"},
  {TY_OP_adaptive_avg_pool1d, "`adaptive_avg_pool2d` along the last axis.",
   {TENSOR("x"), SIZE(1)}, .build = build_adaptive_avg,
   .example = WITH_MATRIX "ty.adaptive_avg_pool1d(x, 2)"},
  {TY_OP_adaptive_avg_pool2d, "The mean of each window, with the windows of `adaptive_max_pool2d`.",
   {TENSOR("x"), SIZE(2)}, .build = build_adaptive_avg,
   .example = WITH_IMAGES "ty.adaptive_avg_pool2d(images, 4)"},
  {TY_OP_adaptive_avg_pool3d, "`adaptive_avg_pool2d` over the last three axes.",
   {TENSOR("x"), SIZE(3)}, .build = build_adaptive_avg,
   .example = WITH_VOLUMES "ty.adaptive_avg_pool3d(volumes, { 1, 2, 2 })"},
  {TY_OP_max_pool, "The largest element of each window, over as many last axes as `size` has entries.",
   {TENSOR("x"), MAX_WINDOW(1, REQUIRED)}, TY_PRIVATE, NULL, infer_max_pool, .grad = grad_max_pool,
   .engine = ty_offered},
  {TY_OP_argmax_pool, "The index in its channel, from 0, of each result of `max_pool`.",
   {TENSOR("x"), MAX_WINDOW(1, REQUIRED)}, TY_PRIVATE, .infer = infer_argmax_pool},
  {TY_OP_max_unpool, "The gradient of `max_pool`: adds each element at the index of the largest in its window of `x`.",
   {TENSOR("pooled"), TENSOR("x"), MAX_WINDOW(1, REQUIRED)}, TY_PRIVATE, NULL, infer_max_unpool, .grad = grad_max_unpool,
   .fusion = TY_FUSED_IMAGE},
  {TY_OP_avg_pool, "The mean of each window, over as many last axes as `size` has entries.",
   {TENSOR("x"), AVG_WINDOW(1, REQUIRED)}, TY_PRIVATE, NULL, infer_avg_pool, .grad = grad_avg_pool,
   .engine = average_for_engine},
  {TY_OP_avg_unpool, "The gradient of `avg_pool`: shares each element out over its window, in an image that ends in `sizes`.",
   {TENSOR("pooled"), PARAM("sizes", TENSORS), AVG_WINDOW(1, REQUIRED)}, TY_PRIVATE, NULL, infer_avg_unpool, .grad = grad_avg_unpool},
  {TY_OP_max_pool_last, "`max_pool` for images whose channels are last. Lowering makes it.",
   {TENSOR("x"), MAX_WINDOW(1, REQUIRED)}, TY_PRIVATE, .infer = infer_max_pool_last},
  {TY_OP_max_unpool_last, "`max_unpool` for images whose channels are last. Lowering makes it.",
   {TENSOR("pooled"), TENSOR("x"), MAX_WINDOW(1, REQUIRED)}, TY_PRIVATE, NULL, infer_max_unpool_last, .fusion = TY_FUSED_MATRIX},
  {TY_OP_avg_pool_last, "`avg_pool` for images whose channels are last. Lowering makes it.",
   {TENSOR("x"), AVG_WINDOW(1, REQUIRED)}, TY_PRIVATE, .infer = infer_avg_pool_last},
  {TY_OP_avg_unpool_last, "`avg_unpool` for images whose channels are last. Lowering makes it.",
   {TENSOR("pooled"), PARAM("sizes", TENSORS), AVG_WINDOW(1, REQUIRED)}, TY_PRIVATE, .infer = infer_avg_unpool_last},
  {0},
};
// clang-format on
