// Reductions.
#include <math.h>

#include "src/ops/spread.h"
#include "src/ops/table.h"
#include "src/runtime/finite.h"

static ty_type reduced(const ty_type *from, int64_t axes, bool keepdims) {
  ty_type type = ty_scalar_type(from->dtype);
  for (int axis = 0; axis < from->rank; axis++)
    if (!(axes >> axis & 1)) type.shape[type.rank++] = from->shape[axis];
    else if (keepdims) type.shape[type.rank++] = 1;
  return type;
}

static ty_status infer_total(ty_call *call) {
  ty_type type =
      reduced(&call->in[0]->type, TY_ATTR(call, sum, axes).i, TY_ATTR(call, sum, keepdims).i);
  type.dtype = ty_total_dtype(type.dtype);
  return ty_result(call, type);
}

static ty_status infer_squares(ty_call *call) {
  int rank = call->in[0]->type.rank;
  if (rank && TY_ATTR(call, sum, axes).i >> (rank - 1) == 1) return infer_total(call);
  return TY_INVALID("the axes must include the last of %s", TY_SHOW(&call->in[0]->type));
}

static ty_status check_not_empty(const ty_type *type, int64_t axes) {
  for (int axis = 0; axis < type->rank; axis++)
    if (axes >> axis & 1 && type->shape[axis] == 0)
      return TY_INVALID("axis %d of %s is empty, so it has no extreme", axis + 1, TY_SHOW(type));
  return TY_OK;
}

static ty_status infer_extreme(ty_call *call) {
  if (!TY_ATTR(call, max, empty_is_0).i)
    TY_TRY(check_not_empty(&call->in[0]->type, TY_ATTR(call, max, axes).i));
  return ty_result(call, reduced(&call->in[0]->type, TY_ATTR(call, max, axes).i,
                                 TY_ATTR(call, max, keepdims).i));
}

static ty_status infer_position(ty_call *call) {
  int64_t axes = 1 << TY_ATTR(call, argmax, axis).i;
  TY_TRY(check_not_empty(&call->in[0]->type, axes));
  ty_result(call, reduced(&call->in[0]->type, axes, TY_ATTR(call, argmax, keepdims).i));
  call->out[0]->type.dtype = TY_I64;
  return TY_OK;
}

ty_value *ty_reduce(ty_builder *b, ty_op_id id, ty_value *x, int64_t axes, bool keepdims) {
  return APPLY_ID(id, max, (x), .axes.i = axes, .keepdims.i = keepdims);
}

ty_value *ty_bound_of(ty_builder *b, ty_op_id id, ty_value *x, int64_t axes) {
  return APPLY_ID(id, max, (OP1(detach, x)), .axes.i = axes, .keepdims.i = true,
                  .empty_is_0.i = true);
}

static ty_value *build_position(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  if (TY_ATTR(args, argmax, axis).i >= 0) return EMIT_WITH(args->def->id, (x), args->attrs);
  ty_value *flat = APPLY(flatten, (x), .from.i = -1, .to.i = -1);
  ty_sizes ones = {TY_ATTR(args, argmax, keepdims).i ? ty_rank_of(x) : 0, {0}};
  for (int i = 0; i < ones.count; i++) ones.at[i] = INT(1);
  return ty_reshape(b, EMIT_ID(args->def->id, argmax, (flat), .base = TY_ATTR(args, argmax, base)),
                    ones);
}

// Gives a reduced tensor back the axes that it lost, with size 1.
static ty_value *with_axes(ty_builder *b, const ty_grad *g, ty_value *y) {
  if (TY_ATTR(g, sum, keepdims).i) return y;
  ty_sizes sizes = ty_sizes_of(b, g->in[0]);
  for (int axis = 0; axis < sizes.count; axis++)
    if (TY_ATTR(g, sum, axes).i >> axis & 1) sizes.at[axis] = INT(1);
  return ty_reshape(b, y, sizes);
}

static void grad_sum(ty_builder *b, const ty_grad *g) {
  DX(0, ty_expand(b, with_axes(b, g, g->dy), ty_sizes_of(b, g->in[0])));
}

