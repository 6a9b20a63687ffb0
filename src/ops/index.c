// Ops that read or write at positions given by a tensor.
#include "src/build/places.h"
#include "src/ops/subscript.h"
#include "src/ops/table.h"

static ty_value *as_indices(ty_builder *b, ty_value *indices) {
  if (b->status || ty_is_integer(ty_dtype_of(indices))) return ty_cast(b, indices, TY_I64);
  return TY_REFUSE(b, "indices must be integers, not %s", TY_SHOW(ty_type_of(indices)));
}

static ty_value *build_indexed(ty_builder *b, const ty_args *args) {
  ty_value *in[] = {args->in[0], as_indices(b, args->in[1]), args->n_in > 2 ? args->in[2] : NULL};
  if (in[2]) {
    ty_dtype dtype;
    ty_common_dtype(b, (ty_value *[]){in[0], in[2]}, 2, &dtype);
    in[0] = ty_cast(b, in[0], dtype == TY_BOOL ? TY_I64 : dtype);
    in[2] = ty_cast(b, in[2], ty_dtype_of(in[0]));
  }
  return ty_emit(b, &(ty_args){args->def, in, args->n_in, args->attrs});
}

static ty_value *build_scatter(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *indices = args->in[1], *values = args->in[2];
  ty_dtype dtype;
  if (!ty_common_dtype(b, (ty_value *[]){x, values}, 2, &dtype)) return NULL;
  values = ty_cast(b, values, dtype);
  if (!ty_rank_of(values)) values = ty_expand(b, values, ty_sizes_of(b, indices));
  return EMIT(scatter, (ty_cast(b, x, dtype), as_indices(b, indices), values),
              .axis = TY_ATTR(args, scatter, axis), .base = TY_ATTR(args, scatter, base));
}

static ty_value *build_index_copy(ty_builder *b, const ty_args *args) {
  ty_dtype dtype;
  if (!ty_common_dtype(b, (ty_value *[]){args->in[0], args->in[2]}, 2, &dtype)) return NULL;
  ty_value *x = ty_cast(b, args->in[0], dtype), *values = ty_cast(b, args->in[2], dtype);
  return EMIT_WITH(TY_OP_index_copy, (x, as_indices(b, args->in[1]), values), args->attrs);
}

// The binding has a function of its own, which also takes lists of ranges.
static ty_value *build_put(ty_builder *b, const ty_args *args) {
  if (!ty_rank_of(args->in[0]))
    return TY_REFUSE(b, "%s has no axis to index", TY_SHOW(ty_type_of(args->in[0])));
  ty_index index = {1, {{TY_PICK_TENSOR, .tensor = args->in[1]}}};
  return ty_put(b, args->in[0], &index, args->in[2]);
}

static ty_status infer_take(ty_call *call) {
  TY_TRY(ty_check_operand(call, 1, TY_I64, TY_ANY_RANK));
  const ty_type *x = &call->in[0]->type, *indices = &call->in[1]->type;
  ty_type type = ty_scalar_type(x->dtype);
  if (x->rank + indices->rank - 1 > TY_MAX_RANK)
    return TY_INVALID("a tensor has at most %d axes", TY_MAX_RANK);
  for (int axis = 0; axis < x->rank; axis++)
    if (axis != TY_ATTR(call, take, axis).i) type.shape[type.rank++] = x->shape[axis];
    else
      for (int i = 0; i < indices->rank; i++) type.shape[type.rank++] = indices->shape[i];
  return ty_result(call, type);
}

static ty_status infer_gather(ty_call *call) {
  TY_TRY(ty_check_operand(call, 1, TY_I64, TY_ANY_RANK));
  const ty_type *x = &call->in[0]->type, *indices = &call->in[1]->type;
  bool fits = x->rank == indices->rank;
  for (int axis = 0; axis < x->rank && fits; axis++)
    fits = axis == TY_ATTR(call, gather, axis).i || x->shape[axis] < 0 ||
           indices->shape[axis] <= x->shape[axis];
  if (!fits)
    return TY_INVALID(
        "indices %s must have the axes of %s, and be no larger except on axis %" PRId64,
        TY_SHOW(indices), TY_SHOW(x), TY_ATTR(call, gather, axis).i + 1);
  return ty_result(call, ty_dense_type(x->dtype, indices->rank, indices->shape));
}

// The values that are written have the type of those that the matching read would give.
static ty_status infer_write(ty_call *call, ty_status (*infer_read)(ty_call *)) {
  TY_TRY(infer_read(call));
  if (!ty_types_agree(&call->out[0]->type, &call->in[2]->type))
    return TY_INVALID("these indices need values %s, not %s", TY_SHOW(&call->out[0]->type),
                      TY_SHOW(&call->in[2]->type));
  return ty_infer_same(call);
}

static ty_status infer_index_add(ty_call *call) { return infer_write(call, infer_take); }
static ty_status infer_scatter(ty_call *call) { return infer_write(call, infer_gather); }

