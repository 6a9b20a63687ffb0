// The paths of one function: caching them, following them, and building the statements that are
// new. Building is deterministic, so paths with a common prefix give their values the same ids, and
// a call can switch from one to another.
#include "src/jit/path.h"

#include "src/base/log.h"
#include "src/build/control.h"
#include "src/jit/key.h"
#include "src/jit/refit.h"
#include "src/jit/segment.h"
#include "src/jit/template.h"

// The cache is bounded, and evicts what was least recently used.

enum { MOST_EVENTS = 256, COMPILES_BEFORE_WARNING = 20, MOST_MISFITS = 4 };

static void free_path(ty_path *path) {
  if (!path) return;
  for (size_t i = 0; i < path->statements.count; i++)
    ty_segment_free(path->statements.items[i]->segment);
  TY_VEC_FREE(&path->statements);
  TY_VEC_FREE(&path->values);
  TY_VEC_FREE(&path->variables);
  TY_VEC_FREE(&path->reads);
  TY_VEC_FREE(&path->changed_at);
  ty_map_free(&path->frames);
  ty_map_free(&path->first_segments);
  ty_map_free(&path->history.variables);
  ty_recording_close(&path->recording);
  ty_free(path);
}

ty_jit *ty_jit_new(void) {
  ty_jit *jit = ty_alloc_zeroed(1, sizeof *jit);
  if (jit) jit->references = 1;
  return jit;
}

void ty_jit_release(ty_jit *jit) {
  if (!jit || --jit->references) return;
  while (jit->paths.count) free_path(TY_VEC_POP(&jit->paths));
  while (jit->templates.count) ty_template_free(TY_VEC_POP(&jit->templates));
  TY_VEC_FREE(&jit->paths);
  TY_VEC_FREE(&jit->templates);
  TY_VEC_FREE(&jit->stats.events);
  ty_free(jit);
}

ty_jit_stats *ty_jit_stats_of(ty_jit *jit) { return &jit->stats; }

static bool has_variable(const ty_program *program, const ty_variable *variable) {
  for (size_t i = 0; i < program->variables.count; i++)
    if (program->variables.items[i] == variable) return true;
  return false;
}

void ty_jit_forget_variable(ty_jit *jit, const ty_variable *variable) {
  if (jit->is_running) return;
  for (size_t i = jit->paths.count; i--;) {
    ty_path *path = jit->paths.items[i];
    if (path->users || !has_variable(path->recording.program, variable)) continue;
    jit->paths.items[i] = TY_VEC_POP(&jit->paths);
    free_path(path);
  }
  for (size_t i = jit->templates.count; i--;) {
    ty_template *t = jit->templates.items[i];
    if (!has_variable(t->runner.program, variable)) continue;
    jit->templates.items[i] = TY_VEC_POP(&jit->templates);
    ty_template_free(t);
  }
}

static void warn_of_compiles(ty_jit_stats *stats, const ty_jit_event *event) {
  if (event->kind != TY_JIT_COMPILE || event->count < COMPILES_BEFORE_WARNING || stats->has_warned)
    return;
  stats->has_warned = true;
  ty_log("%s:%d: ty.jit or ty.grad has compiled here %d times, because %s; see ty.stats",
         event->line ? event->line->file : "?", event->line ? event->line->line : 0,
         COMPILES_BEFORE_WARNING, event->reason);
}

void ty_jit_note(ty_jit *jit, ty_jit_event_kind kind, const ty_frame *line, const char *reason) {
  ty_jit_stats *stats = &jit->stats;
  stats->counts[kind]++;
  for (size_t i = 0; i < stats->events.count; i++) {
    ty_jit_event *event = &stats->events.items[i];
    if (event->line != line || event->kind != kind || strcmp(event->reason, reason) != 0) continue;
    event->count++;
    warn_of_compiles(stats, event);
    return;
  }
  if (stats->events.count < MOST_EVENTS)
    (void)TY_VEC_PUSH(&stats->events, (ty_jit_event){line, reason, kind, 1});
}

