// One call: taking statements from a builder, and holding the tensors that they may come to need.
#include "src/build/compose.h"
#include "src/build/overwrite.h"
#include "src/jit/key.h"
#include "src/jit/segment.h"

enum { FEW_OPERANDS = 8 };
// The flags of a break: all that affects how its segment is extracted.
enum { IS_LAST = 1, READS_OLD_VARIABLES = 2, CHECKS_NAN = 4, FOLLOWS_FAILURE = 8, IS_RETRY = 16 };
enum { FLAG_BITS = 8 };

typedef struct ty_known {
  ty_tensor tensor; // with no data once it has been forgotten
  ty_hold hold;
  int32_t id;
} ty_known;

static ty_known *known_at(const ty_trace *trace, int32_t id) {
  return (size_t)id < trace->known.count ? trace->known.items[id] : NULL;
}

const ty_tensor *ty_trace_known(const ty_trace *trace, int32_t id) {
  const ty_known *known = known_at(trace, id);
  return known && known->tensor.buffer ? &known->tensor : NULL;
}

ty_tensor *ty_trace_reserve(ty_trace *trace, int32_t id) {
  ty_known *known = TY_NEW(&trace->arena, ty_known, 1);
  if (!known || !TY_VEC_PUSH(&trace->held, known) || !TY_VEC_RESERVE(&trace->known, (size_t)id + 1))
    return NULL;
  while (trace->known.count <= (size_t)id) trace->known.items[trace->known.count++] = NULL;
  known->id = id;
  trace->known.items[id] = known;
  return &known->tensor;
}

void ty_trace_fill(const ty_trace *trace, ty_tensor *reserved, ty_tensor tensor) {
  *reserved = tensor;
  ty_hold_begin(&((ty_known *)reserved)->hold, &trace->context->runtime, reserved);
}

ty_status ty_trace_restore(const ty_trace *trace, int32_t id) {
  ty_known *known = known_at(trace, id);
  return known ? ty_hold_restore(&known->hold, &trace->context->runtime, &known->tensor) : TY_OK;
}

static ty_status remember(ty_trace *trace, int32_t id, ty_tensor tensor) {
  ty_tensor *reserved = ty_trace_reserve(trace, id);
  if (reserved) ty_trace_fill(trace, reserved, tensor);
  else ty_tensor_release(&tensor);
  return reserved ? TY_OK : ty_out_of_memory();
}

void ty_trace_forget(ty_trace *trace, int32_t from) {
  for (size_t i = 0; i < trace->held.count; i++) {
    ty_known *known = trace->held.items[i];
    if (known->id < from) continue;
    ty_hold_end(&known->hold, &known->tensor);
    ty_tensor_release(&known->tensor);
  }
}

// A statement uses the values that variables had when it was made, however late it runs.
static ty_status hold_variables(ty_trace *trace, size_t count) {
  while (trace->versions.count < count) {
    const ty_op *op = trace->path->variables.items[trace->versions.count];
    const ty_variable *variable = ty_op_variable(op);
    TY_TRY(remember(trace, op->out[0]->id, ty_tensor_share(&variable->value)));
    if (!TY_VEC_PUSH(&trace->versions, variable->version)) return ty_out_of_memory();
  }
  return TY_OK;
}

static const ty_variable *variable_at(const ty_trace *trace, size_t index) {
  return ty_op_variable(trace->path->variables.items[index]);
}

// Another coroutine may have written one, or code for which the trace was suspended.
static inline bool has_stale_variable(ty_trace *trace) {
  uint64_t last = ty_last_variable_version();
  if (last == trace->last_version) return false;
  for (size_t i = trace->first_variable; i < trace->versions.count; i++)
    if (variable_at(trace, i)->version != trace->versions.items[i]) return true;
  trace->last_version = last;
  return false;
}

static inline ty_status enter(ty_trace *trace, const ty_statement *statement) {
  trace->line = statement->line;
  trace->may_return = statement->is_returned;
  trace->depth = statement->depth;
  trace->has_writes |= statement->writes;
  size_t count = statement->after.n_variables;
  return trace->versions.count < count ? hold_variables(trace, count) : TY_OK;
}

