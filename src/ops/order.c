// Ops that go through elements in their order, or put them in one.
#include <math.h>

#include "src/ops/compose.h"

static ty_value *build_cumsum(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  return EMIT("cumsum", (ty_is_float(ty_dtype_of(x)) ? x : ty_cast(b, x, TY_I64)), args->attrs[0]);
}

static ty_value *grad_cumsum(ty_builder *b, const ty_grad *g) {
  ty_attr axes = {.i = 1 << g->attrs[0].i};
  return APPLY("flip", (EMIT("cumsum", (APPLY("flip", (g->dy), axes)), g->attrs[0])), axes);
}

enum { ALL = -1 };

static ty_status infer_ranking(ty_call *call) {
  const ty_type *x = &call->in[0]->type;
  int64_t axis = call->attrs[0].i, count = call->attrs[1].i;
  ty_type type = ty_dense_type(TY_I64, x->rank, x->shape);
  if (x->shape[axis] >= 0 && count > x->shape[axis])
    return TY_INVALID("k is %" PRId64 ", but axis %" PRId64 " of %s has only %" PRId64, count,
                      axis + 1, TY_SHOW(x), x->shape[axis]);
  if (count != ALL) type.shape[axis] = count;
  return ty_result(call, type);
}

static ty_value *build_argsort(ty_builder *b, const ty_args *args) {
  return EMIT("ranking", (args->in[0]), args->attrs[0], {.i = ALL}, args->attrs[1], args->attrs[2]);
}

// `attrs` are the axis, whether the order descends, and the base.
static ty_value *give_ranked(ty_builder *b, ty_value *x, int64_t count, const ty_attr *attrs) {
  ty_value *indices = EMIT("ranking", (x), attrs[0], {.i = count}, attrs[1], attrs[2]);
  return ty_give(b, (ty_value *[]){EMIT("gather", (x, indices), attrs[0], attrs[2]), indices}, 2);
}

static ty_value *build_sort(ty_builder *b, const ty_args *args) {
  return give_ranked(b, args->in[0], ALL, args->attrs);
}

static ty_value *build_topk(ty_builder *b, const ty_args *args) {
  int64_t count = args->attrs[0].i;
  if (count < 0) return TY_REFUSE(b, "k must not be negative: %" PRId64, count);
  return give_ranked(b, args->in[0], count, args->attrs + 1);
}

static ty_status infer_nonzero(ty_call *call) {
  int64_t shape[] = {TY_UNKNOWN, call->in[0]->type.rank};
  return ty_result(call, ty_dense_type(TY_I64, 2, shape));
}

static ty_value *build_nonzero(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  return EMIT("nonzero", (ty_dtype_of(x) == TY_BOOL ? x : OP2("ne", x, INT(0))), args->attrs[0]);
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

static ty_status infer_choose(ty_call *call) {
  const ty_type *draws = &call->in[1]->type;
  return ty_result(call, ty_dense_type(TY_I64, draws->rank, draws->shape));
}

static ty_value *build_multinomial(ty_builder *b, const ty_args *args) {
  ty_value *weights = args->in[0];
  int64_t count = args->attrs[0].i;
  if (!ty_rank_of(weights))
    return TY_REFUSE(b, "the weights need an axis, but they are %s", TY_SHOW(ty_type_of(weights)));
  if (count < 0) return TY_REFUSE(b, "n must not be negative: %" PRId64, count);
  ty_sizes sizes = ty_sizes_of(b, weights);
  sizes.at[sizes.count - 1] = INT(count);
  ty_value *draws = ty_emit_shaped(b, "rand", ty_read_variable(b, b->context->random), sizes,
                                   (ty_attr[]){{.i = TY_F64}});
  if (draws) ty_assign_variable(b, b->context->random, b->results[1]);
  return EMIT("choose", (ty_cast(b, weights, TY_F64), draws), args->attrs[1], args->attrs[2]);
}

#define LAST_AXIS OPTIONAL("axis", AXIS, -1)
#define SORTING                                                                                    \
  { TENSOR("x"), LAST_AXIS, OPTION("descending", BOOL, 0), BASE_OPTION }

// clang-format off
ty_op_def ty_order_ops[] = {
  {"cumsum", "The running sums along an axis. Integers and `bool` give `i64`.",
   {TENSOR("x"), PARAM("axis", AXIS)}, 0, build_cumsum, ty_infer_same, .grad = grad_cumsum},
  {"ranking", "The first `count` indices of `argsort`, or all for -1.",
   {TENSOR("x"), PARAM("axis", AXIS), PARAM("count", INT), OPTION("descending", BOOL, 0), BASE_OPTION},
   TY_PRIVATE | TY_MOVES, .infer = infer_ranking},
  {"argsort", "The indices that sort an axis. Equal elements keep their order, and NaN is the largest.",
   SORTING, TY_MOVES, .build = build_argsort},
  {"sort", "The sorted values, and the indices of `argsort`.", SORTING, TY_MOVES, .build = build_sort},
  {"topk", "The `k` largest values along an axis, or the smallest, in order; and their indices.",
   {TENSOR("x"), PARAM("k", INT), LAST_AXIS, OPTION("largest", BOOL, 1), BASE_OPTION}, TY_MOVES, .build = build_topk},
  {"nonzero", "The positions of the elements that are not zero, in row-major order, as `[count, ndim]`.",
   {TENSOR("x"), BASE_OPTION}, 0, build_nonzero, .infer = infer_nonzero},
  {"norm", "The `p`-norm of the elements on these axes, by default all. Its gradient at 0 is 0.",
   {TENSOR("x"), OPTION("axes", AXES, 0), OPTION("p", FLOAT, .f = 2), OPTION("keepdims", BOOL, 0)}, .build = build_norm},
  {"logsumexp", "`log(sum(exp(x)))`, without overflow.",
   {TENSOR("x"), OPTIONAL("axes", AXES, 0), OPTION("keepdims", BOOL, 0)}, .build = build_logsumexp},
  {"multinomial", "Draws `n` indices of the last axis for each row, with chances in proportion to the weights.",
   {TENSOR("weights"), PARAM("n", INT), OPTION("replacement", BOOL, 0), BASE_OPTION}, .build = build_multinomial},
  {"choose", "The indices of `multinomial` that these uniform numbers stand for.",
   {TENSOR("weights"), TENSOR("draws"), OPTION("replacement", BOOL, 0), BASE_OPTION}, TY_PRIVATE, .infer = infer_choose},
  {0},
};
// clang-format on
