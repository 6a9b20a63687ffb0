// Segments: extracting one from a path, as a program with the sizes of this call, and running it on
// a template.
#include "src/jit/segment.h"

#include <stdio.h>
#include <stdlib.h>

#include "src/jit/refit.h"
#include "src/ops/table.h"

#define NEED(condition)                                                                            \
  if (!(condition)) return ty_out_of_memory()

typedef struct extractor {
  ty_trace *trace;
  ty_segment *segment;
  const ty_break *request;
  ty_map needed;       // the ops of the body that are in the segment
  TY_VEC(ty_op *) ops; // the same ops, as a list
  TY_VEC(ty_op *) writes;
  ty_map wanted; // by id: the values that later segments may need
  ty_program *program;
  ty_map copies, frames, symbols, ids; // of values, frames, symbols and the ids of ops
  ty_map moving; // from the address of a literal to that in the path, if it has varied there
} extractor;

static ty_value *current(ty_value *value) {
  while (!value->block->owner && ty_op_is(value->def, TY_OP_assign)) value = value->def->in[1];
  return value;
}

// A variable that still has the value is read in place, so that it may also be written in place.
static bool is_fed(const extractor *e, const ty_value *value) {
  const ty_op *op = value->def;
  if (ty_op_is(op, TY_OP_variable) && (size_t)op->id > e->trace->first_op && !e->request->is_stale)
    return false;
  return ty_trace_known(e->trace, value->id) != NULL;
}

static ty_segment *first_segment(const extractor *e, const ty_op *op) {
  return ty_map_get(&e->trace->path->first_segments, op->id);
}

// Asks the segment that first computed a value to return it, which takes effect in the next call.
// Until then this segment returns it, or each iteration of a loop with a read would recompute all
// earlier iterations. Views are cheaper to recompute than to keep.
static ty_status request_from_earlier_segment(extractor *e, const ty_value *value,
                                              const ty_op *user) {
  ty_segment *earlier = first_segment(e, value->def);
  if (!earlier || earlier == e->segment || (size_t)value->def->id > e->trace->first_op ||
      !value->def->n_in || value->def->def->view || ty_type_of(value)->holds ||
      (user && first_segment(e, user) == earlier && !user->def->view))
    return TY_OK;
  NEED(ty_map_set(&e->wanted, value->id, e));
  for (size_t i = earlier->wanted.count; i--;)
    if (earlier->wanted.items[i] == value->id) return TY_OK;
  earlier->is_current = false;
  e->segment->recomputes_earlier = true;
  return TY_VEC_PUSH(&earlier->wanted, value->id) ? TY_OK : ty_out_of_memory();
}

static ty_status need_op(extractor *e, ty_op *op) {
  if (ty_map_get(&e->needed, op->id)) return TY_OK;
  NEED(ty_map_set(&e->needed, op->id, op) && TY_VEC_PUSH(&e->ops, op));
  return TY_OK;
}

static ty_status need_value(extractor *e, ty_value *value, const ty_op *user) {
  value = current(value);
  if (is_fed(e, value)) return TY_OK;
  TY_TRY(request_from_earlier_segment(e, value, user));
  return need_op(e, value->def);
}

// Visits what an op, and those inside it, take from the body.
static ty_status each_operand(extractor *e, const ty_op *op,
                              ty_status (*visit)(extractor *, ty_value *, const ty_op *)) {
  for (const ty_op *inner = op; inner && (inner == op || ty_is_within(inner->block, op));
       inner = ty_op_following(inner))
    for (int i = 0; i < inner->n_in; i++)
      if (!inner->in[i]->block->owner) TY_TRY(visit(e, inner->in[i], op));
  return TY_OK;
}

// Other ranks may have no break here, so a collective that is recomputed must take its result from
// the journal. The journal is replayed from its beginning, so all earlier collectives are needed.
static ty_status need_earlier_collectives(extractor *e) {
  ty_op *const *ops = e->trace->path->recording.program->ops.items;
  e->segment->replays = true;
  for (size_t i = 0; i < e->trace->first_op; i++)
    if (ops[i] && !ops[i]->block->owner && ty_has_collective(ops[i])) TY_TRY(need_op(e, ops[i]));
  return TY_OK;
}

static bool writes_into_operand(const ty_op *op) {
  const ty_kernel *kernel =
      op && op->n_in ? ty_kernel_of(op->def, ty_type_of(op->in[0])->dtype, TY_CPU, NULL) : NULL;
  return kernel && kernel->writes != TY_WRITES_ALL;
}

