// The profiler: estimating the work of each op, timing spans, and adding both up by op, line and
// layer.
#include "src/exec/profile.h"

#include "src/base/clock.h"
#include "src/build/places.h"
#include "src/ir/ir.h"
#include "src/passes/levels.h"

// The arithmetic and the memory that an op stands for, from its shapes alone. docs/profiling.md
// gives users the same rules.
typedef struct op_work {
  const char *name;
  const ty_origin *origin;
  double flops, bytes;
  double weight;   // its weight when the time of its group is divided
  bool falls_back; // whether it fell back from a device to the CPU
} op_work;

// The profile counts arithmetic on floats alone.
static double flops_of(const ty_op_def *def, const ty_call *call) {
  if (!call->n_in || !call->n_out) return 0;
  const ty_type *first = &call->in[0]->type;
  return first->kind == TY_DENSE && ty_is_float(first->dtype) ? ty_flops(def, call) : 0;
}

static bool is_window(const ty_op_def *def, const ty_call *call, const ty_tensor *x) {
  // Taking an element out of an array or a tuple moves no data.
  if (def->traits & TY_ANY_KIND && x->buffer && x->buffer->references > 1) return true;
  return def->view && x->buffer == call->in[0]->buffer;
}

// The work of a call that has succeeded. A result that lies in an operand's buffer counts no bytes,
// unless the call `writes` there, as it does over a variable.
static op_work work_of(const ty_op_def *def, const ty_call *call, const ty_origin *origin,
                       bool writes) {
  op_work work = {def->name, origin, flops_of(def, call), .weight = 1};
  for (int i = 0; i < call->n_out; i++)
    if (call->out[i]->type.kind == TY_DENSE && (writes || !is_window(def, call, call->out[i])))
      work.bytes += (double)ty_bytes(&call->out[i]->type);
  if (def->view && !work.bytes) work.flops = 0; // a sum over no axis
  return work;
}

// A member's result never reaches memory, so its type is inferred again, into `results`.
static op_work work_of_member(const ty_op *op, const ty_call *call, ty_tensor *results,
                              ty_arena *arena) {
  ty_tensor *operands[TY_MAX_RANK + 1], *out = &results[op->out[0]->slot];
  for (int i = 0; i < op->n_in; i++)
    operands[i] = op->in[i]->def ? &results[op->in[i]->slot] : call->in[op->in[i]->index];
  ty_call own = {operands, &out, op->n_in, 1, op->attrs, .arena = arena};
  ty_status status = op->def->infer(&own);
  op_work work = {op->def->name, &op->origin};
  if (!status && ty_role_of(op) != TY_RESHAPES) {
    work.flops = flops_of(op->def, &own);
    work.weight = TY_MAX(work.flops, ty_elements(out));
  }
  ty_error_free(status);
  return work;
}

// Gives the work of each member of a fused op that has run. Returns their number, or 0 if memory
// runs out.
static int work_of_members(const ty_op *fused, const ty_call *call, ty_arena *arena,
                           op_work **works) {
  const ty_block *block = fused->blocks[0];
  ty_tensor *results = TY_NEW(arena, ty_tensor, block->n_slots);
  if (!results) return 0;
  *works = TY_NEW(arena, op_work, block->n_slots);
  if (!*works) return 0;
  int members = 0;
  for (const ty_op *op = block->first; op->next; op = op->next) {
    op_work work = work_of_member(op, call, results, arena);
    for (int i = 0; i < call->n_out; i++)
      if (block->last->in[i] == op->out[0]) work.bytes += (double)ty_bytes(&call->out[i]->type);
    (*works)[members++] = work;
  }
  return members;
}

// Tallies and spans.

// A script that keeps loading code has ever more lines. Those beyond this limit share their
// tallies.
enum { MOST_TALLIES = 1 << 16 };

int64_t ty_profile_now(const ty_profile *profile) { return ty_nanoseconds() - profile->epoch; }

static bool same_text(const char *a, const char *b) {
  return a == b || (a && b && strcmp(a, b) == 0);
}

static bool same_tally(const void *value, const void *wanted) {
  const ty_tally *a = value, *b = wanted;
  return a->location.line == b->location.line && a->activity == b->activity &&
         a->backward == b->backward && same_text(a->name, b->name) &&
         same_text(a->layer, b->layer) && same_text(a->location.file, b->location.file) &&
         same_text(a->location.source, b->location.source);
}

static uint64_t hash_of(const ty_tally *tally) {
  uint64_t hash = ty_hash_mix(tally->location.line, tally->activity * 2 + tally->backward);
  const char *texts[] = {tally->location.file, tally->layer, tally->name};
  for (size_t i = 0; i < TY_COUNT(texts); i++)
    if (texts[i]) hash = ty_hash_string(hash, texts[i]);
  return hash;
}

