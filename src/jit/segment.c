// Running a segment: finding its template, and feeding that.
#include "src/jit/segment.h"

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

// Gives the signature this call's numbers. False if that changed nothing.
static bool take_numbers(const ty_trace *trace, ty_signature *signature) {
  bool changed = false;
  for (size_t i = 0; i < signature->loose.count; i++) {
    ty_figure *figure = &signature->figures.items[signature->loose.items[i]];
    int64_t old = figure->bits;
    ty_store_double(figure->sort, &figure->bits, trace->numbers.items[figure->loose - 1]);
    changed |= figure->bits != old;
  }
  return changed;
}

// The template that served last time, if all is as it was then.
static ty_template *recall_template(const ty_trace *trace, ty_segment *segment) {
  if (!segment->is_current) return NULL;
  for (size_t i = 0; i < segment->sources.count; i++)
    if (!tensor_of(trace, segment->sources.items[i])) return NULL;
  for (size_t i = 0; i < trace->jit->templates.count; i++) {
    ty_template *t = trace->jit->templates.items[i];
    if (t->serial != segment->template_serial) continue;
    return !take_numbers(trace, &segment->signature) || ty_template_fits(t, &segment->signature)
               ? t
               : NULL;
  }
  return NULL;
}

// A segment that had to compute an earlier one's values again is cut anew next time, without them.
static ty_status prepare(ty_trace *trace, ty_segment *segment, const ty_break *request,
                         ty_template **template) {
  *template = recall_template(trace, segment);
  if (*template || (segment->is_current && segment->is_empty)) return TY_OK;
  ty_program *program;
  segment->is_current = false;
  segment->has_asked_earlier = false;
  TY_TRY(ty_cut_segment(trace, segment, request, &program));
  ty_status status = ty_signature_make(&segment->signature, program);
  if (!status && !segment->is_empty)
    status =
        ty_find_template(trace, &segment->signature, program, segment->sources.count, template);
  ty_program_release(program);
  if (*template && !status) segment->template_serial = (*template)->serial;
  segment->is_current = !status && !segment->has_asked_earlier;
  return status;
}

static void feed(const ty_trace *trace, ty_segment *segment, const ty_template *t, ty_feed *feeds) {
  for (size_t i = 0; i < t->sources.count; i++)
    *feeds++ = (ty_feed){t->sources.items[i],
                         ty_tensor_share(tensor_of(trace, segment->sources.items[i]))};
  for (size_t i = 0; i < t->parameters.count; i++, feeds++) {
    ty_figure *figure = &segment->signature.figures.items[t->parameters.items[i].figure];
    *feeds = (ty_feed){t->parameters.items[i].input, {.data = &figure->bits}};
    feeds->tensor.type = figure->sort == TY_SIZE_SORT
                             ? ty_dense_type(TY_U8, 2, (int64_t[]){figure->bits, 0})
                             : ty_scalar_type(figure->sort);
  }
}

// Made before the run, since nothing may fail once that has written variables. A result that is
// known already gets none.
static ty_tensor **reserve_results(ty_trace *trace, const ty_segment *segment) {
  ty_tensor **places = TY_NEW(&trace->arena, ty_tensor *, segment->results.count);
  for (size_t i = 0; places && i < segment->results.count; i++) {
    int32_t id = segment->results.items[i]->id;
    if (ty_trace_known(trace, id)) continue;
    places[i] = ty_trace_reserve(trace, id);
    if (!places[i]) return NULL;
  }
  return places;
}

// At the end of a call nothing else needs what the trace holds, so variables may be overwritten.
static ty_status run(ty_trace *trace, ty_segment *segment, ty_template *t, bool is_last) {
  size_t n_feeds = t->sources.count + t->parameters.count, n_results = segment->results.count;
  ty_feed *feeds = TY_NEW(&trace->arena, ty_feed, n_feeds);
  ty_tensor *results = TY_NEW(&trace->arena, ty_tensor, n_results);
  if (!feeds || !results) return ty_out_of_memory();
  feed(trace, segment, t, feeds);
  if (is_last) ty_trace_forget(trace, 0);
  ty_tensor **places = reserve_results(trace, segment);
  t->last_used = ++trace->jit->clock;
  bool has_journal = !is_last || segment->replays;
  trace->journal.at = segment->replays ? 0 : trace->journal.exchanges.count;
  if (has_journal) ty_journal_enter(&trace->journal);
  ty_status status =
      places ? trace->host->run(trace, &t->runner,
                                &(ty_request){feeds, n_feeds, .gives_feeds = true}, results)
             : ty_out_of_memory();
  if (has_journal) ty_journal_leave(&trace->journal);
  for (size_t i = 0; i < n_feeds; i++) ty_tensor_release(&feeds[i].tensor);
  TY_TRY(status);
  for (size_t i = 0; i < n_results && !status && trace->context->devices.is_used; i++)
    status = ty_settle_at(&trace->context->runtime, &results[i],
                          ty_type_of(segment->results.items[i])->place);
  for (size_t i = 0; i < n_results; i++)
    if (status || !places[i]) ty_tensor_release(&results[i]);
    else *places[i] = results[i];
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