// The last of some writes into a feed. They can be made in place only once, so a break returns
// their result without waiting to be asked.
static bool ends_writes_into_feed(const extractor *e, const ty_op *op) {
  if (!writes_into_operand(op)) return false;
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    if (ty_map_get(&e->needed, use->op->id) && use == use->op->uses && writes_into_operand(use->op))
      return false;
  while (!is_fed(e, op->in[0]) && writes_into_operand(op->in[0]->def)) op = op->in[0]->def;
  return is_fed(e, op->in[0]) && ty_type_of(op->in[0])->rank > 0;
}

// The path may continue past this break, and later statements may have added to its loops.
static ty_status find_ops(extractor *e) {
  const ty_path *path = e->trace->path;
  const ty_program *program = path->recording.program;
  for (size_t i = e->trace->first_op; i < e->request->n_ops; i++) {
    ty_op *op = program->ops.items[i];
    if (!op || op->block->owner) continue;
    if (ty_has_effect(op)) TY_TRY(need_op(e, op));
    if (!ty_is_write(op)) continue;
    NEED(TY_VEC_PUSH(&e->writes, op));
    TY_TRY(need_value(e, op->in[1], NULL));
  }
  for (int i = 0; i < e->request->count; i++)
    TY_TRY(need_value(e, path->values.items[e->request->ids[i]], NULL));
  e->segment->replays = false;
  if (e->request->is_retry && e->trace->journal.exchanges.count)
    TY_TRY(need_earlier_collectives(e));
  for (size_t i = 0; i < e->ops.count; i++) {
    const ty_op *op = e->ops.items[i];
    if (!e->segment->replays && (size_t)op->id <= e->trace->first_op && ty_has_collective(op))
      TY_TRY(need_earlier_collectives(e));
    TY_TRY(each_operand(e, op, need_value));
  }
  for (size_t i = 0; i < e->ops.count && !e->request->is_last; i++)
    if (ends_writes_into_feed(e, e->ops.items[i]))
      NEED(ty_map_set(&e->wanted, e->ops.items[i]->out[0]->id, e));
  for (size_t i = 0; i < e->ops.count; i++)
    if (!first_segment(e, e->ops.items[i]))
      NEED(ty_map_set(&e->trace->path->first_segments, e->ops.items[i]->id, e->segment));
  return TY_OK;
}

static ty_status copy_symbol(extractor *e, int64_t *size) {
  if (!ty_is_symbol(*size)) return TY_OK;
  int64_t *known = ty_map_get(&e->symbols, *size);
  if (!known) {
    known = TY_NEW(&e->program->arena, int64_t, 1);
    NEED(known && ty_map_set(&e->symbols, *size, known));
    TY_TRY(ty_program_symbol(e->program, NULL, known));
  }
  *size = *known;
  return TY_OK;
}

static ty_status copy_type(extractor *e, const ty_type *type, ty_type *copy) {
  int64_t holds = type->holds;
  *copy = *type;
  TY_TRY(copy_symbol(e, &holds));
  copy->holds = (int32_t)holds;
  for (int i = 0; i < type->rank; i++) TY_TRY(copy_symbol(e, &copy->shape[i]));
  if (ty_leaf_kind(type) != TY_TUPLE) return TY_OK;
  ty_type *parts = TY_NEW(&e->program->arena, ty_type, type->tuple.count);
  copy->tuple.types = parts;
  NEED(copy->tuple.types);
  for (int64_t i = 0; i < type->tuple.count; i++)
    TY_TRY(copy_type(e, &type->tuple.types[i], &parts[i]));
  return TY_OK;
}

// A gradient keeps the id of its forward op, if that is in the segment.
static ty_status insert(extractor *e, ty_block *block, const ty_op *model, const ty_args *args,
                        const ty_type *types, int n_out, ty_op **op) {
  ty_origin origin = model->origin;
  const ty_op *served = ty_map_get(&e->ids, origin.op_id);
  origin.op_id = served ? served->id : 0;
  TY_TRY(ty_copy_origin(e->program, &e->frames, &origin));
  *op = ty_op_insert(block, NULL, args, types, n_out, &origin);
  NEED(*op);
  NEED(TY_VEC_PUSH(&e->segment->op_ids, model->id));
  for (ty_origin *next = (ty_origin *)origin.next; next; next = (ty_origin *)next->next)
    next->op_id = (*op)->origin.op_id;
  NEED(ty_map_get(&e->ids, model->id) || ty_map_set(&e->ids, model->id, *op));
  return TY_OK;
}

