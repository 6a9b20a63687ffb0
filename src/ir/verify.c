// The verifier: every op has an origin, has operands that dominate it and that fit its parameters,
// and has the types that inference gives.
#include <inttypes.h>

#include "src/ir/text.h"

// What an op's parameters and traits require of its operands and attributes. A builder guarantees
// it, so inference assumes it. It is checked here for programs that come from text.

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

// Whole programs.

typedef struct verifier {
  const ty_program *program;
  const ty_value **visible; // by id
} verifier;

#define BROKEN(...) ty_fail(TY_INTERNAL, __VA_ARGS__)

static ty_status check_operands(verifier *v, const ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    ty_value *value = op->in[i];
    if (value->id >= v->program->n_values || v->visible[value->id] != value)
      return BROKEN("operand %d does not dominate its use", i + 1);
    if (op->uses[i].op != op || *op->uses[i].link != &op->uses[i])
      return BROKEN("operand %d does not list this use", i + 1);
  }
  return TY_OK;
}

bool ty_types_agree_deeply(const ty_type *a, const ty_type *b) {
  if (!ty_types_agree(a, b)) return false;
  if (a->kind != TY_ARRAY || a->element != TY_TUPLE) return true;
  ty_type first = ty_element_type(a), second = ty_element_type(b);
  return ty_types_agree_deeply(&first, &second);
}

static ty_status check_types(const ty_op *op, ty_arena *arena) {
  if (op->n_out != ty_result_count(op->def)) return BROKEN("it has %d results", op->n_out);

  if (ty_op_is(op, TY_OP_input) && op->block->program->takes_any_kind) return TY_OK;
  ty_tensor results[TY_MAX_RESULTS] = {0}, *out[TY_MAX_RESULTS];
  ty_tensor **in = TY_NEW(arena, ty_tensor *, op->n_in);
  if (!in) return ty_out_of_memory();
  for (int i = 0; i < op->n_in; i++) in[i] = &op->in[i]->tensor;
  for (int i = 0; i < TY_MAX_RESULTS; i++) out[i] = &results[i];
  ty_call call = {in, out, op->n_in, op->n_out, op->attrs, .arena = arena};
  TY_TRY(ty_infer_checked(op->def, &call));
  for (int i = 0; i < op->n_out; i++)
    if (!ty_types_agree_deeply(&results[i].type, ty_type_of(op->out[i])))
      return BROKEN("result %d is %s, but its operands give %s", i + 1,
                    TY_SHOW(ty_type_of(op->out[i])), TY_SHOW(&results[i].type));
  return TY_OK;
}

static ty_status check_match(const char *noun, ty_value *const *given, int count,
                             ty_value *const *wanted, int wanted_count) {
  if (count != wanted_count)
    return BROKEN("it has %d %ss where %d are needed", count, noun, wanted_count);
  for (int i = 0; i < count; i++)
    if (!ty_types_agree_deeply(ty_type_of(given[i]), ty_type_of(wanted[i])))
      return BROKEN("%s %d is %s, but must be %s", noun, i + 1, TY_SHOW(ty_type_of(given[i])),
                    TY_SHOW(ty_type_of(wanted[i])));
  return TY_OK;
}

static bool begins_with_scalar(const ty_op *op, ty_dtype dtype) {
  ty_type scalar = ty_scalar_type(dtype);
  return op->n_in && ty_same_type(ty_type_of(op->in[0]), &scalar);
}

ty_status ty_group_verify(const ty_block *block) {
  if (!block->n_args || !block->last->n_in) return BROKEN("it needs an operand and a result");
  for (const ty_op *op = block->first; op; op = op->next) {
    if (op->n_blocks) return BROKEN("its member '%s' has blocks", op->def->name);
    for (int i = 0; i < op->n_in; i++)
      if (op->in[i]->block != block) return BROKEN("it uses a value that is not its argument");
  }
  for (int i = 0; i < block->last->n_in; i++) {
    const ty_value *value = block->last->in[i];
    int yields = 0;
    for (const ty_use *use = value->uses; use; use = use->next) yields += use->op == block->last;
    if (!value->def || yields > 1) return BROKEN("each result must be a member's, and differ");
    if (i < block->owner->n_out &&
        !ty_same_type(ty_type_of(value), ty_type_of(block->owner->out[i])))
      return BROKEN("result %d must have the type that its member gives", i + 1);
  }
  return TY_OK;
}

