// What inference and kernels take for granted, since a builder sees to it. The verifier checks it,
// for programs that come from text.
#include <inttypes.h>

#include "src/ir/text.h"

// A letter for each operand, and the least and the most axes that it may have.
//   x: dense   =: dense, of the first operand's dtype   i: dense i64   d: dense f64
//   a: an array   s: sparse   .: anything
static const struct demand {
  const char *op, *operands;
} demands[] = {
    {"take", "x08 i08"},
    {"sparse_take", "x08 i08"},
    {"gather", "x08 i08"},
    {"index_add", "x08 i08 =08"},
    {"scatter", "x08 i08 =08"},
    {"scatter_add", "x08 i08 =08"},
    {"slice", "x08 i00 i00"},
    {"put_slice", "x08 =08 i00 i00"},
    {"choose", "d18 d18"},
    {"array_zeros", "a08"},
    {"array_add", "a08 a08"},
    {"sparse_size", "s08"},
    {"sparse_positions", "s08 .08"},
    {"sparse_place", ".08 i11 x11"},
    {"sparse_distinct", "i11"},
    {"sparse_row_max", "x11 i11"},
    {"sparse_product", "x11 i11 i11 =22 i00"},
    {"sparse_sampled", "x22 =22 i11 i11"},
};

static ty_status check_operand(const ty_call *call, int index, const char *demand) {
  const ty_type *type = &call->in[index]->type;
  ty_dtype dtype = *demand == 'i'   ? TY_I64
                   : *demand == 'd' ? TY_F64
                   : *demand == '=' ? call->in[0]->type.dtype
                                    : type->dtype;
  bool is_sparse = type->kind == TY_COO || type->kind == TY_CSR || type->kind == TY_ROWS;
  const char *wanted = NULL;
  if (*demand == 'a') wanted = type->kind == TY_ARRAY ? NULL : "an array";
  else if (*demand == 's') wanted = is_sparse ? NULL : "sparse";
  else if (type->kind != TY_DENSE && !(*demand == '.' && is_sparse)) wanted = "a dense tensor";
  else if (type->dtype != dtype) wanted = ty_dtype_name(dtype);
  if (wanted) return TY_INVALID("operand %d must be %s, not %s", index + 1, wanted, TY_SHOW(type));
  int least = demand[1] - '0', most = demand[2] - '0';
  if (type->rank >= least && type->rank <= most) return TY_OK;
  return TY_INVALID("operand %d must have %s%d axes, but is %s", index + 1,
                    least < most ? "at least " : "", least, TY_SHOW(type));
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
  int least = def->traits & TY_DRAWS ? 1 : 0, optional = 0, sizes = 0;
  bool has_list = false;
  const ty_attr *attr = call->attrs;
  for (const ty_param *param = def->params; param->name; param++) {
    if (param->type == TY_PARAM_TENSOR) ++*(param->form == TY_REQUIRED ? &least : &optional);
    has_list |= param->type == TY_PARAM_TENSORS;
    for (int64_t i = 0; param->type == TY_PARAM_SHAPE && i < attr->ints.count; i++)
      sizes += attr->ints.at[i] == TY_SIZE_OPERAND;
    attr += !ty_is_operand(param);
  }
  least += sizes + (def->id == TY_OP_concat);
  // What has a result and no operand is bound as a constant or a variable.
  if (has_list && call->n_out && def->infer) least = TY_MAX(least, 1);
  optional += def->id == TY_OP_store;
  if (call->n_in < least || (!has_list && call->n_in > least + optional))
    return TY_INVALID("it has %d operands and needs %d", call->n_in, least);
  for (int i = call->n_in - sizes; i < call->n_in; i++) TY_TRY(check_operand(call, i, "i00"));
  return TY_OK;
}

static ty_status check_store(const ty_call *call) {
  const ty_type *variable =
      &((const ty_variable *)TY_ATTR(call, store, variable).pointer)->value.type;
  if (call->n_in == 1) return TY_OK;
  TY_TRY(check_operand(call, 0, "i08"));
  return variable->rank && !ty_is_half(variable->dtype) && variable->dtype != TY_BOOL
             ? TY_OK
             : TY_INVALID("it cannot add to rows of %s", TY_SHOW(variable));
}

static ty_status check_particulars(const char *name, const ty_call *call) {
  const ty_attr *attrs = call->attrs;
#define IS(op) (strcmp(name, op) == 0)
  if (IS("input") && (attrs[1].i < 0 || attrs[1].i > TY_MAX_RANK))
    return TY_INVALID("the rank must be from 0 to %d", TY_MAX_RANK);
  if (IS("ranking") && attrs[1].i < -1) return TY_INVALID("the count must be -1 or more");
  if (IS("integers") && attrs[1].i > attrs[2].i) return TY_INVALID("low is above high");
  if (IS("permutation") && attrs[0].ints.count != 1) return TY_INVALID("the shape needs one size");
  if ((IS("array_add") && !ty_types_agree_deeply(&call->in[0]->type, &call->in[1]->type)) ||
      (IS("assign") &&
       !ty_types_agree(&call->in[0]->type, &((ty_variable *)attrs[0].pointer)->value.type)))
    return TY_INVALID("%s does not fit what it is combined with", TY_SHOW(&call->in[0]->type));
  if (IS("store")) return check_store(call);
#undef IS
  return TY_OK;
}

static ty_status check_kinds(const ty_op_def *def, const ty_call *call) {
  for (int i = 0; i < call->n_in && !(def->traits & TY_ANY_KIND); i++)
    TY_TRY(check_operand(call, i, "x08"));
  ty_type state = ty_dense_type(TY_I64, 1, (int64_t[]){2});
  if (def->traits & TY_DRAWS && !ty_same_type(&call->in[0]->type, &state))
    return TY_INVALID("the random state must be i64[2], not %s", TY_SHOW(&call->in[0]->type));
  if (def->traits & TY_ELEMENTWISE) {
    ty_dtype dtype = call->in[call->n_in - 1]->type.dtype;
    return def->loops[dtype] >= 0 ? TY_OK : ty_no_kernel(dtype);
  }
  if (def->id == TY_OUTSIDE_OP) return TY_OK;
  for (const struct demand *d = demands; d < demands + TY_COUNT(demands); d++)
    for (size_t i = 0; strcmp(d->op, def->name) == 0 && 4 * i < strlen(d->operands); i++)
      TY_TRY(check_operand(call, (int)i, d->operands + 4 * i));
  return check_particulars(def->name, call);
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
