// Element-wise ops. Their arithmetic is in src/runtime/arithmetic.def.
#include <math.h>

#include "src/build/compose.h"
#include "src/ops/sparse.h"
#include "src/ops/table.h"

// Arithmetic in f16 or bf16 takes a Lua number in f32, so that only its result is rounded.
static bool is_number_beside_half(const ty_call *call) {
  int half = ty_is_half(call->in[1]->type.dtype);
  const ty_type *number = &call->in[!half]->type;
  return ty_is_half(call->in[half]->type.dtype) && number->dtype == TY_F32 && number->rank == 0;
}

static ty_status infer_broadcast(ty_call *call, int first_value, ty_dtype dtype) {
  ty_type *type = &call->out[0]->type;
  ty_infer_same(call);
  type->dtype = dtype;
  for (int i = 1; i < call->n_in; i++) {
    const ty_type *next = &call->in[i]->type;
    if (i > first_value && next->dtype != call->in[first_value]->type.dtype &&
        !(first_value == 0 && is_number_beside_half(call)))
      return TY_INVALID("dtypes differ: %s and %s", TY_SHOW(&call->in[first_value]->type),
                        TY_SHOW(next));
    if (ty_broadcast(type, next)) continue;
    int other = 0;
    for (ty_type pair; other < i - 1 && (pair = call->in[other]->type, ty_broadcast(&pair, next));)
      other++;
    return ty_hint(TY_INVALID("shapes do not broadcast: %s and %s", TY_SHOW(&call->in[other]->type),
                              TY_SHOW(next)),
                   "sizes are matched from the last axis, and must be equal or 1");
  }
  return TY_OK;
}

static ty_status infer_arithmetic(ty_call *call) {
  ty_dtype last = call->in[call->n_in - 1]->type.dtype;
  return infer_broadcast(call, 0, ty_is_half(last) ? last : call->in[0]->type.dtype);
}
static ty_status infer_comparison(ty_call *call) { return infer_broadcast(call, 0, TY_BOOL); }
static ty_status infer_cast(ty_call *call) {
  return infer_broadcast(call, 0, TY_ATTR(call, cast, dtype).i);
}

static ty_status infer_bitwise(ty_call *call) {
  if (ty_is_float(call->in[0]->type.dtype))
    return TY_INVALID("bitwise ops take bool and integers, not %s", TY_SHOW(&call->in[0]->type));
  return infer_arithmetic(call);
}

static ty_status infer_where(ty_call *call) {
  if (call->in[0]->type.dtype != TY_BOOL)
    return ty_hint(TY_INVALID("the mask must be bool, not %s", TY_SHOW(&call->in[0]->type)),
                   "make one with a comparison, such as x:gt(0)");
  return infer_broadcast(call, 1, call->in[1]->type.dtype);
}

// Brings the operands to one dtype.
static ty_value *build_promoted(ty_builder *b, const ty_args *args) {
  unsigned traits = args->def->traits;
  ty_dtype dtype;
  if (!ty_common_dtype(b, args->in, args->n_in, &dtype)) return NULL;
  if (traits & TY_TO_FLOAT && !ty_is_float(dtype)) dtype = TY_F32;
  if (dtype == TY_BOOL && !(traits & (TY_KEEPS_BOOL | TY_COMPARES))) dtype = TY_I64;
  ty_value *in[2];
  for (int i = 0; i < args->n_in; i++) {
    ty_value *x = args->in[i];
    if (ty_is_half(dtype) && !x->weak && ty_dtype_of(x) != dtype) return ty_apply_widened(b, args);
    in[i] = ty_cast(b, x, ty_is_half(dtype) && x->weak ? TY_F32 : dtype);
  }
  return ty_emit(b, &(ty_args){args->def, in, args->n_in, NULL});
}

bool ty_only_promotes(const ty_op_def *def) { return def->build == build_promoted; }

