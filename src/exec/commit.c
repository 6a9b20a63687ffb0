// The end of a run: handing out the results, and writing the variables.
#include "src/exec/steps.h"
#include "src/tensor/host_memory.h"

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

// A result takes over the reference that its slot is about to give up, unless a store or an earlier
// result needs that. In the body of a loop, counting up and down again would show.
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

// A store of a whole variable has no rows.
static ty_status prepare_write(ty_binding *binding, const ty_execution *run, size_t index) {
  const ty_op *store = binding->stores.items[index];
  ty_row_update *write = &binding->writes[index];
  ty_variable *variable = ty_variable_of(run, store);
  const ty_tensor *first = operand(binding, store, 0);
  if (store->n_in > 1)
    return ty_prepare_row_update(&binding->runtime, variable, first, operand(binding, store, 1),
                                 write);
  *write = (ty_row_update){.variable = variable};
  ty_tensor value = ty_tensor_to_keep(first);
  return ty_make_contiguous(&binding->runtime, &value, &write->values);
}

static void finish_write(ty_binding *binding, size_t index, bool wanted) {
  ty_row_update *write = &binding->writes[index];
  if (wanted && binding->stores.items[index]->n_in == 1) {
    ty_variable_set(write->variable, ty_tensor_share(&write->values));
    wanted = false;
  }
  ty_finish_row_update(&binding->runtime, write, wanted);
}

// Everything that the writes and the results need is held before any variable changes, since one
// may be the old value of another.
ty_status ty_commit(ty_binding *binding, const ty_execution *run, ty_tensor *results) {
  size_t count = binding->stores.count;
  ty_status status = TY_OK;
  hand_out(binding, results);
  bool must_own = run->wants_own_results && !binding->block->owner;
  for (int i = 0; must_own && i < binding->n_results && !status; i++)
    status = make_own(binding, &results[i]);
  for (size_t i = 0; i < count; i++)
    for (int k = 0; k < binding->stores.items[i]->n_in; k++)
      ty_buffer_retain(operand(binding, binding->stores.items[i], k)->buffer);
  for (size_t i = 0; i < count && !status; i++)
    status = ty_report(prepare_write(binding, run, i), binding->stores.items[i],
                       binding->stores.items[i]);
  for (size_t i = 0; i < count; i++) {
    finish_write(binding, i, !status);
    for (int k = 0; k < binding->stores.items[i]->n_in; k++)
      ty_buffer_release(operand(binding, binding->stores.items[i], k)->buffer);
  }
  for (int i = 0; i < binding->n_results && status; i++) ty_tensor_release(&results[i]);
  return status;
}
