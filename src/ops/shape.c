// Ops that rearrange axes. All are views, except a reshape that strides cannot express.
#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/sparse.h"
#include "src/ops/table.h"

static ty_status infer_size(ty_call *call) {
  int64_t size = call->in[0]->type.shape[TY_ATTR(call, size, axis).i];
  call->out[0]->type = (ty_type){.dtype = TY_I64, .holds = ty_is_symbol(size) ? (int32_t)size : 0};
  return TY_OK;
}

// Cancels the symbols that both shapes have, so that [batch, 4, 5] to [batch, -1] gives 20.
static void cancel_symbols(ty_type *a, ty_type *b) {
  for (int i = 0; i < a->rank; i++)
    for (int k = 0; k < b->rank && ty_is_symbol(a->shape[i]); k++)
      if (a->shape[i] == b->shape[k]) a->shape[i] = b->shape[k] = 1;
}

// The size that makes `known` elements those of `from`: a symbol if that is all that is left.
static int64_t open_size(const ty_type *from, int64_t known) {
  int64_t numbers = 1, symbol = 0;
  for (int i = 0; i < from->rank; i++)
    if (from->shape[i] >= 0) numbers *= from->shape[i];
    else symbol = symbol ? TY_UNKNOWN : from->shape[i];
  return known <= 0         ? TY_UNKNOWN
         : !symbol          ? numbers / known
         : numbers == known ? symbol
                            : TY_UNKNOWN;
}

static ty_status infer_reshape(ty_call *call) {
  ty_type from = call->in[0]->type, *type = &call->out[0]->type;
  int open;
  *type = ty_scalar_type(from.dtype);
  TY_TRY(ty_infer_shape(call, type, &open));
  ty_type to = *type;
  if (open >= 0) to.shape[open] = 1;
  cancel_symbols(&from, &to);
  int64_t have = ty_numel(&from), known = ty_numel(&to);
  if (have >= 0 && known >= 0 && (open < 0 ? have != known : known == 0 || have % known != 0))
    return TY_INVALID("cannot reshape %s to %s: the numbers of elements %s",
                      TY_SHOW(&call->in[0]->type), TY_SHOW(type),
                      open < 0 ? "differ" : "leave no whole size for -1");
  if (open >= 0) type->shape[open] = open_size(&from, known);
  return TY_OK;
}

// Works from the last axis: each run of evenly spaced elements must split into whole new axes.
static bool view_reshape(const ty_call *call, int64_t *offset) {
  const ty_tensor *x = call->in[0];
  ty_tensor *y = call->out[0];
  ty_tensor_set_contiguous_strides(y);
  if (ty_tensor_is_contiguous(x)) return true;
  int64_t left = 1, stride = 0;
  for (int from = x->type.rank - 1, to = y->type.rank - 1; to >= 0; to--) {
    int64_t size = y->type.shape[to];
    for (; left % size != 0; from--) {
      if (x->type.shape[from] == 1) continue;
      if (left == 1) stride = x->strides[from];
      else if (x->strides[from] != stride * left) return false;
      left *= x->type.shape[from];
    }
    y->strides[to] = stride;
    stride *= size;
    left /= size;
  }
  return true;
}

ty_value *ty_reshape(ty_builder *b, ty_value *x, ty_sizes sizes) {
  return ty_emit_shaped(b, TY_OP_reshape, x, sizes, NULL);
}

static void grad_reshape(ty_builder *b, const ty_grad *g) {
  DX(0, ty_reshape(b, g->dy, ty_sizes_of(b, g->in[0])));
}

static ty_status infer_permute(ty_call *call) {
  const ty_type *from = &call->in[0]->type;
  ty_ints order = TY_ATTR(call, permute, axes).ints;
  int64_t seen = 0;
  for (int i = 0; i < order.count; i++) seen |= 1 << order.at[i];
  if (order.count != from->rank || seen != ty_all_axes(from->rank))
    return TY_INVALID("the list must name each of the %d axes of %s once", from->rank,
                      TY_SHOW(from));
  ty_infer_same(call);
  for (int i = 0; i < order.count; i++) call->out[0]->type.shape[i] = from->shape[order.at[i]];
  return TY_OK;
}

static bool view_permute(const ty_call *call, int64_t *offset) {
  ty_ints order = TY_ATTR(call, permute, axes).ints;
  for (int i = 0; i < order.count; i++)
    call->out[0]->strides[i] = call->in[0]->strides[order.at[i]];
  return true;
}

