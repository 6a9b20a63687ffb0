// Running the steps of a binding, in order.
#include "src/exec/steps.h"

#include "src/build/append.h"
#include "src/exec/engine.h"
#include "src/lower/backend.h"
#include "src/lower/group.h"
#include "src/passes/channels_last.h"

ty_status ty_check_stop(const ty_execution *run) {
  for (const ty_race *race = run->race; race; race = race->outer)
    if (atomic_load_explicit(race->first_failed, memory_order_relaxed) < race->own)
      return ty_fail(TY_INTERRUPTED, "an earlier instruction has failed");
  return ty_check_interrupt(run->runtime);
}

ty_status ty_report(ty_status error, const ty_op *at_fault, const ty_op *instruction) {
  if (!ty_error_is_open(ty_error_locate(error, at_fault)) || error->instruction) return error;
  for (const ty_op *op = instruction; op; op = op->previous) error->instruction++;
  ty_text text = {0};
  ty_kernel_write(&text, instruction);
  error->instruction_text = ty_error_keep(error, text.data);
  ty_text_free(&text);
  return error;
}

ty_status ty_slot_allocate(const ty_binding *binding, ty_slot *slot) {
  ty_buffer *buffer;
  ty_heap *heap = ty_heap_at(binding->runtime.heap, slot->tensor.type.place);
  ty_status status = ty_buffer_new(heap, ty_bytes(&slot->tensor.type), &buffer);
  if (status)
    return ty_report(ty_prefix(status, "%s: ", TY_SHOW(&slot->tensor.type)), slot->op, slot->op);
  ty_slot_set_memory(slot, buffer->data, buffer);
  return TY_OK;
}

// A variable that the run will replace may be written in place, since the undo log can restore it.
// A scope may give two names one variable, and then there are more references.
static void lend_variables(const ty_execution *run, const ty_step *step) {
  for (int i = 0; i < step->call.n_in; i++) {
    ty_slot *root = ty_slot_of(step->call.in[i])->root;
    if (!root->is_stored || root->consumer != step) continue;
    const ty_tensor *value = &ty_variable_of(run, root->op)->value;
    if (root->held == value->buffer && ty_firm_references(value->buffer) == 2)
      ty_hold_begin(&root->hold, run->runtime, value);
  }
}

// The reference passes from the old slot, which its step still reads, to the new one.
static bool take_buffer(ty_slot *slot, ty_slot *old) {
  ty_buffer **reference = old->storage == TY_BORROWED ? &old->held : &old->tensor.buffer;
  ty_buffer *buffer = *reference;
  if (!buffer || buffer->references != 1 || buffer->finalize) return false;
  ty_buffer_will_change(buffer);
  ty_slot_set_memory(slot, old->tensor.data, buffer);
  *reference = NULL;
  return true;
}

static ty_status allocate_appended(const ty_step *step) {
  ty_tensor *result = step->call.out[0];
  TY_TRY(ty_report(ty_allocate_appended(&step->call), step->op, step->op));
  ty_slot_set_memory(ty_slot_of(result), result->data, result->buffer);
  return TY_OK;
}

static ty_status allocate_results(const ty_binding *binding, const ty_step *step) {
  const ty_call *call = &step->call;
  if (step->kernel->writes == TY_WRITES_TAIL) return allocate_appended(step);
  bool is_in_place = false;
  if (step->consumes && ty_writes_part(step->kernel))
    TY_TRY(ty_report(ty_claim_operand(step->kernel, call, &is_in_place), step->op, step->op));
  for (int i = 0; i < call->n_out; i++) {
    ty_slot *slot = ty_slot_of(call->out[i]);
    if (is_in_place)
      ty_slot_set_memory(slot, call->in[0]->data, ty_buffer_retain(call->in[0]->buffer));
    else if (slot->storage == TY_OWNED &&
             !(slot->overwrites && take_buffer(slot, slot->overwrites)))
      TY_TRY(ty_slot_allocate(binding, slot));
  }
  return TY_OK;
}

