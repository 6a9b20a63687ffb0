// Inlining one program into another that is being recorded.
#include "src/build/include.h"

#include "src/build/compose.h"
#include "src/build/control.h"

typedef struct includer {
  ty_builder *b;
  ty_value *const *inputs; // those that have not been used yet
  ty_value **values;       // by their ids in the included program
  bool *is_needed;         // likewise
  ty_origin caller;
  const ty_op *last; // the op whose origin the builder is stamping
  ty_map frames;     // by frame of the included program: its copy
  ty_map broken;     // the `broken_block` of each branch or loop that has one
} includer;

// A block that does not fit the sizes of this call. That is an error only if a run enters it.
typedef struct broken_block {
  int index;
  ty_origin origin; // of the op that failed
  const char *message, *kind;
} broken_block;

static bool copy_string(ty_program *into, const char **string) {
  if (!*string) return true;
  *string = ty_intern_string(into, *string, strlen(*string));
  return *string != NULL;
}

// The outermost frame of the copied stack gets the call of the program as its caller.
static bool copy_stack(includer *in, const ty_frame **stack) {
  ty_program *into = in->b->recording->program;
  const ty_frame *old = *stack;
  *stack = old ? ty_map_get(&in->frames, ty_key(old)) : in->caller.stack;
  if (!old || *stack) return true;
  ty_frame frame = *old;
  bool is_copied = copy_stack(in, &frame.caller) && copy_string(into, &frame.file) &&
                   copy_string(into, &frame.role) && copy_string(into, &frame.name) &&
                   copy_string(into, &frame.source);
  if (!is_copied) return false;
  *stack = ty_intern_frame(into, &frame);
  return *stack && ty_map_set(&in->frames, ty_key(old), (void *)*stack);
}

