// Checking the feeds of a run, and caching the variants that were compiled for recent requests.
#include "src/exec/runner.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/base/log.h"
#include "src/base/permission.h"
#include "src/build/append.h"
#include "src/build/initial.h"
#include "src/exec/nan.h"
#include "src/runtime/ranks.h"

enum { LISTED_INPUTS = 8 };

// A watched variant runs op by op on the CPU, where the watcher can read its values.
typedef enum variant_form {
  USUAL,
  CAUTIOUS,   // for a run that has failed in the usual variant, if that made assumptions
  AS_WRITTEN, // watched, with the ops that eager code would run
  AS_COMPILED // watched, with the usual kernels and the groups split
} variant_form;

// A value of the runner's program that must be fed, and where the compiled program takes it.
typedef struct wanted_input {
  const ty_value *value;
  ty_place place;
} wanted_input;

// The program as compiled for one demand.
typedef struct ty_variant {
  ty_text key;
  ty_program *lowered;
  TY_VEC(wanted_input) inputs;
  ty_bindings bindings;
} ty_variant;

static void free_variant(ty_variant *variant) {
  if (!variant) return;
  ty_bindings_free(&variant->bindings);
  ty_program_release(variant->lowered);
  ty_text_free(&variant->key);
  TY_VEC_FREE(&variant->inputs);
  ty_free(variant);
}

void ty_runner_forget(ty_runner *runner) {
  for (size_t i = 0; i < TY_KEPT_VARIANTS; i++) free_variant(runner->variants[i]);
  *runner = (ty_runner){.program = runner->program};
}

void ty_runner_release_memory(ty_runner *runner) {
  for (size_t i = 0; i < TY_KEPT_VARIANTS && runner->variants[i]; i++) {
    ty_bindings *bindings = &runner->variants[i]->bindings;
    if (bindings->recent[0]) ty_binding_drop_kept(bindings->recent[0]);
    for (int place = 0; place < TY_PLACE_COUNT; place++) {
      ty_buffer_release(bindings->arenas[place]);
      bindings->arenas[place] = NULL;
    }
  }
}

static ty_phrase show_declared(const ty_value *value) {
  ty_text text = {0};
  ty_phrase shown = {""};
  ty_type_write(&text, ty_type_of(value), value->block->program->symbols.items);
  strncat(shown.text, ty_text_string(&text), sizeof shown.text - 1);
  ty_text_free(&text);
  return shown;
}

ty_status ty_runner_find(const ty_runner *runner, const char *name, ty_value **value) {
  *value = ty_program_value(runner->program, name);
  if (*value) return TY_OK;
  ty_status error = ty_fail(TY_NOT_FOUND, "the program has no input or value named '%s'", name);
  ty_suggestion nearest = {.wanted = name};
  ty_text inputs = {0};
  int count = 0;
  for (const ty_op *op = runner->program->body.first; op; op = op->next) {
    if (op->n_out && op->out[0]->name) ty_suggest(&nearest, op->out[0]->name);
    if (!ty_op_is(op, TY_OP_input) || count++ >= LISTED_INPUTS) continue;
    ty_text_printf(&inputs, "%s'%s' %s", count > 1 ? ", " : "", op->out[0]->name,
                   show_declared(op->out[0]).text);
    ty_add_note(error, "input at", op->origin.stack);
  }
  const char *listed = count ? ty_text_string(&inputs) : "none",
             *more = count > LISTED_INPUTS ? ", ..." : "";
  if (nearest.best)
    ty_hint(error, "did you mean '%s'? The inputs are: %s%s", nearest.best, listed, more);
  else ty_hint(error, "the inputs are: %s%s", listed, more);
  ty_text_free(&inputs);
  return error;
}

static bool has_hosted(const ty_program *program, const ty_hosted *hosted) {
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i] == hosted) return true;
  return false;
}

