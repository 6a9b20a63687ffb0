// Resizing: weighted sums of neighbours along some axes, and the images that are made of those.
#include <math.h>

#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/table.h"

// After `x`, the operands of `resample` are the starts and the weights of each axis.
static ty_status infer_resample(ty_call *call) {
  const ty_type *x = &call->in[0]->type;
  int first = (int)TY_ATTR(call, resample, axis).i, count = call->n_in / 2;
  if (!count || call->n_in % 2 == 0 || first + count > x->rank)
    return TY_INVALID("taps must list starts and weights for some of the axes of %s from %d on",
                      TY_SHOW(x), first + 1);
  ty_infer_same(call);
  for (int i = 0; i < count; i++) {
    const ty_type *starts = &call->in[1 + 2 * i]->type, *weights = &call->in[2 + 2 * i]->type;
    if (starts->dtype != TY_I64 || starts->rank != 1 || weights->dtype != x->dtype ||
        weights->rank != 2 || !ty_sizes_agree(starts->shape[0], weights->shape[0]) ||
        !weights->shape[1])
      return TY_INVALID(
          "axis %d needs integer starts [size] and weights [size, taps], not %s and %s",
          first + i + 1, TY_SHOW(starts), TY_SHOW(weights));
    call->out[0]->type.shape[first + i] = starts->shape[0];
  }
  return TY_OK;
}

static ty_value *build_resample(ty_builder *b, const ty_args *args) {
  ty_value **in = ty_builder_alloc(b, args->n_in * sizeof(ty_value *));
  if (!in) return NULL;
  ty_dtype dtype = ty_is_float(ty_dtype_of(args->in[0])) ? ty_dtype_of(args->in[0]) : TY_F32;
  in[0] = ty_cast(b, args->in[0], ty_is_half(dtype) ? TY_F32 : dtype);
  for (int i = 1; i < args->n_in; i++) {
    ty_value *x = args->in[i];
    in[i] = i % 2 == 0                      ? ty_cast(b, x, ty_dtype_of(in[0]))
            : ty_is_integer(ty_dtype_of(x)) ? ty_to_index(b, x)
                                            : x;
  }
  return ty_cast(b, ty_emit(b, &(ty_args){args->def, in, args->n_in, args->attrs}), dtype);
}

// The indices that axis number `i` of the call reads, from 0, as [size, taps].
static ty_value *tap_indices(ty_builder *b, const ty_grad *g, int i) {
  ty_value *size = ty_size(b, g->in[0], (int)TY_ATTR(g, resample, axis).i + i);
  ty_value *starts = OP2(maximum, OP2(minimum, g->in[1 + 2 * i], size), INT(INT64_MIN / 2));
  ty_value *steps =
      SUB(EMIT(iota, (ty_size(b, g->in[2 + 2 * i], 1)), {0}), INT(TY_ATTR(g, resample, base).i));
  ty_value *indices = ADD(ty_unsqueeze(b, starts, 1), steps);
  return OP2(maximum, OP2(minimum, indices, ty_size_add(b, size, INT(-1))), INT(0));
}

static ty_value *as_line(ty_builder *b, ty_value *x) {
  return APPLY(flatten, (x), .from.i = -1, .to.i = -1);
}

// For each old element, the last of the positions that read it, or with `axes` set the first.
static ty_value *find_reader(ty_builder *b, ty_value *size, ty_value *indices, ty_value *positions,
                             int64_t axes) {
  ty_value *zeros =
      ty_expand(b, ty_made_beside(b, ty_cast(b, INT(0), TY_I64), indices), (ty_sizes){1, {size}});
  return APPLY(
      scatter,
      (zeros, APPLY(flip, (indices), .axes.i = axes), APPLY(flip, (positions), .axes.i = axes)),
      .base.i = 0);
}

// The starts and weights with which each old element of an axis sums the positions that read it.
static void transpose_taps(ty_builder *b, const ty_grad *g, int i, ty_value *taps[2]) {
  ty_value *size = ty_size(b, g->in[0], (int)TY_ATTR(g, resample, axis).i + i),
           *weights = g->in[2 + 2 * i];
  ty_value *indices = as_line(b, tap_indices(b, g, i));
  ty_value *positions = ty_unsqueeze(b, EMIT(iota, (ty_size(b, weights, 0)), {0}), 1);
  positions = as_line(b, ty_expand(b, positions, ty_sizes_of(b, weights)));
  taps[0] = find_reader(b, size, indices, positions, 1);
  ty_value *spans = SUB(find_reader(b, size, indices, positions, 0), taps[0]);
  ty_value *count = ADD(ty_squeeze(b, ty_bound_of(b, TY_OP_max, spans, 1), 0), INT(1));
  ty_value *places =
      ADD(MUL(indices, count), SUB(positions, APPLY(take, (taps[0], indices), .base.i = 0)));
  ty_value *zeros =
      ty_expand(b, ty_cast(b, INT(0), ty_dtype_of(weights)), (ty_sizes){1, {MUL(count, size)}});
  taps[1] = ty_reshape(b, APPLY(scatter_add, (zeros, places, as_line(b, weights)), .base.i = 0),
                       (ty_sizes){2, {size, count}});
}

