// Pooling: the largest element or the mean of each window of an image, and their gradients.

#include "src/ops/table.h"
#include "src/ops/window.h"

// Every window must hold an element of the image: padding has no largest element and no mean.
static ty_status check_reach(ty_window w, const ty_type *image) {
  if (!w.size) return TY_INVALID("the images of %s are empty", TY_SHOW(image));
  if (w.padding > w.taps / 2)
    return TY_INVALID("padding must be at most half of the size %" PRId64 ", not %" PRId64, w.taps,
                      w.padding);
  if (w.padding && w.size > 0 && w.dilation > w.size)
    return TY_INVALID("with padding, a dilation of %" PRId64 " can step over all of %s", w.dilation,
                      TY_SHOW(image));
  return TY_OK;
}

static ty_status check_images(const ty_type *x) {
  if (x->rank == 3 || x->rank == 4) return TY_OK;
  return TY_INVALID("x must be [batch, channels, height, width], with or without the batch, not %s",
                    TY_SHOW(x));
}

static ty_status find_pooled(const ty_attr *attrs, const ty_type *image, bool dilated,
                             ty_type *pooled) {
  TY_TRY(check_images(image));
  *pooled = *image;
  for (int axis = 0; axis < 2; axis++) {
    ty_window window = ty_pool_window(attrs, image, dilated, axis);
    TY_TRY(ty_count_places(&window, attrs[TY_POOL_CEIL_MODE].i));
    TY_TRY(check_reach(window, image));
    pooled->shape[image->rank - 2 + axis] = window.places;
  }
  return TY_OK;
}

static ty_status infer_max_pool(ty_call *call) {
  return find_pooled(call->attrs, &call->in[0]->type, true, &call->out[0]->type);
}

static ty_status infer_argmax_pool(ty_call *call) {
  TY_TRY(infer_max_pool(call));
  call->out[0]->type.dtype = TY_I64;
  return TY_OK;
}

static ty_status infer_max_unpool(ty_call *call) {
  const ty_type *pooled = &call->in[0]->type, *image = &call->in[1]->type;
  ty_type wanted;
  TY_TRY(find_pooled(call->attrs, image, true, &wanted));
  if (ty_types_agree(&wanted, pooled)) return ty_result(call, *image);
  return TY_INVALID("the image %s pools to %s, not %s", TY_SHOW(image), TY_SHOW(&wanted),
                    TY_SHOW(pooled));
}

static ty_status infer_avg_pool(ty_call *call) {
  return find_pooled(call->attrs, &call->in[0]->type, false, &call->out[0]->type);
}

static ty_status infer_avg_unpool(ty_call *call) {
  const ty_type *pooled = &call->in[0]->type;
  ty_type image = *pooled, wanted;
  TY_TRY(check_images(pooled));
  TY_TRY(ty_infer_plane(call, &image));
  TY_TRY(find_pooled(call->attrs, &image, false, &wanted));
  if (!ty_shapes_agree(&wanted, pooled))
    return TY_INVALID("pooling %s gives %s, not %s", TY_SHOW(&image), TY_SHOW(&wanted),
                      TY_SHOW(pooled));
  return ty_result(call, image);
}

static ty_value *build_pool(ty_builder *b, const ty_args *args) {
  ty_attr attrs[5];
  memcpy(attrs, args->attrs, sizeof attrs);
  if (attrs[TY_POOL_STRIDE].i == TY_NO_PAIR) attrs[TY_POOL_STRIDE] = attrs[TY_POOL_SIZE];
  return EMIT_WITH(args->def->id, (ty_to_float(b, args->in[0])), attrs);
}

static ty_value *flatten_planes(ty_builder *b, ty_value *x) {
  return APPLY(flatten, (x), .from.i = ty_rank_of(x) - 2, .to.i = ty_rank_of(x) - 1);
}

// The positions are found again, so that a program without gradients never stores them.
static void grad_max_pool(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_max_unpool2d, (g->dy, g->in[0]), g->attrs));
}

static void grad_max_unpool(ty_builder *b, const ty_grad *g) {
  if (!WANTS_DX(0)) return;
  ty_value *x = g->in[1],
           *positions = flatten_planes(b, EMIT_WITH(TY_OP_argmax_pool2d, (x), g->attrs));
  ty_value *picked = APPLY(gather, (flatten_planes(b, g->dy), positions),
                           .axis.i = ty_rank_of(x) - 2, .base.i = 0);
  DX(0, ty_reshape(b, picked, ty_sizes_of(b, g->in[0])));
}

static void grad_avg_pool(ty_builder *b, const ty_grad *g) {
  int rank = ty_rank_of(g->in[0]);
  ty_value *height = ty_size(b, g->in[0], rank - 2), *width = ty_size(b, g->in[0], rank - 1);
  DX(0, EMIT_WITH(TY_OP_avg_unpool2d, (g->dy, height, width), g->attrs));
}

static void grad_avg_unpool(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_avg_pool2d, (g->dy), g->attrs));
}

#define WINDOW                                                                                     \
  PARAM("size", PAIR), OPTION("stride", PAIR, TY_NO_PAIR), PAIR_OPTION("padding", 0),              \
      OPTION("ceil_mode", BOOL, 0)
#define MAX_WINDOW WINDOW, PAIR_OPTION("dilation", 1)
#define AVG_WINDOW WINDOW, OPTION("count_include_pad", BOOL, 1)

// Runtimes disagree on how to average a window that hangs over the edge.
static ty_engine_use average_for_engine(const ty_op *op) {
  return TY_ATTR(op, avg_pool2d, ceil_mode).i ? TY_NOT_OFFERED : TY_OFFERED;
}

// clang-format off
ty_op_def ty_pooling_ops[] = {
  {TY_OP_max_pool2d, "The largest element of each window over the last two axes. Sizes are each a number or a pair, and "
   "the stride is by default the size. NaN passes through. Integers become `f32`.",
   {TENSOR("x"), MAX_WINDOW}, 0, build_pool, infer_max_pool, .grad = grad_max_pool, .engine = ty_offered,
   .example = WITH_IMAGES "ty.max_pool2d(images, 4)"},
  {TY_OP_argmax_pool2d, "Where in its plane, from 0, each result of `max_pool2d` comes from.",
   {TENSOR("x"), MAX_WINDOW}, TY_PRIVATE, .infer = infer_argmax_pool},
  {TY_OP_max_unpool2d, "The gradient of `max_pool2d`: adds each element to the place of the largest in its window of `x`.",
   {TENSOR("pooled"), TENSOR("x"), MAX_WINDOW}, TY_PRIVATE, NULL, infer_max_unpool, .grad = grad_max_unpool,
   .fusion = TY_FUSED_IMAGE},
  {TY_OP_avg_pool2d, "The mean of each window over the last two axes. The stride is by default the size.",
   {TENSOR("x"), AVG_WINDOW}, 0, build_pool, infer_avg_pool, .grad = grad_avg_pool, .engine = average_for_engine,
   .example = WITH_IMAGES "ty.avg_pool2d(images, 4)"},
  {TY_OP_avg_unpool2d, "The gradient of `avg_pool2d`: shares each element out over its window.",
   {TENSOR("pooled"), TENSOR("height"), TENSOR("width"), AVG_WINDOW}, TY_PRIVATE, NULL, infer_avg_unpool, .grad = grad_avg_unpool},
  {0},
};
// clang-format on
