// Extracting the block of an `engine` op as a program, and running it on Tycho's kernels.
#include "src/exec/subgraph.h"

#include <stdio.h>

#include "src/ops/table.h"

static ty_status add_operand(ty_program *program, const ty_op *op, int index,
                             const ty_tensor *fixed, ty_value **value) {
  const ty_type *type = ty_type_of(op->blocks[0]->args[index]);
  ty_args args = {ty_op_def_of(fixed ? TY_OP_constant : TY_OP_input), NULL, 0,
                  fixed ? TY_ATTRS(constant, .value.tensor = fixed)
                        : TY_ATTRS(input, .dtype.i = type->dtype, .rank.i = type->rank)};
  ty_op *made = ty_op_insert(&program->body, NULL, &args, type, 1, &op->origin);
  if (!made) return ty_out_of_memory();
  char name[32];
  snprintf(name, sizeof name, "input_%d", index + 1);
  *value = made->out[0];
  return ty_value_set_name(*value, name);
}

// `values` is by serial.
static ty_status copy_block(ty_program *program, const ty_op *op, const ty_tensor *fixed,
                            ty_value **values) {
  const ty_block *block = op->blocks[0];
  for (int i = 0; i < block->n_args; i++)
    TY_TRY(add_operand(program, op, i, fixed && fixed[i].data ? &fixed[i] : NULL,
                       &values[block->args[i]->slot]));
  for (const ty_op *member = block->first; member; member = member->next) {
    ty_value **in = TY_NEW(&program->arena, ty_value *, member->n_in);
    if (!in) return ty_out_of_memory();
    for (int i = 0; i < member->n_in; i++) in[i] = values[member->in[i]->slot];
    ty_type types[TY_MAX_RESULTS];
    for (int i = 0; i < member->n_out; i++) types[i] = *ty_type_of(member->out[i]);
    ty_args args = {member->def, in, member->n_in, member->attrs};
    const ty_op *copy =
        ty_op_insert(&program->body, NULL, &args, types, member->n_out, &member->origin);
    if (!copy) return ty_out_of_memory();
    for (int i = 0; i < copy->n_out; i++) values[member->out[i]->slot] = copy->out[i];
  }
  return TY_OK;
}

// The new program has the same source as the op's program. That keeps the frames alive without a
// reference cycle.
ty_status ty_subgraph_extract(const ty_op *op, const ty_tensor *fixed, ty_program **result) {
  const ty_program *whole = op->block->program;
  ty_program *program = ty_program_new();
  ty_value **values = ty_alloc_zeroed(op->blocks[0]->n_slots, sizeof(ty_value *));
  bool is_ready = program && values;
  if (is_ready) program->source = ty_program_retain(whole->source);
  for (size_t i = 0; is_ready && i < whole->symbols.count; i++)
    is_ready = TY_VEC_PUSH(&program->symbols, whole->symbols.items[i]);
  ty_status status = is_ready ? copy_block(program, op, fixed, values) : ty_out_of_memory();
  ty_free(values);
  if (status) ty_program_release(program);
  *result = status ? NULL : program;
  return status;
}

static ty_status compile(ty_subgraph *subgraph, ty_context *context, const ty_op *op) {
  ty_program *program;
  TY_TRY(ty_subgraph_extract(op, NULL, &program));
  ty_recipe recipe = {.without = op->block->program->without};
  ty_status status = ty_lower(context, program, &recipe, NULL, &subgraph->lowered);
  ty_program_release(program);
  return status;
}

// The ids of the inputs are their positions among the operands. The passes may leave some unused.
ty_status ty_subgraph_run(ty_subgraph *subgraph, ty_context *context, const ty_op *op,
                          const ty_call *call, ty_tensor *results) {
  if (!subgraph->lowered) TY_TRY(compile(subgraph, context, op));
  ty_tensor *inputs = ty_alloc_zeroed(call->n_in + 1, sizeof *inputs), *next = inputs;
  if (!inputs) return ty_out_of_memory();
  const ty_block *body = &subgraph->lowered->body;
  ty_status status = TY_OK;
  for (const ty_op *own = body->first; own && !status; own = own->next)
    if (ty_op_is(own, TY_OP_input) && own->out[0]->uses)
      status = ty_make_contiguous(call->runtime, call->in[own->id - 1], next++);
  if (!status)
    status =
        ty_execute(&subgraph->bindings, &(ty_execution){call->runtime}, body, inputs, 0, results);
  while (next > inputs) ty_tensor_release(--next);
  ty_free(inputs);
  if (ty_error_is_open(status)) status->instruction = 0; // what ran was the engine op
  return status;
}

void ty_subgraph_free(ty_subgraph *subgraph) {
  ty_bindings_free(&subgraph->bindings);
  ty_program_release(subgraph->lowered);
}