static ty_value *write_gradient(ty_builder *b, const ty_grad *g, ty_op_id write) {
  return APPLY_ID(write, take, (ty_filled_like(b, g->in[0], 0), g->in[1], g->dy),
                  TY_ATTR(g, take, axis), TY_ATTR(g, take, base));
}

static ty_value *read_gradient(ty_builder *b, const ty_grad *g, ty_op_id read) {
  return EMIT_ID(read, take, (g->dy, g->in[1]), TY_ATTR(g, take, axis), TY_ATTR(g, take, base));
}

// One index has no repeats to add up, so f16 and bf16 need not be widened for it.
static void grad_take(ty_builder *b, const ty_grad *g) {
  bool only_copies = !ty_rank_of(g->in[1]) && ty_is_half(ty_dtype_of(g->dy));
  DX(0, write_gradient(b, g, only_copies ? TY_OP_index_copy : TY_OP_index_add));
}

static void grad_sparse_take(ty_builder *b, const ty_grad *g) {
  if (TY_ATTR(g, sparse_take, axis).i != 0) {
    grad_take(b, g);
    return;
  }
  ty_value *rows = ADD(APPLY(flatten, (g->in[1]), .from.i = -1, .to.i = -1),
                       INT(1 - TY_ATTR(g, sparse_take, base).i));
  ty_sizes sizes = ty_sizes_of(b, g->in[0]);
  ty_value *height = sizes.at[0];
  sizes.at[0] = ty_size(b, rows, 0);
  DX(0, EMIT(sparse_rows, (rows, ty_reshape(b, g->dy, sizes), height), {0}));
}

static void grad_gather(ty_builder *b, const ty_grad *g) {
  DX(0, write_gradient(b, g, TY_OP_scatter_add));
}
static void grad_index_add(ty_builder *b, const ty_grad *g) {
  DX(0, g->dy);
  DX(2, read_gradient(b, g, TY_OP_take));
}
static void grad_scatter_add(ty_builder *b, const ty_grad *g) {
  DX(0, g->dy);
  DX(2, read_gradient(b, g, TY_OP_gather));
}

static ty_value *overwrite(ty_builder *b, const ty_grad *g, ty_value *x, ty_value *values) {
  return APPLY(scatter, (x, g->in[1], values), .axis = TY_ATTR(g, take, axis),
               .base = TY_ATTR(g, take, base));
}

// A value that a later one overwrote has no gradient. Writing their serial numbers finds them.
static void grad_scatter(ty_builder *b, const ty_grad *g) {
  DX(0, overwrite(b, g, g->dy, NUM(0)));
  if (!WANTS_DX(2)) return;
  ty_value *indices = g->in[1],
           *count = ty_size_count(b, indices, ty_all_axes(ty_rank_of(indices)));
  ty_value *serials = ty_reshape(b, EMIT(iota, (count), {0}), ty_sizes_of(b, indices));
  ty_value *written = overwrite(b, g, ty_expand(b, INT(0), ty_sizes_of(b, g->dy)), serials);
  ty_value *kept = OP2(eq,
                       EMIT(gather, (written, indices), .axis = TY_ATTR(g, scatter, axis),
                            .base = TY_ATTR(g, scatter, base)),
                       serials);
  DX(2, WHERE(kept, read_gradient(b, g, TY_OP_gather), NUM(0)));
}

// As for `scatter`, but a slice at a time.
static ty_value *without_overwritten(ty_builder *b, const ty_grad *g, ty_value *slices) {
  int axis = (int)TY_ATTR(g, index_copy, axis).i;
  ty_attr base = TY_ATTR(g, index_copy, base);
  ty_value *indices = g->in[1];
  ty_value *count = ty_size_count(b, indices, ty_all_axes(ty_rank_of(indices)));
  if (!count || (count->weak && count->number.i <= 1)) return slices;
  ty_value *serials = ty_reshape(b, EMIT(iota, (count), {0}), ty_sizes_of(b, indices));
  ty_value *line = ty_expand(b, INT(0), (ty_sizes){1, {ty_size(b, g->dy, axis)}});
  ty_value *written = APPLY(index_copy, (line, indices, serials), .base = base);
  ty_value *kept = OP2(eq, EMIT(take, (written, indices), .base = base), serials);
  for (int i = axis + 1; i < ty_rank_of(g->dy); i++) kept = ty_unsqueeze(b, kept, ty_rank_of(kept));
  return WHERE(kept, slices, NUM(0));
}

// The slices are read first, so that the write can be in place.
static void grad_index_copy(ty_builder *b, const ty_grad *g) {
  DX(2, without_overwritten(b, g, EMIT_WITH(TY_OP_take, (g->dy, g->in[1]), g->attrs)));
  DX(0, EMIT_WITH(TY_OP_index_copy, (g->dy, g->in[1], ty_filled_like(b, g->in[2], 0)), g->attrs));
}

