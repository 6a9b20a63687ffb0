// The tracer marks each new NaN with the number of its cause, in the bits of its payload.
// Arithmetic carries payloads along, and so does every copy; so a mark follows its element through
// products, masks, arrays and loops, and the NaN that reaches a result says where it began.
#include "src/exec/nan.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/cpu/finite.h"
#include "kernels/cpu/walk.h"
#include "src/exec/steps.h"

// The payload of an f32 has 22 bits, and is the top of that of an f64.
enum { MARK_BITS = 18, SIGNATURE = 0xA, WIDE_SHIFT = 29, MOST_CAUSES = (1 << MARK_BITS) - 1 };
enum { UNMARKED = 0 }; // marks count from 1

static bool is_nan_at(ty_dtype dtype, const void *element) {
  return ty_is_float(dtype) && isnan(ty_load_double(dtype, element));
}

static uint32_t mark_at(const ty_nan_tracer *t, ty_dtype dtype, const void *element) {
  if (ty_is_half(dtype)) return t->lost_mark;
  uint64_t bits = 0;
  memcpy(&bits, element, ty_dtype_size(dtype));
  uint32_t payload = (uint32_t)(dtype == TY_F64 ? bits >> WIDE_SHIFT : bits) & 0x3FFFFF;
  uint32_t mark = payload & MOST_CAUSES;
  return payload >> MARK_BITS == SIGNATURE && mark <= t->causes.count ? mark : UNMARKED;
}

static void set_mark(ty_nan_tracer *t, ty_dtype dtype, void *element, uint32_t mark) {
  uint64_t payload = (uint64_t)SIGNATURE << MARK_BITS | mark;
  uint64_t bits =
      dtype == TY_F64 ? 0x7FF8000000000000 | payload << WIDE_SHIFT : 0x7FC00000 | payload;
  if (ty_is_half(dtype)) t->lost_mark = mark;
  else memcpy(element, &bits, ty_dtype_size(dtype));
}

// Neighbouring elements mostly share a cause. Past the limit, or without memory, so do the rest.
static uint32_t mark_for(ty_nan_tracer *t, ty_nan_cause cause) {
  for (size_t i = t->causes.count; i && i + 4 > t->causes.count; i--) {
    const ty_nan_cause *known = &t->causes.items[i - 1];
    if (known->op == cause.op && known->infinity == cause.infinity &&
        known->iteration == cause.iteration)
      return (uint32_t)i;
  }
  if (t->causes.count < MOST_CAUSES) (void)TY_VEC_PUSH(&t->causes, cause);
  return (uint32_t)t->causes.count;
}

static uint32_t mark_of_source(ty_nan_tracer *t, ty_tensor *x) {
  return mark_for(t, (ty_nan_cause){ty_slot_of(x)->root->op, .is_source = true});
}

static const ty_op *maker_of_infinity(const ty_nan_tracer *t, ty_tensor *x) {
  const ty_slot *root = ty_slot_of(x)->root;
  const ty_op *maker = ty_map_get(&t->infinities, ty_key(root->tensor.data));
  return maker && root->storage != TY_KNOWN ? maker : root->op;
}

static const void *element_of(const ty_tensor *x, int64_t number) {
  return x->type.layout ? (const char *)x->data + number * ty_dtype_size(x->type.dtype)
                        : ty_tensor_element(x, number);
}

static int64_t count_of(const ty_tensor *x) {
  return ty_bytes(&x->type) / ty_dtype_size(x->type.dtype);
}

// Finds the first NaN, or the first that has no mark. False if there is none.
static bool find_nan(const ty_nan_tracer *t, const ty_tensor *x, bool unmarked, uint32_t *mark) {
  for (int64_t i = 0; x->type.kind != TY_DENSE && i < x->length; i++)
    if (find_nan(t, ty_tensor_part(x, i), unmarked, mark)) return true;
  if (x->type.kind != TY_DENSE || !ty_has_nan(t->runtime, x)) return false;
  for (int64_t i = 0; i < count_of(x); i++)
    if (is_nan_at(x->type.dtype, element_of(x, i)) &&
        ((*mark = mark_at(t, x->type.dtype, element_of(x, i))) == UNMARKED || !unmarked))
      return true;
  return false;
}

