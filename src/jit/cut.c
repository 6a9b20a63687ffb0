// Cutting a segment out of a path, as a program of its own with the sizes of this call.
#include <stdio.h>
#include <stdlib.h>

#include "src/jit/segment.h"
#include "src/ops/table.h"

#define NEED(condition)                                                                            \
  if (!(condition)) return ty_out_of_memory()

typedef struct cutter {
  ty_trace *trace;
  ty_segment *segment;
  const ty_break *request;
  ty_map needed;       // the ops of the body that are in the segment
  TY_VEC(ty_op *) ops; // the same
  TY_VEC(ty_op *) writes;
  ty_map wanted; // by id: the values that later segments may need
  ty_program *program;
  ty_map copies, frames, symbols, ids; // of values, frames, symbols and the ids of ops
} cutter;

static ty_value *current(ty_value *value) {
  while (!value->block->owner && ty_op_is(value->def, TY_OP_assign)) value = value->def->in[1];
  return value;
}

// A variable that still has the value is read in place, so that it may also be written in place.
static bool is_fed(const cutter *c, const ty_value *value) {
  const ty_op *op = value->def;
  if (ty_op_is(op, TY_OP_variable) && (size_t)op->id > c->trace->first_op && !c->request->is_stale)
    return false;
  return ty_trace_known(c->trace, value->id) != NULL;
}

static ty_segment *first_segment(const cutter *c, const ty_op *op) {
  return ty_map_get(&c->trace->path->first_segments, op->id);
}

// Asks the segment that first computed a value to give it, which it can only from the next call on.
// Until then this one does, or each iteration of a loop with a read would compute all those before
// it again. Views are cheaper to make than to keep.
static ty_status ask_earlier_segment(cutter *c, const ty_value *value, const ty_op *user) {
  ty_segment *earlier = first_segment(c, value->def);
  if (!earlier || earlier == c->segment || (size_t)value->def->id > c->trace->first_op ||
      !value->def->n_in || value->def->def->view || ty_type_of(value)->holds ||
      (user && first_segment(c, user) == earlier && !user->def->view))
    return TY_OK;
  NEED(ty_map_set(&c->wanted, value->id, c));
  for (size_t i = earlier->wanted.count; i--;)
    if (earlier->wanted.items[i] == value->id) return TY_OK;
  earlier->is_current = false;
  c->segment->has_asked_earlier = true;
  return TY_VEC_PUSH(&earlier->wanted, value->id) ? TY_OK : ty_out_of_memory();
}

static ty_status need_op(cutter *c, ty_op *op) {
  if (ty_map_get(&c->needed, op->id)) return TY_OK;
  NEED(ty_map_set(&c->needed, op->id, op) && TY_VEC_PUSH(&c->ops, op));
  return TY_OK;
}

static ty_status need_value(cutter *c, ty_value *value, const ty_op *user) {
  value = current(value);
  if (is_fed(c, value)) return TY_OK;
  TY_TRY(ask_earlier_segment(c, value, user));
  return need_op(c, value->def);
}

// Visits what an op, and those inside it, take from the body.
static ty_status each_operand(cutter *c, const ty_op *op,
                              ty_status (*visit)(cutter *, ty_value *, const ty_op *)) {
  for (const ty_op *inner = op; inner && (inner == op || ty_is_within(inner->block, op));
       inner = ty_op_following(inner))
    for (int i = 0; i < inner->n_in; i++)
      if (!inner->in[i]->block->owner) TY_TRY(visit(c, inner->in[i], op));
  return TY_OK;
}

// Other ranks may have no break here, so a collective that is computed again must come from the
// journal. That is read from its beginning.
static ty_status need_earlier_collectives(cutter *c) {
  ty_op *const *ops = c->trace->path->recording.program->ops.items;
  c->segment->replays = true;
  for (size_t i = 0; i < c->trace->first_op; i++)
    if (ops[i] && !ops[i]->block->owner && ty_has_collective(ops[i])) TY_TRY(need_op(c, ops[i]));
  return TY_OK;
}

