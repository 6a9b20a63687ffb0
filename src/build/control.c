// Building branches and loops, and carrying the variables that their blocks assign.
#include "src/build/control.h"

static bool succeeded(ty_builder *b, bool had_memory) {
  if (!had_memory) ty_builder_fail(b, ty_out_of_memory());
  return !b->status;
}

static void move_to(ty_builder *b, ty_block *block, ty_op *before) {
  b->recording->block = block;
  b->recording->before = before;
}

static bool is_loop(const ty_op *op) { return ty_op_is(op, TY_OP_while); }

// A carried scalar changes between iterations, so it no longer equals the size that it began as.
static ty_type carried_type(const ty_value *initial) {
  ty_type type = *ty_type_of(initial);
  type.holds = 0;
  return type;
}

static void open_block(ty_builder *b, ty_op *op) {
  ty_block *block = ty_op_add_block(op);
  for (int i = 0; block && is_loop(op) && i < op->n_in; i++) {
    ty_type type = carried_type(op->in[i]);
    succeeded(b, ty_block_add_arg(block, &type));
  }
  if (succeeded(b, block)) move_to(b, block, NULL);
}

static ty_op *begin(ty_builder *b, ty_op_id id, ty_value *const *operands, int count) {
  ty_recording *r = b->recording;
  ty_value **in = ty_builder_alloc(b, count * sizeof(ty_value *));
  int depth = r->control ? r->control->depth + 1 : 1;
  if (depth > TY_MAX_NESTING)
    ty_builder_fail(b, ty_fail(TY_RESOURCE_EXHAUSTED, "branches and loops are nested over %d deep",
                               TY_MAX_NESTING));
  for (int i = 0; i < count && in; i++) in[i] = ty_lift(b, ty_firm(b, operands[i]));
  if (b->status) return NULL;
  ty_control *control = TY_NEW(&r->program->arena, ty_control, 1);
  ty_op *op = control
                  ? ty_op_insert(r->block, r->before, &(ty_args){ty_op_def_of(id), in, count, NULL},
                                 NULL, 0, &b->origin)
                  : NULL;
  if (!op) {
    succeeded(b, false);
    return NULL;
  }
  *control = (ty_control){op, r->before, NULL, depth, r->control};
  r->control = control;
  open_block(b, op);
  if (b->status) ty_abandon_control(r);
  return b->status ? NULL : op;
}

static void check_predicate(ty_builder *b, const ty_value *pred) {
  if (!pred) return;
  const ty_type *type = ty_type_of(pred);
  if (type->kind != TY_DENSE || type->dtype != TY_BOOL || ty_numel(type) != 1)
    TY_REFUSE(b, "the condition must be one bool, not %s", TY_SHOW(type));
}

ty_op *ty_begin_if(ty_builder *b, ty_value *pred) {
  check_predicate(b, pred);
  return begin(b, TY_OP_if, &pred, 1);
}

ty_op *ty_begin_while(ty_builder *b, ty_value *const *carried, int count) {
  return begin(b, TY_OP_while, carried, count);
}

// Replacing a key's value needs no memory.
static void leave_block(ty_recording *r) {
  for (ty_visit *visit = r->control->visits; visit && visit->block == r->block;
       visit = visit->next) {
    visit->last = ty_map_get(&r->versions, ty_key(visit->variable));
    ty_map_set(&r->versions, ty_key(visit->variable), visit->outer);
  }
}

static void leave_op(ty_recording *r) {
  r->block = r->control->op->block;
  r->before = r->control->resume;
  r->control = r->control->outer;
}

void ty_abandon_control(ty_recording *recording) {
  ty_op *op = recording->control->op;
  leave_block(recording);
  leave_op(recording);
  ty_op_erase(op);
}

static const ty_frame *made_at(const ty_value *x) {
  return (x->def ? x->def : x->block->owner)->origin.stack;
}

static bool results_agree(const ty_control *control, const ty_value *given,
                          const ty_value *wanted) {
  ty_type type = *ty_type_of(given);
  for (int i = 0; i < type.rank && control->sizes_may_differ; i++) type.shape[i] = TY_UNKNOWN;
  return ty_types_agree(&type, ty_type_of(wanted));
}

// The second block must yield the same types as the first, or in a loop the carried types.
static void check_results(ty_builder *b, const ty_op *op, ty_value *const *values, int count) {
  const ty_op *model = is_loop(op) ? op : op->blocks[0]->last;
  const char *given = is_loop(op) ? "the body gives" : "the second branch gives",
             *wanted = is_loop(op) ? "the loop carries" : "the first gives";
  if (count != model->n_in)
    TY_REFUSE(b, "%s %d values, but %s %d", given, count, wanted, model->n_in);
  for (int i = 0; i < count && !b->status; i++) {
    if (results_agree(b->recording->control, values[i], model->in[i])) continue;
    ty_status error =
        TY_INVALID("as value %d %s %s, but %s %s", i + 1, given, TY_SHOW(ty_type_of(values[i])),
                   wanted, TY_SHOW(ty_type_of(model->in[i])));
    ty_add_note(error, is_loop(op) ? "initial" : "first", made_at(model->in[i]));
    ty_builder_fail(b, ty_add_note(error, is_loop(op) ? "in body" : "second", made_at(values[i])));
  }
}

