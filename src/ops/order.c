// Cumulative sums and sorting.
#include "src/build/compose.h"
#include "src/ops/table.h"

static ty_status infer_cumsum(ty_call *call) {
  ty_type type = call->in[0]->type;
  type.dtype = ty_total_dtype(type.dtype);
  return ty_result(call, type);
}

static void grad_cumsum(ty_builder *b, const ty_grad *g) {
  ty_attr axes = {.i = 1 << TY_ATTR(g, cumsum, axis).i};
  DX(0,
     APPLY(flip,
           (EMIT(cumsum, (APPLY(flip, (g->dy), .axes = axes)), .axis = TY_ATTR(g, cumsum, axis))),
           .axes = axes));
}

enum { ALL = -1 };

static ty_status infer_ranking(ty_call *call) {
  const ty_type *x = &call->in[0]->type;
  int64_t axis = TY_ATTR(call, ranking, axis).i, count = TY_ATTR(call, ranking, count).i;
  if (count < ALL) return TY_INVALID("the count must be -1 or more");
  ty_type type = ty_dense_type(TY_I64, x->rank, x->shape);
  if (x->shape[axis] >= 0 && count > x->shape[axis])
    return TY_INVALID("k is %" PRId64 ", but axis %" PRId64 " of %s has only %" PRId64, count,
                      axis + 1, TY_SHOW(x), x->shape[axis]);
  if (count != ALL) type.shape[axis] = count;
  return ty_result(call, type);
}

static ty_value *build_argsort(ty_builder *b, const ty_args *args) {
  return EMIT(ranking, (args->in[0]), .axis = TY_ATTR(args, argsort, axis), .count.i = ALL,
              .descending = TY_ATTR(args, argsort, descending),
              .base = TY_ATTR(args, argsort, base));
}

static ty_value *give_ranked(ty_builder *b, ty_value *x, ty_attrs_ranking how) {
  ty_value *indices = EMIT_WITH(TY_OP_ranking, (x), (ty_attr *)&how);
  ty_value *values = EMIT(gather, (x, indices), .axis = how.axis, .base = how.base);
  return ty_give(b, (ty_value *[]){values, indices}, 2);
}

static ty_value *build_sort(ty_builder *b, const ty_args *args) {
  return give_ranked(b, args->in[0],
                     (ty_attrs_ranking){.axis = TY_ATTR(args, sort, axis),
                                        .count.i = ALL,
                                        .descending = TY_ATTR(args, sort, descending),
                                        .base = TY_ATTR(args, sort, base)});
}

static ty_value *build_topk(ty_builder *b, const ty_args *args) {
  int64_t count = TY_ATTR(args, topk, k).i;
  if (count < 0) return TY_REFUSE(b, "k must not be negative: %" PRId64, count);
  return give_ranked(b, args->in[0],
                     (ty_attrs_ranking){.axis = TY_ATTR(args, topk, axis),
                                        .count.i = count,
                                        .descending = TY_ATTR(args, topk, largest),
                                        .base = TY_ATTR(args, topk, base)});
}

static ty_status infer_nonzero(ty_call *call) {
  int64_t shape[] = {TY_UNKNOWN, call->in[0]->type.rank};
  return ty_result(call, ty_dense_type(TY_I64, 2, shape));
}

static ty_value *build_nonzero(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  return EMIT(nonzero, (ty_dtype_of(x) == TY_BOOL ? x : OP2(ne, x, INT(0))),
              .base = TY_ATTR(args, nonzero, base));
}

#define LAST_AXIS OPTIONAL("axis", AXIS, -1)
#define SORTING                                                                                    \
  { TENSOR("x"), LAST_AXIS, OPTION("descending", BOOL, 0), BASE_OPTION }

// clang-format off
ty_op_def ty_order_ops[] = {
  {TY_OP_cumsum, "The running sums along an axis. Integers and `bool` give `i64`, but `u64` stays.",
   {TENSOR("x"), PARAM("axis", AXIS)}, TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_cumsum, .grad = grad_cumsum, .engine = ty_offered,
   .example = WITH_MATRIX "x:cumsum(2)"},
  {TY_OP_ranking, "The first `count` indices of `argsort`, or all for -1.",
   {TENSOR("x"), PARAM("axis", AXIS), PARAM("count", INT), OPTION("descending", BOOL, 0), BASE_OPTION},
   TY_PRIVATE | TY_TAKES_HALVES, .infer = infer_ranking, .engine = ty_offered},
  {TY_OP_argsort, "The indices that sort an axis. Equal elements keep their order, and NaN is the largest.",
   SORTING, TY_TAKES_HALVES, .build = build_argsort, .example = WITH_MATRIX "x:argsort(2)"},
  {TY_OP_sort, "The sorted values, and the indices of `argsort`.", SORTING, TY_TAKES_HALVES, .build = build_sort,
   .example = WITH_MATRIX "x:sort(2)"},
  {TY_OP_topk, "The `k` largest values along an axis, or the smallest, in order; and their indices.",
   {TENSOR("x"), PARAM("k", INT), LAST_AXIS, OPTION("largest", BOOL, 1), BASE_OPTION}, TY_TAKES_HALVES, .build = build_topk,
   .example = WITH_MATRIX "x:topk(2)"},
  {TY_OP_nonzero, "The positions of the elements that are not zero, in row-major order, as `[count, ndim]`.",
   {TENSOR("x"), BASE_OPTION}, 0, build_nonzero, .infer = infer_nonzero,
   .example = WITH_MATRIX "x:gt(4):nonzero()"},
  {0},
};
// clang-format on
