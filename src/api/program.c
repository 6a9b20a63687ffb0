// Programs that hosts hold: their inputs and outputs, their files, and their runs.
#include "src/api/objects.h"
#include "src/formats/safetensors.h"
#include "src/formats/saved.h"
#include "src/formats/sniff.h"
#include "src/tensor/tensor.h"

ty_status ty_api_program(tycho_context *context, ty_program *core, tycho_program **program) {
  tycho_program *made = *program = ty_alloc_zeroed(1, sizeof *made);
  if (!made) return ty_out_of_memory();
  *made = (tycho_program){context, context->programs, &context->programs,
                          .runner = {ty_program_retain(core)}};
  context->references++;
  if (made->next) made->next->link = &made->next;
  context->programs = made;
  for (const ty_op *op = core->body.first; op; op = op->next) {
    if (ty_op_is(op, TY_OP_input) && !TY_VEC_PUSH(&made->inputs, op->out[0])) {
      tycho_program_free(made);
      *program = NULL;
      return ty_out_of_memory();
    }
  }
  return TY_OK;
}

void ty_api_empty_program(tycho_program *program) {
  if (!program->runner.program) return;
  *program->link = program->next;
  if (*program->link) program->next->link = program->link;
  TY_VEC_FREE(&program->inputs);
  ty_runner_forget(&program->runner);
  ty_program_release(program->runner.program);
  program->runner.program = NULL;
  if (program->release) program->release(program);
}

void tycho_program_free(tycho_program *program) {
  if (!program) return;
  ty_api_empty_program(program);
  ty_api_release_context(program->context);
  ty_free(program->results);
  ty_free(program);
}

size_t tycho_input_count(const tycho_program *program) {
  return program ? program->inputs.count : 0;
}

size_t tycho_output_count(const tycho_program *program) {
  return program && program->runner.program ? program->runner.program->body.last->n_in : 0;
}

static const char *describe(const ty_value *value, tycho_type *type) {
  if (type) *type = ty_api_type(ty_type_of(value));
  return value->name ? value->name : "";
}

const char *tycho_input(const tycho_program *program, size_t index, tycho_type *type) {
  return index < tycho_input_count(program) ? describe(program->inputs.items[index], type) : NULL;
}

const char *tycho_output(const tycho_program *program, size_t index, tycho_type *type) {
  if (index >= tycho_output_count(program)) return NULL;
  return describe(program->runner.program->body.last->in[index], type);
}

// Loading and saving programs.

static ty_status read_bundle(ty_heap *heap, const char *path, ty_file *file, ty_bundle *bundle) {
  ty_format format;
  TY_TRY(ty_sniff(file, &format));
  if (format == TY_ONNX_MODEL)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "it is an ONNX model, which only a script can import"),
                   "convert it in one: ty.save(\"model.tycho\", ty.load \"model.onnx\")");
  if (format != TY_SAFETENSORS) return TY_INVALID("it is not a saved program");
  TY_TRY(ty_read_safetensors(heap, path, file, TY_MAP_HUB_CACHE, bundle));
  return ty_bundle_sort(bundle);
}

// The `results` section is only kept, so that saving again leaves a script the same tables.
static ty_status unpack(tycho_context *context, const ty_bundle *bundle, tycho_program **program) {
  ty_parsed parsed;
  TY_TRY(ty_program_unpack(context->core, bundle, &parsed));
  char *results = parsed.results ? ty_alloc_zeroed(parsed.results_length + 1, 1) : NULL;
  if (results) memcpy(results, parsed.results, parsed.results_length);
  ty_status status = parsed.results && !results ? ty_out_of_memory()
                                                : ty_api_program(context, parsed.program, program);
  ty_program_release(parsed.program);
  if (status) ty_free(results);
  else (*program)->results = results;
  return status;
}

static ty_status load(tycho_context *context, const char *path, tycho_program **program) {
  ty_context *core;
  TY_API_NEED(program);
  *program = NULL;
  TY_TRY(ty_api_core(context, &core));
  TY_API_NEED(path);
  ty_file file;
  ty_bundle bundle = {0};
  ty_status status = ty_file_open(path, core->runtime.threads, &file);
  if (!status) status = read_bundle(core->runtime.heap, path, &file, &bundle);
  status = ty_file_close(&file, status);
  if (!status) status = unpack(context, &bundle, program);
  ty_bundle_free(&bundle);
  return ty_prefix(status, "%s: ", path);
}

tycho_error *tycho_program_load(tycho_context *context, const char *path, tycho_program **program) {
  return ty_api_error_in(__func__, load(context, path, program));
}

static ty_status write_bundle(const char *path, const ty_bundle *bundle) {
  ty_output out;
  ty_status status = ty_output_open(path, 1, &out);
  return ty_output_finish(&out, status ? status : ty_write_safetensors(&out, bundle));
}

static ty_status save(const tycho_program *program, const char *path) {
  ty_context *core;
  TY_API_NEED(program);
  TY_API_NEED(path);
  TY_TRY(ty_api_core(program->context, &core));
  ty_bundle bundle = {0};
  ty_status status =
      ty_program_pack(core, program->runner.program, program->results, false, &bundle);
  if (!status) status = ty_prefix(write_bundle(path, &bundle), "%s: ", path);
  ty_bundle_free(&bundle);
  return status;
}

tycho_error *tycho_program_save(const tycho_program *program, const char *path) {
  return ty_api_error_in(__func__, save(program, path));
}

// Running a program on a host's tensors.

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
  for (size_t i = 0; i < r->n_outputs; i++) {
    outputs[i] = ty_alloc_zeroed(1, sizeof **outputs);
    if (!outputs[i]) return ty_out_of_memory();
  }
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
  tycho_tensor **made = NULL;
  if (!status) {
    made = TY_NEW(&arena, tycho_tensor *, n_outputs + 1);
    r.feeds = TY_NEW(&arena, ty_feed, n_inputs + 1);
    r.results = TY_NEW(&arena, ty_tensor, n_outputs + 1);
    status = made && r.feeds && r.results ? execute(&r, inputs, made) : ty_out_of_memory();
  }
  for (size_t i = 0; r.feeds && i < n_inputs; i++) ty_tensor_release(&r.feeds[i].tensor);
  for (size_t i = 0; outputs && i < n_outputs; i++) {
    if (status && made) tycho_tensor_free(made[i]);
    outputs[i] = status || !made ? NULL : made[i];
  }
  ty_arena_free(&arena);
  return ty_api_error_in(__func__, status);
}
