// Ops that go through elements in their order, or put them in one.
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
  {0},
};
// clang-format on