static ty_status take(ty_trace *trace, const char *call, ty_statement **statement) {
  TY_TRY(ty_trace_advance(trace, call, statement));
  return enter(trace, *statement);
}

// The builder has more to do after a failed break or a change of a variable, and with `jit` off.
bool ty_trace_repeat(ty_trace *trace, uint64_t spelling, const ty_value **result,
                     ty_status *status) {
  if (trace->failed_break.n_ops || !trace->context->jit || has_stale_variable(trace)) return false;
  if (!TY_VEC_RESERVE(&trace->dynamic_numbers, trace->dynamic_numbers.count + 1)) return false;
  const ty_statement *statement = ty_trace_advance_by(trace, spelling);
  if (!statement) return false;
  *result = statement->first_result;
  if (statement->has_number)
    trace->dynamic_numbers.items[trace->dynamic_numbers.count++] = statement->number;
  *status = enter(trace, statement);
  return true;
}

void ty_trace_learn(const ty_trace *trace, uint64_t spelling, size_t at, const ty_value *result) {
  ty_statement *s = trace->at == at + 1 ? trace->path->statements.items[at] : NULL;
  if (!s || !ty_key_def(s->key) || s->is_list || s->n_results != (result != NULL)) return;
  if (result && (result->id != s->results[0] || ty_type_of(result)->kind != TY_DENSE)) return;
  s->spelling = spelling;
  if (s->has_number) s->number = trace->dynamic_numbers.items[trace->dynamic_numbers.count - 1];
}

ty_value *ty_trace_value_in(const ty_trace *trace, const ty_program *program, int32_t id) {
  const ty_path *path = trace->building;
  return path && path->recording.program == program && (size_t)id < path->values.count
             ? path->values.items[id]
             : NULL;
}

// Describes the construct that the call is inside, if that forbids a break; otherwise NULL.
static const char *break_obstacle(const ty_trace *trace) {
  return trace->building          ? "a custom op's grad"
         : trace->depth           ? "a function of cond, while_loop or scan"
         : trace->jit->is_running ? "a kernel, if that is of the call which made it"
                                  : NULL;
}

bool ty_trace_can_write(const ty_trace *trace) {
  return trace->has_writes && !break_obstacle(trace);
}

static ty_status check_break(const ty_trace *trace, const int32_t *ids, int count) {
  if (break_obstacle(trace))
    return ty_hint(
        ty_fail(TY_PRECONDITION_NOT_MET, "a value cannot be read inside %s", break_obstacle(trace)),
        "compute with the tensor there, and read it before or afterwards");
  for (int i = 0; i < count; i++) {
    const ty_value *x = trace->path->values.items[ids[i]];
    const ty_op *producer = x->def ? x->def : x->block->owner;
    if (x->block && !x->block->owner) continue;
    ty_status error =
        ty_fail(TY_PRECONDITION_NOT_MET, "this %s belongs to a branch or a loop that has ended",
                TY_SHOW(ty_type_of(x)));
    return ty_add_note(ty_hint(error, "return it from the function that made it"), "made at",
                       producer ? producer->origin.stack : NULL);
  }
  return TY_OK;
}

// The id in the path of the op that an error of this segment names, or 0.
static int64_t failed_op(const ty_segment *segment, const ty_error *error) {
  bool is_known = segment && error->op_id > 0 && (size_t)error->op_id <= segment->op_ids.count;
  return is_known ? segment->op_ids.items[error->op_id - 1] : 0;
}

static void note_returned(const ty_trace *trace, int32_t id) {
  ty_statement *const *statements = trace->path->statements.items;
  size_t low = 0, high = trace->at - 1;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (statements[middle]->after.n_values > id) high = middle;
    else low = middle + 1;
  }
  statements[low]->is_returned = true;
}

