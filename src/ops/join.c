// Ops that cut tensors along an axis, and that join them.
#include "src/build/compose.h"
#include "src/ops/table.h"
#include "src/runtime/ranges.h"

static int64_t from_start(int64_t position, int64_t size) {
  return position < 0 ? position + size + 1 : position;
}

// A range is empty when it ends just before it begins.
static ty_status count_range(int64_t from, int64_t to, int64_t step, int axis, const ty_type *type,
                             int64_t *count) {
  int64_t size = type->shape[axis], first = from_start(from, size), last = from_start(to, size);
  int64_t low = step > 0 ? first : last, high = step > 0 ? last : first;
  if (low >= 1 && high <= size && low <= high + 1) {
    *count = low > high ? 0 : (step > 0 ? high - low : low - high) / step + 1;
    return TY_OK;
  }
  ty_status error =
      from == to
          ? ty_fail(TY_OUT_OF_RANGE, "index %" PRId64 " is outside 1..%" PRId64 " on axis %d of %s",
                    from, size, axis + 1, TY_SHOW(type))
          : ty_fail(TY_OUT_OF_RANGE,
                    "the range %" PRId64 "..%" PRId64 " %s 1..%" PRId64 " on axis %d of %s", from,
                    to, low >= 1 && high <= size ? "runs against its step, in" : "is outside", size,
                    axis + 1, TY_SHOW(type));
  return from == 0 ? ty_hint(error, "indices count from 1") : error;
}

static ty_status infer_slice(ty_call *call) {
  TY_TRY(ty_check_operand(call, 1, TY_I64, 0));
  TY_TRY(ty_check_operand(call, 2, TY_I64, 0));
  int64_t axis = TY_ATTR(call, slice, axis).i, step = TY_ATTR(call, slice, step).i, from = 0,
          to = 0;
  if (!step) return TY_INVALID("the step must not be 0");
  ty_infer_same(call);
  int64_t *count = &call->out[0]->type.shape[axis];
  bool known = ty_known_integer(call, 1, &from);
  known &= ty_known_integer(call, 2, &to);
  if (known && *count >= 0)
    return count_range(from, to, step, (int)axis, &call->in[0]->type, count);
  // Ends that count from the same side give the length before the size is known.
  bool measured = known && step > 0 && (from < 0) == (to < 0) && from <= to && to < INT64_MAX &&
                  from > INT64_MIN;
  *count = measured ? (to - from) / step + 1 : TY_UNKNOWN;
  return TY_OK;
}

static bool view_slice(const ty_call *call, int64_t *offset) {
  const ty_tensor *x = call->in[0];
  ty_tensor *y = call->out[0];
  int64_t axis = TY_ATTR(call, slice, axis).i, from = *(const int64_t *)call->in[1]->data;
  memcpy(y->strides, x->strides, sizeof y->strides);
  if (y->type.shape[axis] > 1) y->strides[axis] *= TY_ATTR(call, slice, step).i;
  if (ty_numel(&y->type)) *offset = (from_start(from, x->type.shape[axis]) - 1) * x->strides[axis];
  return true;
}

ty_value *ty_slice(ty_builder *b, ty_value *x, int axis, ty_value *from, ty_value *to,
                   int64_t step) {
  return EMIT(slice, (x, ty_to_index(b, from), ty_to_index(b, to)), .axis.i = axis, .step.i = step);
}

static void grad_slice(ty_builder *b, const ty_grad *g) {
  DX(0, EMIT_WITH(TY_OP_put_slice, (ty_filled_like(b, g->in[0], 0), g->dy, g->in[1], g->in[2]),
                  g->attrs));
}

// The attributes of the `slice` that reads one of the ranges of a `put_slice`.
static ty_attrs_slice range_attrs(const ty_attr *attrs, int range) {
  ty_attrs_slice own = *(const ty_attrs_put_slice *)attrs;
  own.axis.i += range;
  if (range) own.step.i = 1;
  return own;
}

