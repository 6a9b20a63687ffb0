// Ops that make images smaller or larger.
#include <math.h>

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

#define SETTINGS(attrs) (attrs)[0], (attrs)[1], (attrs)[2], (attrs)[3], (attrs)[4]

static ty_value *build_pool(ty_builder *b, const ty_args *args) {
  ty_attr attrs[] = {SETTINGS(args->attrs)};
  if (attrs[TY_POOL_STRIDE].i == TY_NO_PAIR) attrs[TY_POOL_STRIDE] = attrs[TY_POOL_SIZE];
  return EMIT(args->def->name, (ty_to_float(b, args->in[0])), SETTINGS(attrs));
}

static ty_value *flatten_planes(ty_builder *b, ty_value *x) {
  return APPLY("flatten", (x), {.i = ty_rank_of(x) - 2}, {.i = ty_rank_of(x) - 1});
}

// The positions are found again, so that a program without gradients never stores them.
static ty_value *grad_max_pool(ty_builder *b, const ty_grad *g) {
  return EMIT("max_unpool2d", (g->dy, g->in[0]), SETTINGS(g->attrs));
}

static ty_value *grad_max_unpool(ty_builder *b, const ty_grad *g) {
  if (g->wrt) return NULL;
  ty_value *x = g->in[1],
           *positions = flatten_planes(b, EMIT("argmax_pool2d", (x), SETTINGS(g->attrs)));
  ty_value *picked =
      APPLY("gather", (flatten_planes(b, g->dy), positions), {.i = ty_rank_of(x) - 2}, {.i = 0});
  return ty_reshape(b, picked, ty_sizes_of(b, g->in[0]));
}

static ty_value *grad_avg_pool(ty_builder *b, const ty_grad *g) {
  int rank = ty_rank_of(g->in[0]);
  ty_value *height = ty_size(b, g->in[0], rank - 2), *width = ty_size(b, g->in[0], rank - 1);
  return EMIT("avg_unpool2d", (g->dy, height, width), SETTINGS(g->attrs));
}

static ty_value *grad_avg_unpool(ty_builder *b, const ty_grad *g) {
  return EMIT("avg_pool2d", (g->dy), SETTINGS(g->attrs));
}

// One axis on its way to a new size.
typedef struct resizing {
  int axis;
  ty_value *from, *to; // the sizes
  ty_value *step;      // in f64: how far one new element moves along the old ones
} resizing;

static ty_value *as_f64(ty_builder *b, ty_value *x) { return ty_cast(b, x, TY_F64); }

static resizing resize_to(ty_builder *b, ty_value *x, int axis, int64_t size) {
  resizing r = {axis, ty_size(b, x, axis), INT(size), NULL};
  r.step = DIV(as_f64(b, r.from), r.to);
  return r;
}

static resizing resize_by(ty_builder *b, ty_value *x, int axis, double factor) {
  resizing r = {axis, ty_size(b, x, axis), NULL, as_f64(b, NUM(1 / factor))};
  if (r.from && r.from->weak) r.to = INT(ty_truncate((double)r.from->number.i * factor));
  else r.to = ty_cast(b, MUL(as_f64(b, r.from), NUM(factor)), TY_I64);
  return r;
}

static ty_value *take_clamped(ty_builder *b, ty_value *x, resizing r, ty_value *positions) {
  ty_value *inside = OP2("minimum", positions, ty_size_add(b, r.from, INT(-1)));
  return APPLY("take", (x, inside), {.i = r.axis}, {.i = 0});
}

// Positions are rounded in f32, as PyTorch's are, so that the same elements are chosen.
static ty_value *resize_nearest(ty_builder *b, ty_value *x, resizing r) {
  ty_value *turns = ty_cast(b, EMIT("iota", (r.to), {0}), TY_F32);
  return take_clamped(b, x, r, ty_cast(b, MUL(turns, ty_cast(b, r.step, TY_F32)), TY_I64));
}

static ty_value *linear_positions(ty_builder *b, resizing r, bool align_corners) {
  ty_value *turns = as_f64(b, EMIT("iota", (r.to), {0}));
  if (!align_corners) return OP1("relu", SUB(MUL(ADD(turns, NUM(0.5)), r.step), NUM(0.5)));
  ty_value *gaps = OP2("maximum", SUB(as_f64(b, r.to), INT(1)), INT(1));
  return MUL(turns, DIV(SUB(as_f64(b, r.from), INT(1)), gaps));
}

