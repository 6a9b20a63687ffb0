// Running a program on a host's tensors.
#include "src/api/objects.h"
#include "src/tensor/host_memory.h"

typedef struct run {
  tycho_program *program;
  ty_context *core;
  ty_feed *feeds;
  ty_tensor *results;
  size_t n_inputs, n_outputs;
} run;

static ty_status check_counts(const tycho_program *program, size_t n_inputs, size_t n_outputs) {
  size_t takes = tycho_input_count(program), gives = tycho_output_count(program);
  if (n_inputs != takes)
    return TY_INVALID("the program takes %zu input%s, not %zu", takes, takes == 1 ? "" : "s",
                      n_inputs);
  if (n_outputs != gives)
    return TY_INVALID("the program gives %zu output%s, not %zu", gives, gives == 1 ? "" : "s",
                      n_outputs);
  ty_value *const *outputs = program->runner.program->body.last->in;
  for (size_t i = 0; i < gives; i++)
    if (ty_type_of(outputs[i])->kind != TY_DENSE)
      return ty_fail(TY_UNIMPLEMENTED,
                     "the C interface has only dense tensors, but `outputs[%zu]` would be %s", i,
                     TY_SHOW(ty_type_of(outputs[i])));
  return TY_OK;
}

static void release_buffer(void *buffer) { ty_buffer_release(buffer); }

// Borrowed memory gets a new buffer for each run. So the forms that kernels derive from it, such as
// the packed weight of a product in a loop, end with the run.
static ty_status feed(const run *r, size_t index, const tycho_tensor *given) {
  const ty_value *input = r->program->inputs.items[index];
  if (!given) return TY_INVALID("`inputs[%zu]`, for '%s', is NULL", index, input->name);
  TY_TRY(ty_prefix(ty_api_check_bools(&given->tensor), "'%s': ", input->name));
  ty_tensor tensor = given->tensor;
  if (ty_tensor_is_lent(&tensor))
    TY_TRY(ty_tensor_lend(r->core->runtime.heap, &tensor, release_buffer, tensor.buffer));
  ty_buffer_retain(given->tensor.buffer);
  r->feeds[index] = (ty_feed){input, tensor};
  return TY_OK;
}

// The objects are made first: nothing may fail once the run has written its variables.
static ty_status execute(const run *r, tycho_tensor *const *inputs, tycho_tensor **outputs) {
  tycho_context *context = r->program->context;
  for (size_t i = 0; i < r->n_inputs; i++) TY_TRY(feed(r, i, inputs[i]));
  for (size_t i = 0; i < r->n_outputs; i++)
    if (!(outputs[i] = ty_alloc_zeroed(1, sizeof **outputs))) return ty_out_of_memory();
  ty_request request = {r->feeds, r->n_inputs, .wants_own_results = true};
  TY_TRY(context->run ? context->run(context, &r->program->runner, &request, r->results)
                      : ty_run(&r->program->runner, r->core, &request, r->results));
  for (size_t i = 0; i < r->n_outputs; i++) {
    outputs[i]->tensor = r->results[i];
    outputs[i]->tensor.type.holds = 0;
  }
  return TY_OK;
}

static ty_status check(run *r, tycho_tensor *const *inputs, tycho_tensor **outputs) {
  const tycho_program *program = r->program;
  TY_API_NEED(program);
  TY_TRY(ty_api_core(program->context, &r->core));
  TY_TRY(check_counts(program, r->n_inputs, r->n_outputs));
  if (r->n_inputs) TY_API_NEED(inputs);
  if (r->n_outputs) TY_API_NEED(outputs);
  return TY_OK;
}

// `outputs` is written last, since it may be the array of the inputs.
tycho_error *tycho_run(tycho_program *program, tycho_tensor *const *inputs, size_t n_inputs,
                       tycho_tensor **outputs, size_t n_outputs) {
  run r = {program, .n_inputs = n_inputs, .n_outputs = n_outputs};
  _Alignas(16) char storage[2048];
  ty_arena arena = ty_arena_over(storage, sizeof storage);
  ty_status status = check(&r, inputs, outputs);
  tycho_tensor **made = status ? NULL : TY_NEW(&arena, tycho_tensor *, n_outputs + 1);
  if (made) r.feeds = TY_NEW(&arena, ty_feed, n_inputs + 1);
  if (r.feeds) r.results = TY_NEW(&arena, ty_tensor, n_outputs + 1);
  if (!status) status = r.results ? execute(&r, inputs, made) : ty_out_of_memory();
  for (size_t i = 0; r.feeds && i < n_inputs; i++) ty_tensor_release(&r.feeds[i].tensor);
  for (size_t i = 0; outputs && i < n_outputs; i++) {
    if (status && made) tycho_tensor_free(made[i]);
    outputs[i] = status || !made ? NULL : made[i];
  }
  ty_arena_free(&arena);
  return ty_api_error_in(__func__, status);
}