static void grad_permute(ty_builder *b, const ty_grad *g) {
  ty_ints order = TY_ATTR(g, permute, axes).ints;
  int64_t inverse[TY_MAX_RANK];
  for (int i = 0; i < order.count; i++) inverse[order.at[i]] = i;
  DX(0, EMIT(permute, (g->dy), .axes.ints = {order.count, inverse}));
}

ty_value *ty_transpose(ty_builder *b, ty_value *x, int first, int second) {
  if (b->status) return NULL;
  int64_t order[TY_MAX_RANK];
  for (int i = 0; i < TY_MAX_RANK; i++) order[i] = i == first ? second : i == second ? first : i;
  return first == second ? x : EMIT(permute, (x), .axes.ints = {ty_rank_of(x), order});
}

ty_value *ty_transposed(ty_builder *b, ty_value *x) {
  return ty_transpose(b, x, ty_rank_of(x) - 2, ty_rank_of(x) - 1);
}

static ty_value *build_transpose(ty_builder *b, const ty_args *args) {
  return ty_transpose(b, args->in[0], (int)TY_ATTR(args, transpose, a).i,
                      (int)TY_ATTR(args, transpose, b).i);
}

static ty_status infer_expand(ty_call *call) {
  const ty_type *from = &call->in[0]->type;
  ty_type *type = &call->out[0]->type;
  *type = ty_scalar_type(from->dtype);
  TY_TRY(ty_infer_shape(call, type, NULL));
  bool fits = type->rank >= from->rank;
  for (int i = 0; i < from->rank && fits; i++)
    fits = from->shape[i] == 1 ||
           ty_sizes_agree(from->shape[i], type->shape[i + type->rank - from->rank]);
  return fits ? TY_OK : TY_INVALID("%s does not broadcast to %s", TY_SHOW(from), TY_SHOW(type));
}

static bool view_expand(const ty_call *call, int64_t *offset) {
  const ty_tensor *x = call->in[0];
  ty_tensor *y = call->out[0];
  for (int i = 0, own = x->type.rank - y->type.rank; i < y->type.rank; i++, own++)
    y->strides[i] = own >= 0 && x->type.shape[own] != 1 ? x->strides[own] : 0;
  return true;
}

ty_value *ty_expand(ty_builder *b, ty_value *x, ty_sizes sizes) {
  return ty_emit_shaped(b, TY_OP_expand, x, sizes, NULL);
}

static ty_value *build_expand(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  ty_sizes sizes = ty_sizes_given(b, args, 0);
  for (int i = sizes.count - 1, own = ty_rank_of(x) - 1; i >= 0 && own >= 0; i--, own--)
    if (TY_ATTR(args, expand, shape).ints.at[i] == -1) sizes.at[i] = ty_size(b, x, own);
  return ty_expand(b, x, sizes);
}

static void grad_expand(ty_builder *b, const ty_grad *g) { DX(0, g->dy); }

ty_value *ty_filled_like(ty_builder *b, ty_value *x, double number) {
  return ty_expand(b, ty_made_beside(b, ty_cast(b, NUM(number), ty_dtype_of(x)), x),
                   ty_sizes_of(b, x));
}

ty_value *ty_squeeze(ty_builder *b, ty_value *x, int axis) {
  ty_sizes sizes = ty_sizes_of(b, x);
  ty_sizes_remove(&sizes, axis);
  return ty_reshape(b, x, sizes);
}

ty_value *ty_unsqueeze(ty_builder *b, ty_value *x, int axis) {
  ty_sizes sizes = ty_sizes_of(b, x);
  ty_sizes_insert(&sizes, axis, INT(1));
  return ty_reshape(b, x, sizes);
}

// Whether an axis goes must not depend on a size that is known only at run time.
static ty_value *build_squeeze(ty_builder *b, const ty_args *args) {
  const ty_type *type = ty_type_of(args->in[0]);
  int axis = (int)TY_ATTR(args, squeeze, axis).i;
  if (axis >= 0 && !ty_sizes_agree(type->shape[axis], 1))
    return TY_REFUSE(b, "axis %d of %s does not have size 1", axis + 1, TY_SHOW(type));
  if (axis >= 0) return ty_squeeze(b, args->in[0], axis);
  if (!ty_type_is_static(type))
    return TY_REFUSE(b, "name the axis, since %s has a size that is known only at run time",
                     TY_SHOW(type));
  ty_sizes sizes = {0};
  for (int i = 0; i < type->rank; i++)
    if (type->shape[i] != 1) sizes.at[sizes.count++] = INT(type->shape[i]);
  return ty_reshape(b, args->in[0], sizes);
}