// The path may go on past this break, and its loops may have grown since.
static ty_status find_ops(cutter *c) {
  const ty_path *path = c->trace->path;
  const ty_program *program = path->recording.program;
  for (size_t i = c->trace->first_op; i < c->request->n_ops; i++) {
    ty_op *op = program->ops.items[i];
    if (!op || op->block->owner) continue;
    if (ty_has_effect(op)) TY_TRY(need_op(c, op));
    if (!ty_is_write(op)) continue;
    NEED(TY_VEC_PUSH(&c->writes, op));
    TY_TRY(need_value(c, op->in[1], NULL));
  }
  for (int i = 0; i < c->request->count; i++)
    TY_TRY(need_value(c, path->values.items[c->request->ids[i]], NULL));
  c->segment->replays = false;
  if (c->request->is_retry && c->trace->journal.exchanges.count)
    TY_TRY(need_earlier_collectives(c));
  for (size_t i = 0; i < c->ops.count; i++) {
    const ty_op *op = c->ops.items[i];
    if (!c->segment->replays && (size_t)op->id <= c->trace->first_op && ty_has_collective(op))
      TY_TRY(need_earlier_collectives(c));
    TY_TRY(each_operand(c, op, need_value));
  }
  for (size_t i = 0; i < c->ops.count; i++)
    if (!first_segment(c, c->ops.items[i]))
      NEED(ty_map_set(&c->trace->path->first_segments, c->ops.items[i]->id, c->segment));
  return TY_OK;
}

static ty_status copy_symbol(cutter *c, int64_t *size) {
  if (!ty_is_symbol(*size)) return TY_OK;
  int64_t *known = ty_map_get(&c->symbols, *size);
  if (!known) {
    known = TY_NEW(&c->program->arena, int64_t, 1);
    NEED(known && ty_map_set(&c->symbols, *size, known));
    TY_TRY(ty_program_symbol(c->program, NULL, known));
  }
  *size = *known;
  return TY_OK;
}

static ty_status copy_type(cutter *c, const ty_type *type, ty_type *copy) {
  int64_t holds = type->holds;
  *copy = *type;
  TY_TRY(copy_symbol(c, &holds));
  copy->holds = (int32_t)holds;
  for (int i = 0; i < type->rank; i++) TY_TRY(copy_symbol(c, &copy->shape[i]));
  if (ty_leaf_kind(type) != TY_TUPLE) return TY_OK;
  ty_type *parts = TY_NEW(&c->program->arena, ty_type, type->tuple.count);
  copy->tuple.types = parts;
  NEED(copy->tuple.types);
  for (int64_t i = 0; i < type->tuple.count; i++)
    TY_TRY(copy_type(c, &type->tuple.types[i], &parts[i]));
  return TY_OK;
}

// A gradient keeps the id of its forward op, if that is in the segment.
static ty_status insert(cutter *c, ty_block *block, const ty_op *model, const ty_args *args,
                        const ty_type *types, int n_out, ty_op **op) {
  ty_origin origin = model->origin;
  const ty_op *served = ty_map_get(&c->ids, origin.op_id);
  origin.op_id = served ? served->id : 0;
  TY_TRY(ty_copy_origin(c->program, &c->frames, &origin));
  *op = ty_op_insert(block, NULL, args, types, n_out, &origin);
  NEED(*op);
  NEED(TY_VEC_PUSH(&c->segment->op_ids, model->id));
  for (ty_origin *next = (ty_origin *)origin.next; next; next = (ty_origin *)next->next)
    next->op_id = (*op)->origin.op_id;
  NEED(ty_map_get(&c->ids, model->id) || ty_map_set(&c->ids, model->id, *op));
  return TY_OK;
}

static ty_status add_input(cutter *c, const ty_value *value) {
  ty_type type;
  ty_op *op;
  char name[32];
  TY_TRY(copy_type(c, ty_type_of(value), &type));
  type.holds = 0;
  // An array does not record a size that depends on data, so it cannot be held to one.
  for (int i = 0; type.kind == TY_ARRAY && i < type.rank; i++)
    type.shape[i] = TY_MAX(type.shape[i], TY_UNKNOWN);
  ty_args args = {ty_op_def_of(TY_OP_input), NULL, 0,
                  TY_ATTRS(input, .dtype.i = type.dtype, .rank.i = type.rank)};
  TY_TRY(insert(c, &c->program->body, value->def, &args, &type, 1, &op));
  ty_op_move(op, op->block, op->block->first == op ? NULL : op->block->first);
  ty_source source = {value->id, value->tensor.data ? &value->tensor : NULL};
  NEED(TY_VEC_PUSH(&c->segment->sources, source) && ty_map_set(&c->copies, value->id, op->out[0]));
  snprintf(name, sizeof name, TY_SOURCE_NAME, c->segment->sources.count);
  return ty_value_set_name(op->out[0], name);
}

