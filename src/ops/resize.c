// Resizing images, as a composition that takes one axis at a time.
#include <math.h>

#include "src/build/compose.h"
#include "src/ops/table.h"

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
  ty_value *inside = OP2(minimum, positions, ty_size_add(b, r.from, INT(-1)));
  return APPLY(take, (x, inside), .axis.i = r.axis, .base.i = 0);
}

// Positions are rounded in f32, as PyTorch's are, so that the same elements are chosen.
static ty_value *resize_nearest(ty_builder *b, ty_value *x, resizing r) {
  ty_value *indices = ty_cast(b, EMIT(iota, (r.to), {0}), TY_F32);
  return take_clamped(b, x, r, ty_cast(b, MUL(indices, ty_cast(b, r.step, TY_F32)), TY_I64));
}

static ty_value *linear_positions(ty_builder *b, resizing r, bool align_corners) {
  ty_value *indices = as_f64(b, EMIT(iota, (r.to), {0}));
  if (!align_corners) return OP1(relu, SUB(MUL(ADD(indices, NUM(0.5)), r.step), NUM(0.5)));
  ty_value *gaps = OP2(maximum, SUB(as_f64(b, r.to), INT(1)), INT(1));
  return MUL(indices, DIV(SUB(as_f64(b, r.from), INT(1)), gaps));
}

static ty_value *resize_linear(ty_builder *b, ty_value *x, resizing r, bool align_corners) {
  ty_value *positions = linear_positions(b, r, align_corners);
  ty_value *before = ty_cast(b, positions, TY_I64);
  ty_value *fraction = ty_cast(b, SUB(positions, before), ty_dtype_of(x));
  if (r.axis < ty_rank_of(x) - 1) fraction = ty_unsqueeze(b, fraction, 1);
  ty_value *first = MUL(take_clamped(b, x, r, before), SUB(INT(1), fraction));
  return ADD(first, MUL(take_clamped(b, x, r, ADD(before, INT(1))), fraction));
}

static bool has_size(const ty_args *args) {
  return TY_ATTR(args, interpolate, size).ints.at[0] >= 0;
}

static ty_status check_resizing(const ty_args *args) {
  const ty_type *x = ty_type_of(args->in[0]);
  const char *mode = TY_ATTR(args, interpolate, mode).string;
  double factor = TY_ATTR(args, interpolate, scale_factor).f;
  bool sized = has_size(args);
  if (x->rank != 4)
    return TY_INVALID("x must be [batch, channels, height, width], not %s", TY_SHOW(x));
  if (!x->shape[2] || !x->shape[3]) return TY_INVALID("the images of %s are empty", TY_SHOW(x));
  if (strcmp(mode, "nearest") != 0 && strcmp(mode, "bilinear") != 0)
    return TY_INVALID("mode must be 'nearest' or 'bilinear', not '%s'", mode);
  if (TY_ATTR(args, interpolate, align_corners).i && strcmp(mode, "bilinear") != 0)
    return TY_INVALID("align_corners needs the mode 'bilinear'");
  if (sized == (factor != 0)) return TY_INVALID("give either size or a scale_factor above 0");
  if (!sized && !(factor > 0 && isfinite(factor)))
    return TY_INVALID("scale_factor must be finite and above 0, not %g", factor);
  return TY_OK;
}

// The width goes first: it is taken an element at a time, and the height then by whole rows.
static ty_value *build_interpolate(ty_builder *b, const ty_args *args) {
  ty_builder_fail(b, check_resizing(args));
  bool linear = strcmp(TY_ATTR(args, interpolate, mode).string, "bilinear") == 0;
  ty_value *x = linear ? ty_to_float(b, args->in[0]) : args->in[0];
  for (int axis = 3; axis >= 2; axis--) {
    resizing r = has_size(args)
                     ? resize_to(b, x, axis, TY_ATTR(args, interpolate, size).ints.at[axis - 2])
                     : resize_by(b, x, axis, TY_ATTR(args, interpolate, scale_factor).f);
    x = linear ? resize_linear(b, x, r, TY_ATTR(args, interpolate, align_corners).i)
               : resize_nearest(b, x, r);
  }
  return x;
}

// clang-format off
ty_op_def ty_resize_ops[] = {
  {TY_OP_interpolate, "Resizes `[batch, channels, height, width]` to a `size`, which is a number or a pair, or by a "
   "`scale_factor`. The mode is \"nearest\" or \"bilinear\".",
   {TENSOR("x"), PER_AXIS("size", OPTION, 2, -1), OPTION("scale_factor", FLOAT, .f = 0),
    OPTION("mode", STRING, .string = "nearest"), OPTION("align_corners", BOOL, 0)}, .build = build_interpolate,
   .example = WITH_IMAGES "ty.interpolate(images, { size = 2, mode = \"bilinear\" })"},
  {0},
};
// clang-format on
