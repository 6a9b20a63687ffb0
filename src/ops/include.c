#include "src/ops/include.h"

#include "src/ops/compose.h"
#include "src/ops/control.h"

typedef struct includer {
  ty_builder *b;
  ty_value *const *inputs; // those that are still to come
  ty_value **values;       // by their ids in the included program
  ty_origin caller;
  ty_map frames; // the copy of each
} includer;

static bool copy_string(ty_program *into, const char **string) {
  return !*string || (*string = ty_intern_string(into, *string, strlen(*string)));
}

// The outermost frame of the copy is called from where the program is.
static bool copy_stack(includer *in, const ty_frame **stack) {
  ty_program *into = in->b->recording->program;
  const ty_frame *old = *stack;
  *stack = old ? ty_map_get(&in->frames, ty_key(old)) : in->caller.stack;
  if (!old || *stack) return true;
  ty_frame frame = *old;
  return copy_stack(in, &frame.caller) && copy_string(into, &frame.file) &&
         copy_string(into, &frame.role) && copy_string(into, &frame.name) &&
         copy_string(into, &frame.source) && (*stack = ty_intern_frame(into, &frame)) &&
         ty_map_set(&in->frames, ty_key(old), (void *)*stack);
}

static void take_origin(includer *in, const ty_op *op) {
  ty_origin origin = {op->origin.stack, op->origin.layer, .backward = op->origin.backward};
  const ty_op_def *call = op->origin.call ? ty_op_find(op->origin.call) : NULL;
  if (!copy_stack(in, &origin.stack) || !copy_string(in->b->recording->program, &origin.layer))
    ty_builder_fail(in->b, ty_out_of_memory());
  origin.call = call ? call->name : NULL; // the table's own string outlives both programs
  if (!origin.layer) origin.layer = in->caller.layer;
  in->b->origin = origin;
}

static ty_value **operands_of(includer *in, const ty_op *op) {
  ty_value **operands = ty_builder_alloc(in->b, op->n_in * sizeof(ty_value *));
  for (int i = 0; operands && i < op->n_in; i++) operands[i] = in->values[op->in[i]->id];
  return operands;
}

static void define(includer *in, ty_value *const *old, ty_value *const *copies, int count) {
  for (int i = 0; i < count && !in->b->status; i++) in->values[old[i]->id] = copies[i];
}

static void include_ops(includer *in, const ty_block *block);

// The test of a loop hands its arguments on as they are, which the builder does by itself.
static void include_control(includer *in, const ty_op *op, ty_value **operands) {
  ty_builder *b = in->b;
  bool is_loop = ty_op_is(op, "while");
  const ty_control *outer = b->recording->control;
  ty_op *copy = is_loop ? ty_begin_while(b, operands, op->n_in) : ty_begin_if(b, operands[0]);
  for (int i = 0; i < 2 && !b->status; i++) {
    const ty_block *block = op->blocks[i];
    define(in, block->args, copy->blocks[i]->args, block->n_args);
    include_ops(in, block);
    take_origin(in, op);
    bool is_test = is_loop && i == 0;
    ty_value **results = operands_of(in, block->last);
    for (int k = 0; is_test && results && k < block->n_args; k++)
      ty_builder_fail(b, block->last->in[k + 1] == block->args[k]
                             ? TY_OK
                             : ty_fail(TY_UNIMPLEMENTED, "a program cannot be included if the test "
                                                         "of a loop changes what it carries"));
    ty_end_block(b, results, is_test ? 1 : block->last->n_in);
  }
  if (b->recording->control != outer) ty_abandon_control(b->recording);
  if (!b->status) define(in, op->out, copy->out, op->n_out);
}

// What a block assigns is among its results already, and the body assigns it again from there.
static ty_value *include_assign(includer *in, const ty_op *op, ty_value **operands) {
  ty_builder *b = in->b;
  if (op->block->owner) return ty_emit(b, &(ty_args){op->def, operands, op->n_in, op->attrs});
  ty_assign_variable(b, op->attrs[0].pointer, operands[1]);
  return ty_read_variable(b, op->attrs[0].pointer);
}

static void forget_symbols(ty_builder *b, ty_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    type->shape[axis] = TY_MAX(type->shape[axis], TY_UNKNOWN);
  type->holds = 0;
  if (ty_leaf_kind(type) != TY_TUPLE) return;
  ty_type *parts = TY_NEW(&b->recording->program->arena, ty_type, type->tuple.count + 1);
  if (!parts) ty_builder_fail(b, ty_out_of_memory());
  for (int64_t i = 0; parts && i < type->tuple.count; i++)
    parts[i] = type->tuple.types[i], forget_symbols(b, &parts[i]);
  if (parts) type->tuple.types = parts;
}