// False if there is room already, or if every path is in use.
static bool evict_path(ty_jit *jit) {
  ty_path **oldest = NULL;
  size_t statements = 0;
  for (size_t i = 0; i < jit->paths.count; i++) {
    ty_path **path = &jit->paths.items[i];
    statements += (*path)->statements.count;
    if (!(*path)->users && (!oldest || (*path)->last_used < (*oldest)->last_used)) oldest = path;
  }
  if (!oldest || (jit->paths.count < TY_MOST_PATHS && statements < TY_MOST_STATEMENTS))
    return false;
  free_path(*oldest);
  *oldest = TY_VEC_POP(&jit->paths);
  return true;
}

// Gives a new path that the cache owns, after evicting others if the cache is full.
static ty_status add_path(ty_jit *jit, ty_path **path) {
  while (evict_path(jit)) {
  }
  *path = ty_alloc_zeroed(1, sizeof **path);
  if (!*path) return ty_out_of_memory();
  ty_status status = ty_recording_open(&(*path)->recording);
  (*path)->recording.reads = &(*path)->reads;
  (*path)->clock = 1;
  if (!status && !TY_VEC_PUSH(&jit->paths, *path)) status = ty_out_of_memory();
  if (status) free_path(*path);
  return status;
}

// A call keeps all that it has done, since a gradient may still need it. These limits make a whole
// training loop inside one call an error, before it has used all the memory of the machine.

enum { MOST_OPS = 1 << 20, MOST_UPDATES = 256, MOST_OLD_COPIES = 8, FREE_OLD_BYTES = 1 << 30 };

typedef struct variable_history {
  int updates;
  bool is_written; // since it was last read
} variable_history;

// Records a `variable` op, or an `assign` that writes. False when memory runs out.
static bool add_to_history(ty_jit_history *history, ty_arena *arena, const ty_op *op) {
  const ty_variable *variable = ty_op_variable(op);
  int64_t bytes = (int64_t)ty_bytes(&variable->value.type);
  variable_history *r = ty_map_get(&history->variables, ty_key(variable));
  if (!r) {
    r = TY_NEW(arena, variable_history, 1);
    if (!r || !ty_map_set(&history->variables, ty_key(variable), r)) return false;
    history->bytes += bytes;
  }
  bool writes = ty_op_is(op, TY_OP_assign);
  if (r->is_written && !writes) history->old_bytes += bytes;
  r->is_written = writes;
  r->updates += writes && variable->is_parameter;
  history->most_updates = TY_MAX(history->most_updates, r->updates);
  return true;
}

static ty_status check_limits(const ty_path *path, const ty_op_def *def) {
  const ty_jit_history *history = &path->history;
  // With `jit` off a break follows each statement, and a statement need not make an op.
  if (TY_MAX(path->recording.program->ops.count, path->statements.count / 2) >= MOST_OPS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "one call of ty.jit or ty.grad may record %d ops",
                   MOST_OPS);
  int64_t allowed = TY_MAX(FREE_OLD_BYTES, MOST_OLD_COPIES * history->bytes);
  if (history->old_bytes > allowed)
    return ty_fail(TY_RESOURCE_EXHAUSTED,
                   "this call of ty.jit or ty.grad holds %s of old values of its variables, and "
                   "may hold %s",
                   ty_show_bytes((double)history->old_bytes).text,
                   ty_show_bytes((double)allowed).text);
  // Each gradient examines all the steps before it, so the total time is quadratic in the steps.
  if (history->most_updates >= MOST_UPDATES && def && def->traits & TY_DIFFERENTIATES)
    return ty_fail(TY_RESOURCE_EXHAUSTED,
                   "one call of ty.jit or ty.grad may take %d steps of training", MOST_UPDATES);
  return TY_OK;
}

// Fails unless the path may have one more statement. `def` is its op, or NULL.
static ty_status check_history(const ty_path *path, const ty_op_def *def) {
  ty_status error = check_limits(path, def);
  return error ? ty_hint(error, "wrap one step in ty.jit, and call that from the loop") : TY_OK;
}

// Building statements, and matching them with those of earlier calls.

static bool copy_string(ty_program *program, const char **string) {
  if (!*string) return true;
  *string = ty_intern_string(program, *string, strlen(*string));
  return *string != NULL;
}

