// Helpers that several families of ops share: dtypes, sizes and inference.
#include "src/build/compose.h"

ty_value *ty_call1(ty_builder *b, ty_op_id id, ty_value *x) { return APPLY_ID(id, neg, (x), {0}); }

ty_value *ty_call2(ty_builder *b, ty_op_id id, ty_value *x, ty_value *y) {
  return APPLY_ID(id, add, (x, y), {0});
}

ty_value *ty_where(ty_builder *b, ty_value *mask, ty_value *x, ty_value *y) {
  return APPLY(where, (mask, x, y), {0});
}

ty_value *ty_cast(ty_builder *b, ty_value *x, ty_dtype dtype) {
  if (!x || b->status) return NULL;
  if (x->weak) return ty_settle(b, x, dtype);
  return ty_dtype_of(x) == dtype ? x : EMIT(cast, (x), .dtype.i = dtype);
}

ty_value *ty_to_float(ty_builder *b, ty_value *x) {
  return x && !x->weak && ty_is_float(ty_dtype_of(x)) ? x : ty_cast(b, x, TY_F32);
}

ty_value *ty_to_index(ty_builder *b, ty_value *x) {
  if (x && ty_dtype_of(x) == TY_U64) x = OP2(minimum, x, INT(INT64_MAX));
  return ty_cast(b, x, TY_I64);
}

static ty_status no_common_dtype(const ty_type *a, const ty_type *b) {
  if (ty_is_float(a->dtype))
    return ty_hint(
        TY_INVALID("the operands have different float dtypes: %s and %s", TY_SHOW(a), TY_SHOW(b)),
        "convert one of them, as in x:to(\"%s\")", ty_dtype_name(a->dtype));
  return ty_hint(
      TY_INVALID("no dtype holds the integers of both %s and %s", TY_SHOW(a), TY_SHOW(b)),
      "convert one of them, as in x:to(\"%s\")", ty_dtype_name(a->dtype));
}

bool ty_common_dtype(ty_builder *b, ty_value *const *values, int count, ty_dtype *dtype) {
  const ty_value *widest = NULL;
  ty_dtype number = TY_BOOL; // what the Lua numbers alone would be
  // Some pairs of integers have no common integer dtype, but both promote to a float. So floats are
  // considered first.
  for (int i = 0; i < count && !widest; i++)
    if (values[i] && !values[i]->weak && ty_is_float(ty_dtype_of(values[i]))) widest = values[i];
  *dtype = widest ? ty_dtype_of(widest) : TY_BOOL;
  for (int i = 0; i < count && !b->status; i++) {
    const ty_value *x = values[i];
    if (!x) continue;
    if (x->weak) number = ty_wider_dtype(number, ty_dtype_of(x) == TY_F64 ? TY_F32 : TY_I64);
    else if (ty_dtype_promote(*dtype, ty_dtype_of(x), dtype) || !widest)
      widest = *dtype == ty_dtype_of(x) ? x : widest;
    else ty_builder_fail(b, no_common_dtype(ty_type_of(widest), ty_type_of(x)));
  }
  if (*dtype == TY_BOOL || (number == TY_F32 && !ty_is_float(*dtype))) *dtype = number;
  return !b->status;
}

ty_value *ty_size(ty_builder *b, ty_value *x, int axis) {
  if (b->status) return NULL;
  int64_t size = ty_type_of(x)->shape[axis];
  return size >= 0 ? INT(size) : EMIT(size, (x), .axis.i = axis);
}

ty_sizes ty_sizes_of(ty_builder *b, ty_value *x) {
  ty_sizes sizes = {.count = ty_rank_of(x)};
  for (int axis = 0; axis < sizes.count; axis++) sizes.at[axis] = ty_size(b, x, axis);
  return sizes;
}

static int size_operands(ty_ints shape) {
  int count = 0;
  for (int64_t i = 0; i < shape.count; i++) count += shape.at[i] == TY_SIZE_OPERAND;
  return count;
}

ty_sizes ty_sizes_given(ty_builder *b, const ty_args *args, int attr) {
  ty_ints shape = args->attrs[attr].ints;
  ty_sizes sizes = {.count = (int)shape.count};
  for (int i = 0, next = args->n_in - size_operands(shape); i < sizes.count; i++)
    sizes.at[i] = shape.at[i] == TY_SIZE_OPERAND ? args->in[next++] : INT(shape.at[i]);
  return sizes;
}

// One size beyond the largest rank is kept, so that the op which uses the shape reports the error.
void ty_sizes_insert(ty_sizes *sizes, int axis, ty_value *size) {
  if (sizes->count > TY_MAX_RANK || axis > sizes->count) return;
  for (int i = sizes->count++; i > axis; i--) sizes->at[i] = sizes->at[i - 1];
  sizes->at[axis] = size;
}