// A block takes its owner's operands, less the predicate of a branch, and yields its results,
// after the predicate of a loop.
static ty_status check_nested(const ty_op *op) {
  bool is_branch = ty_op_is(op, TY_OP_if), is_loop = ty_op_is(op, TY_OP_while);
  int n_blocks = is_branch || is_loop ? 2 : 1;
  if (op->n_blocks != n_blocks) return BROKEN("it has %d blocks, not %d", op->n_blocks, n_blocks);
  if (is_branch && !begins_with_scalar(op, TY_BOOL))
    return BROKEN("its first operand must be bool[]");
  if (is_loop && !begins_with_scalar(op->blocks[0]->last, TY_BOOL))
    return BROKEN("its first block must yield a bool[] first");
  if (is_loop && op->origin.backward && !begins_with_scalar(op, TY_I64))
    return BROKEN("the gradient of a loop must carry an i64[] first");
  if (is_loop)
    TY_TRY(check_match("operand", op->in, TY_MIN(op->n_in, op->n_out), op->out, op->n_out));
  for (int i = 0; i < op->n_blocks; i++) {
    const ty_block *block = op->blocks[i];
    int given = is_loop && i == 0;
    TY_TRY(check_match("block argument", block->args, block->n_args, op->in + is_branch,
                       op->n_in - is_branch));
    TY_TRY(check_match("yielded value", block->last->in + given, block->last->n_in - given, op->out,
                       op->n_out));
  }
  return TY_OK;
}

static ty_status check_position(const ty_op *op) {
  bool is_store = ty_op_is(op, TY_OP_store), is_input = ty_op_is(op, TY_OP_input);
  if (ty_op_is(op->previous, TY_OP_yield))
    return BROKEN("it follows the yield that ends its block");
  if (ty_op_is(op->previous, TY_OP_store) && !is_store && !ty_op_is(op, TY_OP_yield))
    return BROKEN("it follows a store, and stores come last");
  if ((is_store || is_input || ty_op_is(op, TY_OP_variable)) && op->block->owner)
    return BROKEN("it cannot stand inside a block");
  if (is_input && op->n_out && !op->out[0]->name) return BROKEN("it needs a name, such as %%x");
  return TY_OK;
}

ty_status ty_op_verify(const ty_op *op) {
  TY_TRY(check_position(op));
  if (!op->def->infer || ty_is_engine(op)) return check_nested(op);
  if (op->n_blocks) return BROKEN("it takes no blocks");
  _Alignas(16) char storage[1024];
  ty_arena arena = ty_arena_over(storage, sizeof storage);
  ty_status status = check_types(op, &arena);
  ty_arena_free(&arena);
  return status;
}

static ty_status check_block(verifier *v, const ty_block *block);

static ty_status check_op(verifier *v, const ty_op *op) {
  if (op->origin.op_id <= 0) return BROKEN("it has no origin");
  if (ty_op_is(op, TY_OP_yield) && op->next) return BROKEN("it does not end its block");
  TY_TRY(check_operands(v, op));
  for (int i = 0; i < op->n_blocks; i++) TY_TRY(check_block(v, op->blocks[i]));
  return ty_op_verify(op);
}

static void set_visible(verifier *v, ty_value *const *values, int count, bool visible) {
  for (int i = 0; i < count; i++) v->visible[values[i]->id] = visible ? values[i] : NULL;
}

static ty_status check_block(verifier *v, const ty_block *block) {
  if (!ty_op_is(block->last, TY_OP_yield)) return BROKEN("a block does not end with yield");
  set_visible(v, block->args, block->n_args, true);
  for (const ty_op *op = block->first; op; op = op->next) {
    TY_TRY(ty_error_locate(check_op(v, op), op));
    set_visible(v, op->out, op->n_out, true);
  }
  set_visible(v, block->args, block->n_args, false);
  for (const ty_op *op = block->first; op; op = op->next) set_visible(v, op->out, op->n_out, false);
  return TY_OK;
}

ty_status ty_program_verify(const ty_program *program) {
  verifier v = {.program = program,
                .visible = ty_alloc_zeroed(program->n_values, sizeof(ty_value *))};
  ty_status status = v.visible ? check_block(&v, &program->body) : ty_out_of_memory();
  ty_free(v.visible);
  return status;
}