// An integer that is compared with a Lua float must not be rounded to f32 first. A number that is
// compared with an f16 or a bf16 must be rounded to that, or it would differ from its own tensor.
static ty_value *build_comparison(ty_builder *b, const ty_args *args) {
  ty_value *in[] = {args->in[0], args->in[1]};
  for (int i = 0; i < 2; i++)
    if (in[i] && in[i]->weak && ty_dtype_of(in[i]) == TY_F64 && ty_is_integer(ty_dtype_of(in[!i])))
      in[!i] = ty_cast(b, in[!i], TY_F64);
  ty_dtype dtype;
  if (!ty_common_dtype(b, in, 2, &dtype)) return NULL;
  for (int i = 0; i < 2 && ty_is_half(dtype); i++) in[i] = ty_cast(b, in[i], dtype);
  return build_promoted(b, &(ty_args){args->def, in, 2, NULL});
}

static ty_value *build_where(ty_builder *b, const ty_args *args) {
  ty_dtype dtype;
  if (!ty_common_dtype(b, args->in + 1, 2, &dtype)) return NULL;
  return EMIT(where, (args->in[0], ty_cast(b, args->in[1], dtype), ty_cast(b, args->in[2], dtype)),
              {0});
}

static ty_value *build_cast(ty_builder *b, const ty_args *args) {
  return ty_cast(b, args->in[0], TY_ATTR(args, cast, dtype).i);
}

static ty_value *build_pow(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *power = args->in[1];
  double exponent = power->weak ? ty_load_double(ty_dtype_of(power), power->tensor.data) : 0;
  if (exponent != 2 && exponent != 3 && exponent != -1 && exponent != 0.5)
    return build_promoted(b, args);
  x = ty_to_float(b, x);
  if (exponent == -1) return DIV(NUM(1), x);
  if (exponent != 0.5) return exponent == 2 ? MUL(x, x) : MUL(MUL(x, x), x);
  // Unlike a square root, the power is positive for -0 and for minus infinity.
  return OP1(sqrt, ADD(WHERE(OP2(eq, x, NUM(-INFINITY)), NUM(INFINITY), x), NUM(0)));
}

// The float -1 wraps round to all ones, where the integer would not fit in an unsigned dtype.
static ty_value *build_bnot(ty_builder *b, const ty_args *args) {
  return OP2(bxor, args->in[0], ty_cast(b, NUM(-1), ty_dtype_of(args->in[0])));
}

// Where x is on a bound, the gradient goes to x. A bound that is NaN gives NaN.
static ty_value *limit(ty_builder *b, ty_value *x, ty_op_id beyond, ty_value *bound) {
  ty_value *replaced = ty_call2(b, beyond, x, bound);
  if (ty_is_float(ty_dtype_of(bound)) && (!bound->weak || isnan(bound->number.f)))
    replaced = OP2(bor, replaced, OP1(isnan, bound));
  return WHERE(replaced, bound, x);
}

static ty_value *build_clamp(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *low = args->in[1], *high = args->in[2];
  if (!low && !high) return TY_REFUSE(b, "it needs a lower bound, an upper bound, or both");
  if (low) x = limit(b, x, TY_OP_lt, low);
  return high ? limit(b, x, TY_OP_gt, high) : x;
}

static ty_value *build_leaky_relu(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_to_float(b, args->in[0]);
  return WHERE(OP2(gt, x, NUM(0)), x, MUL(x, NUM(TY_ATTR(args, leaky_relu, negative_slope).f)));
}

static ty_value *build_silu(ty_builder *b, const ty_args *args) {
  return MUL(args->in[0], OP1(sigmoid, args->in[0]));
}

static bool is_approximate(const ty_attr *attrs) {
  return strcmp(((const ty_attrs_gelu *)attrs)->approximate.string, "tanh") == 0;
}

static ty_status infer_gelu(ty_call *call) {
  if (is_approximate(call->attrs) || strcmp(TY_ATTR(call, gelu, approximate).string, "none") == 0)
    return infer_arithmetic(call);
  return TY_INVALID("approximate must be 'none' or 'tanh', not '%s'",
                    TY_ATTR(call, gelu, approximate).string);
}