ty_value *ty_sizes_remove(ty_sizes *sizes, int axis) {
  if (axis < 0 || axis >= sizes->count) return NULL;
  ty_value *size = sizes->at[axis];
  for (sizes->count--; axis < sizes->count; axis++) sizes->at[axis] = sizes->at[axis + 1];
  return size;
}

ty_value *ty_size_add(ty_builder *b, ty_value *x, ty_value *y) {
  if (b->status) return NULL;
  return x->weak && y->weak ? INT((int64_t)((uint64_t)x->number.i + (uint64_t)y->number.i))
                            : ADD(x, y);
}

ty_value *ty_size_count(ty_builder *b, ty_value *x, int64_t axes) {
  int64_t known = 1;
  ty_value *unknown = NULL;
  for (int axis = 0; axis < ty_rank_of(x); axis++) {
    if (!(axes >> axis & 1)) continue;
    if (ty_type_of(x)->shape[axis] >= 0) known *= ty_type_of(x)->shape[axis];
    else unknown = unknown ? MUL(unknown, ty_size(b, x, axis)) : ty_size(b, x, axis);
  }
  return !unknown ? INT(known) : known == 1 ? unknown : MUL(unknown, INT(known));
}

ty_value *ty_emit_shaped(ty_builder *b, ty_op_id id, ty_value *x, ty_sizes sizes, ty_attr *attrs) {
  if (b->status) return NULL;
  if (sizes.count > TY_MAX_RANK) return TY_REFUSE(b, "a tensor has at most %d axes", TY_MAX_RANK);
  int64_t shape[TY_MAX_RANK];
  ty_value *in[TY_MAX_RANK + 1] = {x};
  int count = 1;
  for (int i = 0; i < sizes.count; i++) {
    shape[i] = sizes.at[i]->weak ? sizes.at[i]->number.i : TY_SIZE_OPERAND;
    if (shape[i] == TY_SIZE_OPERAND) in[count++] = sizes.at[i];
  }
  const ty_op_def *def = ty_op_def_of(id);
  ty_attr all[TY_MAX_PARAMS] = {{.ints = {sizes.count, shape}}};
  for (int i = 1; attrs && i < def->n_attrs; i++) all[i] = attrs[i - 1];
  return ty_emit(b, &(ty_args){def, in, count, all});
}

ty_value *ty_check_shape(ty_builder *b, ty_value *x, ty_sizes sizes) {
  return ty_emit_shaped(b, TY_OP_check_shape, x, sizes, NULL);
}

ty_status ty_result(ty_call *call, ty_type type) {
  type.holds = 0;
  call->out[0]->type = type;
  return TY_OK;
}

ty_status ty_infer_same(ty_call *call) { return ty_result(call, call->in[0]->type); }

bool ty_known_integer(ty_call *call, int operand, int64_t *value) {
  const ty_tensor *x = call->in[operand];
  if (x->data) *value = ty_load_integer(x->type.dtype, x->data);
  else call->guessed = true;
  return x->data != NULL;
}

ty_status ty_infer_shape(ty_call *call, ty_type *type, int *open) {
  ty_ints shape = TY_ATTR(call, reshape, shape).ints;
  type->rank = shape.count;
  if (open) *open = -1;
  for (int i = 0, next = call->n_in - size_operands(shape); i < shape.count; i++) {
    int64_t size = shape.at[i];
    if (size == TY_SIZE_OPERAND && !ty_known_integer(call, next++, &size)) {
      size = call->in[next - 1]->type.holds ? call->in[next - 1]->type.holds : TY_UNKNOWN;
    } else if (shape.at[i] == -1 && open) {
      if (*open >= 0) return TY_INVALID("only one size may be -1");
      *open = i;
    } else if (size < 0) {
      return ty_hint(TY_INVALID("size %d of the shape is %" PRId64, i + 1, size),
                     "for a size that is known only at run time, use x:size(axis)");
    }
    type->shape[i] = size;
  }
  return ty_check_extent(type);
}

ty_status ty_resolve_axis(int64_t given, int rank, const ty_type *type, int64_t *axis) {
  *axis = given < 0 ? given + rank : given - 1;
  if (*axis >= 0 && *axis < rank) return TY_OK;
  ty_status error =
      rank ? TY_INVALID("axis %" PRId64 " is outside 1..%d for %s", given, rank, TY_SHOW(type))
           : TY_INVALID("there is no axis %" PRId64 ": %s has none", given, TY_SHOW(type));
  return given == 0 ? ty_hint(error, "axes count from 1") : error;
}