// Equal extremes share the gradient.
static void grad_extreme(ty_builder *b, const ty_grad *g) {
  ty_value *hits = ty_cast(b, OP2(eq, g->in[0], with_axes(b, g, g->y)), ty_dtype_of(g->y));
  DX(0, MUL(hits, DIV(with_axes(b, g, g->dy),
                      ty_reduce(b, TY_OP_sum, hits, TY_ATTR(g, max, axes).i, true))));
}

// The product of the others, with no division by zero. The zeros among the others stay factors,
// so that the next gradient is right too, and they win over a product that overflows.
static void grad_prod(ty_builder *b, const ty_grad *g) {
  ty_value *x = g->in[0], *is_zero = OP2(eq, x, NUM(0));
  int64_t axes = TY_ATTR(g, prod, axes).i;
  ty_value *safe = WHERE(is_zero, NUM(1), x), *zeros = WHERE(is_zero, x, NUM(0));
  ty_value *other_zeros = SUB(ty_reduce(b, TY_OP_sum, is_zero, axes, true), is_zero);
  ty_value *one_zero = SUB(ty_reduce(b, TY_OP_sum, zeros, axes, true), zeros);
  ty_value *factor = WHERE(OP2(eq, other_zeros, INT(0)), NUM(1),
                           WHERE(OP2(eq, other_zeros, INT(1)), one_zero, NUM(0)));
  ty_value *rest = DIV(ty_reduce(b, TY_OP_prod, safe, axes, true), safe);
  ty_value *is_kept = OP2(bor, OP2(eq, other_zeros, INT(0)), OP1(isfinite, rest));
  DX(0, MUL(MUL(with_axes(b, g, g->dy), factor), WHERE(is_kept, rest, NUM(0))));
}

static ty_status infer_sum_to(ty_call *call) {
  const ty_type *from = &call->in[0]->type;
  ty_type *type = &call->out[0]->type, both = *from;
  *type = ty_scalar_type(from->dtype);
  TY_TRY(ty_infer_shape(call, type, NULL));
  if (ty_broadcast(&both, type) && ty_shapes_agree(&both, from)) return TY_OK;
  return TY_INVALID("%s is not a broadcast of %s", TY_SHOW(from), TY_SHOW(type));
}

static bool view_sum_to(const ty_call *call, int64_t *offset) {
  memcpy(call->out[0]->strides, call->in[0]->strides, sizeof call->out[0]->strides);
  return ty_same_shape(&call->in[0]->type, &call->out[0]->type);
}

static void grad_sum_to(ty_builder *b, const ty_grad *g) {
  DX(0, ty_expand(b, g->dy, ty_sizes_of(b, g->in[0])));
}

ty_value *ty_sum_like(ty_builder *b, ty_value *x, ty_value *like) {
  if (b->status || ty_same_shape(ty_type_of(x), ty_type_of(like))) return b->status ? NULL : x;
  ty_dtype dtype = ty_dtype_of(x);
  x = ty_cast(b, x, ty_is_half(dtype) ? TY_F32 : dtype);
  return ty_cast(b, ty_emit_shaped(b, TY_OP_sum_to, x, ty_sizes_of(b, like), NULL), dtype);
}

ty_value *ty_plain_mean(ty_builder *b, ty_value *x, int64_t axes, bool keepdims) {
  ty_value *total = ty_reduce(b, TY_OP_sum, x, axes, keepdims);
  return DIV(total, ty_size_count(b, x, axes));
}

// Where the sum overflows, that of smaller terms takes its place. An eager call can see that none
// does. The recognition of layer norms knows this formula.
static ty_value *mean_of_floats(ty_builder *b, ty_value *x, int64_t axes, bool keepdims) {
  ty_value *plain = ty_plain_mean(b, x, axes, keepdims);
  if (ty_is_at_hand(b, plain) && ty_is_finite(&b->context->runtime, &plain->tensor)) return plain;
  ty_value *small = ty_plain_mean(b, DIV(x, NUM(0x1p32)), axes, keepdims);
  return WHERE(OP2(gt, NEG(OP1(abs, plain)), NUM(-INFINITY)), plain, MUL(small, NUM(0x1p32)));
}