// A size that may differ between the branches gets a new symbol.
static ty_value *add_branch_result(ty_builder *b, ty_op *op) {
  const ty_type *other = ty_type_of(op->blocks[1]->last->in[op->n_out]);
  ty_type type = carried_type(op->blocks[0]->last->in[op->n_out]);
  if (type.kind == TY_TUPLE && !ty_same_type(&type, other))
    return TY_REFUSE(b, "the branches give tuples whose sizes may differ: split them first");
  for (int i = 0; i < type.rank; i++)
    if (type.shape[i] != other->shape[i]) type.shape[i] = TY_UNKNOWN;
  type.place = TY_MAX(type.place, other->place);
  ty_value *result = ty_op_add_result(op, &type);
  return succeeded(b, result) ? result : NULL;
}

static void add_loop_result(ty_builder *b, ty_op *loop) {
  ty_type type = *ty_type_of(loop->blocks[0]->args[loop->n_out]);
  type.place = TY_MAX(type.place, ty_type_of(loop->blocks[1]->last->in[loop->n_out])->place);
  succeeded(b, ty_op_add_result(loop, &type));
}

int ty_add_carried(ty_builder *b, ty_op *loop, ty_value *initial) {
  if (b->status) return -1;
  ty_type type = carried_type(initial);
  bool added = ty_op_add_operand(loop, initial) && ty_op_add_result(loop, &type);
  for (int i = 0; i < 2 && added; i++) {
    ty_value *arg = ty_block_add_arg(loop->blocks[i], &type);
    added = arg && ty_op_add_operand(loop->blocks[i]->last, arg);
  }
  return succeeded(b, added) ? loop->n_out - 1 : -1;
}

static void export_variable(ty_builder *b, const ty_control *control, const ty_visit *assigned) {
  ty_op *op = control->op;
  if (is_loop(op)) ty_add_carried(b, op, assigned->outer);
  for (int i = 0; i < 2 && !is_loop(op); i++)
    succeeded(b, ty_op_add_operand(op->blocks[i]->last, assigned->outer));
  for (ty_visit *visit = control->visits; visit && !b->status; visit = visit->next) {
    if (visit->variable != assigned->variable) continue;
    ty_block *block = visit->block;
    if (is_loop(op)) ty_op_set_operand(visit->first->def, 0, block->args[block->n_args - 1]);
    ty_op_set_operand(block->last, block->last->n_in - 1, visit->last);
    visit->last = visit->first; // so that it is not exported again
  }
  if (!is_loop(op) && !b->status) add_branch_result(b, op);
  if (!b->status) ty_assign_variable(b, assigned->variable, op->out[op->n_out - 1]);
}

static void complete(ty_builder *b, ty_op *op, int count) {
  const ty_control *control = b->recording->control;
  leave_op(b->recording);
  for (int i = 0; i < count && !b->status; i++)
    if (is_loop(op)) add_loop_result(b, op);
    else add_branch_result(b, op);
  for (const ty_visit *visit = control->visits; visit && !b->status; visit = visit->next)
    if (visit->last != visit->first) export_variable(b, control, visit);
}

void ty_end_block(ty_builder *b, ty_value *const *values, int count) {
  if (b->status) return;
  ty_op *op = b->recording->control->op;
  bool is_first = op->n_blocks == 1, is_test = is_first && is_loop(op);
  int passed = is_test ? op->n_in : 0;
  ty_value **results = ty_builder_alloc(b, (count + passed) * sizeof(ty_value *));
  if (!results) return;
  for (int i = 0; i < count; i++) {
    bool takes_dtype = !is_first && is_loop(op) && i < op->n_in && values[i]->weak;
    results[i] = ty_lift(b, takes_dtype ? ty_cast(b, values[i], ty_dtype_of(op->in[i]))
                                        : ty_firm(b, values[i]));
  }
  for (int i = 0; i < passed; i++) results[count + i] = op->blocks[0]->args[i];
  if (is_test && count != 1) TY_REFUSE(b, "the test must give one value, not %d", count);
  else if (is_test) check_predicate(b, results[0]);
  if (!is_first && !b->status) check_results(b, op, results, count);
  ty_yield(b, results, count + passed);
  if (b->status) return;
  leave_block(b->recording);
  if (is_first) open_block(b, op);
  else complete(b, op, count);
}

ty_value *ty_empty_array(ty_builder *b, const ty_type *element) {
  if (b->status) return NULL;
  ty_tensor array = {.type = ty_array_type(element)};
  array.type.holds = 0;
  ty_builder_fail(b, ty_array_copy(b->context->runtime.heap, &(ty_tensor){0}, 0, &array));
  return ty_adopt(b, array);
}

ty_value *ty_collect(ty_builder *b, ty_op *op, ty_block *block, ty_value *x) {
  if (b->status) return NULL;
  ty_recording at = *b->recording;
  move_to(b, op->block, op);
  ty_value *empty = ty_lift(b, ty_empty_array(b, ty_type_of(x)));
  if (is_loop(op)) ty_add_carried(b, op, empty);
  for (int i = 0; i < 2 && !is_loop(op) && !b->status; i++)
    succeeded(b, ty_op_add_operand(op->blocks[i]->last, empty));
  move_to(b, block, block->last);
  ty_value *pushed = b->status ? NULL : OP2(array_push, block->last->in[block->last->n_in - 1], x);
  move_to(b, at.block, at.before);
  if (!pushed) return NULL;
  ty_op_set_operand(block->last, block->last->n_in - 1, pushed);
  return is_loop(op) ? op->out[op->n_out - 1] : add_branch_result(b, op);
}