static void take_origin(includer *in, const ty_op *op) {
  ty_origin origin = {op->origin.stack, op->origin.layer, .backward = op->origin.backward};
  const ty_op_def *call = op->origin.call ? ty_op_find(op->origin.call) : NULL;
  if (!copy_stack(in, &origin.stack) || !copy_string(in->b->recording->program, &origin.layer))
    ty_builder_fail(in->b, ty_out_of_memory());
  origin.call = call ? call->name : NULL; // the table's own string outlives both programs
  if (!origin.layer) origin.layer = in->caller.layer;
  in->b->origin = origin;
  in->last = op;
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

// The test of a loop passes its arguments on unchanged, and the builder adds those by itself.
static void include_block(includer *in, const ty_op *op, const ty_op *copy, int index) {
  ty_builder *b = in->b;
  const ty_block *block = op->blocks[index];
  define(in, block->args, copy->blocks[index]->args, block->n_args);
  include_ops(in, block);
  if (b->status) return;
  take_origin(in, op);
  bool is_test = ty_op_is(op, TY_OP_while) && index == 0;
  ty_value **results = operands_of(in, block->last);
  for (int k = 0; is_test && results && k < block->n_args; k++)
    ty_builder_fail(b, block->last->in[k + 1] == block->args[k]
                           ? TY_OK
                           : ty_fail(TY_UNIMPLEMENTED, "a program cannot be included if the test "
                                                       "of a loop changes what it carries"));
  ty_end_block(b, results, is_test ? 1 : block->last->n_in);
}

// The message omits the name of the op, because a run adds that when it reports the error.
static const char *bare_message(const ty_error *error) {
  size_t length = error->op ? strlen(error->op) : 0;
  bool is_named = length && strncmp(error->message, error->op, length) == 0 &&
                  strncmp(error->message + length, ": ", 2) == 0;
  return error->message + (is_named ? length + 2 : 0);
}

// Clears and keeps the builder's failure, if it is about sizes in a block that a run may never
// enter.
static void note_broken(includer *in, const ty_op *op, int index) {
  ty_builder *b = in->b;
  ty_error *error = b->status;
  bool is_of_sizes = error->kind == TY_INVALID_ARGUMENT || error->kind == TY_OUT_OF_RANGE;
  if (!is_of_sizes || (ty_op_is(op, TY_OP_while) && index == 0)) return;
  b->status = TY_OK;
  broken_block *broken = ty_builder_alloc(b, sizeof *broken);
  if (broken) {
    *broken =
        (broken_block){index, b->origin, bare_message(error), ty_error_kind_name(error->kind)};
    if (!broken->origin.call) broken->origin.call = in->last->def->name;
    if (!copy_string(b->recording->program, &broken->message) ||
        !ty_map_set(&in->broken, ty_key(op), broken))
      ty_builder_fail(b, ty_out_of_memory());
  }
  ty_error_free(error);
}

static void include_whole(includer *in, const ty_op *op, ty_value **operands) {
  ty_builder *b = in->b;
  bool is_loop = ty_op_is(op, TY_OP_while);
  const ty_control *outer = b->recording->control;
  ty_op *copy = is_loop ? ty_begin_while(b, operands, op->n_in) : ty_begin_if(b, operands[0]);
  if (!copy) return;
  b->recording->control->sizes_may_differ = !is_loop;
  include_block(in, op, copy, 0);
  int index = b->status ? 0 : 1;
  if (index) include_block(in, op, copy, 1);
  if (b->recording->control != outer) ty_abandon_control(b->recording);
  if (b->status) note_broken(in, op, index);
  else define(in, op->out, copy->out, op->n_out);
}

static void forbid(includer *in, const broken_block *broken, ty_value *pred, bool value) {
  ty_builder *b = in->b;
  b->origin = broken->origin;
  EMIT(fault, (value ? OP1(bnot, pred) : pred), .message.string = broken->message,
       .kind.string = broken->kind);
}

// Replaces the op with a check that fails if the broken block would be entered, followed by the
// other block: the other branch, or the test of a loop that has no iterations.
static void include_remainder(includer *in, const ty_op *op, ty_value **operands,
                              const broken_block *broken) {
  bool is_loop = ty_op_is(op, TY_OP_while);
  const ty_block *other = op->blocks[!broken->index];
  if (!is_loop) forbid(in, broken, operands[0], broken->index == 0);
  define(in, other->args, operands + !is_loop, other->n_args);
  include_ops(in, other);
  ty_value **results = operands_of(in, other->last);
  if (results && is_loop) forbid(in, broken, results[0], true);
  if (results) define(in, op->out, results + is_loop, op->n_out);
}

static void include_control(includer *in, const ty_op *op, ty_value **operands) {
  if (!ty_map_get(&in->broken, ty_key(op))) include_whole(in, op, operands);
  const broken_block *broken = ty_map_get(&in->broken, ty_key(op));
  if (broken) include_remainder(in, op, operands, broken);
}

// A variable that a block assigns is already among its results, and the body assigns it from there.
static ty_value *include_assign(includer *in, const ty_op *op, ty_value **operands) {
  ty_builder *b = in->b;
  if (op->block->owner) return ty_emit(b, &(ty_args){op->def, operands, op->n_in, op->attrs});
  ty_assign_variable(b, ty_op_variable(op), operands[1]);
  return ty_read_variable(b, ty_op_variable(op));
}

static void forget_symbols(ty_builder *b, ty_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    type->shape[axis] = TY_MAX(type->shape[axis], TY_UNKNOWN);
  type->holds = 0;
  if (ty_leaf_kind(type) != TY_TUPLE) return;
  ty_type *parts = TY_NEW(&b->recording->program->arena, ty_type, type->tuple.count + 1);
  if (!parts) ty_builder_fail(b, ty_out_of_memory());
  for (int64_t i = 0; parts && i < type->tuple.count; i++) {
    parts[i] = type->tuple.types[i];
    forget_symbols(b, &parts[i]);
  }
  if (parts) type->tuple.types = parts;
}

// The type of an empty array may have symbols, which would be other sizes in the new program.
static ty_value *include_constant(ty_builder *b, ty_value *constant) {
  if (ty_type_of(constant)->kind != TY_ARRAY) return ty_lift(b, constant);
  ty_tensor array = constant->tensor;
  forget_symbols(b, &array.type);
  return b->status ? NULL : EMIT0(constant, .value.tensor = &array);
}

// Finds the first input axis that is declared with this symbol. That input has been included, or is
// being included now.
static const ty_value *first_with_symbol(const ty_op *op, int64_t symbol, int *axis) {
  for (op = op->block->first;; op = op->next)
    for (*axis = 0; ty_op_is(op, TY_OP_input) && *axis < ty_rank_of(op->out[0]); ++*axis)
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
  if (op->kernel || ty_op_is(op, TY_OP_store) || (op->n_blocks && !ty_is_control(op)))
    return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                           "a program that is optimized or lowered cannot become part of another"),
                   "call the program that it was made from");
  if (!ty_op_is(op, TY_OP_read)) return TY_OK;
  return ty_hint(
      ty_fail(TY_UNIMPLEMENTED, "a program that reads batches cannot become part of another"),
      "give it its batch through ty.data");
}