static ty_value *build_gelu(ty_builder *b, const ty_args *args) {
  return EMIT(gelu, (ty_to_float(b, args->in[0])), .approximate = TY_ATTR(args, gelu, approximate),
              .halves_last = TY_ATTR(args, gelu, halves_last));
}

// The spelt-out form that halves last overflows where twice its result does.
static ty_op_id gelu_formula(const ty_attr *attrs) {
  if (((const ty_attrs_gelu *)attrs)->halves_last.i)
    return is_approximate(attrs) ? TY_OP_gelu_tanh_halved : TY_OP_gelu_halved;
  return is_approximate(attrs) ? TY_OP_gelu_tanh : TY_OP_gelu;
}

static ty_op_id gelu_slope_formula(const ty_attr *attrs) {
  return is_approximate(attrs) ? TY_OP_gelu_tanh_slope : TY_OP_gelu_slope;
}

static ty_value *build_isnan(ty_builder *b, const ty_args *args) {
  return OP2(ne, args->in[0], args->in[0]);
}

static ty_value *build_isfinite(ty_builder *b, const ty_args *args) {
  return OP2(lt, OP1(abs, args->in[0]), NUM(INFINITY));
}

static ty_value *build_isclose(ty_builder *b, const ty_args *args) {
  ty_value *x = ty_cast(b, args->in[0], TY_F64), *y = ty_cast(b, args->in[1], TY_F64);
  ty_value *allowed = ADD(MUL(OP1(abs, y), NUM(TY_ATTR(args, isclose, rtol).f)),
                          NUM(TY_ATTR(args, isclose, atol).f));
  ty_value *is_near = OP2(band, OP2(le, OP1(abs, SUB(x, y)), allowed), OP1(isfinite, y));
  return OP2(bor, is_near, OP2(eq, x, y));
}

static bool has_integer_result(const ty_op *op) { return !ty_is_float(ty_dtype_of(op->out[0])); }

static bool division_may_fail(const ty_op *op) {
  const ty_tensor *divisor = &op->in[1]->tensor;
  if (!ty_operands_broadcast(op, 0)) return true;
  return has_integer_result(op) && (!divisor->data || ty_numel(&divisor->type) != 1 ||
                                    ty_load_integer(divisor->type.dtype, divisor->data) == 0);
}

static ty_engine_use division_for_engine(const ty_op *op) {
  return has_integer_result(op) ? TY_OFFERED_GUARDED : TY_OFFERED;
}

// ONNX leaves open what becomes of a float that no integer holds.
static ty_engine_use cast_for_engine(const ty_op *op) {
  bool truncates = ty_is_float(ty_dtype_of(op->in[0])) && ty_is_integer(ty_dtype_of(op->out[0]));
  return truncates ? TY_NOT_OFFERED : TY_OFFERED;
}

// Gradient rules, as formulas in the operands X and Z, the result Y and its gradient DY.
#define X (g->in[0])
#define Z (g->in[1])
#define Y (g->y)
#define DY (g->dy)
#define RULE(name, dx)                                                                             \
  static void grad_##name(ty_builder *b, const ty_grad *g) { DX(0, dx); }
#define RULE2(name, dx, dz)                                                                        \
  static void grad_##name(ty_builder *b, const ty_grad *g) {                                       \
    DX(0, dx);                                                                                     \
    DX(1, dz);                                                                                     \
  }

// Equal operands share the gradient.
static ty_value *share_of_extreme(ty_builder *b, const ty_grad *g, ty_value *loses) {
  return WHERE(loses, NUM(0), WHERE(OP2(eq, X, Z), MUL(DY, NUM(0.5)), DY));
}

