// Planning writes in place. A kernel that writes a part may reuse the memory of its first operand
// at any point of a run, since the old part can be logged. A kernel that writes its whole result
// may reuse the memory of a variable only once nothing can fail any more.
#include "src/lower/binding.h"

// Whether the op writes a part of this operand, or has blocks that may do so.
static bool may_write_into(const ty_op *op, int operand) {
  if (!ty_is_control(op)) return operand == 0 && ty_writes_part(op->kernel);
  bool is_loop = ty_op_is(op, TY_OP_while);
  if (is_loop ? operand >= op->n_out : operand == 0) return false;
  // The operands of a branch begin with its predicate, which its blocks do not get.
  for (int i = is_loop; i < op->n_blocks; i++)
    if (ty_will_be_written(op->blocks[i]->args[operand - !is_loop])) return true;
  return false;
}

bool ty_will_be_written(const ty_value *value) {
  for (const ty_use *use = value->uses; use; use = use->next) {
    const ty_op *op = use->op;
    int operand = (int)(use - op->uses);
    if (may_write_into(op, operand)) return true;
    if (operand == 0 && ty_op_is(op, TY_OP_reshape) && ty_will_be_written(op->out[0])) return true;
  }
  return false;
}

static bool is_large(const ty_tensor *x) {
  return x->type.kind == TY_DENSE &&
         (!ty_type_is_static(&x->type) || ty_bytes(&x->type) >= TY_LEAST_OVERWRITTEN);
}

static bool is_last_reader(const ty_step *step, size_t index, int operand) {
  const ty_slot *root = ty_slot_of(step->call.in[operand])->root;
  if (root->last != index) return false;
  for (int i = 0; i < step->call.n_in; i++)
    if (i != operand && ty_slot_of(step->call.in[i])->root == root) return false;
  return true;
}

// The host's code may look at a variable, and must find it as it was before the run.
static bool calls_host(const ty_op *op) {
  if (op->kernel && op->kernel->flags & TY_KERNEL_HOSTED) return true;
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_op *inner = op->blocks[i]->first; inner; inner = inner->next)
      if (calls_host(inner)) return true;
  return false;
}

static ty_status plan_part(ty_binding *binding, size_t index, int operand, bool host_follows) {
  ty_step *step = &binding->steps.items[index];
  ty_tensor *x = step->call.in[operand];
  ty_slot *root = ty_slot_of(x)->root;
  if (!is_large(x) || !may_write_into(step->op, operand)) return TY_OK;
  if (root->storage != TY_PLANNED && !ty_may_be_consumed(root)) return TY_OK;
  if ((root->is_stored && host_follows) || !is_last_reader(step, index, operand)) return TY_OK;
  root->consumer = step;
  step->consumes = true;
  binding->consumes_variables |= root->is_stored;
  TY_TRY(ty_give_buffer(binding, root));
  return step->kernel ? ty_give_buffer(binding, ty_slot_of(step->call.out[0])) : TY_OK;
}

static ty_status plan_parts(ty_binding *binding) {
  bool host_follows = false, has_host = binding->block->program->hosted.count > 0;
  for (size_t index = binding->steps.count; index-- > 0;) {
    const ty_step *step = &binding->steps.items[index];
    host_follows = host_follows || (has_host && calls_host(step->op));
    if (step->is_copy || !(step->blocks || ty_writes_part(step->op->kernel))) continue;
    for (int i = 0; i < step->call.n_in; i++) TY_TRY(plan_part(binding, index, i, host_follows));
  }
  return TY_OK;
}

// Each element must be read for the last time before its own position is written.
bool ty_may_overwrite(const ty_step *step, int result, const ty_slot *old) {
  const ty_call *call = &step->call;
  if (!step->kernel || !step->kernel->may_overwrite) return false;
  for (int i = 0; i < call->n_in; i++)
    if (ty_slot_of(call->in[i])->root == old &&
        !(ty_tensor_is_contiguous(call->in[i]) && step->kernel->may_overwrite(call, i, result) &&
          ty_bytes(&call->in[i]->type) == ty_bytes(&old->tensor.type)))
      return false;
  return ty_tensor_is_contiguous(&old->tensor) &&
         old->tensor.type.place == call->out[result]->type.place &&
         ty_bytes(&old->tensor.type) == ty_bytes(&call->out[result]->type);
}

static bool is_ready_to_store(const ty_slot *slot) {
  return (slot->storage != TY_LATE || slot->is_shaped) && ty_tensor_is_contiguous(&slot->tensor);
}

static size_t find_first_sure(const ty_binding *binding) {
  size_t index = binding->steps.count;
  for (size_t i = 0; i < binding->stores.count; i++) // it would be copied, which may fail
    if (!is_ready_to_store(ty_slot_for(binding, binding->stores.items[i]->in[0]))) return index;
  for (; index > 0 && binding->stores.count; index--) {
    const ty_step *step = &binding->steps.items[index - 1];
    if (ty_can_fail_in(step->kernel, &step->call)) break;
  }
  return index;
}

static void plan_update(const ty_binding *binding, ty_slot *result, ty_slot *old) {
  if (!old || old->consumer || result->storage != TY_OWNED || result->overwrites ||
      result->first < binding->first_sure || old->last > result->first)
    return;
  const ty_step *step = &binding->steps.items[result->first];
  int index = 0;
  while (step->call.out[index] != &result->tensor) index++;
  if (ty_may_overwrite(step, index, old)) {
    result->overwrites = old;
    old->overwritten_at = result->first;
  }
}

static ty_status plan_updates(ty_binding *binding) {
  ty_map slots = {0};
  bool mapped = true, is_simple = true; // a program from text may read one variable twice
  for (size_t i = 0; i < binding->variables.count && mapped; i++) {
    uint64_t key = ty_key(ty_op_variable(binding->variables.items[i]->op));
    is_simple &= !ty_map_get(&slots, key);
    mapped = ty_map_set(&slots, key, binding->variables.items[i]);
  }
  for (size_t i = 0; i < binding->stores.count && mapped && is_simple; i++) {
    const ty_op *store = binding->stores.items[i];
    plan_update(binding, ty_slot_for(binding, store->in[0]),
                ty_map_get(&slots, ty_key(ty_op_variable(store))));
  }
  ty_map_free(&slots);
  return mapped ? TY_OK : ty_out_of_memory();
}

ty_status ty_plan_writes(ty_binding *binding) {
  if (!binding->block->program->is_watched) TY_TRY(plan_parts(binding));
  binding->first_sure = find_first_sure(binding);
  return binding->stores.count ? plan_updates(binding) : TY_OK;
}