static ty_status check_ends(const ty_call *call) {
  int count = ty_range_count(call->n_in);
  if (count < 1 || call->n_in % 2 ||
      TY_ATTR(call, put_slice, axis).i + count > call->in[0]->type.rank)
    return TY_INVALID("it needs two ends for each range, and an axis for each");
  return TY_OK;
}

static ty_status infer_put_slice(ty_call *call) {
  TY_TRY(check_ends(call));
  ty_type part = call->in[0]->type;
  for (int i = 0; i < ty_range_count(call->n_in); i++) {
    ty_tensor *const *ends = call->in + TY_FIRST_RANGE + 2 * i;
    ty_attrs_slice attrs = range_attrs(call->attrs, i);
    ty_call slice = {(ty_tensor *[]){call->in[0], ends[0], ends[1]}, call->out, 3, 1,
                     (ty_attr *)&attrs};
    TY_TRY(infer_slice(&slice));
    call->guessed |= slice.guessed;
    part.shape[attrs.axis.i] = call->out[0]->type.shape[attrs.axis.i];
  }
  if (!ty_types_agree(&part, &call->in[1]->type))
    return TY_INVALID("the range holds %s, but the new part is %s", TY_SHOW(&part),
                      TY_SHOW(&call->in[1]->type));
  return ty_infer_same(call);
}

// The part is read first, so that the write can be in place.
static void grad_put_slice(ty_builder *b, const ty_grad *g) {
  ty_value *part = g->dy, *in[TY_FIRST_RANGE + 2 * TY_MAX_RANK];
  for (int i = 0; i < ty_range_count(g->n_in) && WANTS_DX(1); i++) {
    ty_value *const *ends = g->in + TY_FIRST_RANGE + 2 * i;
    ty_attrs_slice attrs = range_attrs(g->attrs, i);
    part = ty_slice(b, part, (int)attrs.axis.i, ends[0], ends[1], attrs.step.i);
  }
  DX(1, part);
  if (!WANTS_DX(0)) return;
  memcpy(in, g->in, g->n_in * sizeof(ty_value *));
  in[0] = g->dy;
  in[1] = ty_filled_like(b, g->in[1], 0);
  DX(0, ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_put_slice), in, g->n_in, g->attrs}));
}

static ty_value *build_flip(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  for (int axis = 0; axis < ty_rank_of(args->in[0]); axis++)
    if (TY_ATTR(args, flip, axes).i >> axis & 1) x = ty_slice(b, x, axis, INT(-1), INT(1), -1);
  return x;
}

static ty_status infer_concat(ty_call *call) {
  int64_t axis = TY_ATTR(call, concat, axis).i;
  ty_type *type = &call->out[0]->type;
  ty_infer_same(call);
  for (int i = 1; i < call->n_in; i++) {
    const ty_type *next = &call->in[i]->type;
    bool fits = next->rank == type->rank && next->dtype == type->dtype;
    for (int k = 0; k < type->rank && fits; k++) {
      int64_t *size = &type->shape[k];
      fits = k == axis || ty_sizes_agree(*size, next->shape[k]);
      if (k == axis) *size = *size < 0 || next->shape[k] < 0 ? TY_UNKNOWN : *size + next->shape[k];
      else if (next->shape[k] >= 0) *size = next->shape[k];
    }
    if (!fits)
      return TY_INVALID("tensors may differ only on axis %" PRId64
                        ", but the first is %s and number %d is %s",
                        axis + 1, TY_SHOW(&call->in[0]->type), i + 1, TY_SHOW(next));
    TY_TRY(ty_check_extent(type));
  }
  return TY_OK;
}

// Whether a stack is a reshaped concat, which spares each operand a reshape of its own.
static bool stacks_on_known_axis(const ty_args *args) {
  int64_t axis = TY_ATTR(args, concat, axis).i;
  for (int i = 0; i < args->n_in; i++)
    if (axis >= ty_rank_of(args->in[i]) || ty_type_of(args->in[i])->shape[axis] < 0) return false;
  return true;
}