// The type of an empty array may have symbols, which would be other sizes in the new program.
static ty_value *include_constant(ty_builder *b, ty_value *constant) {
  if (ty_type_of(constant)->kind != TY_ARRAY) return ty_lift(b, constant);
  ty_tensor array = constant->tensor;
  forget_symbols(b, &array.type);
  return b->status ? NULL : EMIT0("constant", {.tensor = &array});
}

// The first axis of an input that is declared with this symbol. Its input has been included, or is
// being so.
static const ty_value *first_with_symbol(const ty_op *op, int64_t symbol, int *axis) {
  for (op = op->block->first;; op = op->next)
    for (*axis = 0; ty_op_is(op, "input") && *axis < ty_rank_of(op->out[0]); ++*axis)
      if (ty_type_of(op->out[0])->shape[*axis] == symbol) return op->out[0];
}

// The program's ops rely on the sizes that it declared, so those that are open now are checked on
// each run.
static ty_value *include_input(includer *in, const ty_op *op) {
  ty_builder *b = in->b;
  const ty_type *declared = ty_type_of(op->out[0]);
  ty_value *x = in->values[op->out[0]->id] = ty_lift(b, *in->inputs++);
  if (!x) return NULL;
  if (ty_rank_of(x) != declared->rank)
    return TY_REFUSE(b, "the value must be %s, not %s", TY_SHOW(declared), TY_SHOW(ty_type_of(x)));
  ty_value *models[TY_MAX_RANK];
  int axes[TY_MAX_RANK];
  bool is_sure = true;
  for (int i = 0; i < declared->rank; i++) {
    int64_t size = declared->shape[i];
    models[i] = size < 0 ? in->values[first_with_symbol(op, size, &axes[i])->id] : NULL;
    is_sure &=
        ty_type_of(x)->shape[i] == (models[i] ? ty_type_of(models[i])->shape[axes[i]] : size);
  }
  if (is_sure) return x;
  ty_sizes sizes = {.count = declared->rank};
  for (int i = 0; i < sizes.count; i++)
    sizes.at[i] = models[i] ? ty_size(b, models[i], axes[i]) : INT(declared->shape[i]);
  return ty_check_shape(b, x, sizes);
}

static ty_status check_includable(const ty_op *op) {
  if (op->kernel || ty_op_is(op, "store") || (op->n_blocks && !ty_is_control(op)))
    return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                           "a program that is optimized or lowered cannot become part of another"),
                   "call the program that it was made from");
  if (!ty_op_is(op, "read")) return TY_OK;
  return ty_hint(
      ty_fail(TY_UNIMPLEMENTED, "a program that reads batches cannot become part of another"),
      "give it its batch through ty.data");
}

static void include_op(includer *in, const ty_op *op) {
  ty_builder *b = in->b;
  ty_value **operands = operands_of(in, op), *result = NULL;
  if (!operands) return;
  if (op->n_blocks) include_control(in, op, operands);
  else if (ty_op_is(op, "input")) result = include_input(in, op);
  else if (ty_op_is(op, "constant")) result = include_constant(b, op->out[0]);
  else if (ty_op_is(op, "variable")) result = ty_read_variable(b, op->attrs[0].pointer);
  else if (ty_op_is(op, "assign")) result = include_assign(in, op, operands);
  else if (ty_emit(b, &(ty_args){op->def, operands, op->n_in, op->attrs}))
    define(in, op->out, b->results, op->n_out);
  if (result) define(in, op->out, &result, 1);
}

static void include_ops(includer *in, const ty_block *block) {
  for (const ty_op *op = block->first; op && op != block->last && !in->b->status; op = op->next) {
    take_origin(in, op);
    include_op(in, op);
    ty_error *error = in->b->status;
    if (!ty_error_is_open(error) || error->placed || error->op) continue;
    ty_add_note(ty_blame(error, in->b->origin.call ? in->b->origin.call : op->def->name), "made at",
                op->origin.stack);
  }
}

ty_value *ty_include(ty_builder *b, const ty_program *program, ty_value *const *inputs) {
  includer in = {b, inputs, ty_builder_alloc(b, program->n_values * sizeof(ty_value *)), b->origin};
  for (const ty_op *op = program->body.first; op && !b->status; op = ty_op_following(op))
    ty_builder_fail(b, check_includable(op));
  include_ops(&in, &program->body);
  ty_map_free(&in.frames);
  b->origin = in.caller;
  ty_value **results = operands_of(&in, program->body.last);
  return results ? ty_give(b, results, program->body.last->n_in) : NULL;
}
