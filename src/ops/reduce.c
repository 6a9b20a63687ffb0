// Reductions.
#include <math.h>

#include "src/ops/compose.h"

static ty_type reduced(const ty_type *from, int64_t axes, bool keepdims) {
  ty_type type = ty_scalar_type(from->dtype);
  for (int axis = 0; axis < from->rank; axis++)
    if (!(axes >> axis & 1)) type.shape[type.rank++] = from->shape[axis];
    else if (keepdims) type.shape[type.rank++] = 1;
  return type;
}

static ty_status infer_total(ty_call *call) {
  return ty_result(call, reduced(&call->in[0]->type, call->attrs[0].i, call->attrs[1].i));
}

static ty_status check_not_empty(const ty_type *type, int64_t axes) {
  for (int axis = 0; axis < type->rank; axis++)
    if (axes >> axis & 1 && type->shape[axis] == 0)
      return TY_INVALID("axis %d of %s is empty, so it has no extreme", axis + 1, TY_SHOW(type));
  return TY_OK;
}

static ty_status infer_extreme(ty_call *call) {
  TY_TRY(check_not_empty(&call->in[0]->type, call->attrs[0].i));
  return infer_total(call);
}

static ty_status infer_position(ty_call *call) {
  int64_t axes = 1 << call->attrs[0].i;
  TY_TRY(check_not_empty(&call->in[0]->type, axes));
  ty_result(call, reduced(&call->in[0]->type, axes, call->attrs[1].i));
  call->out[0]->type.dtype = TY_I64;
  return TY_OK;
}

ty_value *ty_reduce(ty_builder *b, const char *name, ty_value *x, int64_t axes, bool keepdims) {
  return APPLY(name, (x), {.i = axes}, {.i = keepdims});
}

static ty_value *widened(ty_builder *b, ty_value *x) {
  return ty_is_float(ty_dtype_of(x)) ? x : ty_cast(b, x, TY_I64);
}

static ty_value *build_total(ty_builder *b, const ty_args *args) {
  return EMIT(args->def->name, (widened(b, args->in[0])), args->attrs[0], args->attrs[1]);
}

static ty_value *build_extreme(ty_builder *b, const ty_args *args) {
  ty_value *extreme = build_total(b, args);
  return args->in[0]->weak ? extreme : ty_cast(b, extreme, ty_dtype_of(args->in[0]));
}

static ty_value *build_position(ty_builder *b, const ty_args *args) {
  ty_value *x = widened(b, args->in[0]);
  if (args->attrs[0].i >= 0)
    return EMIT(args->def->name, (x), args->attrs[0], args->attrs[1], args->attrs[2]);
  ty_value *flat = APPLY("flatten", (x), {.i = -1}, {.i = -1});
  ty_sizes ones = {args->attrs[1].i ? ty_rank_of(x) : 0, {0}};
  for (int i = 0; i < ones.count; i++) ones.at[i] = INT(1);
  return ty_reshape(b, EMIT(args->def->name, (flat), {.i = 0}, {.i = false}, args->attrs[2]), ones);
}

// Gives a reduced tensor back the axes that it lost, with size 1.
static ty_value *with_axes(ty_builder *b, const ty_grad *g, ty_value *y) {
  if (g->attrs[1].i) return y;
  ty_sizes sizes = ty_sizes_of(b, g->in[0]);
  for (int axis = 0; axis < sizes.count; axis++)
    if (g->attrs[0].i >> axis & 1) sizes.at[axis] = INT(1);
  return ty_reshape(b, y, sizes);
}

static ty_value *grad_sum(ty_builder *b, const ty_grad *g) {
  return ty_expand(b, with_axes(b, g, g->dy), ty_sizes_of(b, g->in[0]));
}

// Equal extremes share the gradient.
static ty_value *grad_extreme(ty_builder *b, const ty_grad *g) {
  ty_value *hits = ty_cast(b, OP2("eq", g->in[0], with_axes(b, g, g->y)), ty_dtype_of(g->y));
  return MUL(hits, DIV(with_axes(b, g, g->dy), ty_reduce(b, "sum", hits, g->attrs[0].i, true)));
}