static ty_value *join(ty_builder *b, const ty_args *args, bool new_axis) {
  ty_value **in = ty_builder_alloc(b, args->n_in * sizeof(ty_value *));
  ty_dtype dtype;
  if (!ty_common_dtype(b, args->in, args->n_in, &dtype) || !in) return NULL;
  bool reshapes = new_axis && stacks_on_known_axis(args);
  for (int i = 0; i < args->n_in; i++) {
    if (new_axis && !ty_shapes_agree(ty_type_of(args->in[0]), ty_type_of(args->in[i])))
      return TY_REFUSE(b, "tensors must have one shape, but the first is %s and number %d is %s",
                       TY_SHOW(ty_type_of(args->in[0])), i + 1, TY_SHOW(ty_type_of(args->in[i])));
    in[i] = ty_cast(b, args->in[i], dtype);
    if (new_axis && !reshapes) in[i] = ty_unsqueeze(b, in[i], (int)TY_ATTR(args, concat, axis).i);
  }
  ty_value *joined =
      ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_concat), in, args->n_in, args->attrs});
  if (!reshapes) return joined;
  ty_sizes sizes = ty_sizes_of(b, in[0]);
  ty_sizes_insert(&sizes, (int)TY_ATTR(args, concat, axis).i, INT(args->n_in));
  return ty_reshape(b, joined, sizes);
}

static ty_value *build_concat(ty_builder *b, const ty_args *args) { return join(b, args, false); }
static ty_value *build_stack(ty_builder *b, const ty_args *args) { return join(b, args, true); }

static void grad_concat(ty_builder *b, const ty_grad *g) {
  int axis = (int)TY_ATTR(g, concat, axis).i;
  ty_value *before = INT(0);
  for (int i = 0; i < g->n_in; i++) {
    ty_value *last = ty_size_add(b, before, ty_size(b, g->in[i], axis));
    DX(i, ty_slice(b, g->dy, axis, ty_size_add(b, before, INT(1)), last, 1));
    before = last;
  }
}

// clang-format off
ty_op_def ty_join_ops[] = {
  {TY_OP_slice, "A range of one axis.",
   {TENSOR("x"), TENSOR("from"), TENSOR("to"), PARAM("axis", AXIS), OPTION("step", INT, 1)},
   TY_PRIVATE | TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, infer_slice, view_slice, .grad = grad_slice, .copies = TY_OPERAND(0),
   .engine = ty_offered, .sizes = TY_FROM_OPERAND(1)},
  {TY_OP_put_slice, "`x` with a part replaced. The first pair of ends is on `axis`, and any others on the axes that follow.",
   {TENSOR("x"), TENSOR("part"), PARAM("ends", TENSORS), PARAM("axis", AXIS), OPTION("step", INT, 1)},
   TY_PRIVATE | TY_TAKES_HALVES, NULL, infer_put_slice, .grad = grad_put_slice, .copies = TY_OPERAND(0) | TY_OPERAND(1),
   .engine = ty_offered, .sizes = TY_FROM_OPERAND(2)},
  {TY_OP_flip, "Reverses the order along these axes, by default all.",
   {TENSOR("x"), OPTIONAL("axes", AXES, 0)}, TY_TAKES_HALVES, .build = build_flip, .copies = TY_OPERAND(0),
   .example = WITH_MATRIX "x:flip(2)"},
  {TY_OP_concat, "Joins tensors along an axis that they have.",
   {PARAM("list", TENSORS), OPTIONAL("axis", AXIS, 1)}, TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, build_concat, infer_concat, .grad = grad_concat,
   .copies = TY_FROM_OPERAND(0), .may_fail = ty_fails_by_shapes, .engine = ty_offered,
   .example = "ty.concat { ty.zeros { 2 }, ty.ones { 2 } }"},
  {TY_OP_stack, "Joins tensors of one shape along a new axis.",
   {PARAM("list", TENSORS), OPTIONAL("axis", NEW_AXIS, 1)}, TY_TAKES_HALVES, .build = build_stack,
   .copies = TY_FROM_OPERAND(0), .example = "ty.stack { ty.zeros { 2 }, ty.ones { 2 } }"},
  {0},
};
// clang-format on
