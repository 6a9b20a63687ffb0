// Programs that hosts hold, and their inputs and outputs.
#include "src/api/objects.h"

ty_status ty_api_program(tycho_context *context, ty_program *core, tycho_program **program) {
  tycho_program *made = *program = ty_alloc_zeroed(1, sizeof *made);
  if (!made) return ty_out_of_memory();
  *made = (tycho_program){context, context->programs, &context->programs,
                          .runner = {ty_program_retain(core)}};
  context->references++;
  if (made->next) made->next->link = &made->next;
  context->programs = made;
  for (const ty_op *op = core->body.first; op; op = op->next)
    if (ty_op_is(op, TY_OP_input) && !TY_VEC_PUSH(&made->inputs, op->out[0]))
      return tycho_program_free(made), *program = NULL, ty_out_of_memory();
  return TY_OK;
}

void ty_api_empty_program(tycho_program *program) {
  if (!program->runner.program) return;
  if ((*program->link = program->next)) program->next->link = program->link;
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