// The program that this one was optimized or lowered from, unless that has Lua kernels which a run
// of this one does not prepare.
static ty_program *written_form(ty_program *program) {
  ty_program *root = (ty_program *)ty_program_root(program);
  for (size_t i = 0; i < root->hosted.count; i++)
    if (!has_hosted(program, root->hosted.items[i])) return program;
  return root;
}

// Whether a failed run has done nothing that can be seen, and may be made again.
static bool can_repeat(const ty_runner *runner) {
  const ty_program *program = runner->program;
  for (const ty_op *op = program->body.first; op; op = op->next)
    if (ty_has_collective(op)) return false;
  return !runner->gives_feeds && !program->hosted.count && !program->backend;
}

static ty_status compile(ty_runner *runner, ty_context *context, const ty_demand *demand,
                         variant_form form, ty_variant *variant) {
  static const unsigned left_out[] = {[AS_WRITTEN] =
                                          ~(1U << TY_DEAD_CODE | 1U << TY_FOLD_CONSTANTS),
                                      [AS_COMPILED] = 1U << TY_FUSE};
  ty_program *program = runner->program;
  ty_recipe recipe = {*demand,
                      .without = program->without | left_out[form],
                      .is_watched = form >= AS_WRITTEN,
                      .is_tentative = form == USUAL && can_repeat(runner),
                      .has_place = form >= AS_WRITTEN,
                      .place = TY_CPU};
  TY_TRY(ty_lower(context, form == AS_WRITTEN ? written_form(program) : program, &recipe,
                  program->backend, &variant->lowered));
  for (const ty_op *op = variant->lowered->body.first; op; op = op->next) {
    if (!ty_op_is(op, TY_OP_input) || !op->out[0]->uses) continue;
    wanted_input wanted = {ty_program_value(program, op->out[0]->name),
                           ty_type_of(op->out[0])->place};
    if (!wanted.value) return ty_fail(TY_NOT_FOUND, "a rule has dropped '%s'", op->out[0]->name);
    if (!TY_VEC_PUSH(&variant->inputs, wanted)) return ty_out_of_memory();
  }
  return TY_OK;
}

// The key is the names, each with its terminator. The usual demand has an empty key, which needs no
// memory.
static ty_text key_of(const ty_demand *demand, variant_form form) {
  ty_text key = {0};
  const char *const *fed = demand->fetches ? demand->fed : demand->cuts;
  size_t n_fed = demand->fetches ? demand->n_fed : demand->n_cuts;
  for (size_t i = 0; i < n_fed; i++) ty_text_append(&key, fed[i], strlen(fed[i]) + 1);
  if (demand->fetches) ty_text_append(&key, "", 1);
  for (size_t i = 0; demand->fetches && i < demand->n_fetches; i++)
    ty_text_append(&key, demand->fetches[i], strlen(demand->fetches[i]) + 1);
  if (form != USUAL) ty_text_printf(&key, "%d", form);
  return key;
}

// Unless it was lowered to a place, a program is compiled for the places of its variables.
static void add_places(ty_text *key, const ty_program *program) {
  for (size_t i = 0; i < program->variables.count && !program->has_place; i++) {
    size_t entry = i * TY_PLACE_COUNT + program->variables.items[i]->value.type.place;
    if (entry % TY_PLACE_COUNT) ty_text_append(key, (const char *)&entry, sizeof entry);
  }
}

static bool has_key(const ty_variant *variant, const ty_text *key) {
  return variant && variant->key.length == key->length &&
         memcmp(ty_text_string(&variant->key), ty_text_string(key), key->length) == 0;
}

// Leaves the variant at the front of the list.
static ty_status find_variant(ty_runner *runner, ty_context *context, const ty_demand *demand,
                              variant_form form) {
  ty_text key = key_of(demand, form);
  if (context->devices.is_used) add_places(&key, runner->program);
  size_t at = 0;
  while (at < TY_KEPT_VARIANTS && !has_key(runner->variants[at], &key)) at++;
  bool is_new = at == TY_KEPT_VARIANTS;
  ty_variant *found = key.failed ? NULL
                      : is_new   ? ty_alloc_zeroed(1, sizeof *found)
                                 : runner->variants[at];
  if (found && is_new) found->key = key;
  else ty_text_free(&key);
  if (!found) return ty_out_of_memory();
  ty_status status = is_new ? compile(runner, context, demand, form, found) : TY_OK;
  if (is_new) free_variant(status ? found : runner->variants[--at]);
  if (status) return status;
  for (; at > 0; at--) runner->variants[at] = runner->variants[at - 1];
  runner->variants[0] = found;
  return TY_OK;
}