static void grad_resample(ty_builder *b, const ty_grad *g) {
  ty_value *in[1 + 2 * TY_MAX_RANK] = {g->dy};
  for (int i = 0; i < g->n_in / 2; i++) {
    if (WANTS_DX(2 + 2 * i)) TY_REFUSE(b, "the weights have no gradient; detach them");
    transpose_taps(b, g, i, in + 1 + 2 * i);
  }
  ty_attr *attrs = TY_ATTRS(resample, .axis = TY_ATTR(g, resample, axis), .base.i = 0);
  DX(0, ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_resample), in, g->n_in, attrs}));
}

static double resample_flops(const ty_call *call) {
  return 2 * ty_elements(call->out[0]) * ty_size_from_end(call->in[2], 1);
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

// Positions are rounded in f32, as PyTorch's are, so that the same elements are chosen.
static ty_value *resize_nearest(ty_builder *b, ty_value *x, resizing r) {
  ty_value *indices = ty_cast(b, EMIT(iota, (r.to), {0}), TY_F32);
  indices = ty_cast(b, MUL(indices, ty_cast(b, r.step, TY_F32)), TY_I64);
  ty_value *inside = OP2(minimum, indices, ty_size_add(b, r.from, INT(-1)));
  return APPLY(take, (x, inside), .axis.i = r.axis, .base.i = 0);
}

static ty_value *linear_positions(ty_builder *b, resizing r, bool align_corners) {
  ty_value *indices = as_f64(b, EMIT(iota, (r.to), {0}));
  if (!align_corners) return OP1(relu, SUB(MUL(ADD(indices, NUM(0.5)), r.step), NUM(0.5)));
  ty_value *gaps = OP2(maximum, SUB(as_f64(b, r.to), INT(1)), INT(1));
  return MUL(indices, DIV(SUB(as_f64(b, r.from), INT(1)), gaps));
}

static ty_value *resize_linear(ty_builder *b, ty_value *x, const resizing axes[2],
                               bool align_corners) {
  ty_value *starts[2], *weights[2];
  for (int i = 0; i < 2; i++) {
    ty_value *positions = linear_positions(b, axes[i], align_corners);
    starts[i] = ty_cast(b, positions, TY_I64);
    ty_value *fraction = ty_cast(b, SUB(positions, starts[i]), ty_dtype_of(x));
    weights[i] = APPLY(stack, (SUB(INT(1), fraction), fraction), .axis.i = 1);
  }
  return EMIT(resample, (x, starts[0], weights[0], starts[1], weights[1]), .axis.i = 2,
              .base.i = 0);
}

static bool shrinks(resizing r) {
  return r.from && r.to && r.from->weak && r.to->weak && r.to->number.i < r.from->number.i;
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

static ty_value *build_interpolate(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  ty_builder_fail(b, check_resizing(args));
  if (b->status) return NULL;
  resizing axes[2];
  for (int i = 0; i < 2; i++)
    axes[i] = has_size(args) ? resize_to(b, x, 2 + i, TY_ATTR(args, interpolate, size).ints.at[i])
                             : resize_by(b, x, 2 + i, TY_ATTR(args, interpolate, scale_factor).f);
  if (strcmp(TY_ATTR(args, interpolate, mode).string, "bilinear") == 0)
    return resize_linear(b, ty_to_float(b, x), axes, TY_ATTR(args, interpolate, align_corners).i);
  // The width is taken an element at a time, so that is done on the fewer rows.
  int first = !shrinks(axes[0]);
  return resize_nearest(b, resize_nearest(b, x, axes[first]), axes[!first]);
}

// clang-format off
ty_op_def ty_resize_ops[] = {
  {TY_OP_resample, "Weighted sums of neighbours, along `axis` and the axes after it. For each, `taps` lists integer starts "
   "`[size]` and weights `[size, n]`: new element `i` sums the `n` old ones from `starts[i]` on. Beyond its ends an axis "
   "repeats them, an empty one gives zeros, and a weight of 0 hides its element. Only `x` has a gradient, which treats each "
   "old element like the one whose readers are spread widest, so it is cheap if the starts rise or fall evenly.",
   {TENSOR("x"), PARAM("axis", AXIS), PARAM("taps", TENSORS), BASE_OPTION}, TY_TAKES_HALVES, build_resample, infer_resample,
   .grad = grad_resample, .engine = ty_offered, .flops = resample_flops,
   .example = WITH_MATRIX "x:resample(2, { ty.tensor { 1, 2 }, ty.full({ 2, 2 }, 0.5) })"},
  {TY_OP_interpolate, "Resizes `[batch, channels, height, width]` to a `size`, which is a number or a pair, or by a "
   "`scale_factor`. The mode is \"nearest\" or \"bilinear\".",
   {TENSOR("x"), PER_AXIS("size", OPTION, 2, -1), OPTION("scale_factor", FLOAT, .f = 0),
    OPTION("mode", STRING, .string = "nearest"), OPTION("align_corners", BOOL, 0)}, .build = build_interpolate,
   .example = WITH_IMAGES "ty.interpolate(images, { size = 2, mode = \"bilinear\" })"},
  {0},
};
// clang-format on
