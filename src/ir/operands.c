// What an op's parameters and traits say about its operands and attributes. A builder sees to it,
// so inference takes it for granted. The verifier checks it, for programs that come from text.
#include <inttypes.h>

#include "src/ir/text.h"

static ty_status check_dense(const ty_call *call, int index) {
  const ty_type *type = &call->in[index]->type;
  if (type->kind == TY_DENSE) return TY_OK;
  return TY_INVALID("operand %d must be a dense tensor, not %s", index + 1, TY_SHOW(type));
}

ty_status ty_check_operand(const ty_call *call, int index, ty_dtype dtype, int rank) {
  const ty_type *type = &call->in[index]->type;
  TY_TRY(check_dense(call, index));
  if (type->dtype != dtype)
    return TY_INVALID("operand %d must be %s, not %s", index + 1, ty_dtype_name(dtype),
                      TY_SHOW(type));
  if (rank == TY_ANY_RANK || type->rank == rank) return TY_OK;
  return TY_INVALID("operand %d must have %d axes, but is %s", index + 1, rank, TY_SHOW(type));
}

static ty_status check_axis(int64_t axis, int rank, const ty_call *call) {
  if (axis >= 0 && axis < rank) return TY_OK;
  return TY_INVALID("axis %" PRId64 " is outside 1..%d for %s", axis + 1, rank,
                    call->n_in ? TY_SHOW(&call->in[0]->type) : "no operand");
}

static ty_status check_attr(const ty_param *param, ty_attr attr, const ty_call *call) {
  int rank = call->n_in ? call->in[0]->type.rank : 0;
  switch (param->type) {
  case TY_PARAM_AXIS: return check_axis(attr.i, rank, call);
  case TY_PARAM_NEW_AXIS: return check_axis(attr.i, rank + 1, call);
  case TY_PARAM_AXES:
    return attr.i >> rank ? check_axis(63 - __builtin_clzll(attr.i), rank, call) : TY_OK;
  case TY_PARAM_AXIS_LIST:
    for (int64_t i = 0; i < attr.ints.count; i++) TY_TRY(check_axis(attr.ints.at[i], rank, call));
    return TY_OK;
  case TY_PARAM_BASE:
    return attr.i == 0 || attr.i == 1 ? TY_OK : TY_INVALID("%s must be 0 or 1", param->name);
  case TY_PARAM_DTYPE:
    return attr.i >= 0 && attr.i < TY_DTYPE_COUNT ? TY_OK : TY_INVALID("it needs a dtype");
  default: return TY_OK;
  }
}

// The random state comes before the operands that the table lists, and sizes come after them.
static ty_status check_counts(const ty_op_def *def, const ty_call *call) {
  int least = def->traits & TY_RANDOM ? 1 : 0, optional = 0, sizes = 0;
  bool has_list = false;
  const ty_attr *attr = call->attrs;
  for (const ty_param *param = def->params; param->name; param++) {
    if (param->type == TY_PARAM_TENSOR) ++*(param->form == TY_REQUIRED ? &least : &optional);
    has_list |= param->type == TY_PARAM_TENSORS;
    for (int64_t i = 0; param->type == TY_PARAM_SHAPE && i < attr->ints.count; i++)
      sizes += attr->ints.at[i] == TY_SIZE_OPERAND;
    attr += !ty_is_operand(param);
  }
  least += sizes;
  // What has a result and no operand is bound as a constant or a variable.
  if (has_list && call->n_out && def->infer) least = TY_MAX(least, 1);
  optional += def->id == TY_OP_store;
  if (call->n_in < least || (!has_list && call->n_in > least + optional))
    return TY_INVALID("it has %d operands and needs %d", call->n_in, least);
  for (int i = call->n_in - sizes; i < call->n_in; i++)
    TY_TRY(ty_check_operand(call, i, TY_I64, 0));
  return TY_OK;
}

static ty_status check_kinds(const ty_op_def *def, const ty_call *call) {
  for (int i = 0; i < call->n_in && !(def->traits & TY_ANY_KIND); i++) TY_TRY(check_dense(call, i));
  ty_type state = ty_dense_type(TY_I64, 1, (int64_t[]){2});
  if (def->traits & TY_RANDOM && !ty_same_type(&call->in[0]->type, &state))
    return TY_INVALID("the random state must be i64[2], not %s", TY_SHOW(&call->in[0]->type));
  if (def->traits & TY_ELEMENTWISE) {
    ty_dtype dtype = call->in[call->n_in - 1]->type.dtype;
    return def->loops[dtype] >= 0 || (ty_is_half(dtype) && def->loops[TY_F32] >= 0)
               ? TY_OK
               : ty_no_kernel(dtype);
  }
  if (def->id == TY_OUTSIDE_OP) return TY_OK;
  return TY_OK;
}

ty_status ty_infer_checked(const ty_op_def *def, ty_call *call) {
  TY_TRY(check_counts(def, call));
  const ty_attr *attr = call->attrs;
  for (const ty_param *param = def->params; param->name; param++)
    if (!ty_is_operand(param)) TY_TRY(check_attr(param, *attr++, call));
  TY_TRY(check_kinds(def, call));
  TY_TRY(def->infer(call));
  for (int i = 0; i < call->n_out; i++) TY_TRY(ty_check_extent(&call->out[i]->type));
  return TY_OK;
}