static bool copy_frames(ty_program *program, ty_map *frames, const ty_frame **stack) {
  const ty_frame *old = *stack;
  if (!old) return true;
  *stack = ty_map_get(frames, ty_key(old));
  if (*stack) return true;
  ty_frame frame = *old;
  if (!copy_frames(program, frames, &frame.caller) || !copy_string(program, &frame.file) ||
      !copy_string(program, &frame.name) || !copy_string(program, &frame.source))
    return false;
  *stack = ty_intern_frame(program, &frame);
  return *stack && ty_map_set(frames, ty_key(old), (void *)*stack);
}

ty_status ty_copy_origin(ty_program *program, ty_map *frames, ty_origin *origin) {
  while (origin) {
    ty_origin *next =
        origin->next ? ty_arena_copy(&program->arena, origin->next, sizeof *next) : NULL;
    if (!copy_frames(program, frames, &origin->stack) || !copy_string(program, &origin->layer) ||
        (origin->next && !next))
      return ty_out_of_memory();
    origin->next = next;
    origin = next;
  }
  return TY_OK;
}

// The input goes in the body of the program, before any branch or loop that is open.
static ty_value *build_input(ty_builder *b, ty_type type) {
  ty_op *before = NULL;
  for (const ty_control *open = b->recording->control; open; open = open->outer) before = open->op;
  ty_op *op = ty_insert_input(&b->recording->program->body, before, &type, &b->origin);
  return op ? op->out[0] : ty_builder_fail(b, ty_out_of_memory());
}

static void keep_results(ty_builder *b, ty_path *path, ty_statement *s, ty_value *const *results) {
  int32_t *ids = TY_NEW(&path->recording.program->arena, int32_t, s->n_results);
  s->results = ids;
  if (!s->results) ty_builder_fail(b, ty_out_of_memory());
  for (int i = 0; i < s->n_results && !b->status; i++) {
    ty_value *value = results[i];
    ids[i] = value ? value->id : TY_NO_VALUE;
    if (!value) continue;
    if (!i) s->first_result = value;
    if (TY_VEC_RESERVE(&path->values, (size_t)value->id + 1)) {
      path->values.items[value->id] = value;
      path->values.count = TY_MAX(path->values.count, (size_t)value->id + 1);
    } else {
      ty_builder_fail(b, ty_out_of_memory());
    }
  }
}

ty_made ty_make_call(ty_builder *b, const ty_path *path, const uint64_t *key,
                     const double *number) {
  int dynamic_operand;
  ty_args args = ty_key_read_call(key, b, path, number, &dynamic_operand);
  bool is_primitive = ty_key_kind(key) == TY_PRIMITIVE;
  ty_value *first = b->status ? NULL : is_primitive ? ty_emit(b, &args) : ty_apply(b, &args);
  if (b->status) return (ty_made){0};
  bool is_list = !is_primitive && (ty_was_given(b, first) || args.def->traits & TY_GIVES_LIST);
  int count = is_primitive ? ty_result_count(args.def) : is_list ? b->n_given : first != NULL;
  ty_value *const *given = is_primitive ? b->results : is_list ? b->given : &first;
  ty_made made = {ty_builder_alloc(b, count * sizeof(ty_value *)), count, is_list,
                  first && dynamic_operand >= 0 ? first->def->in[dynamic_operand] : NULL};
  for (int i = 0; i < count && made.values; i++)
    made.values[i] = given[i] ? ty_lift(b, ty_firm(b, given[i])) : NULL;
  return b->status ? (ty_made){0} : made;
}

static void build_call(ty_builder *b, const ty_trace *trace, ty_path *path, ty_statement *s) {
  ty_made made = ty_make_call(b, path, s->key, trace->dynamic_numbers.items + path->n_dynamic);
  if (made.number) made.number->dynamic_index = ++path->n_dynamic;
  s->has_number = made.number != NULL;
  s->is_list = made.is_list;
  s->n_results = made.count;
  keep_results(b, path, s, made.values);
}