// Later steps were planned for contiguous data.
static ty_status settle(const ty_binding *binding, ty_slot *slot, bool must_copy) {
  ty_tensor plain = slot->tensor;
  if (must_copy || !plain.buffer || !ty_tensor_is_contiguous(&plain)) {
    ty_status status = ty_duplicate(&binding->runtime, &slot->tensor, &plain);
    ty_tensor_release(&slot->tensor);
    if (status) return status;
  }
  ty_tensor_set_contiguous_strides(&slot->tensor);
  ty_slot_set_memory(slot, plain.data, plain.buffer);
  return TY_OK;
}

// No other kernel can stand in for one that lowering chose for its layouts.
static ty_status evaluate_in_layouts(const ty_op *op, ty_call *call) {
  TY_TRY(ty_infer_lowered(op, call));
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  return ty_run_kernel(op->kernel, call);
}

// The kernel of an op on arrays, tuples or sparse values makes its own results. On the CPU nothing
// is left to decide, and a loop may run several such ops in each iteration.
static ty_status evaluate_other_kinds(const ty_op *op, ty_call *call) {
  TY_TRY(op->def->infer(call));
  for (int i = 0; i < call->n_out; i++) call->out[i]->type.place = TY_CPU;
  return ty_run_kernel(op->kernel, call);
}

static ty_status evaluate_late(const ty_binding *binding, const ty_op *op, ty_call *call) {
  if (ty_is_engine(op)) return ty_engine_evaluate(op, call);
  if (op->n_blocks) return ty_group_evaluate(op, call);
  if (op->kernel && op->kernel->layouts) return evaluate_in_layouts(op, call);
  if (op->kernel && op->def->traits & TY_ANY_KIND && !binding->uses_device)
    return evaluate_other_kinds(op, call);
  return ty_fault_as_written(ty_evaluate(op->def, call), op, call);
}

static ty_status run_late(const ty_binding *binding, const ty_execution *run, const ty_step *step) {
  _Alignas(16) char storage[2048];
  ty_arena scratch = ty_arena_over(storage, sizeof storage);
  const ty_op *op = step->op;
  ty_call call = step->call;
  call.arena = &scratch;
  call.gives_operand = step->consumes;
  call.is_repeated = binding->has_succeeded;
  ty_status status =
      step->blocks ? ty_run_control(step, run, &call) : evaluate_late(binding, op, &call);
  ty_arena_free(&scratch);
  for (int i = 0; i < call.n_out && !status; i++)
    if (call.out[i]->type.place != ty_type_of(op->out[i])->place)
      status = ty_settle_at(call.runtime, call.out[i], ty_type_of(op->out[i])->place);
  if (!status) status = ty_check_results(binding, op);
  bool must_copy = !status && step->owns_result && ty_is_small_part(call.out[0], call.in[0]);
  for (int i = 0; i < call.n_out && !status; i++)
    if (must_copy || ty_slot_of(call.out[i])->is_shaped)
      status = settle(binding, ty_slot_of(call.out[i]), must_copy);
  return status ? ty_report(status, op, op) : TY_OK;
}

static ty_status locate_fault(ty_status error, const ty_culprit *culprit, int step) {
  if (ty_error_is_open(error)) error->iteration = culprit->iteration;
  return ty_report(error, ty_failed_op(culprit->op, step), culprit->op);
}

// The device is checked for faults first. The host must not act on a run that has failed, and a
// loop must not mistake an earlier fault for its own.
static ty_status announce(ty_devices *devices, const ty_op *op) {
  devices->culprit.locate = locate_fault;
  devices->culprit.op = op;
  bool waits = op->kernel ? op->kernel->flags & TY_KERNEL_HOSTED : ty_op_is(op, TY_OP_while);
  return waits ? ty_report(ty_devices_check(devices), op, op) : TY_OK;
}