// The cases that would give 0 times infinity are moved to where the formula gives 0.
static void grad_pow(ty_builder *b, const ty_grad *g) {
  DX(1, MUL(DY, MUL(Y, OP1(log, WHERE(OP2(eq, X, NUM(0)), NUM(1), X)))));
  if (!WANTS_DX(0)) return;
  ty_value *singular = OP2(eq, Z, NUM(0));
  if (!Z->tensor.data) singular = OP2(band, singular, OP2(eq, X, NUM(0)));
  DX(0, MUL(DY, MUL(Z, OP2(pow, X, WHERE(singular, NUM(0), SUB(Z, NUM(1)))))));
}

// In units of the larger coordinate, whose square may not fit. At the origin and at infinity it is
// 0.
static void grad_atan2(ty_builder *b, const ty_grad *g) {
  ty_value *unit = OP1(detach, OP2(maximum, OP1(abs, X), OP1(abs, Z)));
  ty_value *is_flat = OP2(bor, OP2(eq, unit, NUM(0)), OP2(eq, unit, NUM(INFINITY)));
  unit = WHERE(is_flat, NUM(1), unit);
  ty_value *x = DIV(WHERE(is_flat, NUM(1), X), unit), *z = DIV(WHERE(is_flat, NUM(1), Z), unit);
  ty_value *square = ADD(MUL(x, x), MUL(z, z));
  DX(0, WHERE(is_flat, NUM(0), DIV(MUL(DY, DIV(z, square)), unit)));
  DX(1, WHERE(is_flat, NUM(0), DIV(MUL(DY, DIV(NEG(x), square)), unit)));
}

static void grad_gelu_slope(ty_builder *b, const ty_grad *g) {
  double linear = sqrt(M_2_PI), cubic = 0.044715 * linear;
  ty_value *square = MUL(X, X);
  if (!is_approximate(g->attrs)) {
    DX(0,
       MUL(MUL(DY, OP1(exp, MUL(square, NUM(-0.5)))), MUL(SUB(NUM(2), square), NUM(linear / 2))));
    return;
  }
  ty_value *t = OP1(tanh, MUL(X, ADD(MUL(square, NUM(cubic)), NUM(linear))));
  ty_value *rate = ADD(MUL(square, NUM(3 * cubic)), NUM(linear));
  ty_value *bend = SUB(MUL(square, NUM(3 * cubic)), MUL(MUL(X, t), MUL(rate, rate)));
  DX(0, MUL(MUL(DY, SUB(NUM(1), MUL(t, t))), ADD(rate, bend)));
}

static void grad_where(ty_builder *b, const ty_grad *g) {
  DX(1, WHERE(X, DY, NUM(0)));
  DX(2, WHERE(X, NUM(0), DY));
}

// clang-format off
RULE2(add, DY, DY)
RULE2(sub, DY, NEG(DY))
RULE2(mul, MUL(DY, Z), MUL(DY, X))
RULE2(div, DIV(DY, Z), NEG(MUL(DIV(DY, Z), Y)))
RULE2(mod, DY, NEG(MUL(DY, OP1(round, DIV(SUB(X, Y), Z)))))
RULE(neg, NEG(DY))
RULE(abs, MUL(DY, OP1(sign, X)))
RULE2(minimum, share_of_extreme(b, g, OP2(gt, X, Z)), share_of_extreme(b, g, OP2(gt, Z, X)))
RULE2(maximum, share_of_extreme(b, g, OP2(lt, X, Z)), share_of_extreme(b, g, OP2(lt, Z, X)))
RULE(relu, OP2(relu_backward, DY, Y))
RULE(relu_backward, OP2(relu_backward, DY, Z))
RULE(sqrt, DIV(DY, ADD(Y, Y)))
RULE(rsqrt, MUL(MUL(MUL(MUL(DY, NUM(-0.5)), Y), Y), Y))
RULE(exp, MUL(DY, Y))
RULE(expm1, MUL(DY, OP1(exp, X)))
RULE(log, DIV(DY, X))
RULE(log1p, DIV(DY, ADD(X, NUM(1))))
RULE(sin, MUL(DY, OP1(cos, X)))
RULE(cos, NEG(MUL(DY, OP1(sin, X))))
RULE(tan, MUL(DY, ADD(MUL(Y, Y), NUM(1))))
RULE(asin, MUL(DY, OP1(rsqrt, SUB(NUM(1), MUL(X, X)))))
RULE(acos, NEG(MUL(DY, OP1(rsqrt, SUB(NUM(1), MUL(X, X))))))
RULE(atan, DIV(DY, ADD(MUL(X, X), NUM(1))))
RULE(sinh, MUL(DY, OP1(cosh, X)))
RULE(cosh, MUL(DY, OP1(sinh, X)))
RULE(tanh, MUL(DY, SUB(NUM(1), MUL(Y, Y))))
RULE(erf, MUL(MUL(DY, NUM(M_2_SQRTPI)), OP1(exp, NEG(MUL(X, X)))))
RULE(sigmoid, MUL(DY, MUL(Y, SUB(NUM(1), Y))))
RULE(gelu, MUL(DY, EMIT(gelu_slope, (X), .approximate = TY_ATTR(g, gelu_slope, approximate))))
RULE(softplus, MUL(DY, OP1(sigmoid, X)))
RULE(cast, ty_cast(b, DY, ty_dtype_of(X)))

