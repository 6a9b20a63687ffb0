// Running branches and loops. Each block is bound to the shapes that it meets, like a program.
#include "src/exec/steps.h"
#include "src/passes/pattern.h"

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

// A loop that is running.
typedef struct loop {
  const ty_op *op;
  ty_bindings *blocks;
  const ty_execution *run;
  ty_tensor *inputs;  // the carried values, the captured ones, and an element for each of `pops`
  ty_tensor *given;   // by a block
  const ty_op **pops; // those that are streamed; it ends with NULL
  const ty_tensor *counter; // what the test compares with 0, if that is all it does
} loop;

// Moves a result of a block into a carried value, whose shape must not change.
static ty_status replace(const loop *l, int index, ty_tensor *given) {
  ty_tensor *carried = &l->inputs[index];
  if (given->type.kind != TY_ARRAY && !ty_same_type(&given->type, &carried->type))
    return ty_hint(TY_INVALID("as value %d the body gives %s, but the loop carries %s", index + 1,
                              TY_SHOW(&given->type), TY_SHOW(&carried->type)),
                   "to collect values that grow, carry a ty.array");
  ty_tensor_release(carried);
  return move(l->run->runtime, given, carried);
}

static ty_status push(const loop *l, int index, ty_tensor *given) {
  ty_tensor element;
  TY_TRY(move(l->run->runtime, given, &element));
  return ty_array_append(l->run->runtime->heap, &l->inputs[index], &element);
}

// Takes the results of a block from number `first` on.
static ty_status carry_on(const loop *l, const ty_block *block, int first, int count) {
  ty_status status = TY_OK;
  for (int i = 0; i < count; i++) {
    const ty_op *stream = ty_stream_of(block->last->in[first + i]);
    ty_tensor *given = &l->given[first + i];
    if (!status && !stream) status = replace(l, i, given);
    else if (!status && ty_op_is(stream, TY_OP_array_pop)) l->inputs[i].length--;
    else if (!status) status = ty_error_locate(push(l, i, given), stream);
    if (given->buffer) ty_tensor_release(given);
  }
  return ty_error_locate(status, l->op);
}

// Scans count the elements of an array down, and the gradients of loops a number.
static const ty_value *counter_of(const ty_block *test) {
  const ty_op *compare = test->last->in[0]->def;
  double bound;
  if (!ty_op_is(compare, TY_OP_gt) || !ty_uniform_number(compare->in[1], &bound) || bound != 0)
    return NULL;
  const ty_value *counter = compare->in[0];
  for (const ty_op *op = test->first; op->next; op = op->next)
    if (op->n_in && op != compare && op != counter->def) return NULL;
  for (int i = 1; i < test->last->n_in; i++)
    if (test->last->in[i] != test->args[i - 1]) return NULL;
  if (ty_type_of(counter)->dtype != TY_I64 || test->program->uses_device) return NULL;
  if (ty_op_is(counter->def, TY_OP_array_length)) counter = counter->def->in[0];
  return counter->def ? NULL : counter;
}

static ty_status run_test(const loop *l, bool *goes_on) {
  const ty_tensor *counter = l->counter;
  if (counter) {
    *goes_on =
        (counter->type.kind == TY_ARRAY ? counter->length : *(const int64_t *)counter->data) > 0;
    return TY_OK;
  }
  TY_TRY(ty_execute(&l->blocks[0], l->run, l->op->blocks[0], l->inputs, 0, l->given));
  *goes_on = is_true(&l->given[0]);
  ty_tensor_release(&l->given[0]);
  return carry_on(l, l->op->blocks[0], 1, l->blocks[0].recent[0]->n_results - 1);
}

// Runs the test and, if it holds, one iteration.
static ty_status run_iteration(const loop *l, bool *goes_on) {
  const ty_op *op = l->op;
  TY_TRY(ty_check_stop(l->run));
  TY_TRY(run_test(l, goes_on));
  if (!*goes_on) return TY_OK;
  for (int i = 0; l->pops[i]; i++) {
    const ty_tensor *array = &l->inputs[l->pops[i]->in[0]->index];
    if (!array->length)
      return ty_report(ty_fail(TY_OUT_OF_RANGE, "the array is empty"), l->pops[i], l->pops[i]);
    l->inputs[op->n_in + i] = *ty_tensor_part(array, array->length - 1);
  }
  TY_TRY(ty_execute(&l->blocks[1], l->run, op->blocks[1], l->inputs, op->n_out, l->given));
  return carry_on(l, op->blocks[1], 0, op->n_out);
}

