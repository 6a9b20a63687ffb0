#include "src/exec/execute.h"

// From a failure to its report: the op as the user built it, and the instruction that ran.
static ty_status report(ty_status error, const ty_op *at_fault, const ty_op *op) {
  if (!ty_error_is_open(ty_error_place(error, at_fault)) || error->instruction) return error;
  for (const ty_op *earlier = op; earlier; earlier = earlier->previous) error->instruction++;
  ty_text text = {0};
  ty_kernel_write(&text, op);
  error->instruction_text = ty_error_keep(error, text.data);
  ty_text_free(&text);
  return error;
}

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
      return report(ty_prefix(status, "%s: ", TY_SHOW(&largest->tensor.type)), largest->op,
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

static ty_status check_dtype(const ty_op *op, const ty_value *value) {
  const ty_type *now = &((const ty_variable *)op->attrs[0].pointer)->value.type;
  if (now->dtype == ty_type_of(value)->dtype) return TY_OK;
  ty_status error = ty_fail(TY_PRECONDITION_NOT_MET,
                            "the variable has become %s since the program was built for %s",
                            TY_SHOW(now), ty_dtype_name(ty_type_of(value)->dtype));
  return ty_error_place(ty_hint(error, "build the program again after m:to"), op);
}

static ty_status check_is_set(const ty_op *op) {
  if (!((const ty_variable *)op->attrs[0].pointer)->is_unset) return TY_OK;
  ty_status error = ty_fail(TY_NOT_FOUND, "it has no value, since the program was read from text");
  return ty_error_place(ty_hint(error, "pass ty.parse the option { variables = ... }"), op);
}

static ty_status check_variables(const ty_binding *binding) {
  for (size_t i = 0; i < binding->variables.count; i++)
    TY_TRY(check_is_set(binding->variables.items[i]->op));

  for (size_t i = 0; i < binding->variables.count; i++)
    TY_TRY(check_dtype(binding->variables.items[i]->op, binding->variables.items[i]->op->out[0]));
  for (size_t i = 0; i < binding->stores.count; i++) {
    const ty_op *store = binding->stores.items[i];
    TY_TRY(check_dtype(store, store->in[store->n_in - 1]));
  }
  return TY_OK;
}

// Everything is allocated first, so that nothing can fail once a variable has been overwritten.
static ty_status place_slots(ty_binding *binding, const ty_tensor *inputs) {
  for (size_t i = 0; i < binding->inputs.count; i++)
    if (inputs[i].type.kind == TY_DENSE)
      ty_slot_place(binding->inputs.items[i], inputs[i].data, inputs[i].buffer);
    else binding->inputs.items[i]->tensor = inputs[i];
  for (size_t i = 0; i < binding->variables.count; i++) {
    const ty_variable *variable = binding->variables.items[i]->op->attrs[0].pointer;
    ty_slot_place(binding->variables.items[i], variable->value.data, variable->value.buffer);
  }
  for (size_t i = 0; i < binding->owned.count; i++) {
    ty_slot *slot = binding->owned.items[i];
    const ty_tensor *old = slot->overwrites ? &slot->overwrites->tensor : NULL;
    ty_tensor memory = {.type = slot->tensor.type};
    if (old && old->buffer->references == 1) memory = ty_tensor_share(old);
    else TY_TRY(report(ty_tensor_allocate(binding->runtime.heap, &memory), slot->op, slot->op));
    ty_slot_place(slot, memory.data, memory.buffer);
  }
  return TY_OK;
}

static ty_status evaluate_group(const ty_op *op, ty_call *call) {
  TY_TRY(ty_infer_lowered(op, call));
  for (int i = 0; i < call->n_out; i++)
    TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[i]));
  ty_attr *program = TY_NEW(call->arena, ty_attr, 1);
  if (!program || !(program->pointer = ty_tile_program_of(op, call->arena)))
    return ty_out_of_memory();
  call->attrs = program;
  TY_TRY(ty_tile_kernel.prepare(call));
  return ty_tile_kernel.run(call);
}

// Later steps were planned for contiguous data.
static ty_status settle(const ty_binding *binding, ty_slot *slot) {
  ty_tensor plain;
  ty_status status = ty_make_contiguous(&binding->runtime, &slot->tensor, &plain);
  ty_tensor_release(&slot->tensor);
  if (status) return status;
  slot->tensor = plain;
  ty_slot_place(slot, plain.data, plain.buffer);
  return TY_OK;
}