ty_status ty_runner_compiled(ty_runner *runner, ty_context *context, ty_program **compiled) {
  TY_TRY(find_variant(runner, context, &(ty_demand){0}, USUAL));
  if (runner->variants[0]->lowered->has_assumed)
    TY_TRY(find_variant(runner, context, &(ty_demand){0}, CAUTIOUS));
  *compiled = runner->variants[0]->lowered;
  return TY_OK;
}

// Checks that sizes with the same symbol are equal, as the passes assumed.
static ty_status check_symbol(const ty_feed *feeds, size_t index, int axis) {
  const ty_feed *feed = &feeds[index];
  int64_t symbol = ty_type_of(feed->value)->shape[axis], size = feed->tensor.type.shape[axis];
  for (const ty_feed *other = feeds; other <= feed; other++)
    for (int i = 0; i < other->tensor.type.rank; i++) {
      if (ty_type_of(other->value)->shape[i] != symbol) continue;
      if (size < 0 || other->tensor.type.shape[i] < 0) continue; // an array need not know its sizes
      if (other->tensor.type.shape[i] == size) return TY_OK;
      ty_status error = TY_INVALID(
          "'%s' must be %s, but the feed is %s: axis %d must have the size %" PRId64
          " of axis %d of '%s'",
          feed->value->name, show_declared(feed->value).text, TY_SHOW(&feed->tensor.type), axis + 1,
          other->tensor.type.shape[i], i + 1, other->value->name);
      return ty_add_note(error, "other at", other->value->def->origin.stack);
    }
  return TY_OK;
}

static ty_status check_feed(const ty_feed *feeds, size_t index) {
  const ty_type *wanted = ty_type_of(feeds[index].value), *given = &feeds[index].tensor.type;
  if (!ty_types_agree(wanted, given)) {
    ty_status error = TY_INVALID("'%s' must be %s, but the feed is %s", feeds[index].value->name,
                                 show_declared(feeds[index].value).text, TY_SHOW(given));
    return wanted->dtype == given->dtype
               ? error
               : ty_hint(error, "convert it with :to(\"%s\")", ty_dtype_name(wanted->dtype));
  }
  for (int axis = 0; axis < wanted->rank; axis++)
    if (ty_is_symbol(wanted->shape[axis])) TY_TRY(check_symbol(feeds, index, axis));
  return TY_OK;
}

static int by_id(const void *a, const void *b) {
  return ((const ty_feed *)a)->value->id - ((const ty_feed *)b)->value->id;
}

static ty_status take_input(const ty_execution *run, wanted_input wanted, const ty_feed *feeds,
                            size_t n_feeds, ty_tensor *input) {
  const ty_runtime *runtime = run->runtime;
  const ty_value *value = wanted.value;
  const ty_feed *feed =
      n_feeds ? bsearch(&(ty_feed){.value = value}, feeds, n_feeds, sizeof *feeds, by_id) : NULL;
  if (!feed)
    return ty_fail(TY_NOT_FOUND, "the feed lacks '%s', which must be %s", value->name,
                   show_declared(value).text);
  if (!run->checks_nan && feed->tensor.type.place == wanted.place &&
      ty_has_spare_capacity(&feed->tensor))
    *input = ty_tensor_share(&feed->tensor);
  else TY_TRY(ty_move(runtime, &feed->tensor, wanted.place, input));
  return input->type.place == wanted.place ? TY_OK : ty_settle_at(runtime, input, wanted.place);
}