// The last arguments are the documentation, and then any other fields of the entry.
#define UNARY(name, traits, rule, ...) \
  {TY_OP_##name, .params = {TENSOR("x")}, TY_ELEMENTWISE | TY_TAKES_HALVES | (traits), build_promoted, infer_arithmetic, .grad = (rule), .doc = __VA_ARGS__}
#define BINARY(name, traits, rule, ...) \
  {TY_OP_##name, .params = {TENSOR("a"), TENSOR("b")}, TY_ELEMENTWISE | TY_TAKES_HALVES | (traits), build_promoted, infer_arithmetic, .grad = (rule), .doc = __VA_ARGS__}
#define REAL(name, ...) UNARY(name, TY_TO_FLOAT, grad_##name, __VA_ARGS__)
#define BITWISE(name, ...) \
  {TY_OP_##name, .params = {TENSOR("a"), TENSOR("b")}, TY_ELEMENTWISE | TY_KEEPS_BOOL, build_promoted, infer_bitwise, \
   .commutes = true, .example = "ty." #name "(ty.tensor { 12, 10 }, 6)", .doc = __VA_ARGS__}
#define COMPARISON(name, ...) \
  {TY_OP_##name, .params = {TENSOR("a"), TENSOR("b")}, TY_ELEMENTWISE | TY_COMPARES | TY_TAKES_HALVES, build_comparison, infer_comparison, \
   .example = "ty.tensor { 1, 2, 3 }:" #name "(2)", .doc = __VA_ARGS__}
#define KEEPS_ZEROS .sparse = ty_sparse_form_keeping_zeros

ty_op_def ty_elementwise_ops[] = {
  BINARY(add, 0, grad_add, "`a + b`.", .commutes = true, .sparse = ty_sparse_form_add),
  BINARY(sub, 0, grad_sub, "`a - b`.", .sparse = ty_sparse_form_add),
  BINARY(mul, TY_KEEPS_BOOL, grad_mul, "`a * b`.", .commutes = true, .sparse = ty_sparse_form_scale),
  BINARY(div, TY_TO_FLOAT, grad_div, "`a / b`. Integers become `f32`.", .sparse = ty_sparse_form_scale),
  BINARY(idiv, TY_FLAT, NULL, "`a // b`, rounded down. Integer division by zero is an error.",
   .may_fail = division_may_fail, .engine = division_for_engine),
  BINARY(mod, 0, grad_mod, "`a % b`, with the sign of `b`.",
   .may_fail = division_may_fail, .engine = division_for_engine),
  {TY_OP_pow, "`a ^ b`. Integers become `f32`.",
   {TENSOR("a"), TENSOR("b")}, TY_ELEMENTWISE | TY_TO_FLOAT, build_pow, infer_arithmetic, .grad = grad_pow},
  UNARY(neg, 0, grad_neg, "`-x`.", .sparse = ty_sparse_form_linear,
   .example = "ty.tensor { -1.5, 0, 2.5 }:neg()"),
  BITWISE(band, "`a & b`, on `bool` and integers."),
  BITWISE(bor, "`a | b`, on `bool` and integers."),
  BITWISE(bxor, "`a ~ b`, on `bool` and integers."),
  {TY_OP_bnot, "`~x`, on `bool` and integers.", {TENSOR("x")}, .build = build_bnot,
   .example = "ty.bnot(ty.tensor { true, false })"},
  COMPARISON(lt, "The mask of `a < b`."),
  COMPARISON(le, "The mask of `a <= b`."),
  COMPARISON(gt, "The mask of `a > b`."),
  COMPARISON(ge, "The mask of `a >= b`."),
  COMPARISON(eq, "The mask of `a == b`.", .commutes = true),
  COMPARISON(ne, "The mask of `a ~= b`.", .commutes = true),
  {TY_OP_isnan, "The mask of NaNs.", {TENSOR("x")}, .build = build_isnan,
   .example = "ty.tensor { 1, 1 / 0, 0 / 0 }:isnan()"},
  {TY_OP_isfinite, "The mask of what is neither NaN nor infinite.", {TENSOR("x")}, .build = build_isfinite,
   .example = "ty.tensor { 1, 1 / 0, 0 / 0 }:isfinite()"},
  {TY_OP_isclose, "The mask of `abs(a - b) <= atol + rtol * abs(b)`, computed in `f64`. An infinity is close only to itself.",
   {TENSOR("a"), TENSOR("b"), OPTION("rtol", FLOAT, .f = 1e-5), OPTION("atol", FLOAT, .f = 1e-8)}, TY_TAKES_HALVES,
   .build = build_isclose, .example = "ty.tensor { 1, 1.000001, 1.1 }:isclose(1)"},
  {TY_OP_where, "`a` where the mask is true, and `b` elsewhere.",
   {TENSOR("mask"), TENSOR("a"), TENSOR("b")}, TY_ELEMENTWISE | TY_TAKES_HALVES, build_where, infer_where,
   .grad = grad_where, .copies = TY_FROM_OPERAND(1), .example = WITH_MATRIX "ty.where(x:gt(3), x, 0)"},
  {TY_OP_cast, "`x:to(dtype)`.",
   {TENSOR("x"), PARAM("dtype", DTYPE)}, TY_ELEMENTWISE | TY_TAKES_HALVES | TY_PRIVATE, build_cast, infer_cast,
   .grad = grad_cast, .sparse = ty_sparse_form_cast, .engine = cast_for_engine, .copies = TY_OPERAND(0)},
  BINARY(minimum, TY_KEEPS_BOOL, grad_minimum, "The smaller of the two. NaN passes through.", .commutes = true),
  BINARY(maximum, TY_KEEPS_BOOL, grad_maximum, "The larger of the two. NaN passes through.", .commutes = true),
  {TY_OP_clamp, "`x`, limited to the bounds that are given.",
   {TENSOR("x"), OPTIONAL("low", TENSOR, 0), OPTIONAL("high", TENSOR, 0)}, .build = build_clamp,
   .example = WITH_MATRIX "x:clamp(2, 4)"},
  UNARY(abs, 0, grad_abs, "The absolute value.", KEEPS_ZEROS, .example = "ty.tensor { -1.5, 0, 2.5 }:abs()"),
  UNARY(sign, TY_FLAT, NULL, "-1, 0 or 1.", KEEPS_ZEROS, .example = "ty.tensor { -1.5, 0, 2.5 }:sign()"),
  UNARY(floor, TY_FLAT, NULL, "Rounds down.", KEEPS_ZEROS, .example = "ty.tensor { -1.5, 0, 2.5 }:floor()"),
  UNARY(ceil, TY_FLAT, NULL, "Rounds up.", KEEPS_ZEROS, .example = "ty.tensor { -1.5, 0, 2.5 }:ceil()"),
  UNARY(round, TY_FLAT, NULL, "Rounds to the nearest whole number, and halves to the even one.", KEEPS_ZEROS,
   .example = "ty.tensor { -1.5, 0, 2.5 }:round()"),
  REAL(sqrt, "The square root.", KEEPS_ZEROS, .example = "ty.tensor { 1.0, 4, 9 }:sqrt()"),
  REAL(rsqrt, "`1 / sqrt(x)`.", .example = "ty.tensor { 1.0, 4, 9 }:rsqrt()"),
  REAL(exp, "e to the power `x`."),
  REAL(expm1, "`exp(x) - 1`, precise near 0.", KEEPS_ZEROS),
  REAL(log, "The natural logarithm.", .example = "ty.tensor { 1.0, 4, 9 }:log()"),
  REAL(log1p, "`log(1 + x)`, precise near 0.", KEEPS_ZEROS, .example = "ty.tensor { 1.0, 4, 9 }:log1p()"),
  REAL(sin, "The sine.", KEEPS_ZEROS),
  REAL(cos, "The cosine."),
  REAL(tan, "The tangent.", KEEPS_ZEROS),
  REAL(asin, "The inverse sine.", KEEPS_ZEROS),
  REAL(acos, "The inverse cosine."),
  REAL(atan, "The inverse tangent.", KEEPS_ZEROS),
  BINARY(atan2, TY_TO_FLOAT, grad_atan2, "The angle of the point whose y is `a` and whose x is `b`."),
  REAL(sinh, "The hyperbolic sine.", KEEPS_ZEROS),
  REAL(cosh, "The hyperbolic cosine."),
  REAL(tanh, "The hyperbolic tangent.", KEEPS_ZEROS),
  REAL(erf, "The error function.", KEEPS_ZEROS),
  UNARY(relu, 0, grad_relu, "`max(x, 0)`.", KEEPS_ZEROS, .example = "ty.linspace(-2, 2, 5):relu()"),
  BINARY(relu_backward, TY_TO_FLOAT | TY_PRIVATE, grad_relu_backward, "`a` where `b` is positive."),
  {TY_OP_leaky_relu, "`x` where it is positive, and `negative_slope * x` elsewhere.",
   {TENSOR("x"), OPTION("negative_slope", FLOAT, .f = 0.01)}, .build = build_leaky_relu, KEEPS_ZEROS,
   .example = "ty.linspace(-2, 2, 5):leaky_relu()"},
  REAL(sigmoid, "`1 / (1 + exp(-x))`.", .example = "ty.linspace(-2, 2, 5):sigmoid()"),
  {TY_OP_silu, "`x * sigmoid(x)`.", {TENSOR("x")}, .build = build_silu, KEEPS_ZEROS,
   .example = "ty.linspace(-2, 2, 5):silu()"},
  {TY_OP_gelu, "`x` times the normal distribution function at `x`; `\"tanh\"` approximates that.",
   {TENSOR("x"), OPTION("approximate", STRING, .string = "none"), HIDDEN("halves_last", BOOL)},
   TY_ELEMENTWISE, build_gelu, infer_gelu, .grad = grad_gelu, .formula = gelu_formula, KEEPS_ZEROS,
   .example = "ty.linspace(-2, 2, 5):gelu()"},
  {TY_OP_gelu_slope, "The derivative of `gelu`.",
   {TENSOR("x"), OPTION("approximate", STRING, .string = "none")}, TY_ELEMENTWISE | TY_PRIVATE, NULL, infer_gelu,
   .grad = grad_gelu_slope, .formula = gelu_slope_formula},
  REAL(softplus, "`log(1 + exp(x))`, without overflow.", .example = "ty.linspace(-2, 2, 5):softplus()"),
  {0},
};
// clang-format on