// Integers that f32 would round are divided in f64, and those whose sum may wrap are summed in it.
static ty_value *build_mean(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  int64_t axes = TY_ATTR(args, mean, axes).i;
  bool keepdims = TY_ATTR(args, mean, keepdims).i;
  if (x->weak) x = ty_to_float(b, x);
  if (ty_is_float(ty_dtype_of(x))) return mean_of_floats(b, x, axes, keepdims);
  int64_t size = ty_dtype_size(ty_dtype_of(x));
  ty_value *total = ty_reduce(b, TY_OP_sum, size < 8 ? x : ty_cast(b, x, TY_F64), axes, keepdims);
  total = ty_cast(b, total, size < 4 ? TY_F32 : TY_F64);
  return ty_cast(b, DIV(total, ty_size_count(b, x, axes)), TY_F32);
}

static ty_value *variance_of(ty_builder *b, const ty_args *args, ty_value *deviations) {
  int64_t axes = TY_ATTR(args, var, axes).i;
  ty_value *freedom =
      OP1(relu, SUB(ty_size_count(b, deviations, axes), INT(TY_ATTR(args, var, correction).i)));
  return DIV(
      ty_reduce(b, TY_OP_sum, MUL(deviations, deviations), axes, TY_ATTR(args, var, keepdims).i),
      freedom);
}

// Where the squares underflow, so does the variance.
static ty_value *build_var(ty_builder *b, const ty_args *args) {
  ty_scaled s = ty_scaled_deviations(b, args->in[0], TY_ATTR(args, var, axes).i, 1);
  return ty_unscaled(b, ty_unscaled(b, variance_of(b, args, s.x), s), s);
}

// `x ^ power` for `x` from 0 up, with a gradient of 0 at 0, where it might be infinite.
static ty_value *guarded_power(ty_builder *b, ty_value *x, double power) {
  ty_value *is_zero = OP2(eq, x, NUM(0)), *safe = WHERE(is_zero, NUM(1), x);
  return WHERE(is_zero, NUM(power > 0 ? 0 : INFINITY),
               power == 0.5 ? OP1(sqrt, safe) : OP2(pow, safe, NUM(power)));
}

static ty_value *build_std(ty_builder *b, const ty_args *args) {
  ty_scaled s = ty_scaled_deviations(b, args->in[0], TY_ATTR(args, std, axes).i, 0);
  return ty_unscaled(b, guarded_power(b, variance_of(b, args, s.x), 0.5), s);
}

static ty_value *root_of_powers(ty_builder *b, const ty_args *args, ty_value *powers) {
  return guarded_power(
      b,
      ty_reduce(b, TY_OP_sum, powers, TY_ATTR(args, norm, axes).i, TY_ATTR(args, norm, keepdims).i),
      1 / TY_ATTR(args, norm, p).f);
}

// In units of the element that counts most, no power is above 1 and their sum is at least 1.
static ty_value *norm_in_units(ty_builder *b, const ty_args *args, ty_value *sizes) {
  double p = TY_ATTR(args, norm, p).f;
  ty_value *unit =
      ty_bound_of(b, p > 0 ? TY_OP_max : TY_OP_min, sizes, TY_ATTR(args, norm, axes).i);
  if (p < 0) sizes = WHERE(OP2(eq, unit, NUM(0)), NUM(0), sizes); // one 0 makes the norm 0
  unit = WHERE(OP2(band, OP1(isfinite, unit), OP2(gt, unit, NUM(0))), unit, NUM(1));
  ty_value *norm = root_of_powers(b, args, guarded_power(b, DIV(sizes, unit), p));
  return MUL(norm, ty_reshape(b, unit, ty_sizes_of(b, norm)));
}

static double extreme_at_hand(ty_builder *b, ty_op_id id, ty_value *x) {
  x = ty_reduce(b, id, x, ty_all_axes(ty_rank_of(x)), false);
  return x ? ty_load_double(ty_dtype_of(x), x->tensor.data) : NAN;
}

// An eager call can take the sums of squares in one pass, and then see that no row needed a scale.
// Otherwise this gives NULL.
static ty_value *plain_squares(ty_builder *b, const ty_args *args, ty_value *x) {
  int64_t axes = TY_ATTR(args, norm, axes).i;
  if (!ty_is_at_hand(b, x) || !ty_rank_of(x) || !(axes >> (ty_rank_of(x) - 1)) ||
      !ty_numel(ty_type_of(x)))
    return NULL;
  ty_value *sums =
      EMIT(sum_of_squares, (x), .axes.i = axes, .keepdims = TY_ATTR(args, norm, keepdims));
  bool are_ordinary =
      extreme_at_hand(b, TY_OP_min, sums) >= 0x1p-60 &&
      extreme_at_hand(b, TY_OP_max, sums) * (double)ty_numel(ty_type_of(x)) <= 0x1p63;
  return are_ordinary ? sums : NULL;
}