static void log_binding(ty_binding *binding) {
  if (!binding || binding->is_logged) return;
  binding->is_logged = true;
  size_t in_parallel = 0, in_place = 0;
  for (size_t i = 0; i < binding->steps.count; i++)
    if (binding->steps.items[i].region) in_parallel += binding->steps.items[i].region->count;
  for (size_t i = 0; i < binding->variables.count; i++)
    in_place +=
        binding->variables.items[i]->consumer || binding->variables.items[i]->overwritten_at;
  ty_log("bound %zu instructions: %zu side by side, %zu variables in place, %zu values kept, "
         "an arena of %zu bytes",
         binding->steps.count, in_parallel, in_place, binding->kept.count,
         binding->arena_bytes[TY_CPU]);
}

typedef struct attempt {
  ty_runner *runner;
  ty_context *context;
  const ty_request *request;
  ty_demand demand;
  ty_arena scratch;
  ty_tensor *results;
} attempt;

static ty_status execute(attempt *a, ty_variant *variant, const ty_execution *run) {
  ty_tensor *inputs = TY_NEW(&a->scratch, ty_tensor, variant->inputs.count);
  if (!inputs) return ty_out_of_memory();
  if (variant->lowered->uses_device) {
    TY_TRY(ty_check_not_forked());
    TY_TRY(ty_permit(run->runtime->denied, TYCHO_ALLOW_COMPILER));
  }
  ty_status status = TY_OK;
  for (size_t i = 0; i < variant->inputs.count && !status; i++) {
    wanted_input wanted = variant->inputs.items[i];
    status =
        ty_error_locate(take_input(run, wanted, a->request->feeds, a->request->n_feeds, &inputs[i]),
                        ty_maker_of(wanted.value));
  }
  // The search for a NaN needs the feeds again.
  size_t n_given = run->checks_nan ? 0 : variant->inputs.count;
  for (size_t i = 0; i < a->request->n_feeds && n_given && a->runner->gives_feeds; i++)
    ty_tensor_release(&a->request->feeds[i].tensor);
  if (!status)
    status =
        ty_execute(&variant->bindings, run, &variant->lowered->body, inputs, n_given, a->results);
  if (a->context->log) log_binding(variant->bindings.recent[0]);
  for (size_t i = 0; i < variant->inputs.count; i++) ty_tensor_release(&inputs[i]);
  return status;
}

static ty_status run_once(attempt *a, const ty_execution *run, variant_form form) {
  TY_TRY(find_variant(a->runner, a->context, &a->demand, form));
  ty_hosted_run hosted;
  TY_TRY(ty_begin_hosted_run(a->runner->program, run, &hosted));
  ty_status status = execute(a, a->runner->variants[0], run);
  ty_end_hosted_run(&hosted, status);
  if (!status || status->kind == TY_INTERRUPTED || !a->runner->variants[0]->lowered->has_assumed)
    return status;
  ty_error_free(status);
  *run->found_nan = false;
  return run_once(a, run, CAUTIOUS);
}

// The failed run has changed nothing, so the same inputs give the same NaN. The search runs the ops
// as they were written first, since a merged or recognised op stands for several lines. Then it
// runs the compiled ops, since a rule may have caused the NaN. If the NaN does not recur, as can
// happen with a custom op, the first report stands.
static ty_status explain_nan(attempt *a, ty_execution run, ty_journal *journal, ty_status found) {
  for (variant_form form = AS_WRITTEN; form <= AS_COMPILED; form++) {
    ty_nan_tracer tracer;
    ty_nan_tracer_open(&tracer);
    run.watcher = &tracer.watcher;
    journal->at = 0;
    ty_status explained = run_once(a, &run, form);
    bool is_better = tracer.has_explained || explained->kind == TY_INTERRUPTED;
    ty_nan_tracer_close(&tracer);
    ty_error_free(is_better ? found : explained);
    if (is_better) return explained;
  }
  return found;
}