static ty_status note_new_ops(ty_path *path, ty_statement *s, size_t first) {
  ty_program *program = path->recording.program;
  for (size_t i = first; i < program->ops.count; i++) {
    const ty_op *op = program->ops.items[i];
    bool reads = ty_op_is(op, TY_OP_variable), writes = op && ty_is_write(op);
    if ((reads && !TY_VEC_PUSH(&path->variables, op)) ||
        ((reads || writes) && !add_to_history(&path->history, &program->arena, op)))
      return ty_out_of_memory();
    s->writes |= writes;
    const ty_hosted *hosted = op ? ty_hosted_of(op) : NULL;
    path->is_rigid |= !op || (hosted && hosted->runs_scripts);
    s->is_control |= op && op->n_blocks;
  }
  const ty_op_def *def = ty_key_def(s->key);
  path->has_blocks |= s->is_control;
  path->is_rigid |= path->has_blocks && def && def->traits & TY_DIFFERENTIATES;
  path->is_rigid |= s->misfits == MOST_MISFITS;
  s->depth = path->recording.control ? path->recording.control->depth : 0;
  s->after = (ty_extent){program->ops.count,     path->variables.count, path->reads.count,
                         program->symbols.count, program->n_values,     path->n_dynamic};
  s->fitted_at = path->clock;
  while (path->changed_at.count < (size_t)program->n_values)
    if (!TY_VEC_PUSH(&path->changed_at, 0)) return ty_out_of_memory();
  return TY_VEC_PUSH(&path->statements, s) ? TY_OK : ty_out_of_memory();
}

// `model` has the key, the digest, the origin in this path's program, and the line.
static ty_status build(ty_trace *trace, ty_path *path, ty_statement model) {
  ty_recording *recording = &path->recording;
  ty_arena *arena = &recording->program->arena;
  size_t first = recording->program->ops.count;
  const ty_block *block = recording->block;
  ty_statement *s = TY_NEW(arena, ty_statement, 1);
  uint64_t *key = ty_arena_copy(arena, model.key, model.key_length * sizeof *key);
  if (!s || !key) return ty_out_of_memory();
  *s = (ty_statement){.key = key,
                      .key_length = model.key_length,
                      .misfits = model.misfits,
                      .prefix = model.prefix,
                      .origin = model.origin,
                      .line = model.line};
  ty_builder b;
  ty_builder_begin(&b, trace->context, recording);
  b.origin = s->origin;
  path->is_invalid = true;
  trace->building = path;
  if (ty_key_kind(key) == TY_BREAK) {
    recording->stale_below = recording->program->n_values;
  } else if (ty_key_kind(key) != TY_INPUT) {
    build_call(&b, trace, path, s);
  } else {
    s->n_results = 1;
    ty_value *input = build_input(&b, ty_key_read_input(key));
    keep_results(&b, path, s, &input);
  }
  trace->building = NULL;
  s->is_control = recording->block != block;
  TY_TRY(ty_builder_finish(&b));
  TY_TRY(note_new_ops(path, s, first));
  path->is_invalid = false;
  return TY_OK;
}

// The lists would otherwise grow step by step in every call. A failure is met again when they do.
static void make_room(ty_trace *trace, const ty_path *path) {
  (void)(TY_VEC_RESERVE(&trace->known, path->changed_at.count) &&
         TY_VEC_RESERVE(&trace->held, 2 * path->variables.count) &&
         TY_VEC_RESERVE(&trace->versions, path->variables.count));
}

// Later statements of the old path may have added values to earlier loops. Their ids mean other
// values on the new path, so their tensors are dropped.
static void change_path(ty_trace *trace, ty_path *path) {
  ty_trace_forget(trace, ty_extent_before(trace->path, trace->at).n_values);
  if (trace->path) trace->path->users--;
  if (!trace->path) make_room(trace, path);
  trace->path = path;
  path->users++;
  path->last_used = ++trace->jit->clock;
}