static ty_tally *add_tally(ty_profile *profile, ty_tally tally) {
  const char **texts[] = {&tally.location.file, &tally.location.source, &tally.layer, &tally.name};
  for (size_t i = 0; i < TY_COUNT(texts); i++) {
    if (!*texts[i]) continue;
    *texts[i] = ty_arena_string(&profile->arena, *texts[i]);
    if (!*texts[i]) return NULL;
  }
  tally.index = (int)profile->tallies.count;
  ty_tally *kept = ty_arena_copy(&profile->arena, &tally, sizeof tally);
  return kept && TY_VEC_PUSH(&profile->tallies, kept) &&
                 ty_map_add(&profile->known, hash_of(kept), kept)
             ? kept
             : NULL;
}

static ty_tally *find_tally(ty_profile *profile, const ty_origin *origin, const char *name,
                            ty_activity activity) {
  ty_tally wanted = {{0}, origin->layer, name, activity, origin->backward};
  const ty_frame *at = origin->stack;
  if (at) wanted.location = (ty_frame){.file = at->file, .source = at->source, .line = at->line};
  ty_tally *found = ty_map_find(&profile->known, hash_of(&wanted), same_tally, &wanted);
  if (!found && profile->tallies.count >= MOST_TALLIES) {
    wanted = (ty_tally){{.file = "(other lines)"}, NULL, "other", activity, origin->backward};
    found = ty_map_find(&profile->known, hash_of(&wanted), same_tally, &wanted);
  }
  if (!found) found = add_tally(profile, wanted);
  profile->failed |= !found;
  return found;
}

ty_origin ty_profile_keep(ty_profile *profile, const ty_origin *origin) {
  const ty_tally *kept = find_tally(profile, origin, NULL, TY_IN_PROFILER);
  return kept ? (ty_origin){&kept->location, kept->layer} : (ty_origin){0};
}

static bool is_measuring(const ty_profile *profile) { return profile->context && !profile->failed; }

static ty_interval *innermost(const ty_profile *profile) {
  return profile->spans.count ? &profile->spans.items[profile->spans.count - 1] : NULL;
}

static void spend(ty_profile *profile, ty_activity activity, int64_t nanoseconds) {
  profile->spent[activity] += nanoseconds;
  if (profile->spans.count) innermost(profile)->inner += nanoseconds;
}

void ty_profile_discount(ty_profile *profile, int64_t start) {
  spend(profile, TY_IN_PROFILER, ty_profile_now(profile) - start);
}

static void enter_at(ty_profile *profile, int64_t start, const ty_origin *caller) {
  ty_interval span = {start, .caller = caller};
  if (profile->events.count == profile->most_events) profile->dropped_events++;
  else if (TY_VEC_PUSH(&profile->events, (ty_event){0})) span.event = profile->events.count;
  else profile->failed = true;
  profile->failed |= !TY_VEC_PUSH(&profile->spans, span);
}

static void enter(ty_profile *profile, const ty_origin *caller) {
  if (!is_measuring(profile)) return;
  enter_at(profile, 0, caller);
  if (!profile->failed) innermost(profile)->start = ty_profile_now(profile);
}

// The time of a span that failed is charged to the span around it.
static void abandon_to(ty_profile *profile, size_t depth) {
  while (profile->spans.count > depth) {
    int64_t inner = TY_VEC_POP(&profile->spans).inner;
    if (profile->spans.count) innermost(profile)->inner += inner;
  }
}

// Ends the innermost span at `end`. Its self time is divided among its ops by weight, or equally if
// they have none.
static void leave(ty_profile *profile, int64_t end, ty_activity activity, const op_work *works,
                  int count) {
  ty_interval span = TY_VEC_POP(&profile->spans);
  int64_t own = end - span.start - span.inner;
  ty_event event = {.start = span.start, .duration = end - span.start, .members = count};
  double total = 0, heaviest = -1;
  for (int i = 0; i < count; i++) total += works[i].weight;
  for (const op_work *work = works; work < works + count; work++) {
    ty_tally *tally = find_tally(profile, work->origin, work->name, activity);
    if (!tally) return;
    tally->calls++;
    tally->falls_back |= work->falls_back;
    tally->nanoseconds += (double)own * (total > 0 ? work->weight / total : 1.0 / count);
    tally->flops += work->flops;
    event.flops += work->flops;
    tally->bytes += work->bytes;
    event.bytes += work->bytes;
    if (work->weight > heaviest) {
      heaviest = work->weight;
      event.tally = tally;
    }
  }
  event.live = ty_heap_measure(profile->context->runtime.heap).live;
  profile->peak = TY_MAX(profile->peak, event.live);
  if (span.event) profile->events.items[span.event - 1] = event;
  if (profile->spans.count) innermost(profile)->inner += span.inner;
  spend(profile, activity, own);
  ty_profile_discount(profile, end);
}

// The results of a custom op were made by the ops inside it, which have counted them.
static void leave_op(ty_profile *profile, int64_t end, ty_activity activity, op_work work) {
  if (innermost(profile)->inner) work.bytes = 0;
  leave(profile, end, activity, &work, 1);
}

static ty_profile *profile_of(ty_observer *observer) {
  return (ty_profile *)((char *)observer - offsetof(ty_profile, observer));
}