// The lineages are found first, since nothing may fail once variables have been written.
static ty_status run_break(ty_trace *trace, ty_statement *statement, const ty_break *request) {
  for (int i = 0; request->is_last && !statement->segment && i < request->count; i++)
    note_returned(trace, request->ids[i]);
  if (!statement->segment) statement->segment = ty_alloc_zeroed(1, sizeof(ty_segment));
  if (!statement->segment) return ty_out_of_memory();
  ty_flow *flow = &statement->segment->flow;
  if (request->is_last)
    TY_TRY(ty_flow_find(flow,
                        &(ty_flow_request){trace->path->recording.program, statement->after.n_ops,
                                           trace->entries.items, trace->entries.count, request->ids,
                                           request->count, trace->lines}));
  TY_TRY(ty_run_segment(trace, statement->segment, request));
  if (request->is_last) ty_flow_commit(flow);
  return TY_OK;
}

static void close_segment(ty_trace *trace) {
  const ty_statement *last = trace->path->statements.items[trace->at - 1];
  trace->first_op = last->after.n_ops;
  trace->first_variable = last->after.n_variables;
  trace->has_writes = false;
  trace->failed_break = (ty_failed_break){0};
}

static ty_status take_break(ty_trace *trace, ty_break request, const char *reason) {
  request.is_stale = has_stale_variable(trace);
  uint64_t flags = (request.is_last ? IS_LAST : 0) | (request.is_stale ? READS_OLD_VARIABLES : 0) |
                   (trace->context->check_nan ? CHECKS_NAN : 0) |
                   (trace->has_failed ? FOLLOWS_FAILURE : 0) | (request.is_retry ? IS_RETRY : 0) |
                   (uint64_t)request.n_ops << FLAG_BITS;
  ty_statement *statement;
  if (!ty_key_write_break(&trace->key, trace->site, flags, request.ids, request.count))
    return ty_out_of_memory();
  TY_TRY(take(trace, NULL, &statement));
  if (!request.is_retry) request.n_ops = statement->after.n_ops;
  if (reason && trace->context->jit) ty_jit_note(trace->jit, TY_JIT_BREAK, statement->line, reason);
  ty_status status = run_break(trace, statement, &request);
  trace->new_line = NULL;
  if (!status) {
    close_segment(trace);
    return TY_OK;
  }
  trace->has_failed = true;
  trace->failed_break = (ty_failed_break){request.n_ops, failed_op(statement->segment, status),
                                          !request.is_retry, status->kind == TY_EOF};
  return status;
}

// The number of ops before the one that failed, or before the loop or the branch that holds it.
static size_t ops_before_failure(const ty_trace *trace) {
  const ty_op *op = ty_program_op(trace->path->recording.program, trace->failed_break.op_id);
  while (op && op->block->owner) op = op->block->owner;
  return op ? TY_MIN((size_t)op->id - 1, trace->failed_break.n_ops - 1) : 0;
}

// A read that reaches the end rewinds its batches, so a repeated read would give another batch.
static size_t ops_before_first_read(const ty_trace *trace, size_t n_ops) {
  for (size_t i = trace->first_op; i < n_ops; i++)
    if (ty_op_is(trace->path->recording.program->ops.items[i], TY_OP_read)) return i;
  return n_ops;
}

// Makes the pending assignments after the script has caught the error of a break. A different error
// is returned, since the script has not seen it.
static ty_status recover(ty_trace *trace) {
  while (trace->failed_break.n_ops) {
    ty_failed_break known = trace->failed_break;
    size_t n_ops = known.may_retry ? known.n_ops : ops_before_failure(trace);
    if (known.reached_eof) n_ops = ops_before_first_read(trace, n_ops);
    if (n_ops <= trace->first_op) break;
    ty_status status = take_break(trace, (ty_break){.is_retry = true, .n_ops = n_ops}, NULL);
    if (!status) return TY_OK;
    if (!known.op_id || trace->failed_break.op_id != known.op_id || trace->failed_break.may_retry)
      return status;
    ty_error_free(status);
  }
  ty_trace_abandon_break(trace);
  return TY_OK;
}