ty_status ty_run_step(ty_binding *binding, const ty_execution *run, ty_step *step) {
  if (binding->uses_device) TY_TRY(announce(run->runtime->devices, step->op));
  if (step->consumes && binding->consumes_variables) lend_variables(run, step);
  if (!step->kernel) return run_late(binding, run, step);
  if (step->allocates) TY_TRY(allocate_results(binding, step));
  assert(ty_results_are_allocated(&step->call));
  ty_status status = step->kernel->run(&step->call);
  return status ? ty_report(status, ty_failed_op(step->op, step->call.failed_step), step->op)
                : TY_OK;
}

ty_status ty_run_watched(ty_binding *binding, const ty_execution *run, ty_step *step) {
  ty_watcher *watcher = run->watcher;
  if (watcher->before) watcher->before(watcher, step);
  TY_TRY(ty_run_step(binding, run, step));
  return watcher->after ? watcher->after(watcher, step) : TY_OK;
}

static bool note_missing(ty_map *missing, const ty_step *step) {
  for (int i = 0; i < step->call.n_out; i++)
    if (!ty_map_set(missing, ty_key(step->call.out[i]), step->call.out[i])) return false;
  return true;
}

// The end of the data is not a fault, and must not hide one. So the steps that do not need the
// missing batch still run, and the first of them to fail is reported.
static ty_status look_past_eof(ty_binding *binding, const ty_execution *run, ty_step *step,
                               ty_status eof) {
  ty_map missing = {0};
  ty_status found = TY_OK;
  bool noted = note_missing(&missing, step);
  while (noted && !found && ++step < binding->steps.items + binding->first_sure) {
    bool can_run = true;
    for (int i = 0; i < step->call.n_in; i++)
      can_run &= !ty_map_get(&missing, ty_key(ty_slot_of(step->call.in[i])->root));
    if (can_run) found = ty_run_step(binding, run, step);
    if (can_run && !found) continue;
    if (found && found->kind == TY_EOF) {
      ty_error_free(found);
      found = TY_OK;
    }
    noted = note_missing(&missing, step);
  }
  ty_map_free(&missing);
  if (found) ty_error_free(eof);
  return found ? found : eof;
}

// A kernel's plan lies in one stretch of the binding's arena, linked by pointers. Without a
// prefetch, a small instruction of a long program would spend most of its time on cache misses
// along them.
static void prefetch_state(const ty_step *step) {
  enum { LINE = 64, USUAL_PLAN = 16 * LINE };
  if (!step->call.state) return;
#pragma GCC unroll 16
  for (int at = 0; at < USUAL_PLAN; at += LINE)
    __builtin_prefetch((const void *)((uintptr_t)step->call.state + at));
}

ty_status ty_run_steps(ty_binding *binding, const ty_execution *run, size_t begin, size_t end) {
  enum { STEPS_THAT_STAY_CACHED = 32 };
  if (begin == end) return TY_OK; // there may be no array of steps to point into
  bool may_stop = begin < binding->first_sure;
  bool is_long = end - begin > STEPS_THAT_STAY_CACHED;
  for (ty_step *step = binding->steps.items + begin; step < binding->steps.items + end; step++) {
    ty_status status = may_stop ? ty_check_interrupt(run->runtime) : TY_OK;
    if (status) return ty_report(status, step->op, step->op);
    if (is_long && step + 1 < binding->steps.items + end) prefetch_state(step + 1);
    if (run->watcher) {
      status = ty_run_watched(binding, run, step);
    } else if (step->region) {
      status = ty_run_region(binding, run, step);
      step += step->region->count - 1;
    } else {
      status = ty_run_step(binding, run, step);
    }
    if (status) return status->kind == TY_EOF ? look_past_eof(binding, run, step, status) : status;
    for (ty_slot *slot = step->closed; slot; slot = slot->next_closed) ty_slot_close(slot);
  }
  return TY_OK;
}