// The iteration to name in an error. The gradient of a loop carries first the number of the forward
// iteration that it differentiates; a loop in the gradient of a custom op may carry anything.
static int64_t reported_iteration(const ty_op *op, const ty_tensor *first, int64_t iteration) {
  bool undoes = op->origin.backward && op->n_out && !first->type.place &&
                ty_same_type(&first->type, &(ty_type){.dtype = TY_I64});
  return undoes ? *(const int64_t *)first->data : iteration;
}

static ty_status run_loop(const ty_op *op, ty_bindings *blocks, const ty_execution *run,
                          ty_tensor *inputs, ty_tensor *results, ty_arena *arena) {
  const ty_value *counter = run->watcher ? NULL : counter_of(op->blocks[0]);
  loop l = {op,
            blocks,
            run,
            inputs,
            results,
            TY_NEW(arena, const ty_op *, op->n_out + 1),
            counter ? &inputs[counter->index] : NULL};
  const ty_op **pop = l.pops;
  if (!pop) return ty_out_of_memory();
  for (const ty_op *inner = op->blocks[1]->first; inner; inner = inner->next)
    if (inner->is_streamed && ty_op_is(inner, TY_OP_array_pop)) *pop++ = inner;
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
    ty_status status = run_iteration(&l, &goes_on);
    *of_faults = outer_of_faults;
    if (run->watcher) run->watcher->iteration = outer;
    if (ty_error_is_open(status) && !status->iteration) status->iteration = shown;
    TY_TRY(status);
  }
  for (int i = 0; i < op->n_out; i++) results[i] = ty_tensor_share(&inputs[i]);
  return TY_OK;
}

// Whether a value is read only as the right operand of products of f32.
static bool is_only_multiplied_by(const ty_value *value) {
  for (const ty_use *use = value->uses; use; use = use->next) {
    const ty_op *op = use->op;
    if (ty_op_is(op, TY_OP_fused) ? !is_only_multiplied_by(op->blocks[0]->args[ty_use_index(use)])
                                  : !ty_op_is(op, TY_OP_matmul) || ty_use_index(use) != 1)
      return false;
  }
  return ty_type_of(value)->dtype == TY_F32 && !ty_type_of(value)->place;
}

// A product packs a transposed weight as it lies, and then finds that form again in the next run.
static bool keeps_strides(const ty_op *op, int operand) {
  return ty_op_is(op, TY_OP_while) && operand >= op->n_out && !op->blocks[0]->args[operand]->uses &&
         is_only_multiplied_by(op->blocks[1]->args[operand]);
}

ty_status ty_run_control(const ty_step *step, const ty_execution *run, const ty_call *call) {
  const ty_op *op = step->op;
  ty_bindings *blocks = step->blocks;
  ty_tensor *inputs = TY_NEW(call->arena, ty_tensor, op->n_in + op->n_out); // and popped elements
  ty_tensor *results = TY_NEW(call->arena, ty_tensor, op->n_out + 1); // and a test's predicate
  if (!inputs || !results) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (int i = 0; i < op->n_in && !status; i++) {
    if (call->in[i]->buffer && keeps_strides(op, i)) inputs[i] = ty_tensor_share(call->in[i]);
    else status = ty_make_contiguous(call->runtime, call->in[i], &inputs[i]);
    ty_slot *root = ty_slot_of(call->in[i])->root;
    if (root->consumer == step) ty_slot_close(root);
  }
  if (!status && ty_op_is(op, TY_OP_if)) {
    int branch = is_true(&inputs[0]) ? 0 : 1;
    status =
        ty_execute(&blocks[branch], run, op->blocks[branch], inputs + 1, op->n_in - 1, results);
  } else if (!status) {
    status = run_loop(op, blocks, run, inputs, results, call->arena);
  }
  for (int i = 0; i < op->n_out && !status; i++) *call->out[i] = results[i];
  release_all(inputs, op->n_in);
  return status;
}