void ty_trace_abandon_break(ty_trace *trace) {
  if (trace->failed_break.n_ops) close_segment(trace);
}

ty_status ty_trace_compute(ty_trace *trace, const int32_t *ids, int count, const char *reason) {
  TY_TRY(check_break(trace, ids, count));
  TY_TRY(recover(trace));
  return take_break(trace, (ty_break){ids, count, .is_last = !reason}, reason);
}

ty_lineage *ty_trace_lineage(const ty_trace *trace, int index) {
  const ty_segment *last = trace->path->statements.items[trace->at - 1]->segment;
  return last->flow.results.items[index].from.lineage;
}

static ty_value *traced_value(ty_builder *b, const ty_path *path, int32_t id) {
  ty_value *value = id == TY_NO_VALUE ? NULL : ty_builder_alloc(b, sizeof *value);
  if (value) {
    value->tensor.type = *ty_type_of(path->values.items[id]);
    value->id = id;
  }
  return value;
}

typedef struct input {
  const ty_value *eager;
  ty_value traced;
} input;

static bool is_input_of(const void *entry, const void *eager) {
  return ((const input *)entry)->eager == eager;
}

static void give_identity(ty_trace *trace, ty_value *eager) {
  while (!eager->identity) eager->identity = (int32_t)++trace->context->last_identity;
}

// An eager tensor is one input however often it is used, or its gradient would miss some uses. Its
// identity distinguishes it from an earlier tensor at the same address.
static ty_status find_input(ty_trace *trace, ty_value **x) {
  give_identity(trace, *x);
  input *found = ty_map_find(&trace->inputs, (*x)->identity, is_input_of, *x);
  if (!found) {
    ty_statement *statement;
    found = TY_NEW(&trace->arena, input, 1);
    if (!found || !ty_key_write_input(&trace->key, trace->site, ty_type_of(*x)))
      return ty_out_of_memory();
    TY_TRY(take(trace, NULL, &statement));
    TY_TRY(remember(trace, statement->results[0], ty_tensor_share(&(*x)->tensor)));
    *found = (input){*x, {.tensor.type = *ty_type_of(*x), .id = statement->results[0]}};
    if (!ty_map_add(&trace->inputs, (*x)->identity, found)) return ty_out_of_memory();
    if ((*x)->from.lineage || (*x)->from.read)
      TY_TRY(ty_entries_add(&trace->entries, found->traced.id, (*x)->from));
  }
  *x = &found->traced;
  return TY_OK;
}

int32_t ty_trace_id_of(const ty_trace *trace, const ty_value *x) {
  if (!x->tensor.data) return x->id;
  const input *found = ty_map_find(&trace->inputs, x->identity, is_input_of, x);
  return found ? found->traced.id : TY_NO_VALUE;
}

ty_value *ty_trace_find(const ty_trace *trace, const ty_value *x) {
  int32_t id = ty_trace_id_of(trace, x);
  return id == TY_NO_VALUE ? NULL : trace->path->values.items[id];
}

ty_status ty_trace_note_read(ty_trace *trace, uint64_t serial, ty_cut cut, ty_value *x,
                             ty_provenance from) {
  bool is_eager = x && x->tensor.data;
  if (is_eager) give_identity(trace, x);
  ty_read read = {serial, cut, x && !is_eager ? x->id : -1, is_eager ? x->identity : 0, from};
  if (!TY_VEC_PUSH(&trace->reads, read)) return ty_out_of_memory();
  ty_lineage_retain(from.lineage);
  if (cut.kind == TY_CUT_BY_READ) trace->last_read = serial;
  return TY_OK;
}

void ty_trace_prepare_search(ty_trace *trace, ty_cut_search *search) {
  for (size_t i = 0; i < trace->reads.count; i++) {
    ty_read *read = &trace->reads.items[i];
    const input *found = read->input ? ty_map_get(&trace->inputs, read->input) : NULL;
    if (found) read->id = found->traced.id;
  }
  *search = (ty_cut_search){trace->entries.items, trace->entries.count, trace->reads.items,
                            trace->reads.count, trace->path->values.items};
}

