#include "src/exec/execute.h"

#include "src/exec/nan.h"
#include "src/exec/steps.h"

static const ty_slot *largest_planned(const ty_binding *binding) {
  const ty_slot *largest = binding->planned.items[0];
  for (size_t i = 1; i < binding->planned.count; i++)
    if (ty_bytes(&binding->planned.items[i]->tensor.type) > ty_bytes(&largest->tensor.type))
      largest = binding->planned.items[i];
  return largest;
}

static ty_status place_arena(ty_binding *binding, ty_buffer **arena) {
  if (!binding->arena_bytes) return TY_OK;
  if (!*arena || (*arena)->capacity < binding->arena_bytes) {
    ty_buffer_release(*arena);
    ty_status status = ty_buffer_new(binding->runtime.heap, binding->arena_bytes, arena);
    const ty_slot *largest = status ? largest_planned(binding) : NULL;
    if (status)
      return ty_report(ty_prefix(status, "%s: ", TY_SHOW(&largest->tensor.type)), largest->op,
                       largest->op);
  }
  if (binding->arena_base == (*arena)->data) return TY_OK;
  binding->arena_base = (*arena)->data;
  for (size_t i = 0; i < binding->planned.count; i++) {
    ty_slot *slot = binding->planned.items[i];
    if (slot->storage == TY_PLANNED)
      ty_slot_place(slot, (char *)binding->arena_base + slot->offset, NULL);
  }
  return TY_OK;
}

static const char *name_of(const ty_op *op) {
  const ty_variable *own = op->attrs[0].pointer;
  return op->n_out && op->out[0]->name ? op->out[0]->name : own->name ? own->name : "a variable";
}

static ty_status check_variable(const ty_execution *run, const ty_op *op, const ty_value *value) {
  const ty_variable *own = op->attrs[0].pointer, *variable = ty_variable_of(run, op);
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
  return error ? ty_error_place(error, op) : TY_OK;
}

static ty_status place_variables(ty_binding *binding, const ty_execution *run) {
  for (size_t i = 0; i < binding->variables.count; i++) {
    ty_slot *slot = binding->variables.items[i];
    const ty_variable *variable = ty_variable_of(run, slot->op);
    TY_TRY(check_variable(run, slot->op, slot->op->out[0]));
    ty_slot_place(slot, variable->value.data, variable->value.buffer);
    if (slot->is_lasting && slot->version != variable->version) binding->has_kept = false;
    slot->version = variable->version;
  }
  for (size_t i = 0; i < binding->stores.count; i++) {
    const ty_op *store = binding->stores.items[i];
    TY_TRY(check_variable(run, store, store->in[store->n_in - 1]));
  }
  return TY_OK;
}

static void place_inputs(const ty_binding *binding, const ty_tensor *inputs) {
  for (size_t i = 0; i < binding->inputs.count; i++)
    if (inputs[i].type.kind == TY_DENSE)
      ty_slot_place(binding->inputs.items[i], inputs[i].data, inputs[i].buffer);
    else binding->inputs.items[i]->tensor = inputs[i];
}

// Into new buffers, since an earlier run may have handed out the old ones.
static ty_status renew_kept(ty_binding *binding, const ty_execution *run) {
  ty_binding_drop_kept(binding);
  for (size_t i = 0; i < binding->kept.count; i++)
    TY_TRY(ty_slot_allocate(binding, binding->kept.items[i]));
  for (ty_step *step = binding->keeping.items;
       step < binding->keeping.items + binding->keeping.count; step++)
    TY_TRY(run->watcher ? ty_run_watched(binding, run, step) : ty_run_step(binding, run, step));
  binding->has_kept = true;
  return TY_OK;
}

// A scope may give two names one variable. So each slot counts as a holder of its buffer here, and
// a buffer is free to overwrite if it has just that holder and its variable.
static void claim_variables(const ty_binding *binding) {
  const ty_slots *variables = &binding->variables;
  for (size_t i = 0; i < variables->count; i++)
    ty_buffer_retain(variables->items[i]->tensor.buffer);
  for (size_t i = 0; i < binding->owned.count; i++) {
    ty_slot *slot = binding->owned.items[i];
    const ty_tensor *old = slot->overwrites ? &slot->overwrites->tensor : NULL;
    if (old && old->buffer->references == 2)
      ty_slot_place(slot, old->data, ty_buffer_retain(old->buffer));
  }
  for (size_t i = 0; i < variables->count; i++)
    ty_buffer_release(variables->items[i]->tensor.buffer);
}

// All that the sure steps need is allocated before the first of them, so that nothing can fail
// once a variable has been overwritten.
static ty_status place_sure_results(const ty_binding *binding, const ty_execution *run) {
  if (!run->checks_nan && !ty_commit_copies(binding, run)) claim_variables(binding);
  for (size_t i = 0; i < binding->owned.count; i++) {
    ty_slot *slot = binding->owned.items[i];
    if (slot->first >= binding->first_sure && !slot->tensor.buffer)
      TY_TRY(ty_slot_allocate(binding, slot));
  }
  return TY_OK;
}

static ty_status compute(ty_binding *binding, const ty_execution *run) {
  bool is_outermost = !binding->block->owner;
  if (run->watcher && run->watcher->begin && is_outermost)
    TY_TRY(run->watcher->begin(run->watcher, binding));
  binding->has_run = true;
  if (binding->kept.count && !binding->has_kept) TY_TRY(renew_kept(binding, run));
  TY_TRY(ty_run_steps(binding, run, 0, binding->first_sure));
  if (binding->first_sure < binding->steps.count) {
    TY_TRY(place_sure_results(binding, run));
    TY_TRY(ty_run_steps(binding, run, binding->first_sure, binding->steps.count));
  }
  return run->checks_nan && is_outermost ? ty_check_for_nan(binding, run) : TY_OK;
}

ty_status ty_execute(ty_bindings *bindings, const ty_execution *run, const ty_block *block,
                     const ty_tensor *inputs, ty_tensor *results) {
  TY_TRY(ty_bindings_find(bindings, run->runtime, block, inputs));
  ty_binding *binding = bindings->recent[0];
  TY_TRY(place_variables(binding, run));
  TY_TRY(place_arena(binding, &bindings->arena));
  place_inputs(binding, inputs);
  ty_status status = compute(binding, run);
  if (!status) status = ty_commit(binding, run, results);
  for (size_t i = 0; i < binding->owned.count; i++)
    ty_tensor_release(&binding->owned.items[i]->tensor);
  for (size_t i = 0; i < binding->late.count; i++)
    ty_tensor_release(&binding->late.items[i]->tensor);
  return status;
}
