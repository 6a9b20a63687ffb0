// One run of a binding: filling its slots, running its steps, and committing.
#include "src/exec/execute.h"

#include "src/exec/nan.h"
#include "src/exec/steps.h"
#include "src/runtime/paging.h"
#include "src/tensor/tensor.h"

static ty_status blame_largest(const ty_binding *binding, ty_place place, ty_status status) {
  const ty_slot *largest = NULL;
  for (size_t i = 0; i < binding->planned.count; i++) {
    const ty_type *type = &binding->planned.items[i]->tensor.type;
    if (type->place == place && (!largest || ty_bytes(type) > ty_bytes(&largest->tensor.type)))
      largest = binding->planned.items[i];
  }
  return largest ? ty_report(ty_prefix(status, "%s: ", TY_SHOW(&largest->tensor.type)), largest->op,
                             largest->op)
                 : status;
}

static ty_status attach_arena(ty_binding *binding, ty_place place, ty_buffer **arena) {
  size_t bytes = binding->arena_bytes[place];
  if (!*arena || (*arena)->capacity < bytes) {
    ty_buffer_release(*arena);
    ty_status status = ty_buffer_new(ty_heap_at(binding->runtime.heap, place), bytes, arena);
    if (status) return blame_largest(binding, place, status);
  }
  if (binding->arena_base[place] == (*arena)->data) return TY_OK;
  binding->arena_base[place] = (*arena)->data;
  for (size_t i = 0; i < binding->planned.count; i++) {
    ty_slot *slot = binding->planned.items[i];
    if (slot->storage == TY_PLANNED && slot->tensor.type.place == place)
      ty_slot_set_memory(slot, (char *)(*arena)->data + slot->offset, NULL);
  }
  return TY_OK;
}

static const char *name_of(const ty_op *op) {
  const ty_variable *own = ty_op_variable(op);
  return op->n_out && op->out[0]->name ? op->out[0]->name : own->name ? own->name : "a variable";
}

static ty_status check_variable(const ty_execution *run, const ty_op *op, const ty_value *value) {
  const ty_variable *own = ty_op_variable(op), *variable = ty_variable_of(run, op);
  const ty_type *now = &variable->value.type, *built = ty_type_of(value);
  ty_status error = TY_OK;
  if (variable != own && (now->dtype != built->dtype || !ty_same_shape(now, &own->value.type)))
    error = TY_INVALID("the scope holds %s for '%s', which must be %s", TY_SHOW(now), name_of(op),
                       TY_SHOW(&own->value.type));
  else if (now->dtype != built->dtype)
    error = ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                            "the variable has become %s since the program was built for %s",
                            TY_SHOW(now), ty_dtype_name(built->dtype)),
                    "build the program again after m:to");
  else if (variable->is_unset && op->n_out)
    error = ty_hint(ty_fail(TY_NOT_FOUND, "it has no value, since the program was read from text"),
                    "pass ty.parse the option { variables = ... }");
  return error ? ty_error_locate(error, op) : TY_OK;
}

// A variable that is only read stays in its place, and its copy is kept until it changes. One that
// is written moves at the commit.
static ty_status attach_copy(ty_binding *binding, ty_slot *slot, const ty_tensor *value) {
  ty_tensor copy;
  TY_TRY(ty_error_locate((slot->is_lasting ? ty_move_lasting : ty_move)(
                             &binding->runtime, value, slot->tensor.type.place, &copy),
                         slot->op));
  ty_slot_set_memory(slot, copy.data, copy.buffer);
  slot->held = copy.buffer;
  binding->holds_variables = true;
  return TY_OK;
}

// A scope may give two names one variable, so each slot must count as a holder of its buffer before
// any is overwritten.
static void hold_variables(ty_binding *binding) {
  for (size_t i = 0; i < binding->variables.count; i++) {
    ty_slot *slot = binding->variables.items[i];
    if (!slot->held) slot->held = ty_buffer_retain(slot->tensor.buffer);
  }
  binding->holds_variables = true;
}

static void close_all(const ty_slots *slots) {
  for (size_t i = 0; i < slots->count; i++) ty_slot_close(slots->items[i]);
}

static ty_status attach_variables(ty_binding *binding, const ty_execution *run) {
  for (size_t i = 0; i < binding->variables.count; i++) {
    ty_slot *slot = binding->variables.items[i];
    const ty_variable *variable = ty_variable_of(run, slot->op);
    TY_TRY(check_variable(run, slot->op, slot->op->out[0]));
    if (variable->value.type.place != slot->tensor.type.place)
      TY_TRY(attach_copy(binding, slot, &variable->value));
    else ty_slot_set_memory(slot, variable->value.data, variable->value.buffer);
    if (binding->has_kept && slot->is_lasting && slot->version != variable->version)
      ty_binding_drop_kept(binding);
    slot->version = variable->version;
  }
  for (size_t i = 0; i < binding->stores.count; i++) {
    const ty_op *store = binding->stores.items[i];
    TY_TRY(check_variable(run, store, store->in[0]));
  }
  if (binding->consumes_variables) hold_variables(binding);
  return TY_OK;
}