static ty_value *resize_linear(ty_builder *b, ty_value *x, resizing r, bool align_corners) {
  ty_value *positions = linear_positions(b, r, align_corners);
  ty_value *before = ty_cast(b, positions, TY_I64);
  ty_value *share = ty_cast(b, SUB(positions, before), ty_dtype_of(x));
  if (r.axis < ty_rank_of(x) - 1) share = ty_unsqueeze(b, share, 1);
  ty_value *first = MUL(take_clamped(b, x, r, before), SUB(INT(1), share));
  return ADD(first, MUL(take_clamped(b, x, r, ADD(before, INT(1))), share));
}

enum { SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS };

static ty_status check_resizing(const ty_type *x, const ty_attr *attrs) {
  const char *mode = attrs[MODE].string;
  double factor = attrs[SCALE_FACTOR].f;
  bool sized = attrs[SIZE].i != TY_NO_PAIR;
  if (x->rank != 4)
    return TY_INVALID("x must be [batch, channels, height, width], not %s", TY_SHOW(x));
  if (!x->shape[2] || !x->shape[3]) return TY_INVALID("the images of %s are empty", TY_SHOW(x));
  if (strcmp(mode, "nearest") != 0 && strcmp(mode, "bilinear") != 0)
    return TY_INVALID("mode must be 'nearest' or 'bilinear', not '%s'", mode);
  if (attrs[ALIGN_CORNERS].i && strcmp(mode, "bilinear") != 0)
    return TY_INVALID("align_corners needs the mode 'bilinear'");
  if (sized == (factor != 0)) return TY_INVALID("give either size or a scale_factor above 0");
  if (!sized && !(factor > 0 && isfinite(factor)))
    return TY_INVALID("scale_factor must be finite and above 0, not %g", factor);
  return TY_OK;
}

// The width goes first: it is taken an element at a time, and the height then by whole rows.
static ty_value *build_interpolate(ty_builder *b, const ty_args *args) {
  const ty_attr *attrs = args->attrs;
  ty_builder_fail(b, check_resizing(ty_type_of(args->in[0]), attrs));
  bool linear = strcmp(attrs[MODE].string, "bilinear") == 0;
  ty_value *x = linear ? ty_to_float(b, args->in[0]) : args->in[0];
  for (int axis = 3; axis >= 2; axis--) {
    resizing r = attrs[SIZE].i == TY_NO_PAIR
                     ? resize_by(b, x, axis, attrs[SCALE_FACTOR].f)
                     : resize_to(b, x, axis, ty_pair_at(attrs[SIZE], axis - 2));
    x = linear ? resize_linear(b, x, r, attrs[ALIGN_CORNERS].i) : resize_nearest(b, x, r);
  }
  return x;
}

#define WINDOW                                                                                     \
  PARAM("size", PAIR), OPTION("stride", PAIR, TY_NO_PAIR), PAIR_OPTION("padding", 0),              \
      OPTION("ceil_mode", BOOL, 0)
#define MAX_WINDOW WINDOW, PAIR_OPTION("dilation", 1)
#define AVG_WINDOW WINDOW, OPTION("count_include_pad", BOOL, 1)

// clang-format off
ty_op_def ty_pooling_ops[] = {
  {"max_pool2d", "The largest element of each window over the last two axes. Sizes are each a number or a pair, and "
   "the stride is by default the size. NaN passes through. Integers become `f32`.",
   {TENSOR("x"), MAX_WINDOW}, 0, build_pool, infer_max_pool, .grad = grad_max_pool},
  {"argmax_pool2d", "Where in its plane, from 0, each result of `max_pool2d` comes from.",
   {TENSOR("x"), MAX_WINDOW}, TY_PRIVATE, .infer = infer_argmax_pool},
    {"max_unpool2d", "The gradient of `max_pool2d`: adds each element to the place of the largest in its window of `x`.",
   {TENSOR("pooled"), TENSOR("x"), MAX_WINDOW}, TY_PRIVATE, NULL, infer_max_unpool, .grad = grad_max_unpool},
  {"avg_pool2d", "The mean of each window over the last two axes. The stride is by default the size.",
   {TENSOR("x"), AVG_WINDOW}, 0, build_pool, infer_avg_pool, .grad = grad_avg_pool},
  {"avg_unpool2d", "The gradient of `avg_pool2d`: shares each element out over its window.",
   {TENSOR("pooled"), TENSOR("height"), TENSOR("width"), AVG_WINDOW}, TY_PRIVATE, NULL, infer_avg_unpool, .grad = grad_avg_unpool},
  {"interpolate", "Resizes `[batch, channels, height, width]` to a `size`, which is a number or a pair, or by a "
   "`scale_factor`. The mode is \"nearest\" or \"bilinear\".",
   {TENSOR("x"), OPTION("size", PAIR, TY_NO_PAIR), OPTION("scale_factor", FLOAT, .f = 0),
    OPTION("mode", STRING, .string = "nearest"), OPTION("align_corners", BOOL, 0)}, .build = build_interpolate},
  {0},
};
// clang-format on
