// Ops in which all ranks take part. Each is an effect, so it runs once and in the order of the
// program, whether or not this rank uses its result. Gradients are those of the sum of all ranks'
// `y`.
#include "src/ops/sparse.h"
#include "src/ops/table.h"
#include "src/runtime/ranks.h"

static ty_status check_dense(const ty_type *type) {
  return type->kind == TY_DENSE ? TY_OK
                                : TY_INVALID("it takes a dense tensor, not %s", TY_SHOW(type));
}

// Another rank's value is not this rank's size, whatever symbol the operand holds.
static ty_status give_like(ty_call *call, ty_dtype dtype) {
  const ty_type *x = &call->in[0]->type;
  TY_TRY(check_dense(x));
  return ty_result(call, ty_dense_type(dtype, x->rank, x->shape));
}

static ty_value *total(ty_builder *b, ty_value *x) {
  return EMIT(all_reduce, (x), .op.string = "sum");
}

static ty_status infer_all_reduce(ty_call *call) {
  ty_reduction how;
  TY_TRY(ty_reduction_find(TY_ATTR(call, all_reduce, op).string, &how));
  return give_like(call, ty_reduced_dtype(how, call->in[0]->type.dtype));
}

// Repeated rows add up, so the sum of selected rows is all of them together.
static ty_value *build_all_reduce(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  ty_reduction how = TY_SUM;
  ty_builder_fail(b, ty_reduction_find(TY_ATTR(args, all_reduce, op).string, &how));
  if (ty_type_of(x)->kind != TY_ROWS) return ty_emit(b, args);
  if (how > TY_MEAN)
    return TY_REFUSE(b, "selected rows have a sum and a mean, but no %s", ty_reduction_name(how));
  ty_value *rows = OP1(all_concat, OP1(sparse_indices, x));
  ty_value *values = OP1(all_concat, VALUES(x));
  if (how == TY_MEAN) values = DIV(values, total(b, INT(1)));
  return EMIT(sparse_rows, (rows, values, ty_size(b, x, 0)), {0});
}

// Ranks that tie for the largest share its gradient, as the elements of `max` do.
static void grad_all_reduce(ty_builder *b, const ty_grad *g) {
  ty_reduction how = TY_SUM;
  ty_builder_fail(b, ty_reduction_find(TY_ATTR(g, all_reduce, op).string, &how));
  if (how <= TY_MEAN) {
    DX(0, EMIT(all_reduce, (g->dy), .op = TY_ATTR(g, all_reduce, op)));
    return;
  }
  ty_value *wins = OP2(eq, g->in[0], g->y), *sum = total(b, g->dy);
  DX(0, WHERE(wins, DIV(sum, total(b, wins)), NUM(0)));
}

static ty_status infer_broadcast(ty_call *call) {
  int64_t root = TY_ATTR(call, broadcast, root).i;
  int size = ty_get_rank_service()->launch()->size;
  if (root >= 1 && root <= size) return give_like(call, call->in[0]->type.dtype);
  ty_status error = ty_fail(TY_OUT_OF_RANGE, "root %" PRId64 " is outside 1..%d", root, size);
  return root ? error : ty_hint(error, "ranks count from 1");
}

static void grad_broadcast(ty_builder *b, const ty_grad *g) {
  ty_value *sum = total(b, g->dy);
  DX(0, WHERE(OP2(eq, OP1(own_rank, sum), INT(TY_ATTR(g, broadcast, root).i)), sum, NUM(0)));
}

static ty_status infer_all_gather(ty_call *call) {
  const ty_type *x = &call->in[0]->type;
  TY_TRY(check_dense(x));
  if (x->rank == TY_MAX_RANK)
    return TY_INVALID("%s has no room for an axis of ranks: %d is the most", TY_SHOW(x), x->rank);
  int64_t shape[TY_MAX_RANK] = {ty_get_rank_service()->launch()->size};
  memcpy(shape + 1, x->shape, x->rank * sizeof(int64_t));
  return ty_result(call, ty_dense_type(x->dtype, x->rank + 1, shape));
}

static void grad_all_gather(ty_builder *b, const ty_grad *g) {
  ty_value *sum = total(b, g->dy);
  DX(0, APPLY(take, (sum, OP1(own_rank, sum)), .axis.i = 0, .base.i = 1));
}