static ty_value *build_norm(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  int64_t axes = TY_ATTR(args, norm, axes).i;
  double p = TY_ATTR(args, norm, p).f;
  bool keepdims = TY_ATTR(args, norm, keepdims).i;
  if (isnan(p)) return TY_REFUSE(b, "p must be a number, not NaN");
  if (p == 0) return ty_reduce(b, TY_OP_sum, OP1(abs, OP1(sign, x)), axes, keepdims);
  if (p == 1) return ty_reduce(b, TY_OP_sum, OP1(abs, x), axes, keepdims);
  if (isinf(p)) return ty_reduce(b, p > 0 ? TY_OP_max : TY_OP_min, OP1(abs, x), axes, keepdims);
  if (fabs(p) < 1) return root_of_powers(b, args, guarded_power(b, OP1(abs, x), p));
  if (p != 2) return norm_in_units(b, args, OP1(abs, x));
  ty_value *sums = plain_squares(b, args, x);
  if (sums) return OP1(sqrt, sums);
  ty_scaled s = ty_scaled_for_squares(b, x, axes, 0);
  return ty_unscaled(b, root_of_powers(b, args, MUL(s.x, s.x)), s);
}

// The logarithm is kept away from 0, so that a row of all -inf passes no gradient.
static ty_value *build_logsumexp(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  int64_t axes = TY_ATTR(args, logsumexp, axes).i;
  ty_value *largest = ty_bound_of(b, TY_OP_max, x, axes);
  ty_value *shift = WHERE(OP1(isfinite, largest), largest, NUM(0));
  ty_value *total =
      ty_reduce(b, TY_OP_sum, OP1(exp, SUB(x, shift)), axes, TY_ATTR(args, logsumexp, keepdims).i);
  ty_value *is_zero = OP2(eq, total, NUM(0));
  ty_value *logarithm = WHERE(is_zero, NUM(-INFINITY), OP1(log, WHERE(is_zero, NUM(1), total)));
  return ADD(logarithm, ty_reshape(b, shift, ty_sizes_of(b, total)));
}

// Whether the largest or the smallest magnitude is not 0; false without elements. Unsigned integers
// and bool are their own magnitudes.
static ty_value *has_nonzero_extreme(ty_builder *b, const ty_args *args, ty_op_id id) {
  ty_value *x = args->in[0];
  if (!ty_is_unsigned(ty_dtype_of(x))) x = OP2(ne, x, INT(0));
  ty_value *extreme = APPLY_ID(id, max, (x), .axes = TY_ATTR(args, any, axes),
                               .keepdims = TY_ATTR(args, any, keepdims), .empty_is_0.i = true);
  return ty_cast(b, extreme, TY_BOOL);
}

static ty_value *build_any(ty_builder *b, const ty_args *args) {
  return has_nonzero_extreme(b, args, TY_OP_max);
}

static ty_value *build_all(ty_builder *b, const ty_args *args) {
  ty_value *holds = has_nonzero_extreme(b, args, TY_OP_min);
  ty_value *count = ty_size_count(b, args->in[0], TY_ATTR(args, all, axes).i);
  if (count && count->weak && count->number.i) return holds;
  return OP2(bor, holds, OP2(eq, count, INT(0)));
}

#define OVER_AXES(...)                                                                             \
  { TENSOR("x"), OPTIONAL("axes", AXES, 0), OPTION("keepdims", BOOL, 0), __VA_ARGS__ }
#define EMPTY_IS_0 HIDDEN("empty_is_0", BOOL)
#define OVER_AXIS                                                                                  \
  { TENSOR("x"), OPTIONAL("axis", AXIS, 0), OPTION("keepdims", BOOL, 0), BASE_OPTION }