static bool note_moving(extractor *e, const void *copy, const void *own, int64_t words) {
  for (int64_t i = 0; i < words; i++)
    if (!ty_map_set(&e->moving, ty_key((const int64_t *)copy + i), (int64_t *)own + i))
      return false;
  return true;
}

static bool note_copy(extractor *e, const ty_value *value, ty_value *copy) {
  const ty_type *type = ty_type_of(value);
  return ty_map_set(&e->copies, value->id, copy) &&
         (!ty_has_varied(e->trace->path, value) ||
          note_moving(e, ty_type_of(copy)->shape, type->shape, type->rank));
}

static bool note_attributes(extractor *e, const ty_op *op, const ty_op *copy) {
  if (!op->n_out || !ty_has_varied(e->trace->path, op->out[0])) return true;
  const ty_attr *own = op->attrs, *attr = copy->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (!(ty_is_list(param->type) ? note_moving(e, attr->ints.at, own->ints.at, own->ints.count)
          : param->type == TY_PARAM_DATA ? note_moving(e, attr->tensor->data, own->tensor->data, 1)
                                         : note_moving(e, attr, own, 1)))
      return false;
    own++;
    attr++;
  }
  return true;
}

static ty_status add_input(extractor *e, const ty_value *value) {
  ty_type type;
  ty_op *op;
  char name[32];
  TY_TRY(copy_type(e, ty_type_of(value), &type));
  type.holds = 0;
  // An array does not record a size that depends on data, so the input cannot require one.
  for (int i = 0; type.kind == TY_ARRAY && i < type.rank; i++)
    type.shape[i] = TY_MAX(type.shape[i], TY_UNKNOWN);
  ty_args args = {ty_op_def_of(TY_OP_input), NULL, 0,
                  TY_ATTRS(input, .dtype.i = type.dtype, .rank.i = type.rank)};
  TY_TRY(insert(e, &e->program->body, value->def, &args, &type, 1, &op));
  ty_op_move(op, op->block, op->block->first == op ? NULL : op->block->first);
  ty_source source = {value->id, value->tensor.data ? &value->tensor : NULL};
  NEED(TY_VEC_PUSH(&e->segment->sources, source) && note_copy(e, value, op->out[0]));
  snprintf(name, sizeof name, TY_SOURCE_NAME, e->segment->sources.count);
  return ty_value_set_name(op->out[0], name);
}

// A scalar becomes a literal of the signature. An empty array is only a type, and is copied if a
// size of it depends on data. Any other is fed, since nothing else in the run may have its sizes.
static bool is_copied(const ty_tensor *constant) {
  const ty_type *type = &constant->type;
  for (int i = 0; type->kind == TY_ARRAY && i < type->rank; i++)
    if (ty_is_symbol(type->shape[i])) return !constant->length;
  return type->kind == TY_DENSE && !type->rank;
}

// The path may change its own scalar later.
static ty_status copy_constant(extractor *e, ty_block *block, const ty_op *op) {
  const ty_value *value = op->out[0];
  ty_tensor data = ty_tensor_share(&value->tensor);
  ty_status status = copy_type(e, ty_type_of(value), &data.type);
  if (!status && data.type.kind == TY_DENSE) {
    ty_tensor_release(&data);
    status = ty_duplicate(&e->trace->context->runtime, &value->tensor, &data);
  }
  if (!status && value->dynamic_index)
    ty_store_double(data.type.dtype, data.data,
                    e->trace->dynamic_numbers.items[value->dynamic_index - 1]);
  ty_op *copy = NULL;
  if (!status)
    status = insert(e, block, op, &(ty_args){op->def, NULL, 0, &(ty_attr){.tensor = &data}},
                    &data.type, 1, &copy);
  ty_tensor_release(&data);
  TY_TRY(status);
  copy->out[0]->dynamic_index = value->dynamic_index;
  NEED(note_copy(e, value, copy->out[0]) && note_attributes(e, op, copy));
  return TY_OK;
}

static ty_value *copy_of(const extractor *e, ty_value *value) {
  return ty_map_get(&e->copies, current(value)->id);
}

