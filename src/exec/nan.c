// The tracer marks each new NaN with the number of its cause, in the bits of its payload.
// Arithmetic and copies preserve payloads, so a mark follows its element through products, masks,
// arrays and loops, and the NaN that reaches a result says where it began.
#include "src/exec/nan.h"

#include <inttypes.h>
#include <math.h>

#include "src/exec/steps.h"
#include "src/runtime/finite.h"
#include "src/runtime/walk.h"

// The payload of an f32 has 22 bits, and is the top of that of an f64.
enum { MARK_BITS = 18, SIGNATURE = 0xA, WIDE_SHIFT = 29, MOST_CAUSES = (1 << MARK_BITS) - 1 };
// The payload of a bf16 has 6 bits. A narrowed signature must not look like an index into
// half_marks.
enum { HALF_QUIET = 0x40 };
_Static_assert(TY_HALF_MARKS <= SIGNATURE << 2, "the signature is taken for a position");
enum { UNMARKED = 0 }; // marks count from 1

static bool is_nan_at(ty_dtype dtype, const void *element) {
  return ty_is_float(dtype) && isnan(ty_load_double(dtype, element));
}

// Where the payload begins, so that it lies as in a bf16. Negative if the float has no room for
// one.
static int half_shift(ty_dtype dtype) {
  return ty_dtypes[dtype].precision - ty_dtypes[TY_BF16].precision;
}

// Index 0 is the payload of a new NaN. If the list is full, an entry for the same op is reused.
static uint32_t half_position(ty_nan_tracer *t, uint32_t mark) {
  uint32_t nearest = TY_HALF_MARKS - 1;
  for (uint32_t i = 1; i < TY_HALF_MARKS && mark != UNMARKED; i++) {
    if (t->half_marks[i] == UNMARKED) t->half_marks[i] = mark;
    if (t->half_marks[i] == mark) return i;
    if (t->causes.items[t->half_marks[i] - 1].op == t->causes.items[mark - 1].op) nearest = i;
  }
  return mark == UNMARKED ? 0 : nearest;
}

static uint32_t mark_at(const ty_nan_tracer *t, ty_dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, ty_dtype_size(dtype));
  if (ty_is_half(dtype)) {
    if (half_shift(dtype) < 0) return UNMARKED;
    uint32_t position = bits >> half_shift(dtype) & (HALF_QUIET - 1);
    return position < TY_HALF_MARKS ? t->half_marks[position] : UNMARKED;
  }
  uint32_t payload = (uint32_t)(dtype == TY_F64 ? bits >> WIDE_SHIFT : bits) & 0x3FFFFF;
  uint32_t mark = payload & MOST_CAUSES;
  return payload >> MARK_BITS == SIGNATURE && mark <= t->causes.count ? mark : UNMARKED;
}

static void set_mark(ty_nan_tracer *t, ty_dtype dtype, void *element, uint32_t mark) {
  uint64_t payload = (uint64_t)SIGNATURE << MARK_BITS | mark;
  uint64_t bits =
      dtype == TY_F64 ? 0x7FF8000000000000 | payload << WIDE_SHIFT : 0x7FC00000 | payload;
  if (ty_is_half(dtype)) {
    if (half_shift(dtype) < 0) return;
    uint64_t exponent = 0x7FFF & ~0U << (ty_dtypes[dtype].precision - 1);
    bits = exponent | (HALF_QUIET | half_position(t, mark)) << half_shift(dtype);
  }
  memcpy(element, &bits, ty_dtype_size(dtype));
}

// Neighbouring elements mostly have the same cause. Past the limit on causes, or without memory,
// the last cause is reused.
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
  for (int64_t i = 0; i < count_of(x); i++) {
    if (!is_nan_at(x->type.dtype, element_of(x, i))) continue;
    *mark = mark_at(t, x->type.dtype, element_of(x, i));
    if (*mark == UNMARKED || !unmarked) return true;
  }
  return false;
}

// Finds the cause of a NaN that a kernel gave without a mark, by looking at whole operands.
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