static ty_status evaluate(ty_observer *observer, const ty_op_def *def, ty_call *call,
                          const ty_origin *origin) {
  ty_profile *profile = profile_of(observer);
  size_t depth = profile->spans.count;
  enter(profile, NULL);
  ty_status status = ty_evaluate(def, call);
  ty_devices_wait(call->runtime->devices);
  int64_t end = ty_profile_now(profile);
  if (!status && is_measuring(profile)) {
    op_work work = work_of(def, call, origin, false);
    work.falls_back = call->n_in && ty_falls_back(def, call->in[0]->type.dtype,
                                                  ty_meeting_place(call->in, call->n_in));
    leave_op(profile, end, TY_IN_EAGER_OP, work);
  }
  abandon_to(profile, depth);
  return status;
}

static void before_step(ty_watcher *watcher, const ty_step *step) {
  enter((ty_profile *)watcher, NULL);
}

static void leave_group(ty_profile *profile, int64_t end, const ty_step *step) {
  _Alignas(16) char storage[8192];
  ty_arena scratch = ty_arena_over(storage, sizeof storage);
  op_work *works;
  int count = work_of_members(step->op, &step->call, &scratch, &works);
  if (count) leave(profile, end, TY_IN_COMPILED_OP, works, count);
  else profile->failed = true;
  ty_arena_free(&scratch);
}

static ty_status after_step(ty_watcher *watcher, const ty_step *step) {
  ty_profile *profile = (ty_profile *)watcher;
  if (!is_measuring(profile)) return TY_OK;
  const ty_op *op = step->op;
  if (op->block->program->uses_device) ty_devices_wait(step->call.runtime->devices);
  int64_t end = ty_profile_now(profile);
  op_work work = {op->def->name, &op->origin, .weight = 1};
  if (step->is_copy) {
    work.name = "copy";
    work.bytes = (double)ty_bytes(&step->call.out[0]->type);
  } else if (!op->n_blocks || ty_is_engine(op)) {
    work = work_of(op->def, &step->call, &op->origin, step->kernel != NULL);
  } else if (!ty_is_control(op)) {
    leave_group(profile, end, step);
    return TY_OK;
  }
  work.falls_back = op->falls_back;
  leave_op(profile, end, TY_IN_COMPILED_OP, work);
  return TY_OK;
}

// Only now is it known whether the time so far went to compiling.
static ty_status begin_steps(ty_watcher *watcher, ty_binding *binding) {
  ty_profile *profile = (ty_profile *)watcher;
  if (!is_measuring(profile) || binding->has_run) return TY_OK;
  int64_t end = ty_profile_now(profile);
  ty_interval run = *innermost(profile);
  innermost(profile)->inner = 0;
  enter_at(profile, run.start, NULL);
  if (profile->failed) return TY_OK;
  innermost(profile)->inner = run.inner;
  leave(profile, end, TY_IN_COMPILER, &(op_work){"compile", run.caller}, 1);
  return TY_OK;
}

ty_status ty_profile_run(ty_profile *profile, const ty_origin *caller, ty_runner *runner,
                         const ty_request *request, ty_tensor *results) {
  ty_request watched = *request;
  if (!watched.watcher) watched.watcher = &profile->watcher;
  size_t depth = profile->spans.count;
  enter(profile, caller);
  ty_status status = ty_run(runner, profile->context, &watched, results);
  abandon_to(profile, depth + 1);
  if (is_measuring(profile))
    leave(profile, ty_profile_now(profile), TY_IN_EXECUTOR, &(op_work){"run", caller}, 1);
  return status;
}

ty_profile *ty_profile_of(const ty_context *context) {
  return context->observer ? profile_of(context->observer) : NULL;
}

void ty_profile_open(ty_profile *profile, ty_context *context, size_t most_events) {
  ty_heap_usage usage = ty_heap_measure(context->runtime.heap);
  *profile = (ty_profile){.watcher = {begin_steps, before_step, after_step},
                          .observer = {evaluate},
                          .context = context,
                          .outer = ty_profile_of(context),
                          .peak = usage.live,
                          .earlier_peak = usage.peak,
                          .most_events = most_events};
  profile->epoch = ty_profile_now(profile);
  context->observer = &profile->observer;
}

void ty_profile_stop(ty_profile *profile) {
  ty_context *context = profile->context;
  if (!context) return;
  profile->context = NULL;
  profile->elapsed = ty_profile_now(profile);
  // The heap's own record also has what kernels held in mid-call, but it cannot be reset.
  size_t peak = context->runtime.heap ? ty_heap_measure(context->runtime.heap).peak : 0;
  if (peak > profile->earlier_peak) profile->peak = peak;
  if (profile->outer) spend(profile->outer, TY_IN_PROFILER, profile->elapsed);
  if (context->observer == &profile->observer)
    context->observer = profile->outer ? &profile->outer->observer : NULL;
  for (ty_profile *inner = ty_profile_of(context); inner; inner = inner->outer)
    if (inner->outer == profile) inner->outer = profile->outer;
}

void ty_profile_free(ty_profile *profile) {
  ty_profile_stop(profile);
  TY_VEC_FREE(&profile->spans);
  TY_VEC_FREE(&profile->tallies);
  TY_VEC_FREE(&profile->events);
  ty_map_free(&profile->known);
  ty_arena_free(&profile->arena);
}