static void include_op(includer *in, const ty_op *op) {
  ty_builder *b = in->b;
  ty_value **operands = operands_of(in, op), *result = NULL;
  if (!operands) return;
  if (op->n_blocks) include_control(in, op, operands);
  else if (ty_op_is(op, TY_OP_input)) result = include_input(in, op);
  else if (ty_op_is(op, TY_OP_constant)) result = include_constant(b, op->out[0]);
  else if (ty_op_is(op, TY_OP_variable)) result = ty_read_variable(b, ty_op_variable(op));
  else if (ty_op_is(op, TY_OP_assign)) result = include_assign(in, op, operands);
  else if (ty_emit(b, &(ty_args){op->def, operands, op->n_in, op->attrs}))
    define(in, op->out, b->results, op->n_out);
  if (result) define(in, op->out, &result, 1);
}

// A run skips ops that nothing needs, so they are skipped here too and cannot fail.
static bool is_needed(const includer *in, const ty_op *op) {
  bool needed = op->def->traits & TY_EFFECT || op->n_blocks || ty_op_is(op, TY_OP_input) ||
                ty_op_is(op, TY_OP_assign);
  for (int i = 0; i < op->n_out; i++) needed |= in->is_needed[op->out[i]->id];
  return needed;
}

static void mark_needed(includer *in, const ty_block *block) {
  for (const ty_op *op = block->last; op; op = op->previous) {
    if (!is_needed(in, op)) continue;
    for (int i = 0; i < op->n_in; i++) in->is_needed[op->in[i]->id] = true;
    for (int i = 0; i < op->n_blocks; i++) mark_needed(in, op->blocks[i]);
  }
}

static void include_ops(includer *in, const ty_block *block) {
  for (const ty_op *op = block->first; op && op != block->last && !in->b->status; op = op->next) {
    if (!is_needed(in, op)) continue;
    take_origin(in, op);
    include_op(in, op);
    ty_error *error = in->b->status;
    if (!ty_error_is_open(error) || error->is_located || error->op) continue;
    ty_add_note(ty_blame(error, in->b->origin.call ? in->b->origin.call : op->def->name), "made at",
                op->origin.stack);
  }
}

ty_value *ty_include(ty_builder *b, const ty_program *program, ty_value *const *inputs) {
  includer in = {b, inputs, ty_builder_alloc(b, program->n_values * sizeof(ty_value *)),
                 ty_builder_alloc(b, program->n_values * sizeof(bool)), b->origin};
  for (const ty_op *op = program->body.first; op && !b->status; op = ty_op_following(op))
    ty_builder_fail(b, check_includable(op));
  if (!b->status) mark_needed(&in, &program->body);
  include_ops(&in, &program->body);
  ty_map_free(&in.frames);
  ty_map_free(&in.broken);
  b->origin = in.caller;
  ty_value **results = operands_of(&in, program->body.last);
  return results ? ty_give(b, results, program->body.last->n_in) : NULL;
}