// Finds the cause for one element of an element-wise op, from the elements that it was computed
// from.
static uint32_t trace_element(ty_nan_tracer *t, const ty_step *step, int64_t number) {
  const ty_call *call = &step->call;
  ty_nan_cause own = {step->op, .iteration = t->watcher.iteration, .n_operands = call->n_in};
  bool chooses = ty_op_is(step->op, TY_OP_where);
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

// The maths of an element-wise op may mangle a payload, so its NaNs are all traced afresh.
static void mark_new_nans(ty_nan_tracer *t, const ty_step *step, const ty_tensor *out) {
  bool is_copy = step->kernel && step->kernel != step->op->kernel;
  bool by_element = step->op->def->traits & TY_ELEMENTWISE && !out->type.layout && !is_copy;
  ty_dtype dtype = out->type.dtype;
  uint32_t shared = UNMARKED;
  for (int64_t i = 0; i < count_of(out); i++) {
    void *element = (void *)element_of(out, i);
    if (!is_nan_at(dtype, element) || (!by_element && mark_at(t, dtype, element))) continue;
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

static bool is_hosted(const ty_op *op) {
  return op->kernel && op->kernel->flags & TY_KERNEL_HOSTED;
}

// Only memory that the step has just filled is marked, since a view or a part belongs to another
// value.
static bool is_fresh(const ty_step *step, const ty_tensor *out) {
  if (out->type.kind != TY_DENSE || step->blocks) return false;
  return step->kernel || (out->buffer && out->buffer->references == 1 && !step->op->def->view);
}

static ty_status make_private(const ty_nan_tracer *t, ty_slot *slot) {
  ty_tensor copy = {slot->tensor.type};
  TY_TRY(ty_tensor_allocate(t->runtime->heap, &copy));
  ty_copy(t->runtime, &copy, &slot->tensor);
  ty_tensor_release(&slot->tensor);
  slot->tensor = copy;
  ty_slot_set_memory(slot, copy.data, copy.buffer);
  return TY_OK;
}

// A script holds on to the result of its kernel, and a part of a batch may be the user's data.
static bool gives_foreign_data(const ty_step *step, const ty_tensor *out) {
  return out->type.kind == TY_DENSE && !step->kernel && !step->blocks && !step->op->def->view;
}

static ty_status after_step(ty_watcher *watcher, const ty_step *step) {
  ty_nan_tracer *t = (ty_nan_tracer *)watcher;
  for (int i = 0; i < step->call.n_out; i++) {
    ty_tensor *out = step->call.out[i];
    uint32_t mark;
    if (!is_fresh(step, out) && gives_foreign_data(step, out) &&
        (find_nan(t, out, true, &mark) ||
         (is_hosted(step->op) && ty_has_infinity(t->runtime, out))))
      TY_TRY(make_private(t, ty_slot_of(out)));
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
    ty_slot_set_memory(slot, copy.data, copy.buffer);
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

static void write_variable(ty_text *out, const ty_variable *variable) {
  if (variable->name) ty_text_printf(out, "the variable '%s'", variable->name);
  else ty_text_add(out, "a variable");
}

static void write_destination(ty_text *out, const ty_op *ending, int index) {
  const char *name = ending->in[index]->name;
  if (ending->next) write_variable(out, ty_op_variable(ending));
  else if (name) ty_text_printf(out, "the result '%s'", name);
  else if (ending->n_in == 1) ty_text_add(out, "the result");
  else ty_text_printf(out, "result %d", index + 1);
}

// Only constants go unmarked into a branch or a loop.
static void write_source(ty_text *out, const ty_op *op) {
  if (ty_op_is(op, TY_OP_variable)) write_variable(out, ty_op_variable(op));
  else if (ty_op_is(op, TY_OP_input)) ty_text_printf(out, "the feed for '%s'", op->out[0]->name);
  else ty_text_add(out, ty_op_is(op, TY_OP_read) ? "the batch" : "a constant");
  ty_text_add(out, " holds a NaN");
}

static void write_cause(ty_text *out, const ty_nan_cause *cause) {
  const ty_op *op = cause->op;
  if (cause->is_source && (!op->n_in || ty_is_control(op) || ty_op_is(op, TY_OP_read)))
    write_source(out, op);
  else if (op->def->traits & TY_COLLECTIVE) ty_text_add(out, "the ranks' values gave it a NaN");
  else ty_text_add(out, "it made a NaN");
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
                         : ty_error_locate(error, cause->op);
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