// For a NaN that came out of a kernel without a mark, judging by whole operands.
static uint32_t trace_whole(ty_nan_tracer *t, const ty_step *step) {
  const ty_call *call = &step->call;
  ty_nan_cause own = {step->op, .iteration = t->watcher.iteration};
  uint32_t mark;
  for (int i = 0; i < call->n_in; i++)
    if (find_nan(t, call->in[i], true, &mark)) return mark_of_source(t, call->in[i]);
  for (int i = 0; i < call->n_in && !own.infinity; i++)
    if (ty_has_infinity(t->runtime, call->in[i])) own.infinity = maker_of_infinity(t, call->in[i]);
  for (int i = 0; i < call->n_in && !own.infinity; i++)
    if (find_nan(t, call->in[i], false, &mark)) return mark;
  return mark_for(t, own);
}

// The same for one element of an element-wise op, judging by the elements that it came from.
static uint32_t trace_element(ty_nan_tracer *t, const ty_step *step, int64_t number) {
  const ty_call *call = &step->call;
  ty_nan_cause own = {step->op, .iteration = t->watcher.iteration, .n_operands = call->n_in};
  bool chooses = ty_op_is(step->op, "where");
  for (int i = 0; i < call->n_in; i++) {
    ty_walk walk = ty_walk_over(call->in[i], &call->out[0]->type);
    const char *element = (const char *)call->in[i]->data + ty_walk_offset(&walk, number);
    own.operands[i] = ty_load_double(call->in[i]->type.dtype, element);
    if (chooses && i != (own.operands[0] ? 1 : 2)) continue;
    if (isinf(own.operands[i])) own.infinity = maker_of_infinity(t, call->in[i]);
    if (!isnan(own.operands[i])) continue;
    uint32_t mark = mark_at(t, call->in[i]->type.dtype, element);
    return mark != UNMARKED ? mark : mark_of_source(t, call->in[i]);
  }
  return mark_for(t, own);
}

static void mark_new_nans(ty_nan_tracer *t, const ty_step *step, const ty_tensor *out) {
  bool by_element = step->op->def->traits & TY_ELEMENTWISE && !out->type.layout;
  ty_dtype dtype = out->type.dtype;
  uint32_t shared = UNMARKED;
  for (int64_t i = 0; i < count_of(out); i++) {
    void *element = (void *)element_of(out, i);
    if (!is_nan_at(dtype, element) || (!ty_is_half(dtype) && mark_at(t, dtype, element))) continue;
    if (!by_element && shared == UNMARKED) shared = trace_whole(t, step);
    set_mark(t, dtype, element, by_element ? trace_element(t, step, i) : shared);
  }
}

static ty_status note_infinity(ty_nan_tracer *t, const ty_step *step, const ty_tensor *out) {
  const ty_op *maker = step->op;
  for (int i = step->call.n_in - 1; i >= 0; i--)
    if (ty_has_infinity(t->runtime, step->call.in[i]))
      maker = maker_of_infinity(t, step->call.in[i]);
  return ty_map_set(&t->infinities, ty_key(out->data), (void *)maker) ? TY_OK : ty_out_of_memory();
}

// Only memory that the step has just filled is written: a view or a part belongs to someone else.
static bool is_fresh(const ty_step *step, const ty_tensor *out) {
  if (out->type.kind != TY_DENSE || step->blocks) return false;
  return step->kernel || (out->buffer && out->buffer->references == 1 && !step->op->def->view);
}

static ty_status after_step(ty_watcher *watcher, const ty_step *step) {
  ty_nan_tracer *t = (ty_nan_tracer *)watcher;
  for (int i = 0; i < step->call.n_out; i++) {
    const ty_tensor *out = step->call.out[i];
    if (!is_fresh(step, out)) continue;
    if (ty_has_nan(t->runtime, out)) mark_new_nans(t, step, out);
    if (ty_has_infinity(t->runtime, out)) TY_TRY(note_infinity(t, step, out));
  }
  return TY_OK;
}

static ty_status mark_source(ty_nan_tracer *t, ty_slot *slot) {
  ty_tensor copy = {slot->tensor.type};
  if (copy.type.kind != TY_DENSE) return TY_OK;
  if (ty_has_nan(t->runtime, &slot->tensor)) {
    if (!TY_VEC_RESERVE(&t->copies, t->copies.count + 1)) return ty_out_of_memory();
    TY_TRY(ty_tensor_allocate(t->runtime->heap, &copy));
    t->copies.items[t->copies.count++] = copy.buffer;
    ty_copy(t->runtime, &copy, &slot->tensor);
    ty_slot_place(slot, copy.data, copy.buffer);
    for (int64_t i = 0, mark = mark_of_source(t, &slot->tensor); i < count_of(&copy); i++)
      if (is_nan_at(copy.type.dtype, element_of(&copy, i)))
        set_mark(t, copy.type.dtype, (void *)element_of(&copy, i), (uint32_t)mark);
  }
  return ty_map_set(&t->infinities, ty_key(slot->tensor.data), (void *)slot->op)
             ? TY_OK
             : ty_out_of_memory();
}