// clang-format off
ty_op_def ty_reduce_ops[] = {
  {TY_OP_sum, "The sum over an axis or a list of axes, by default all. Integers and `bool` give `i64`, but `u64` stays.",
   OVER_AXES(), TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_total, .grad = grad_sum, .may_fail = ty_never_fails, .engine = ty_offered,
   .fusion = TY_FUSED_SUM, .example = WITH_MATRIX "x:sum()\nx:sum(2)"},
  {TY_OP_sum_to, "Undoes a broadcast, by summing to a shape.",
   {TENSOR("x"), PARAM("shape", SHAPE)}, TY_PRIVATE, NULL, infer_sum_to, view_sum_to, .grad = grad_sum_to,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .sizes = TY_FROM_OPERAND(1), .fusion = TY_FUSED_SUM},
  {TY_OP_sum_of_squares, "`sum(x * x)` in one pass, for an eager `norm`.", OVER_AXES(), TY_PRIVATE, NULL, infer_squares},
  {TY_OP_mean, "The mean, also where the sum would overflow. Integers give `f32`.", OVER_AXES(), .build = build_mean,
   .example = WITH_MATRIX "x:mean()\nx:mean(2)"},
  {TY_OP_prod, "The product. Integers and `bool` give `i64`, but `u64` stays.",
   OVER_AXES(), TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_total, .grad = grad_prod, .may_fail = ty_never_fails, .engine = ty_offered,
   .fusion = TY_FUSED_PROD, .example = WITH_MATRIX "x:prod()\nx:prod(2)"},
  {TY_OP_max, "The largest element. NaN passes through.",
   OVER_AXES(EMPTY_IS_0), TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_extreme, .grad = grad_extreme, .may_fail = ty_fails_by_shapes,
   .engine = ty_offered, .fusion = TY_FUSED_MAX, .example = WITH_MATRIX "x:max()\nx:max(2)"},
  {TY_OP_min, "The smallest element. NaN passes through.",
   OVER_AXES(EMPTY_IS_0), TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_extreme, .grad = grad_extreme, .may_fail = ty_fails_by_shapes,
   .engine = ty_offered, .fusion = TY_FUSED_MIN, .example = WITH_MATRIX "x:min()\nx:min(2)"},
  {TY_OP_argmax, "The index of the first largest element; without an axis, among all in row-major order.",
   OVER_AXIS, TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, build_position, .infer = infer_position, .engine = ty_offered,
   .example = WITH_MATRIX "x:argmax()\nx:argmax(2)"},
  {TY_OP_argmin, "The index of the first smallest element; without an axis, among all in row-major order.",
   OVER_AXIS, TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, build_position, .infer = infer_position, .engine = ty_offered,
   .example = WITH_MATRIX "x:argmin()\nx:argmin(2)"},
  {TY_OP_var, "The variance, with the count less `correction` as the divisor. That of equal elements is 0.",
   OVER_AXES(OPTION("correction", INT, 1)), .build = build_var, .example = WITH_MATRIX "x:var()\nx:var(2)"},
  {TY_OP_std, "The square root of `var`.", OVER_AXES(OPTION("correction", INT, 1)), .build = build_std,
   .example = WITH_MATRIX "x:std()\nx:std(2)"},
  {TY_OP_norm, "The `p`-norm of the elements on these axes, by default all, without overflow or underflow on the way. "
   "Its gradient at 0 is 0.",
   {TENSOR("x"), OPTION("axes", AXES, 0), OPTION("p", FLOAT, .f = 2), OPTION("keepdims", BOOL, 0)}, .build = build_norm,
   .example = WITH_MATRIX "x:norm()\nx:norm { axes = 2, p = 1 }"},
  {TY_OP_logsumexp, "`log(sum(exp(x)))`, without overflow. Where all is `-inf`, its gradient is 0.", OVER_AXES(), .build = build_logsumexp,
   .example = WITH_MATRIX "x:logsumexp()\nx:logsumexp(2)"},
  {TY_OP_any, "Whether some element is not zero.", OVER_AXES(), .build = build_any,
   .example = WITH_MATRIX "x:gt(3):any(2)"},
  {TY_OP_all, "Whether no element is zero.", OVER_AXES(), .build = build_all,
   .example = WITH_MATRIX "x:gt(3):all(2)"},
  {0},
};
// clang-format on