static ty_status copy_op(extractor *e, ty_block *block, const ty_op *op);

static ty_status copy_block(extractor *e, ty_block *copy, const ty_block *block) {
  NEED(copy);
  for (int i = 0; i < block->n_args; i++) {
    ty_type type;
    TY_TRY(copy_type(e, ty_type_of(block->args[i]), &type));
    NEED(ty_block_add_arg(copy, &type) &&
         ty_map_set(&e->copies, block->args[i]->id, copy->args[i]));
  }
  for (const ty_op *op = block->first; op; op = op->next) TY_TRY(copy_op(e, copy, op));
  return TY_OK;
}

static ty_status copy_op(extractor *e, ty_block *block, const ty_op *op) {
  if (ty_op_is(op, TY_OP_constant))
    return is_copied(&op->out[0]->tensor) ? copy_constant(e, block, op) : add_input(e, op->out[0]);
  ty_value **in = TY_NEW(&e->program->arena, ty_value *, op->n_in);
  ty_type *types = TY_NEW(&e->program->arena, ty_type, op->n_out);
  ty_op *copy;
  NEED(in && types);
  for (int i = 0; i < op->n_in; i++) in[i] = copy_of(e, op->in[i]);
  for (int i = 0; i < op->n_out; i++) TY_TRY(copy_type(e, ty_type_of(op->out[i]), &types[i]));
  TY_TRY(
      insert(e, block, op, &(ty_args){op->def, in, op->n_in, op->attrs}, types, op->n_out, &copy));
  for (int i = 0; i < op->n_blocks; i++)
    TY_TRY(copy_block(e, ty_op_add_block(copy), op->blocks[i]));
  for (int i = 0; i < op->n_out; i++) NEED(note_copy(e, op->out[i], copy->out[i]));
  NEED(note_attributes(e, op, copy));
  const char *name = ty_op_is(op, TY_OP_variable) ? op->out[0]->name : NULL;
  return name ? ty_value_set_name(copy->out[0], name) : TY_OK;
}

static ty_status provide(extractor *e, ty_value *value, const ty_op *user);

// Ids are in program order, except for constants and variables that were hoisted out of a loop.
static ty_status provide_op(extractor *e, const ty_op *op) {
  const ty_op *copied = ty_map_get(&e->ids, op->id);
  if (copied && (copied->def == op->def || ty_op_is(op, TY_OP_constant))) return TY_OK;
  TY_TRY(each_operand(e, op, provide));
  TY_TRY(copy_op(e, &e->program->body, op));
  if (copied) NEED(ty_map_set(&e->ids, op->id, e->program->body.last));
  return TY_OK;
}

static ty_status provide(extractor *e, ty_value *value, const ty_op *user) {
  value = current(value);
  if (copy_of(e, value)) return TY_OK;
  return is_fed(e, value) ? add_input(e, value) : provide_op(e, value->def);
}