static void attach_inputs(const ty_binding *binding, ty_tensor *inputs, size_t n_given) {
  for (size_t i = 0; i < binding->inputs.count; i++) {
    ty_slot *slot = binding->inputs.items[i];
    if (inputs[i].type.kind == TY_DENSE && !slot->is_open)
      ty_slot_set_memory(slot, inputs[i].data, inputs[i].buffer);
    else slot->tensor = inputs[i];
  }
  for (size_t k = 0; k < binding->consumed_inputs.count; k++) {
    size_t i = binding->consumed_inputs.items[k];
    binding->inputs.items[i]->held = inputs[i].buffer;
    if (i < n_given) inputs[i].buffer = NULL;
    else ty_buffer_retain(inputs[i].buffer);
  }
}

static bool find_kept(const ty_step *step) {
  for (int i = 0; i < step->call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step->call.out[i]);
    ty_buffer *buffer = ty_cache_find(&slot->cached, 0);
    if (!buffer) return false;
    ty_slot_set_memory(slot, buffer->data, buffer);
  }
  return true;
}

// Recomputes the kept slots into new buffers, since an earlier run may have handed out the old
// ones.
static ty_status renew_kept(ty_binding *binding, const ty_execution *run, ty_step *step) {
  for (int i = 0; i < step->call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step->call.out[i]);
    ty_cache_clear(&slot->cached);
    ty_tensor_release(&slot->tensor);
    TY_TRY(ty_slot_allocate(binding, slot));
  }
  TY_TRY(run->watcher ? ty_run_watched(binding, run, step) : ty_run_step(binding, run, step));
  bool is_cached = true;
  for (int i = 0; i < step->call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step->call.out[i]);
    is_cached &= ty_cache_offer(&slot->cached, 0, slot->tensor.buffer);
  }
  for (int i = 0; i < step->call.n_in && is_cached; i++) {
    ty_page_out(run->runtime, step->call.in[i]);
    ty_note_conversion(step->call.in[i], step->call.out[0]);
  }
  binding->has_kept = true;
  return TY_OK;
}

// A buffer is free to overwrite if only its variable and one slot hold it.
static void claim_variables(ty_binding *binding, const ty_execution *run) {
  if (!binding->consumes_variables) hold_variables(binding);
  for (size_t i = 0; i < binding->owned.count; i++) {
    ty_slot *slot = binding->owned.items[i];
    if (!slot->overwrites || slot->first < binding->first_sure) continue;
    const ty_tensor *old = &slot->overwrites->tensor;
    const ty_buffer *own = ty_variable_of(run, slot->overwrites->op)->value.buffer;
    if (old->buffer != own || own->references != 2 || own->history.lenient || own->finalize)
      continue;
    ty_buffer_will_change(old->buffer);
    ty_slot_set_memory(slot, old->data, ty_buffer_retain(old->buffer));
  }
}

// Allocates for all the steps that cannot fail before the first of them runs, so that nothing can
// fail once a variable has been overwritten.
static ty_status allocate_final_results(ty_binding *binding, const ty_execution *run) {
  bool may_compile = binding->uses_device && !binding->has_succeeded;
  if (!run->checks_nan && !may_compile && !ty_commit_copies(binding, run))
    claim_variables(binding, run);
  for (size_t i = 0; i < binding->owned.count; i++) {
    ty_slot *slot = binding->owned.items[i];
    if (slot->first >= binding->first_sure && !slot->tensor.buffer)
      TY_TRY(ty_slot_allocate(binding, slot));
  }
  return TY_OK;
}

// A fault on a device is noticed only now, but it happened before whatever stopped the steps.
static ty_status run_stretch(ty_binding *binding, const ty_execution *run, size_t begin,
                             size_t end) {
  if (!binding->uses_device || binding->block->owner) return ty_run_steps(binding, run, begin, end);
  ty_devices *devices = run->runtime->devices;
  ty_culprit outer = devices->culprit;
  devices->culprit = (ty_culprit){0};
  ty_devices_begin_run(devices);
  ty_status status = ty_run_steps(binding, run, begin, end);
  ty_status fault = ty_devices_end_run(devices);
  devices->culprit = outer;
  if (fault) ty_error_free(status);
  return fault ? fault : status;
}

static ty_status compute(ty_binding *binding, const ty_execution *run) {
  bool is_outermost = !binding->block->owner;
  if (run->watcher && run->watcher->begin && is_outermost)
    TY_TRY(run->watcher->begin(run->watcher, binding));
  binding->has_run = true;
  for (size_t i = 0; i < binding->keeping.count; i++) {
    ty_step *step = &binding->keeping.items[i];
    if (!find_kept(step)) TY_TRY(renew_kept(binding, run, step));
  }
  TY_TRY(run_stretch(binding, run, 0, binding->first_sure));
  if (binding->first_sure < binding->steps.count) {
    TY_TRY(allocate_final_results(binding, run));
    TY_TRY(run_stretch(binding, run, binding->first_sure, binding->steps.count));
  }
  return run->checks_nan && is_outermost ? ty_check_for_nan(binding, run) : TY_OK;
}