// A scalar is data of the signature, and an empty array is only its type.
static ty_status copy_constant(cutter *c, ty_block *block, const ty_op *op) {
  const ty_value *value = op->out[0];
  ty_tensor data = ty_tensor_share(&value->tensor);
  ty_status status = copy_type(c, ty_type_of(value), &data.type);
  if (!status && value->call_number) {
    ty_tensor_release(&data);
    status = ty_tensor_allocate(c->trace->context->runtime.heap, &data);
    if (!status)
      ty_store_double(data.type.dtype, data.data, c->trace->numbers.items[value->call_number - 1]);
  }
  ty_op *copy = NULL;
  if (!status)
    status = insert(c, block, op, &(ty_args){op->def, NULL, 0, &(ty_attr){.tensor = &data}},
                    &data.type, 1, &copy);
  ty_tensor_release(&data);
  TY_TRY(status);
  copy->out[0]->call_number = value->call_number;
  NEED(ty_map_set(&c->copies, value->id, copy->out[0]));
  return TY_OK;
}

static ty_value *copy_of(const cutter *c, ty_value *value) {
  return ty_map_get(&c->copies, current(value)->id);
}

static ty_status copy_op(cutter *c, ty_block *block, const ty_op *op);

static ty_status copy_block(cutter *c, ty_block *copy, const ty_block *block) {
  NEED(copy);
  for (int i = 0; i < block->n_args; i++) {
    ty_type type;
    TY_TRY(copy_type(c, ty_type_of(block->args[i]), &type));
    NEED(ty_block_add_arg(copy, &type) &&
         ty_map_set(&c->copies, block->args[i]->id, copy->args[i]));
  }
  for (const ty_op *op = block->first; op; op = op->next) TY_TRY(copy_op(c, copy, op));
  return TY_OK;
}

static ty_status copy_op(cutter *c, ty_block *block, const ty_op *op) {
  if (ty_op_is(op, TY_OP_constant)) {
    const ty_tensor *data = &op->out[0]->tensor;
    bool is_small = data->type.kind == TY_ARRAY ? !data->length
                                                : data->type.kind == TY_DENSE && !data->type.rank;
    return is_small ? copy_constant(c, block, op) : add_input(c, op->out[0]);
  }
  ty_value **in = TY_NEW(&c->program->arena, ty_value *, op->n_in);
  ty_type *types = TY_NEW(&c->program->arena, ty_type, op->n_out);
  ty_op *copy;
  NEED(in && types);
  for (int i = 0; i < op->n_in; i++) in[i] = copy_of(c, op->in[i]);
  for (int i = 0; i < op->n_out; i++) TY_TRY(copy_type(c, ty_type_of(op->out[i]), &types[i]));
  TY_TRY(
      insert(c, block, op, &(ty_args){op->def, in, op->n_in, op->attrs}, types, op->n_out, &copy));
  for (int i = 0; i < op->n_blocks; i++)
    TY_TRY(copy_block(c, ty_op_add_block(copy), op->blocks[i]));
  for (int i = 0; i < op->n_out; i++) NEED(ty_map_set(&c->copies, op->out[i]->id, copy->out[i]));
  const char *name = ty_op_is(op, TY_OP_variable) ? op->out[0]->name : NULL;
  return name ? ty_value_set_name(copy->out[0], name) : TY_OK;
}

static ty_status provide(cutter *c, ty_value *value, const ty_op *user);

// Ids are in the order of the program, but for constants and variables that were put before a loop.
static ty_status provide_op(cutter *c, const ty_op *op) {
  const ty_op *copied = ty_map_get(&c->ids, op->id);
  if (copied && (copied->def == op->def || ty_op_is(op, TY_OP_constant))) return TY_OK;
  TY_TRY(each_operand(c, op, provide));
  TY_TRY(copy_op(c, &c->program->body, op));
  if (copied) NEED(ty_map_set(&c->ids, op->id, c->program->body.last));
  return TY_OK;
}

static ty_status provide(cutter *c, ty_value *value, const ty_op *user) {
  value = current(value);
  if (copy_of(c, value)) return TY_OK;
  return is_fed(c, value) ? add_input(c, value) : provide_op(c, value->def);
}