// A number that was read is a float. An integer that is made of it has no gradient anyway.
static bool takes_lua_float(const ty_args *args) {
  for (int i = 0; i < args->n_in; i++)
    if (args->in[i] && args->in[i]->weak && ty_dtype_of(args->in[i]) == TY_F64) return true;
  const ty_attr *attr = args->attrs;
  for (const ty_param *param = args->def->params; args->def->n_attrs && param->name; param++) {
    if (param->type == TY_PARAM_FLOAT && attr->i != param->fallback.i) return true;
    attr += !ty_is_operand(param);
  }
  return false;
}

static ty_status note_floats(ty_trace *trace, const ty_args *args, const ty_statement *statement) {
  if (!takes_lua_float(args) || !trace->host->may_take_read(trace)) return TY_OK;
  for (int i = 0; i < statement->n_results; i++)
    if (statement->results[i] != TY_NO_VALUE)
      TY_TRY(ty_entries_add(&trace->entries, statement->results[i],
                            (ty_provenance){.read = trace->last_read}));
  return TY_OK;
}

// A constant inside a block may be copied into its gradient, so there a number must match too.
static ty_status take_call(ty_trace *trace, const char *call, const ty_args *args,
                           bool is_primitive, ty_statement **statement) {
  const ty_value *number = NULL;
  if (!ty_key_write_call(&trace->key, trace->site, is_primitive ? TY_PRIMITIVE : TY_CALL, args,
                         trace->depth || is_primitive ? NULL : &number))
    return ty_out_of_memory();
  if (number &&
      !TY_VEC_PUSH(&trace->dynamic_numbers, ty_load_double(ty_dtype_of(number), &number->number)))
    return ty_out_of_memory();
  ty_status status = take(trace, call, statement);
  if (status && number) trace->dynamic_numbers.count--;
  return status;
}

static bool has_unknown_size(const ty_trace *trace, const ty_value *x) {
  if (!x || x->tensor.data || x->id == TY_TRACED_VARIABLE) return false;
  const ty_type *type = ty_type_of(trace->path->values.items[x->id]);
  return type->kind == TY_DENSE && !ty_type_is_static(type);
}

// Some ops, such as `split`, must know sizes. This computes an operand whose size depends on data,
// and gives it with its actual shape.
static ty_value *resolve_sizes(ty_builder *b, ty_trace *trace, ty_value *x) {
  if (!ty_trace_known(trace, x->id))
    ty_builder_fail(b,
                    ty_trace_compute(trace, &x->id, 1, "an op needs a size that depends on data"));
  if (b->status) return NULL;
  const ty_type *actual = &ty_trace_known(trace, x->id)->type;
  ty_args args = {ty_op_def_of(TY_OP_check_shape), &x, 1,
                  &(ty_attr){.ints = {actual->rank, actual->shape}}};
  ty_statement *statement = NULL;
  ty_builder_fail(b, take_call(trace, b->origin.call, &args, true, &statement));
  return !statement || b->status ? NULL : traced_value(b, trace->path, statement->results[0]);
}

static void take_or_retry(ty_builder *b, const ty_args *args, ty_value **in, bool is_primitive,
                          ty_statement **statement) {
  ty_trace *trace = (ty_trace *)b->tracer;
  ty_args ready = {args->def, in, args->n_in, args->attrs};
  ty_status status = take_call(trace, b->origin.call, &ready, is_primitive, statement);
  bool may_retry = status && !trace->depth && !(args->def->traits & TY_PRIVATE);
  bool has_resolved = false;
  for (int i = 0; may_retry && i < args->n_in && !b->status; i++) {
    if (has_unknown_size(trace, in[i])) {
      in[i] = resolve_sizes(b, trace, in[i]);
      has_resolved = true;
    }
  }
  if (has_resolved) {
    ty_error_free(status);
    status = TY_OK;
  }
  if (has_resolved && !b->status)
    status = take_call(trace, b->origin.call, &ready, is_primitive, statement);
  if (status) ty_builder_fail(b, status);
}