static ty_status run_late(ty_binding *binding, size_t index) {
  ty_step *step = &binding->steps.items[index];
  _Alignas(16) char storage[2048];
  ty_arena scratch = ty_arena_over(storage, sizeof storage);
  ty_call call = step->call;
  call.arena = &scratch;
  call.failed_step = 0;
  ty_status status = step->blocks         ? ty_run_control(step->op, step->blocks, &call)
                     : step->op->n_blocks ? evaluate_group(step->op, &call)
                                          : ty_evaluate(step->op->def, &call);
  step->call.failed_step = status ? call.failed_step : 0;
  ty_arena_free(&scratch);
  for (int i = 0; i < call.n_in; i++)
    if (ty_slot_of(call.in[i])->storage == TY_LATE && ty_slot_of(call.in[i])->last == index)
      ty_tensor_release(call.in[i]);
  if (!status) status = ty_check_results(binding, step->op);
  for (int i = 0; i < call.n_out && !status; i++)
    if (ty_slot_of(call.out[i])->is_shaped) status = settle(binding, ty_slot_of(call.out[i]));
  return status;
}

static ty_status run_steps(ty_binding *binding) {
  for (size_t i = 0; i < binding->steps.count; i++) {
    ty_step *step = &binding->steps.items[i];
    ty_status status = step->kernel ? step->kernel->run(&step->call) : run_late(binding, i);
    if (status) return report(status, ty_tile_step_op(step->op, step->call.failed_step), step->op);
  }
  return TY_OK;
}

static const ty_tensor *operand(const ty_binding *binding, const ty_op *op, int index) {
  return &binding->by_value[op->in[index]->id]->tensor;
}

// A store of a whole variable has no rows.
static ty_status prepare_write(ty_binding *binding, size_t index) {
  const ty_op *store = binding->stores.items[index];
  ty_row_update *write = &binding->writes[index];
  ty_variable *variable = store->attrs[0].pointer;
  const ty_tensor *first = operand(binding, store, 0);
  if (store->n_in > 1)
    return ty_prepare_row_update(&binding->runtime, variable, first, operand(binding, store, 1),
                                 write);
  *write = (ty_row_update){.variable = variable};
  return ty_make_contiguous(&binding->runtime, first, &write->values);
}

static void finish_write(ty_binding *binding, size_t index, bool wanted) {
  ty_row_update *write = &binding->writes[index];
  if (wanted && binding->stores.items[index]->n_in == 1) {
    if (write->variable->value.buffer == write->values.buffer)
      ty_buffer_will_change(write->values.buffer);
    ty_variable_set(write->variable, ty_tensor_share(&write->values));
    wanted = false;
  }
  ty_finish_row_update(&binding->runtime, write, wanted);
}

// Everything that the writes and the results need is held before any variable changes, since one
// may be the old value of another.
static ty_status commit(ty_binding *binding, const ty_op *yield, ty_tensor *results) {
  size_t count = binding->stores.count;
  ty_status status = TY_OK;
  for (int i = 0; i < yield->n_in; i++) results[i] = ty_tensor_share(operand(binding, yield, i));
  for (size_t i = 0; i < count; i++)
    for (int k = 0; k < binding->stores.items[i]->n_in; k++)
      ty_buffer_retain(operand(binding, binding->stores.items[i], k)->buffer);
  for (size_t i = 0; i < count && !status; i++)
    status = report(prepare_write(binding, i), binding->stores.items[i], binding->stores.items[i]);
  for (size_t i = 0; i < count; i++) {
    finish_write(binding, i, !status);
    for (int k = 0; k < binding->stores.items[i]->n_in; k++)
      ty_buffer_release(operand(binding, binding->stores.items[i], k)->buffer);
  }
  for (int i = 0; i < yield->n_in && status; i++) ty_tensor_release(&results[i]);
  return status;
}

ty_status ty_execute(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                     const ty_tensor *inputs, ty_tensor *results) {
  TY_TRY(ty_bindings_find(bindings, runtime, block, inputs));
  ty_binding *binding = bindings->recent[0];
  TY_TRY(check_variables(binding));
  ty_status status = place_arena(binding, &bindings->arena);
  if (!status) status = place_slots(binding, inputs);
  if (!status) status = run_steps(binding);
  if (!status) status = commit(binding, block->last, results);
  for (size_t i = 0; i < binding->owned.count; i++)
    ty_tensor_release(&binding->owned.items[i]->tensor);
  for (size_t i = 0; i < binding->late.count; i++)
    ty_tensor_release(&binding->late.items[i]->tensor);
  return status;
}