static ty_status mark_sources(ty_watcher *watcher, ty_binding *binding) {
  ty_nan_tracer *t = (ty_nan_tracer *)watcher;
  t->runtime = &binding->runtime;
  for (size_t i = 0; i < binding->inputs.count; i++)
    TY_TRY(mark_source(t, binding->inputs.items[i]));
  for (size_t i = 0; i < binding->variables.count; i++)
    TY_TRY(mark_source(t, binding->variables.items[i]));
  return TY_OK;
}

void ty_nan_tracer_open(ty_nan_tracer *t) {
  *t = (ty_nan_tracer){.watcher = {.begin = mark_sources, .after = after_step}};
}

void ty_nan_tracer_close(ty_nan_tracer *t) {
  while (t->copies.count) ty_buffer_release(TY_VEC_POP(&t->copies));
  TY_VEC_FREE(&t->copies);
  TY_VEC_FREE(&t->causes);
  ty_map_free(&t->infinities);
}

static void write_destination(ty_text *out, const ty_op *ending, int index) {
  const ty_variable *variable = ending->next ? ending->attrs[0].pointer : NULL;
  const char *name = variable ? variable->name : ending->in[index]->name;
  if (name) ty_text_printf(out, "the %s '%s'", variable ? "variable" : "result", name);
  else if (variable) ty_text_add(out, "a variable");
  else if (ending->n_in == 1) ty_text_add(out, "the result");
  else ty_text_printf(out, "result %d", index + 1);
}

static void write_cause(ty_text *out, const ty_nan_cause *cause) {
  bool is_held = cause->is_source && !cause->op->n_in && !cause->op->n_blocks;
  ty_text_add(out, !is_held                       ? "it made a NaN"
                   : ty_op_is(cause->op, "input") ? "the feed holds a NaN"
                                                  : "it holds a NaN");
  for (int i = 0; i < cause->n_operands; i++)
    ty_text_printf(out, "%s%s", i ? " and " : " from ", ty_show_number(cause->operands[i], 7).text);
  if (cause->infinity && !cause->n_operands) ty_text_add(out, " from an infinity");
}

static ty_status name_infinity(ty_status error, const ty_op *maker) {
  const ty_origin *origin = &maker->origin;
  ty_hint(error, "the infinity comes from %s%s, IR op #%" PRId64,
          origin->backward ? "the gradient of " : "",
          origin->call ? origin->call : maker->def->name, origin->op_id);
  return ty_add_note(error, "inf from", origin->stack);
}

static ty_status report(const ty_nan_cause *cause, bool is_traced, const ty_op *ending, int index) {
  ty_text text = {0};
  if (is_traced) write_cause(&text, cause);
  else ty_text_add(&text, "it, or an op before it, made a NaN");
  ty_text_add(&text, ", which reached ");
  write_destination(&text, ending, index);
  ty_status error = ty_fail(TY_NOT_A_NUMBER, "%s", ty_text_string(&text));
  ty_text_free(&text);
  if (ty_error_is_open(error)) error->iteration = cause->iteration;
  if (cause->infinity) name_infinity(error, cause->infinity);
  return cause->op->n_in ? ty_report(error, cause->op, cause->op)
                         : ty_error_place(error, cause->op);
}

static ty_status check_ending(const ty_binding *binding, const ty_execution *run, ty_nan_tracer *t,
                              const ty_op *ending) {
  for (int i = 0; i < ending->n_in; i++) {
    ty_slot *slot = ty_slot_for(binding, ending->in[i]);
    if (!ty_has_nan(run->runtime, &slot->tensor)) continue;
    uint32_t mark = UNMARKED;
    *run->found_nan = true;
    if (t) t->has_explained = find_nan(t, &slot->tensor, false, &mark);
    ty_nan_cause cause = {slot->root->op, .is_source = true};
    return report(mark ? &t->causes.items[mark - 1] : &cause, t, ending, i);
  }
  return TY_OK;
}

ty_status ty_check_for_nan(const ty_binding *binding, const ty_execution *run) {
  bool is_traced = run->watcher && run->watcher->after == after_step;
  ty_nan_tracer *t = is_traced ? (ty_nan_tracer *)run->watcher : NULL;
  TY_TRY(check_ending(binding, run, t, binding->block->last));
  for (size_t i = 0; i < binding->stores.count; i++)
    TY_TRY(check_ending(binding, run, t, binding->stores.items[i]));
  return t ? ty_fail(TY_INTERNAL, "the NaN did not come back") : TY_OK;
}