// Statements are built with the dtypes that variables have now.
static ty_status check_dtypes(const ty_trace *trace) {
  for (size_t i = 0; i < trace->versions.count; i++) {
    const ty_op *op = trace->path->variables.items[i];
    if (ty_op_variable(op)->value.type.dtype != ty_dtype_of(op->out[0]))
      return ty_hint(ty_fail(TY_UNIMPLEMENTED, "this call of ty.jit has used a module and then "
                                               "converted it, so it cannot take a new way now"),
                     "call m:to outside the function, or before the module is used");
  }
  return TY_OK;
}

static ty_status replay(ty_trace *trace, ty_path *path) {
  TY_TRY(check_dtypes(trace));
  for (size_t i = 0; i < trace->at; i++) {
    ty_statement model = *trace->path->statements.items[i];
    TY_TRY(ty_copy_origin(path->recording.program, &path->frames, &model.origin));
    TY_TRY(build(trace, path, model));
    if (path->statements.items[i]->after.n_values != model.after.n_values)
      return ty_fail(TY_PRECONDITION_NOT_MET, "a custom op's grad has changed during the call");
  }
  return TY_OK;
}

static ty_status fork_path(ty_trace *trace) {
  ty_path *path;
  TY_TRY(add_path(trace->jit, &path));
  path->users++;
  ty_status status = replay(trace, path);
  path->users--;
  ty_map_free(&path->frames);
  path->is_invalid = status != TY_OK;
  if (!status) change_path(trace, path);
  return status;
}

static bool stands_for(const ty_path *path, size_t index, const uint64_t *key, size_t length) {
  ty_statement *s = path->statements.items[index];
  return s->key_length == length && memcmp(s->key, key, length * sizeof *key) == 0 &&
         ty_statement_is_current(path, s);
}

// A call has no path before its first statement.
static ty_statement *next_statement(const ty_trace *trace) {
  const ty_path *path = trace->path;
  return path && trace->at < path->statements.count ? path->statements.items[trace->at] : NULL;
}

// The statement of a path that differs from the call's in sizes and numbers at most, or NULL.
static const ty_statement *find_like(const ty_path *path, size_t at, uint64_t prefix) {
  const ty_statement *s = at < path->statements.count ? path->statements.items[at] : NULL;
  return s && s->prefix == prefix ? s : NULL;
}

// Whether a path has all the statements of the call, with the one in `trace->key`, or has been
// fitted to them.
static bool follows(ty_trace *trace, ty_path *path, uint64_t prefix, bool may_refit) {
  size_t at = trace->at;
  if (!find_like(path, at, prefix)) return false;
  for (size_t i = path == trace->path ? at : 0; i <= at; i++) {
    const uint64_t *key = i < at ? trace->path->statements.items[i]->key : trace->key.items;
    if (!stands_for(path, i, key, path->statements.items[i]->key_length) &&
        !(may_refit && ty_refit(trace, path, i, key)))
      return false;
  }
  return true;
}

static bool find_path(ty_trace *trace, uint64_t prefix) {
  if (trace->path && follows(trace, trace->path, prefix, true)) return true;
  for (int may_refit = 0; may_refit < 2; may_refit++) {
    for (size_t i = 0; i < trace->jit->paths.count; i++) {
      ty_path *other = trace->jit->paths.items[i];
      if (other == trace->path || !follows(trace, other, prefix, may_refit)) continue;
      change_path(trace, other);
      return true;
    }
  }
  return false;
}

// For a statement that is to be built. `was_tried` says that the paths were just fitted to it in
// vain. One that begins or ends a block can never be fitted.
static int count_misfits(const ty_trace *trace, uint64_t prefix, bool was_tried) {
  int count = 0;
  for (size_t i = 0; i < trace->jit->paths.count; i++) {
    const ty_path *path = trace->jit->paths.items[i];
    const ty_statement *s = find_like(path, trace->at, prefix);
    if (!s) continue;
    int added = !was_tried || !ty_may_refit(trace, path) ? 0 : s->is_control ? MOST_MISFITS : 1;
    count = TY_MAX(count, s->misfits + added);
  }
  return TY_MIN(count, MOST_MISFITS);
}

// Each new size would otherwise fit all these paths up to the statement, in vain.
static void stop_refitting(const ty_trace *trace, uint64_t prefix) {
  for (size_t i = 0; i < trace->jit->paths.count; i++) {
    ty_path *path = trace->jit->paths.items[i];
    path->is_rigid |= find_like(path, trace->at, prefix) != NULL;
  }
}