ty_status ty_execute(ty_bindings *bindings, const ty_execution *run, const ty_block *block,
                     ty_tensor *inputs, size_t n_given, ty_tensor *results) {
  TY_TRY(ty_bindings_find(bindings, run->runtime, block, inputs));
  ty_binding *binding = bindings->recent[0];
  ty_status status = attach_variables(binding, run);
  for (int place = 0; place < TY_PLACE_COUNT && !status; place++)
    if (binding->arena_bytes[place])
      status = attach_arena(binding, place, &bindings->arenas[place]);
  attach_inputs(binding, inputs, n_given);
  if (!status) status = compute(binding, run);
  if (!status) status = ty_commit(binding, run, results);
  if (status) ty_end_holds(binding, run, true);
  else binding->has_succeeded = true;
  if (binding->holds_variables) close_all(&binding->variables);
  binding->holds_variables = false;
  for (size_t k = 0; k < binding->consumed_inputs.count; k++)
    ty_slot_close(binding->inputs.items[binding->consumed_inputs.items[k]]);
  close_all(&binding->owned);
  close_all(&binding->late);
  close_all(&binding->kept);
  return status;
}

// The end of a run: handing out the results, and writing the variables.

static const ty_tensor *operand(const ty_binding *binding, const ty_op *op, int index) {
  return &ty_slot_for(binding, op->in[index])->tensor;
}

static bool needs_copy(const ty_binding *binding, const ty_value *value) {
  const ty_slot *slot = ty_slot_for(binding, value);
  return ty_tensor_is_lent(&slot->root->tensor) || !ty_tensor_is_contiguous(&slot->tensor);
}

bool ty_commit_copies(const ty_binding *binding, const ty_execution *run) {
  bool copies = false;
  for (int i = 0; run->wants_own_results && i < binding->n_results; i++) {
    const ty_value *result = binding->block->last->in[i];
    copies |= needs_copy(binding, result) || ty_type_of(result)->place;
  }
  for (size_t i = 0; run->wants_own_results && i < binding->stores.count; i++)
    copies |= needs_copy(binding, binding->stores.items[i]->in[0]);
  return copies;
}

static ty_status make_own(const ty_binding *binding, ty_tensor *result) {
  ty_tensor shared = *result, window = ty_tensor_to_keep(result);
  ty_status status = ty_move(&binding->runtime, &window, TY_CPU, result);
  ty_tensor_release(&shared);
  return status;
}

// A result takes over the reference that its slot is about to release, unless a store or an earlier
// result needs it. This saves two changes of the count, which are measurable in a loop's body.
static void hand_out(const ty_binding *binding, ty_tensor *results) {
  const ty_op *yield = binding->block->last;
  for (int i = 0; i < binding->n_results; i++) results[i] = *operand(binding, yield, i);
  for (int i = 0; i < binding->n_results; i++) {
    ty_slot *root = ty_slot_for(binding, yield->in[i])->root;
    bool ends = root->storage == TY_OWNED || root->storage == TY_LATE;
    if (ends && root->tensor.buffer && !binding->stores.count) root->tensor.buffer = NULL;
    else ty_buffer_retain(results[i].buffer);
  }
}

void ty_end_holds(const ty_binding *binding, const ty_execution *run, bool has_failed) {
  for (size_t i = 0; i < binding->variables.count && binding->consumes_variables; i++) {
    ty_slot *slot = binding->variables.items[i];
    if (!slot->hold.is_lenient) continue;
    const ty_tensor *value = &ty_variable_of(run, slot->op)->value;
    if (has_failed) ty_hold_roll_back(&slot->hold, run->runtime, value);
    ty_hold_end(&slot->hold, value);
  }
}

// Everything that the writes and the results need is held before any variable changes, since one
// may be the old value of another.
ty_status ty_commit(ty_binding *binding, const ty_execution *run, ty_tensor *results) {
  ty_status status = TY_OK;
  hand_out(binding, results);
  bool must_own = run->wants_own_results && !binding->block->owner;
  for (int i = 0; must_own && i < binding->n_results && !status; i++)
    status = make_own(binding, &results[i]);
  for (size_t i = 0; i < binding->stores.count && !status; i++) {
    const ty_op *store = binding->stores.items[i];
    ty_tensor value = ty_tensor_to_keep(operand(binding, store, 0));
    status = ty_report(ty_make_contiguous(&binding->runtime, &value, &binding->new_values[i]),
                       store, store);
  }
  if (!status) ty_end_holds(binding, run, false);
  for (size_t i = 0; i < binding->stores.count; i++) {
    ty_tensor *value = &binding->new_values[i];
    if (status) ty_buffer_release(value->buffer);
    else ty_variable_set(ty_variable_of(run, binding->stores.items[i]), *value);
    value->buffer = NULL;
  }
  for (int i = 0; i < binding->n_results && status; i++) ty_tensor_release(&results[i]);
  return status;
}