static ty_status run_demand(attempt *a) {
  const ty_request *r = a->request;
  const char **cuts = TY_NEW(&a->scratch, const char *, r->n_feeds);
  const char **fed = TY_NEW(&a->scratch, const char *, r->n_feeds);
  if (!cuts || !fed) return ty_out_of_memory();
  a->demand = (ty_demand){cuts, 0, r->fetches, r->n_fetches, fed, r->n_feeds};
  for (size_t i = 0; i < r->n_feeds; i++) {
    fed[i] = r->feeds[i].value->name;
    if (!ty_op_is(r->feeds[i].value->def, TY_OP_input)) cuts[a->demand.n_cuts++] = fed[i];
  }
  bool found_nan = false;
  ty_execution run = {&a->context->runtime, r->stand_ins,
                      r->watcher,           a->context->check_nan,
                      &found_nan,           .wants_own_results = r->wants_own_results};
  // The eager calls of a custom op would blame it for any NaN that passes through.
  a->context->check_nan = false;
  ty_journal journal = {0}; // only this rank repeats the run
  if (run.checks_nan) ty_journal_enter(&journal);
  ty_status status = run_once(a, &run, USUAL);
  if (found_nan) status = explain_nan(a, run, &journal, status);
  if (run.checks_nan) {
    ty_journal_leave(&journal);
    ty_journal_free(&journal);
  }
  a->context->check_nan |= run.checks_nan;
  return status;
}

ty_status ty_run(ty_runner *runner, ty_context *context, const ty_request *request,
                 ty_tensor *results) {
  TY_TRY(ty_prefix(ty_check_idle(runner->program), "run: "));
  TY_TRY(ty_prefix(ty_draw_all(context, runner->program), "run: "));
  ty_feed *feeds = request->feeds;
  size_t sorted = 1;
  while (sorted < request->n_feeds && by_id(&feeds[sorted - 1], &feeds[sorted]) <= 0) sorted++;
  if (sorted < request->n_feeds) qsort(feeds, request->n_feeds, sizeof *feeds, by_id);
  for (size_t i = 0; i < request->n_feeds; i++)
    TY_TRY(ty_error_locate(check_feed(feeds, i), ty_maker_of(feeds[i].value)));
  _Alignas(16) char storage[2048];
  attempt a = {runner, context, request, .scratch = ty_arena_over(storage, sizeof storage),
               .results = results};
  ty_status status = run_demand(&a);
  ty_arena_free(&a.scratch);
  return status;
}

// Protecting a run from the scripts that its custom ops and readers call.

ty_status ty_check_idle(const ty_program *program) {
  if (!program->is_running) return TY_OK;
  return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET, "the program is running already"),
                 "a kernel may run other programs, but not run or change its own");
}

static bool runs_scripts(const ty_program *program) {
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->runs_scripts) return true;
  return false;
}

// A run only borrows the values of variables, and overwrites those that nobody else holds. But a
// script may assign a variable during the run, or keep its value, so this holds all the values.
ty_status ty_begin_hosted_run(ty_program *program, const ty_execution *run, ty_hosted_run *hosted) {
  *hosted = (ty_hosted_run){program};
  if (!program->hosted.count) return TY_OK;
  if (runs_scripts(program)) {
    hosted->held = ty_alloc_zeroed(program->variables.count + 1, sizeof(ty_buffer *));
    if (!hosted->held) return ty_out_of_memory();
    for (size_t i = 0; i < program->variables.count; i++)
      hosted->held[i] =
          ty_buffer_retain(ty_stand_in(run, program->variables.items[i])->value.buffer);
  }
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->begin_run)
      program->hosted.items[i]->begin_run(program->hosted.items[i]);
  program->is_running = true;
  return TY_OK;
}

void ty_end_hosted_run(const ty_hosted_run *hosted, const ty_error *outcome) {
  ty_program *program = hosted->program;
  program->is_running = false;
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->end_run)
      program->hosted.items[i]->end_run(program->hosted.items[i], outcome);
  for (size_t i = 0; hosted->held && hosted->held[i]; i++) ty_buffer_release(hosted->held[i]);
  ty_free(hosted->held);
}
