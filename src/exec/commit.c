// The end of a run: handing out the results, and writing the variables.
#include "src/exec/steps.h"
#include "src/tensor/tensor.h"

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