// The product of the others, with no division by zero. The zeros among the others stay factors,
// so that the next gradient is right too.
static ty_value *grad_prod(ty_builder *b, const ty_grad *g) {
  ty_value *x = g->in[0], *is_zero = OP2("eq", x, NUM(0));
  int64_t axes = g->attrs[0].i;
  ty_value *safe = WHERE(is_zero, NUM(1), x), *zeros = WHERE(is_zero, x, NUM(0));
  ty_value *other_zeros = SUB(ty_reduce(b, "sum", is_zero, axes, true), is_zero);
  ty_value *one_zero = SUB(ty_reduce(b, "sum", zeros, axes, true), zeros);
  ty_value *factor = WHERE(OP2("eq", other_zeros, INT(0)), NUM(1),
                           WHERE(OP2("eq", other_zeros, INT(1)), one_zero, NUM(0)));
  return MUL(MUL(with_axes(b, g, g->dy), factor),
             DIV(ty_reduce(b, "prod", safe, axes, true), safe));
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

static ty_value *grad_sum_to(ty_builder *b, const ty_grad *g) {
  return ty_expand(b, g->dy, ty_sizes_of(b, g->in[0]));
}

ty_value *ty_sum_like(ty_builder *b, ty_value *x, ty_value *like) {
  if (b->status || ty_same_shape(ty_type_of(x), ty_type_of(like))) return b->status ? NULL : x;
  ty_dtype dtype = ty_dtype_of(x);
  x = ty_cast(b, x, ty_is_half(dtype) ? TY_F32 : dtype);
  return ty_cast(b, ty_emit_shaped(b, "sum_to", x, ty_sizes_of(b, like), NULL), dtype);
}

static ty_value *build_mean(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  return DIV(ty_reduce(b, "sum", x, args->attrs[0].i, args->attrs[1].i),
             ty_size_count(b, x, args->attrs[0].i));
}

static ty_value *build_var(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  int64_t axes = args->attrs[0].i;
  ty_value *centred = SUB(x, ty_reduce(b, "mean", x, axes, true));
  ty_value *freedom = OP1("relu", SUB(ty_size_count(b, x, axes), INT(args->attrs[2].i)));
  return DIV(ty_reduce(b, "sum", MUL(centred, centred), axes, args->attrs[1].i), freedom);
}

// The root is kept away from 0, where its slope is infinite: equal elements get a gradient of 0.
static ty_value *build_std(ty_builder *b, const ty_args *args) {
  ty_value *variance = build_var(b, args), *flat = OP2("eq", variance, NUM(0));
  return WHERE(flat, NUM(0), OP1("sqrt", WHERE(flat, NUM(1), variance)));
}

// `x ^ power` for `x` from 0 up, with a gradient of 0 at 0, where it might be infinite.
static ty_value *guarded_power(ty_builder *b, ty_value *x, double power) {
  ty_value *is_zero = OP2("eq", x, NUM(0)), *safe = WHERE(is_zero, NUM(1), x);
  return WHERE(is_zero, NUM(power > 0 ? 0 : INFINITY),
               power == 0.5 ? OP1("sqrt", safe) : OP2("pow", safe, NUM(power)));
}

static ty_value *build_norm(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  int64_t axes = args->attrs[0].i;
  double p = args->attrs[1].f;
  bool keepdims = args->attrs[2].i;
  if (isnan(p)) return TY_REFUSE(b, "p must be a number, not NaN");
  if (p == 0) return ty_reduce(b, "sum", OP1("abs", OP1("sign", x)), axes, keepdims);
  if (p == 1) return ty_reduce(b, "sum", OP1("abs", x), axes, keepdims);
  if (isinf(p)) return ty_reduce(b, p > 0 ? "max" : "min", OP1("abs", x), axes, keepdims);
  ty_value *powers = p == 2 ? MUL(x, x) : guarded_power(b, OP1("abs", x), p);
  return guarded_power(b, ty_reduce(b, "sum", powers, axes, keepdims), 1 / p);
}

// The largest element, or 0 if that is not finite. An axis that may be empty gets one of -inf.
static ty_value *safe_shift(ty_builder *b, ty_value *x, int64_t axes) {
  for (int axis = 0; axis < ty_rank_of(x); axis++)
    if (axes >> axis & 1 && ty_type_of(x)->shape[axis] <= 0) {
      ty_sizes sizes = ty_sizes_of(b, x);
      sizes.at[axis] = INT(1);
      ty_value *lowest = ty_expand(b, ty_cast(b, NUM(-INFINITY), ty_dtype_of(x)), sizes);
      x = EMIT("concat", (x, lowest), {.i = axis});
    }
  ty_value *largest = ty_reduce(b, "max", x, axes, true);
  return WHERE(OP1("isfinite", largest), largest, NUM(0));
}

static ty_value *build_logsumexp(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  int64_t axes = args->attrs[0].i;
  ty_value *shift = safe_shift(b, OP1("detach", x), axes);
  ty_value *total = ty_reduce(b, "sum", OP1("exp", SUB(x, shift)), axes, args->attrs[1].i);
  return ADD(OP1("log", total), ty_reshape(b, shift, ty_sizes_of(b, total)));
}

static ty_value *count_where(ty_builder *b, const ty_args *args, const char *comparison) {
  return ty_reduce(b, "sum", OP2(comparison, args->in[0], INT(0)), args->attrs[0].i,
                   args->attrs[1].i);
}

static ty_value *build_any(ty_builder *b, const ty_args *args) {
  return OP2("gt", count_where(b, args, "ne"), INT(0));
}
static ty_value *build_all(ty_builder *b, const ty_args *args) {
  return OP2("eq", count_where(b, args, "eq"), INT(0));
}

#define OVER_AXES(...)                                                                             \
  { TENSOR("x"), OPTIONAL("axes", AXES, 0), OPTION("keepdims", BOOL, 0), __VA_ARGS__ }
#define OVER_AXIS                                                                                  \
  { TENSOR("x"), OPTIONAL("axis", AXIS, 0), OPTION("keepdims", BOOL, 0), BASE_OPTION }

// clang-format off
ty_op_def ty_reduce_ops[] = {
  {"sum", "The sum over an axis or a list of axes, by default all. Integers and `bool` give `i64`.",
   OVER_AXES(), 0, build_total, infer_total, .grad = grad_sum},
  {"sum_to", "Undoes a broadcast, by summing to a shape.",
   {TENSOR("x"), PARAM("shape", SHAPE)}, TY_PRIVATE, NULL, infer_sum_to, view_sum_to, .grad = grad_sum_to},
  {"mean", "The mean. Integers become `f32`.", OVER_AXES(), .build = build_mean},
  {"prod", "The product. Integers and `bool` give `i64`.",
   OVER_AXES(), 0, build_total, infer_total, .grad = grad_prod},
  {"max", "The largest element. NaN passes through.",
   OVER_AXES(), 0, build_extreme, infer_extreme, .grad = grad_extreme},
  {"min", "The smallest element. NaN passes through.",
   OVER_AXES(), 0, build_extreme, infer_extreme, .grad = grad_extreme},
  {"argmax", "The index of the first largest element; without an axis, among all in row-major order.",
   OVER_AXIS, 0, build_position, .infer = infer_position},
  {"argmin", "The index of the first smallest element; without an axis, among all in row-major order.",
   OVER_AXIS, 0, build_position, .infer = infer_position},
  {"var", "The variance, with the count less `correction` as the divisor.",
   OVER_AXES(OPTION("correction", INT, 1)), .build = build_var},
  {"std", "The square root of `var`.", OVER_AXES(OPTION("correction", INT, 1)), .build = build_std},
  {"norm", "The `p`-norm of the elements on these axes, by default all. Its gradient at 0 is 0.",
   {TENSOR("x"), OPTION("axes", AXES, 0), OPTION("p", FLOAT, .f = 2), OPTION("keepdims", BOOL, 0)}, .build = build_norm},
  {"logsumexp", "`log(sum(exp(x)))`, without overflow.", OVER_AXES(), .build = build_logsumexp},
  {"any", "Whether some element is not zero.", OVER_AXES(), .build = build_any},
  {"all", "Whether no element is zero.", OVER_AXES(), .build = build_all},
  {0},
};
// clang-format on