static ty_status infer_all_concat(ty_call *call) {
  TY_TRY(give_like(call, call->in[0]->type.dtype));
  if (!call->out[0]->type.rank) return TY_INVALID("the operand needs an axis");
  call->out[0]->type.shape[0] = TY_UNKNOWN;
  return TY_OK;
}

// The ticket has no elements. Its second size is that of the result to come.
static ty_status infer_start(ty_call *call) {
  if (!call->n_in) return TY_INVALID("the list is empty");
  ty_type ticket = ty_dense_type(call->in[0]->type.dtype, 2, (int64_t[]){0, 0});
  for (int i = 0; i < call->n_in; i++) {
    const ty_type *x = &call->in[i]->type;
    TY_TRY(check_dense(x));
    if (x->dtype != ticket.dtype || !ty_is_float(x->dtype))
      return TY_INVALID("tensors must be floats of one dtype, but number %d is %s", i + 1,
                        TY_SHOW(x));
    int64_t *count = &ticket.shape[1];
    *count = *count < 0 || ty_numel(x) < 0 ? TY_UNKNOWN : *count + ty_numel(x);
    TY_TRY(ty_check_extent(&(ty_type){.dtype = x->dtype, .rank = 1, .shape = {*count}}));
  }
  return ty_result(call, ticket);
}

static ty_status infer_wait(ty_call *call) {
  const ty_type *ticket = call->n_in ? &call->in[0]->type : NULL;
  if (!ticket || ticket->kind != TY_DENSE || ticket->rank != 2)
    return TY_INVALID("the operand must be what all_reduce_start gave");
  return ty_result(call, ty_dense_type(ticket->dtype, 1, &ticket->shape[1]));
}

static ty_status infer_own_rank(ty_call *call) { return ty_result(call, ty_scalar_type(TY_I64)); }

// Their kernels make their own results, in memory that an exchange can hold on to.
enum { SHARED = TY_COLLECTIVE | TY_EFFECT | TY_UNIQUE | TY_ANY_KIND | TY_TAKES_HALVES };

// clang-format off
ty_op_def ty_collective_ops[] = {
  {TY_OP_all_reduce, "The \"sum\", \"mean\", \"max\" or \"min\" of the `x` of all ranks, element by element.",
   {TENSOR("x"), OPTION("op", STRING, .string = "sum")}, SHARED, build_all_reduce, infer_all_reduce,
   .grad = grad_all_reduce, .n_results = 1, .example = "ty.dist.all_reduce(ty.tensor { ty.dist.rank, 10 })"},
  {TY_OP_broadcast, "The `x` of the rank `root`. The other ranks pass a tensor of its shape and dtype.",
   {TENSOR("x"), OPTIONAL("root", INT, 1)}, SHARED, NULL, infer_broadcast, .grad = grad_broadcast, .n_results = 1,
   .flops = ty_no_flops, .example = "ty.dist.broadcast(ty.tensor { ty.dist.rank, 10 })"},
  {TY_OP_all_gather, "The `x` of all ranks, stacked along a new first axis.",
   {TENSOR("x")}, SHARED, NULL, infer_all_gather, .grad = grad_all_gather, .n_results = 1, .flops = ty_no_flops,
   .example = "ty.dist.all_gather(ty.tensor { ty.dist.rank, 10 })"},
  {TY_OP_all_concat, "The `x` of all ranks, joined along the first axis, whose sizes may differ.",
   {TENSOR("x")}, SHARED | TY_PRIVATE, NULL, infer_all_concat, .n_results = 1, .flops = ty_no_flops},
  {TY_OP_all_reduce_start, "Begins the mean over all ranks of these tensors, laid end to end, and gives a ticket.",
   {PARAM("list", TENSORS), PARAM("bucket", INT)}, SHARED | TY_PRIVATE, NULL, infer_start, .n_results = 1},
  {TY_OP_all_reduce_wait, "The result for a ticket. Further operands only show `check_nan` what went in.",
   {PARAM("list", TENSORS)}, SHARED | TY_PRIVATE, NULL, infer_wait, .n_results = 1},
  {TY_OP_own_rank, "The rank of the process that runs it.",
   {TENSOR("after")}, TY_PRIVATE | TY_UNIQUE | TY_TAKES_HALVES | TY_FLAT, .infer = infer_own_rank, .flops = ty_no_flops},
  {0},
};
// clang-format on
