// The ops that give a program its structure: inputs, constants, variables, branches, loops and
// results. src/build makes them.
#include "src/ops/table.h"

#include "src/build/compose.h"
#include "src/ops/sparse.h"

static ty_status infer_input(ty_call *call) {
  int64_t rank = TY_ATTR(call, input, rank).i;
  if (rank < 0 || rank > TY_MAX_RANK)
    return TY_INVALID("the rank must be from 0 to %d", TY_MAX_RANK);
  ty_type *type = &call->out[0]->type;
  *type = (ty_type){.dtype = TY_ATTR(call, input, dtype).i, .rank = (int)rank};
  for (int i = 0; i < type->rank; i++) type->shape[i] = TY_UNKNOWN;
  return TY_OK;
}

static ty_status infer_constant(ty_call *call) {
  return ty_result(call, TY_ATTR(call, constant, value).tensor->type);
}

static ty_status infer_variable(ty_call *call) {
  return ty_result(call,
                   ((const ty_variable *)TY_ATTR(call, variable, variable).pointer)->value.type);
}

static ty_status infer_assign(ty_call *call) {
  const ty_variable *variable = TY_ATTR(call, assign, variable).pointer;
  TY_TRY(ty_check_assignment(&variable->value.type, &call->in[0]->type));
  TY_TRY(ty_check_assignment(&call->in[0]->type, &call->in[1]->type));
  return ty_infer_same(call);
}

static ty_status infer_store(ty_call *call) {
  const ty_variable *variable = TY_ATTR(call, store, variable).pointer;
  const ty_type *type = &variable->value.type;
  if (call->n_in == 1) return ty_check_assignment(type, &call->in[0]->type);
  if (!type->rank || ty_is_half(type->dtype) || type->dtype == TY_BOOL)
    return TY_INVALID("it cannot add to rows of %s", TY_SHOW(type));
  return ty_check_operand(call, 0, TY_I64, TY_ANY_RANK); // the rest is checked as it is written
}

static ty_status infer_check_shape(ty_call *call) {
  const ty_type *given = &call->in[0]->type;
  ty_type *wanted = &call->out[0]->type;
  *wanted = ty_scalar_type(given->dtype);
  TY_TRY(ty_infer_shape(call, wanted, NULL));
  return ty_shapes_agree(given, wanted)
             ? TY_OK
             : TY_INVALID("the value must be %s, not %s", TY_SHOW(wanted), TY_SHOW(given));
}

static ty_status infer_check(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  return type->kind == TY_DENSE && type->dtype == TY_BOOL
             ? TY_OK
             : TY_INVALID("the condition must be bool, not %s", TY_SHOW(type));
}

static ty_status infer_nothing(ty_call *call) { return TY_OK; }

static void grad_same(ty_builder *b, const ty_grad *g) { DX(0, g->dy); }

static bool view_same(const ty_call *call, int64_t *offset) {
  memcpy(call->out[0]->strides, call->in[0]->strides, sizeof call->out[0]->strides);
  return true;
}

// clang-format off
ty_op_def ty_structure_ops[] = {
  {TY_OP_input, "A value that each run is fed.",
   {PARAM("dtype", DTYPE), PARAM("rank", INT)}, TY_PRIVATE | TY_UNIQUE, .infer = infer_input,
   .may_fail = ty_never_fails},
  {TY_OP_constant, "Data that is part of the program.",
   {PARAM("value", DATA)}, TY_PRIVATE, .infer = infer_constant, .may_fail = ty_never_fails},
  {TY_OP_variable, "The value of a variable as a run begins.",
   {PARAM("variable", VARIABLE)}, TY_PRIVATE, .infer = infer_variable, .may_fail = ty_never_fails},
  {TY_OP_assign, "The next version of a variable.",
   {TENSOR("old"), TENSOR("new"), PARAM("variable", VARIABLE)}, TY_PRIVATE,
   .infer = infer_assign, .grad = grad_same, .flops = ty_no_flops},
  {TY_OP_check_shape, "`x`, once a run has found that it has this shape.",
   {TENSOR("x"), PARAM("shape", SHAPE)}, TY_PRIVATE, NULL, infer_check_shape, view_same, .grad = grad_same,
   .copies = TY_OPERAND(0), .engine = ty_offered, .sizes = TY_FROM_OPERAND(1)},
  {TY_OP_store, "Writes a variable, once the whole run has succeeded. Files of format 1 may have one with two operands, which adds to those rows.",
   {TENSOR("x"), PARAM("variable", VARIABLE)}, TY_PRIVATE | TY_EFFECT, .infer = infer_store},
  {TY_OP_fused, "Ops that run as one pass over memory.",
   {PARAM("inputs", TENSORS)}, .traits = TY_PRIVATE | TY_UNIQUE},
  {TY_OP_yield, "Ends a block with its results.",
   {PARAM("results", TENSORS)}, TY_PRIVATE | TY_EFFECT | TY_ANY_KIND, .infer = infer_nothing},
  {TY_OP_identity, "The same value, told apart: a block's first version of a variable, or what `ty.grad` varies.",
   {TENSOR("x")}, TY_PRIVATE | TY_TAKES_HALVES | TY_ANY_AXIS_ORDER, NULL, ty_infer_same, view_same, .grad = grad_same,
   .sparse = ty_sparse_form_linear, .copies = TY_OPERAND(0), .may_fail = ty_never_fails, .engine = ty_offered},
  {TY_OP_detach, "The same value, through which no gradient passes.",
   {TENSOR("x")}, TY_TAKES_HALVES | TY_ANY_AXIS_ORDER | TY_FLAT, .infer = ty_infer_same, .view = view_same, .sparse = ty_sparse_form_linear,
   .copies = TY_OPERAND(0), .may_fail = ty_never_fails, .engine = ty_offered,
   .example = "ty.grad(function(x) return x * x:detach() end)(ty.tensor(3.0))"},
  {0},
};

ty_op_def ty_control_ops[] = {
  {TY_OP_if, "Runs one of two blocks.", {PARAM("operands", TENSORS)}, .traits = TY_PRIVATE | TY_UNIQUE},
  {TY_OP_while, "Runs its second block for as long as its first gives true.",
   {PARAM("operands", TENSORS)}, .traits = TY_PRIVATE | TY_UNIQUE},
  {TY_OP_check, "Raises a `PreconditionNotMet` with the message, unless all of `pred` is true.",
   {TENSOR("pred"), OPTIONAL("message", STRING, .string = "the condition is false")},
   TY_EFFECT | TY_ANY_KIND, .infer = infer_check,
   .example = "ty.check(ty.rand { 3 }:ge(0), \"a chance is negative\")"},
  {TY_OP_fault, "Raises an error of this kind, unless `pred` is true. It stands for a block that could not be built.",
   {TENSOR("pred"), PARAM("message", STRING), PARAM("kind", STRING)},
   TY_PRIVATE | TY_EFFECT | TY_ANY_KIND, .infer = infer_check},
  {0},
};
// clang-format on