// A first statement is compared with that of the latest call.
static const char *find_novelty(const ty_trace *trace) {
  const ty_path *model = trace->path;
  for (size_t i = 0; i < trace->jit->paths.count && !trace->path; i++)
    if (!model || trace->jit->paths.items[i]->last_used > model->last_used)
      model = trace->jit->paths.items[i];
  if (model && trace->at < model->statements.count)
    return ty_key_difference(model->statements.items[trace->at], &trace->key);
  return trace->jit->stats.calls <= 1 ? "the first call"
         : model                      ? "new code ran"
                                      : "another variable was used";
}

static ty_status find_or_build(ty_trace *trace, const char *call) {
  const ty_words *key = &trace->key;
  uint64_t before = trace->at ? trace->path->statements.items[trace->at - 1]->prefix : 0;
  uint64_t prefix = ty_hash_mix(before + 1, ty_key_outline(key->items, key->count));
  // No other path followed the call to a statement that it has just built, so none follows it now.
  bool goes_on = trace->novelty && !trace->path->is_invalid && !next_statement(trace);
  if (!goes_on && find_path(trace, prefix)) return TY_OK;
  int misfits = count_misfits(trace, prefix, !goes_on);
  const char *novelty = trace->novelty ? NULL : find_novelty(trace);
  if (!trace->path || trace->path->is_invalid || trace->path->statements.count > trace->at)
    TY_TRY(fork_path(trace));
  // A break is always allowed, so that what came before the refusal still happens.
  if (ty_key_kind(key->items) != TY_BREAK)
    TY_TRY(check_history(trace->path, ty_key_def(key->items)));
  ty_statement model = {
      .key = key->items, .key_length = key->count, .misfits = misfits, .prefix = prefix};
  TY_TRY(trace->host->find_origin(trace, trace->path->recording.program, &model.origin));
  model.origin.call = call;
  model.line = ty_keep_line(trace->lines, model.origin.stack);
  if (!trace->new_line) trace->new_line = model.line;
  if (novelty) trace->novelty = novelty;
  if (novelty && trace->context->jit) ty_jit_note(trace->jit, TY_JIT_RECORD, model.line, novelty);
  TY_TRY(build(trace, trace->path, model));
  if (misfits == MOST_MISFITS) stop_refitting(trace, prefix);
  return TY_OK;
}

static inline void prefetch(const void *at, int from, int to) {
  enum { LINE = 64 };
  for (int line = from; line < to; line++)
    __builtin_prefetch((const void *)((uintptr_t)at + (intptr_t)line * LINE));
}

// A long path does not stay in the processor's cache between calls. Without prefetching, each
// pointer that is followed would be a cache miss. A key lies before the ops of its statement, and
// those before the result.
static inline ty_statement *step(ty_trace *trace) {
  enum { NEAR = 3, FAR = 6 };
  const ty_path *path = trace->path;
  ty_statement *const *next = path->statements.items + trace->at++;
  if (trace->at + FAR > path->statements.count) return *next;
  const ty_statement *soon = next[NEAR];
  prefetch(next[FAR], 0, 2);
  prefetch(soon->first_result, 0, 2);
  if (!soon->spelling || soon->fitted_at != path->clock) prefetch(soon->key, 0, 2);
  if (soon->was_refitted) {
    prefetch(soon->key, -2, 4);
    prefetch(soon->first_result, -4, 5);
  }
  return *next;
}

ty_status ty_trace_advance(ty_trace *trace, const char *call, ty_statement **statement) {
  if (!next_statement(trace) ||
      !stands_for(trace->path, trace->at, trace->key.items, trace->key.count))
    TY_TRY(find_or_build(trace, call));
  *statement = step(trace);
  return TY_OK;
}

ty_statement *ty_trace_advance_by(ty_trace *trace, uint64_t spelling) {
  ty_statement *next = next_statement(trace);
  bool fits = next && next->spelling == spelling && ty_statement_is_current(trace->path, next);
  return fits ? step(trace) : NULL;
}