static ty_value *build_unsqueeze(ty_builder *b, const ty_args *args) {
  return ty_unsqueeze(b, args->in[0], (int)TY_ATTR(args, unsqueeze, axis).i);
}

static ty_value *build_flatten(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  int from = (int)TY_MAX(TY_ATTR(args, flatten, from).i, 0),
      to = TY_ATTR(args, flatten, to).i < 0 ? ty_rank_of(x) - 1 : (int)TY_ATTR(args, flatten, to).i;
  if (from > to && ty_rank_of(x))
    return TY_REFUSE(b, "axis %d comes after axis %d", from + 1, to + 1);
  ty_sizes sizes = ty_sizes_of(b, x);
  for (int i = from; i <= to; i++) ty_sizes_remove(&sizes, from);
  ty_sizes_insert(&sizes, from, ty_size_count(b, x, ty_all_axes(to + 1) & ~ty_all_axes(from)));
  return ty_reshape(b, x, sizes);
}

// clang-format off
ty_op_def ty_shape_ops[] = {
  {TY_OP_size, "A size that is known only at run time.",
   {TENSOR("x"), PARAM("axis", AXIS)}, TY_PRIVATE | TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, .infer = infer_size, .sparse = ty_sparse_form_size,
   .may_fail = ty_never_fails, .engine = ty_offered, .flops = ty_no_flops},
  {TY_OP_reshape, "The same elements in another shape. One size may be -1, for what is left.",
   {TENSOR("x"), PARAM("shape", SHAPE)}, TY_TAKES_HALVES, NULL, infer_reshape, view_reshape, .grad = grad_reshape,
   .copies = TY_OPERAND(0), .may_fail = ty_fails_by_shapes, .engine = ty_offered, .sizes = TY_FROM_OPERAND(1),
   .fusion = TY_FUSED_RESHAPE, .example = "ty.range(1, 6):reshape { 2, -1 }"},
  {TY_OP_permute, "Puts the axes in the order that is listed.",
   {TENSOR("x"), PARAM("axes", AXIS_LIST)}, TY_TAKES_HALVES, NULL, infer_permute, view_permute, .grad = grad_permute,
   .copies = TY_OPERAND(0), .may_fail = ty_never_fails, .engine = ty_offered,
   .example = "ty.ones { 2, 3, 4 }:permute { 3, 1, 2 }"},
  {TY_OP_transpose, "Swaps two axes.",
   {TENSOR("x"), OPTIONAL("a", AXIS, -2), OPTIONAL("b", AXIS, -1)}, TY_TAKES_HALVES, .build = build_transpose,
   .copies = TY_OPERAND(0), .example = WITH_MATRIX "x:transpose()"},
  {TY_OP_expand, "Broadcasts to a shape without copying. A size of -1 keeps that of `x`.",
   {TENSOR("x"), PARAM("shape", SHAPE)}, TY_TAKES_HALVES, build_expand, infer_expand, view_expand, .grad = grad_expand,
   .copies = TY_OPERAND(0), .may_fail = ty_fails_by_shapes, .engine = ty_offered, .sizes = TY_FROM_OPERAND(1),
   .example = "ty.range(1, 3):expand { 2, 3 }"},
  {TY_OP_squeeze, "Removes an axis of size 1, or all of them.",
   {TENSOR("x"), OPTIONAL("axis", AXIS, 0)}, TY_TAKES_HALVES, .build = build_squeeze, .copies = TY_OPERAND(0),
   .example = "ty.ones { 1, 3, 1 }:squeeze()"},
  {TY_OP_unsqueeze, "Inserts an axis of size 1.",
   {TENSOR("x"), PARAM("axis", NEW_AXIS)}, TY_TAKES_HALVES, .build = build_unsqueeze, .copies = TY_OPERAND(0),
   .example = "ty.range(1, 3):unsqueeze(2)"},
  {TY_OP_flatten, "Merges a range of axes, by default all, into one.",
   {TENSOR("x"), OPTIONAL("from", AXIS, 0), OPTIONAL("to", AXIS, 0)}, TY_TAKES_HALVES, .build = build_flatten,
   .copies = TY_OPERAND(0), .example = WITH_MATRIX "x:flatten()"},
  {0},
};
// clang-format on