static ty_status add_result(extractor *e, ty_op *yield, ty_value *value) {
  NEED(ty_op_add_operand(yield, copy_of(e, value)) && TY_VEC_PUSH(&e->segment->results, value));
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

// A batch cannot be read again, and a user's kernel may give another result, so their values are
// always returned. `check_nan` would treat a returned value as a result, and report a NaN that is
// masked later. With that option, every value that can be recomputed is.
static ty_status add_results_for_later(extractor *e, ty_op *yield) {
  bool may_keep = !e->trace->context->check_nan;
  for (size_t i = 0; i < e->segment->wanted.count; i++)
    NEED(ty_map_set(&e->wanted, e->segment->wanted.items[i], e));
  for (size_t i = 0; i < e->ops.count; i++) {
    const ty_op *op = e->ops.items[i];
    bool reads = has_op(op, is_read), is_custom = has_op(op, is_hosted) || ty_has_collective(op);
    for (int k = 0; k < op->n_out; k++) {
      ty_value *value = op->out[k];
      bool is_wanted =
          ty_map_get(&e->wanted, value->id) || (is_custom && !ty_type_of(value)->holds);
      if (reads || (may_keep && is_wanted)) TY_TRY(add_result(e, yield, value));
    }
  }
  return TY_OK;
}

static int by_id(const void *a, const void *b) {
  int64_t first = (*(ty_op *const *)a)->id, second = (*(ty_op *const *)b)->id;
  return (first > second) - (first < second);
}

static ty_status end_program(extractor *e) {
  ty_value *const *values = e->trace->path->values.items;
  const ty_break *request = e->request;
  ty_op *op;
  for (int i = 0; i < request->count; i++) TY_TRY(provide(e, values[request->ids[i]], NULL));
  for (size_t i = 0; i < e->writes.count; i++) TY_TRY(provide(e, e->writes.items[i]->in[1], NULL));
  for (size_t i = 0; i < e->writes.count; i++) {
    const ty_op *write = e->writes.items[i];
    ty_value *value = copy_of(e, write->in[1]);
    TY_TRY(insert(e, &e->program->body, write,
                  &(ty_args){ty_op_def_of(TY_OP_store), &value, 1, write->attrs}, NULL, 0, &op));
  }
  op = ty_op_insert(&e->program->body, NULL, &(ty_args){ty_op_def_of(TY_OP_yield)}, NULL, 0,
                    &(ty_origin){0});
  NEED(op);
  for (int i = 0; i < request->count; i++) TY_TRY(add_result(e, op, values[request->ids[i]]));
  return request->is_last ? TY_OK : add_results_for_later(e, op);
}

static ty_status extract(extractor *e) {
  e->program = ty_program_new();
  NEED(e->program);
  e->program->takes_any_kind = true;
  e->segment->sources.count = e->segment->results.count = e->segment->op_ids.count = 0;
  TY_TRY(find_ops(e));
  if (e->ops.count) qsort(e->ops.items, e->ops.count, sizeof(ty_op *), by_id);
  for (size_t i = 0; i < e->ops.count; i++) TY_TRY(provide_op(e, e->ops.items[i]));
  e->segment->is_empty = !e->ops.count && !e->writes.count && !e->request->count;
  e->segment->n_varied = e->trace->path->n_varied;
  TY_TRY(end_program(e));
  return ty_signature_make(&e->segment->signature, e->program, &e->moving);
}

// Gives the segment as a program, and sets its sources, results and signature.
static ty_status extract_segment(ty_trace *trace, ty_segment *segment, const ty_break *request,
                                 ty_program **program) {
  extractor e = {trace, segment, request};
  ty_status status = extract(&e);
  ty_map *maps[] = {&e.needed, &e.wanted, &e.copies, &e.frames, &e.symbols, &e.ids, &e.moving};
  for (size_t i = 0; i < TY_COUNT(maps); i++) ty_map_free(maps[i]);
  TY_VEC_FREE(&e.ops);
  TY_VEC_FREE(&e.writes);
  if (status) ty_program_release(e.program);
  *program = status ? NULL : e.program;
  return status;
}

// Running a segment: finding its template, and feeding that.

void ty_segment_free(ty_segment *segment) {
  if (!segment) return;
  TY_VEC_FREE(&segment->wanted);
  TY_VEC_FREE(&segment->sources);
  TY_VEC_FREE(&segment->results);
  TY_VEC_FREE(&segment->op_ids);
  ty_flow_free(&segment->flow);
  ty_signature_free(&segment->signature);
  ty_free(segment);
}

static const ty_tensor *tensor_of(const ty_trace *trace, ty_source source) {
  return source.constant ? source.constant : ty_trace_known(trace, source.id);
}

// The template of the segment's last run, if it still applies; otherwise NULL.
static ty_template *last_template(const ty_trace *trace, ty_segment *segment) {
  if (!segment->is_current || segment->n_varied != trace->path->n_varied) return NULL;
  for (size_t i = 0; i < segment->sources.count; i++)
    if (!tensor_of(trace, segment->sources.items[i])) return NULL;
  for (size_t i = 0; i < trace->jit->templates.count; i++) {
    ty_template *t = trace->jit->templates.items[i];
    if (t->serial != segment->template_serial) continue;
    return !ty_signature_update(&segment->signature, trace->dynamic_numbers.items) ||
                   ty_template_fits(t, &segment->signature)
               ? t
               : NULL;
  }
  return NULL;
}

// A segment that recomputed an earlier segment's values is extracted again in the next call, when
// it no longer has to.
static ty_status prepare(ty_trace *trace, ty_segment *segment, const ty_break *request,
                         ty_template **template) {
  *template = last_template(trace, segment);
  if (*template || (segment->is_current && segment->is_empty)) return TY_OK;
  const char *reason = !segment->template_serial && trace->novelty ? trace->novelty
                       : segment->is_current ? "its program had been dropped from the cache"
                                             : "a value is needed after a break";
  ty_program *program;
  segment->is_current = false;
  segment->recomputes_earlier = false;
  TY_TRY(extract_segment(trace, segment, request, &program));
  ty_status status = segment->is_empty ? TY_OK
                                       : ty_find_template(trace, &segment->signature, program,
                                                          segment->sources.count, reason, template);
  ty_program_release(program);
  if (*template && !status) segment->template_serial = (*template)->serial;
  segment->is_current = !status && !segment->recomputes_earlier;
  return status;
}

static void feed(const ty_trace *trace, ty_segment *segment, const ty_template *t, ty_feed *feeds) {
  for (size_t i = 0; i < t->sources.count; i++)
    *feeds++ = (ty_feed){t->sources.items[i],
                         ty_tensor_share(tensor_of(trace, segment->sources.items[i]))};
  for (size_t i = 0; i < t->parameters.count; i++, feeds++) {
    ty_literal *literal = &segment->signature.literals.items[t->parameters.items[i].literal];
    *feeds = (ty_feed){t->parameters.items[i].input, {.data = &literal->bits}};
    feeds->tensor.type = literal->kind == TY_SIZE_LITERAL
                             ? ty_dense_type(TY_U8, 2, (int64_t[]){literal->bits, 0})
                             : ty_scalar_type(literal->kind);
  }
}

// The tensors are reserved before the run, since nothing may fail once it has written variables.
// The entry for a result that is already known is NULL.
static ty_tensor **reserve_results(ty_trace *trace, const ty_segment *segment) {
  ty_tensor **reserved = TY_NEW(&trace->arena, ty_tensor *, segment->results.count);
  for (size_t i = 0; reserved && i < segment->results.count; i++) {
    int32_t id = segment->results.items[i]->id;
    if (ty_trace_known(trace, id)) continue;
    reserved[i] = ty_trace_reserve(trace, id);
    if (!reserved[i]) return NULL;
  }
  return reserved;
}

// At the end of a call nothing else needs what the trace holds, so variables may be overwritten.
static ty_status run(ty_trace *trace, ty_segment *segment, ty_template *t, bool is_last) {
  size_t n_feeds = t->sources.count + t->parameters.count, n_results = segment->results.count;
  ty_feed *feeds = TY_NEW(&trace->arena, ty_feed, n_feeds);
  ty_tensor *results = TY_NEW(&trace->arena, ty_tensor, n_results);
  if (!feeds || !results) return ty_out_of_memory();
  for (size_t i = 0; i < t->sources.count; i++)
    if (!segment->sources.items[i].constant)
      TY_TRY(ty_trace_restore(trace, segment->sources.items[i].id));
  feed(trace, segment, t, feeds);
  if (is_last) ty_trace_forget(trace, 0);
  ty_tensor **reserved = reserve_results(trace, segment);
  t->last_used = ++trace->jit->clock;
  bool has_journal = !is_last || segment->replays;
  trace->journal.at = segment->replays ? 0 : trace->journal.exchanges.count;
  if (has_journal) ty_journal_enter(&trace->journal);
  t->runner.gives_feeds = true;
  ty_status status =
      reserved ? trace->host->run(trace, &t->runner, &(ty_request){feeds, n_feeds}, results)
               : ty_out_of_memory();
  if (has_journal) ty_journal_leave(&trace->journal);
  for (size_t i = 0; i < n_feeds; i++) ty_tensor_release(&feeds[i].tensor);
  TY_TRY(status);
  for (size_t i = 0; i < n_results && !status && trace->context->devices.is_used; i++)
    status = ty_settle_at(&trace->context->runtime, &results[i],
                          ty_type_of(segment->results.items[i])->place);
  for (size_t i = 0; i < n_results; i++)
    if (status || !reserved[i]) ty_tensor_release(&results[i]);
    else ty_trace_fill(trace, reserved[i], results[i]);
  return status;
}

ty_status ty_run_segment(ty_trace *trace, ty_segment *segment, const ty_break *request) {
  ty_template *template;
  trace->is_running = trace->jit->is_running = true;
  ty_status status = prepare(trace, segment, request, &template);
  if (!status && !segment->is_empty) status = run(trace, segment, template, request->is_last);
  trace->is_running = trace->jit->is_running = false;
  return status;
}