// Taking from the list of classes refuses a label that is not one. A comparison can be fused with
// its users; an eager call has none, and writes among zeros in half the time.
static ty_value *build_one_hot(ty_builder *b, const ty_args *args) {
  ty_value *n = INT(TY_ATTR(args, one_hot, n).i), *classes = EMIT(iota, (n), {0});
  ty_value *labels =
      APPLY(take, (classes, args->in[0]), .axis.i = 0, .base = TY_ATTR(args, one_hot, base));
  ty_sizes sizes = ty_sizes_of(b, labels);
  labels = ty_unsqueeze(b, labels, sizes.count);
  if (b->recording || b->tracer) return ty_cast(b, OP2(eq, labels, classes), TY_I64);
  ty_sizes_insert(&sizes, sizes.count, n);
  ty_value *zeros = ty_expand(b, ty_made_beside(b, INT(0), labels), sizes);
  return APPLY(scatter, (zeros, labels, INT(1)), .axis.i = sizes.count - 1, .base.i = 0);
}

#define READ                                                                                       \
  { TENSOR("x"), PARAM("axis", AXIS), TENSOR("indices"), BASE_OPTION }
#define WRITE                                                                                      \
  { TENSOR("x"), PARAM("axis", AXIS), TENSOR("indices"), TENSOR("values"), BASE_OPTION }

static double add_flops(const ty_call *call) { return ty_elements(call->in[2]); }

// clang-format off
ty_op_def ty_index_ops[] = {
  {TY_OP_take, "Whole slices of an axis. The axes of `indices` take its place.",
   READ, TY_TAKES_HALVES, build_indexed, infer_take, .grad = grad_take, .copies = TY_OPERAND(0),
   .engine = ty_offered_guarded, .example = WITH_MATRIX "x:take(2, ty.tensor { 3, 1 })"},
  {TY_OP_sparse_take, "`take`, but along the first axis of a variable its gradient is selected rows.",
   READ, TY_TAKES_HALVES | TY_SPARSE | TY_NO_METHOD, build_indexed, infer_take, .grad = grad_sparse_take,
   .copies = TY_OPERAND(0), .engine = ty_offered_guarded,
   .example = WITH_MATRIX "ty.sparse.take(ty.param(x), 1, ty.tensor { 2 })"},
  {TY_OP_gather, "For each element of `indices`, that of `x` at the same position, but at that index on `axis`.",
   READ, TY_TAKES_HALVES, build_indexed, infer_gather, .grad = grad_gather, .copies = TY_OPERAND(0),
   .engine = ty_offered_guarded, .example = WITH_MATRIX "x:gather(2, ty.tensor { { 3 }, { 1 } })"},
  {TY_OP_index_add, "Adds `values` to the slices that `take` would read. Repeats add up.",
   WRITE, TY_ENDS_WITH_WRITE, build_indexed, infer_index_add, .grad = grad_index_add, .engine = ty_offered_guarded,
   .flops = add_flops, .example = "ty.zeros { 3 }:index_add(1, ty.tensor { 3, 3 }, ty.tensor { 1.0, 2 })"},
  {TY_OP_index_copy, "Puts `values` in the slices that `take` would read. Of repeats, the last stays.",
   WRITE, TY_TAKES_HALVES | TY_ENDS_WITH_WRITE, build_index_copy, infer_index_add, .grad = grad_index_copy,
   .copies = TY_OPERAND(0) | TY_OPERAND(2), .example = "ty.zeros { 3, 2 }:index_copy(1, ty.tensor { 3 }, ty.ones { 1, 2 })"},
  {TY_OP_put, "A tensor like `x`, with `value` in the part that `x[index]` reads. `value` broadcasts to that part.",
   {TENSOR("x"), TENSOR("index"), TENSOR("value")}, TY_TAKES_HALVES, .build = build_put,
   .copies = TY_OPERAND(0) | TY_OPERAND(2), .example = "ty.zeros { 2, 3 }:put({ {}, 2 }, 7)"},
  {TY_OP_scatter, "Puts `values`, or one scalar, in the elements that `gather` would read. Of repeats, the last stays.",
   WRITE, TY_TAKES_HALVES | TY_ENDS_WITH_WRITE, build_scatter, infer_scatter, .grad = grad_scatter, .copies = TY_OPERAND(0) | TY_OPERAND(2),
   .example = "ty.zeros { 3 }:scatter(1, ty.tensor { 3, 3 }, ty.tensor { 1.0, 2 })"},
  {TY_OP_scatter_add, "Adds `values` to the elements that `gather` would read. Repeats add up.",
   WRITE, TY_ENDS_WITH_WRITE, build_indexed, infer_scatter, .grad = grad_scatter_add, .engine = ty_offered_guarded,
   .flops = add_flops, .example = "ty.zeros { 3 }:scatter_add(1, ty.tensor { 3, 3 }, ty.tensor { 1.0, 2 })"},
  {TY_OP_one_hot, "Adds a last axis of size `n`, with 1 at each label and 0 elsewhere, in `i64`.",
   {TENSOR("labels"), PARAM("n", INT), BASE_OPTION}, .build = build_one_hot,
   .example = "ty.one_hot(ty.tensor { 3, 1 }, 4)"},
  {0},
};
// clang-format on
