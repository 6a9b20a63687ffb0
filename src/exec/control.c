// Running branches and loops. Each block is bound to the shapes that it meets, like a program.
#include "src/exec/steps.h"

static void release_all(ty_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) ty_tensor_release(&tensors[i]);
}

static bool is_true(const ty_tensor *pred) { return *(const uint8_t *)pred->data; }

static ty_status move(const ty_runtime *runtime, ty_tensor *from, ty_tensor *to) {
  if (!from->buffer || !ty_tensor_is_contiguous(from)) return ty_make_contiguous(runtime, from, to);
  *to = *from;
  from->buffer = NULL;
  if (to->type.kind == TY_DENSE) ty_tensor_set_contiguous_strides(to);
  return TY_OK;
}

// Moves the results of a block into the carried values, whose shapes must not change.
static ty_status carry_on(const ty_runtime *runtime, const ty_op *yield, ty_tensor *given,
                          ty_tensor *carried, int count) {
  ty_status status = TY_OK;
  for (int i = 0; i < count && !status; i++) {
    if (given[i].type.kind != TY_ARRAY && !ty_same_type(&given[i].type, &carried[i].type))
      status = ty_hint(TY_INVALID("as value %d the body gives %s, but the loop carries %s", i + 1,
                                  TY_SHOW(&given[i].type), TY_SHOW(&carried[i].type)),
                       "to collect values that grow, carry a ty.array");
    ty_tensor_release(&carried[i]);
    if (!status) status = move(runtime, &given[i], &carried[i]);
  }
  release_all(given, count);
  return ty_error_locate(status, yield->block->owner);
}

// Runs the test and, if it holds, one iteration. `inputs` are the carried values and then the
// captured ones.
static ty_status run_iteration(const ty_op *op, ty_bindings *blocks, const ty_execution *run,
                               ty_tensor *inputs, ty_tensor *given, bool *goes_on) {
  TY_TRY(ty_check_stop(run));
  TY_TRY(ty_execute(&blocks[0], run, op->blocks[0], inputs, 0, given));
  *goes_on = is_true(&given[0]);
  ty_tensor_release(&given[0]);
  int changed = blocks[0].recent[0]->n_results - 1;
  TY_TRY(carry_on(run->runtime, op->blocks[0]->last, given + 1, inputs, changed));
  if (!*goes_on) return TY_OK;
  TY_TRY(ty_execute(&blocks[1], run, op->blocks[1], inputs, op->n_out, given));
  return carry_on(run->runtime, op->blocks[1]->last, given, inputs, op->n_out);
}

// The iteration to name in an error. The gradient of a loop carries first the number of the forward
// iteration that it differentiates; a loop in the gradient of a custom op may carry anything.
static int64_t reported_iteration(const ty_op *op, const ty_tensor *first, int64_t iteration) {
  bool undoes = op->origin.backward && op->n_out && !first->type.place &&
                ty_same_type(&first->type, &(ty_type){.dtype = TY_I64});
  return undoes ? *(const int64_t *)first->data : iteration;
}

static ty_status run_loop(const ty_op *op, ty_bindings *blocks, const ty_execution *run,
                          ty_tensor *inputs, ty_tensor *results) {
  bool goes_on = true;
  for (int64_t iteration = 1; goes_on; iteration++) {
    int64_t shown = reported_iteration(op, inputs, iteration);
    int64_t outer = run->watcher ? run->watcher->iteration : 0;
    if (run->watcher) run->watcher->iteration = shown;
    int64_t unused = 0, *of_faults = op->block->program->uses_device
                                         ? &run->runtime->devices->culprit.iteration
                                         : &unused;
    int64_t outer_of_faults = *of_faults;
    *of_faults = shown;
    ty_status status = run_iteration(op, blocks, run, inputs, results, &goes_on);
    *of_faults = outer_of_faults;
    if (run->watcher) run->watcher->iteration = outer;
    if (ty_error_is_open(status) && !status->iteration) status->iteration = shown;
    TY_TRY(status);
  }
  for (int i = 0; i < op->n_out; i++) results[i] = ty_tensor_share(&inputs[i]);
  return TY_OK;
}

ty_status ty_run_control(const ty_step *step, const ty_execution *run, const ty_call *call) {
  const ty_op *op = step->op;
  ty_bindings *blocks = step->blocks;
  ty_tensor *inputs = TY_NEW(call->arena, ty_tensor, op->n_in);
  ty_tensor *results = TY_NEW(call->arena, ty_tensor, op->n_out + 1); // and a test's predicate
  if (!inputs || !results) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (int i = 0; i < op->n_in && !status; i++) {
    status = ty_make_contiguous(call->runtime, call->in[i], &inputs[i]);
    ty_slot *root = ty_slot_of(call->in[i])->root;
    if (root->consumer == step) ty_slot_close(root);
  }
  if (!status && ty_op_is(op, TY_OP_if)) {
    int branch = is_true(&inputs[0]) ? 0 : 1;
    status =
        ty_execute(&blocks[branch], run, op->blocks[branch], inputs + 1, op->n_in - 1, results);
  } else if (!status) {
    status = run_loop(op, blocks, run, inputs, results);
  }
  for (int i = 0; i < op->n_out && !status; i++) *call->out[i] = results[i];
  release_all(inputs, op->n_in);
  return status;
}