static ty_status give(cutter *c, ty_op *yield, ty_value *value) {
  NEED(ty_op_add_operand(yield, copy_of(c, value)) && TY_VEC_PUSH(&c->segment->results, value));
  return TY_OK;
}

static bool is_read(const ty_op *op) { return ty_op_is(op, TY_OP_read); }

static bool is_hosted(const ty_op *op) { return ty_hosted_of(op) != NULL; }

static bool has_op(const ty_op *op, bool (*test)(const ty_op *)) {
  for (const ty_op *inner = op; inner && (inner == op || ty_is_within(inner->block, op));
       inner = ty_op_following(inner))
    if (test(inner)) return true;
  return false;
}

// A batch cannot be read again, and the user's kernel may give another result, so those are kept
// whether or not anyone asks. `check_nan` would take what is kept for a result, and blame a NaN
// that is masked later; so then all that can be is computed again.
static ty_status give_for_later(cutter *c, ty_op *yield) {
  bool may_keep = !c->trace->context->check_nan;
  for (size_t i = 0; i < c->segment->wanted.count; i++)
    NEED(ty_map_set(&c->wanted, c->segment->wanted.items[i], c));
  for (size_t i = 0; i < c->ops.count; i++) {
    const ty_op *op = c->ops.items[i];
    bool reads = has_op(op, is_read), is_custom = has_op(op, is_hosted) || ty_has_collective(op);
    for (int k = 0; k < op->n_out; k++) {
      ty_value *value = op->out[k];
      bool is_wanted =
          ty_map_get(&c->wanted, value->id) || (is_custom && !ty_type_of(value)->holds);
      if (reads || (may_keep && is_wanted)) TY_TRY(give(c, yield, value));
    }
  }
  return TY_OK;
}

static int by_id(const void *a, const void *b) {
  int64_t first = (*(ty_op *const *)a)->id, second = (*(ty_op *const *)b)->id;
  return (first > second) - (first < second);
}

static ty_status end_program(cutter *c) {
  ty_value *const *values = c->trace->path->values.items;
  const ty_break *request = c->request;
  ty_op *op;
  for (int i = 0; i < request->count; i++) TY_TRY(provide(c, values[request->ids[i]], NULL));
  for (size_t i = 0; i < c->writes.count; i++) TY_TRY(provide(c, c->writes.items[i]->in[1], NULL));
  for (size_t i = 0; i < c->writes.count; i++) {
    const ty_op *write = c->writes.items[i];
    ty_value *value = copy_of(c, write->in[1]);
    TY_TRY(insert(c, &c->program->body, write,
                  &(ty_args){ty_op_def_of(TY_OP_store), &value, 1, write->attrs}, NULL, 0, &op));
  }
  op = ty_op_insert(&c->program->body, NULL, &(ty_args){ty_op_def_of(TY_OP_yield)}, NULL, 0,
                    &(ty_origin){0});
  NEED(op);
  for (int i = 0; i < request->count; i++) TY_TRY(give(c, op, values[request->ids[i]]));
  return request->is_last ? TY_OK : give_for_later(c, op);
}

static ty_status cut(cutter *c) {
  c->program = ty_program_new();
  NEED(c->program);
  c->program->takes_any_kind = true;
  c->segment->sources.count = c->segment->results.count = c->segment->op_ids.count = 0;
  TY_TRY(find_ops(c));
  if (c->ops.count) qsort(c->ops.items, c->ops.count, sizeof(ty_op *), by_id);
  for (size_t i = 0; i < c->ops.count; i++) TY_TRY(provide_op(c, c->ops.items[i]));
  c->segment->is_empty = !c->ops.count && !c->writes.count && !c->request->count;
  return end_program(c);
}

ty_status ty_cut_segment(ty_trace *trace, ty_segment *segment, const ty_break *request,
                         ty_program **program) {
  cutter c = {trace, segment, request};
  ty_status status = cut(&c);
  ty_map *maps[] = {&c.needed, &c.wanted, &c.copies, &c.frames, &c.symbols, &c.ids};
  for (size_t i = 0; i < TY_COUNT(maps); i++) ty_map_free(maps[i]);
  TY_VEC_FREE(&c.ops);
  TY_VEC_FREE(&c.writes);
  if (status) ty_program_release(c.program);
  *program = status ? NULL : c.program;
  return status;
}