// With `jit` off, each statement runs as it is made.
static void run_at_once(ty_builder *b, ty_trace *trace, const ty_statement *statement) {
  int32_t *ids = ty_builder_alloc(b, statement->n_results * sizeof *ids);
  int count = 0;
  for (int i = 0; ids && i < statement->n_results; i++)
    if (statement->results[i] != TY_NO_VALUE) ids[count++] = statement->results[i];
  if (ids) ty_builder_fail(b, ty_trace_compute(trace, ids, count, "jit is off"));
}

static ty_value *give_results(ty_builder *b, const ty_path *path, const ty_statement *statement) {
  ty_value **results = b->results = ty_builder_alloc(b, statement->n_results * sizeof(ty_value *));
  for (int i = 0; results && i < statement->n_results; i++)
    results[i] = traced_value(b, path, statement->results[i]);
  if (!results || b->status) return NULL;
  if (statement->is_list) {
    b->given = results;
    b->n_given = statement->n_results;
  }
  return statement->n_results ? results[0] : NULL;
}

static ty_value *trace_call(ty_builder *b, const ty_args *args, bool is_primitive) {
  ty_trace *trace = (ty_trace *)b->tracer;
  if (!b->status && trace->failed_break.n_ops && !break_obstacle(trace))
    ty_builder_fail(b, recover(trace));
  if (!b->status && !trace->depth && has_stale_variable(trace))
    ty_builder_fail(b, ty_trace_compute(trace, NULL, 0, "a variable was changed elsewhere"));
  ty_value *few[FEW_OPERANDS];
  ty_value **in =
      args->n_in > FEW_OPERANDS ? ty_builder_alloc(b, args->n_in * sizeof(ty_value *)) : few;
  for (int i = 0; i < args->n_in && !b->status; i++) {
    in[i] = args->in[i];
    if (in[i] && in[i]->tensor.buffer) ty_builder_fail(b, find_input(trace, &in[i]));
  }
  ty_statement *statement = NULL;
  if (!b->status) take_or_retry(b, args, in, is_primitive, &statement);
  if (!statement || b->status) return NULL;
  if (trace->last_read) ty_builder_fail(b, note_floats(trace, args, statement));
  ty_value *first = give_results(b, trace->path, statement);
  if (!trace->context->jit && !trace->depth) run_at_once(b, trace, statement);
  return b->status ? NULL : first;
}

bool ty_trace_calls_scripts(const ty_trace *trace) {
  const ty_program *program = trace->path ? trace->path->recording.program : NULL;
  for (size_t i = 0; program && i < program->hosted.count; i++)
    if (program->hosted.items[i]->runs_scripts) return true;
  return false;
}

// A kernel may call the function that is running it. That function's programs are busy, so the
// inner call gets a cache of its own.
ty_status ty_trace_open(ty_trace *trace, ty_jit *jit, ty_context *context,
                        const ty_trace_host *host, ty_program *lines) {
  *trace =
      (ty_trace){{trace_call}, host, context, lines, .jit = jit->is_running ? ty_jit_new() : jit};
  if (trace->jit == jit) jit->references++;
  return trace->jit ? TY_OK : ty_out_of_memory();
}

void ty_trace_close(ty_trace *trace) {
  ty_trace_forget(trace, 0);
  if (trace->path) trace->path->users--;
  ty_jit_release(trace->jit);
  TY_VEC_FREE(&trace->known);
  ty_map_free(&trace->inputs);
  TY_VEC_FREE(&trace->key);
  TY_VEC_FREE(&trace->held);
  TY_VEC_FREE(&trace->dynamic_numbers);
  TY_VEC_FREE(&trace->versions);
  while (trace->reads.count) ty_lineage_release(TY_VEC_POP(&trace->reads).from.lineage);
  TY_VEC_FREE(&trace->reads);
  ty_entries_free(&trace->entries);
  ty_journal_free(&trace->journal);
  ty_arena_free(&trace->arena);
  *trace = (ty_trace){0};
}
