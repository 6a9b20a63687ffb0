// Choosing kernels, and turning element-wise groups into programs of the tile interpreter.
#include "src/lower/lower.h"

static ty_status choose_kernel(ty_op *op) {
  if (ty_is_control(op) || op->kernel) return TY_OK;
  if (op->n_blocks || op->def->traits & TY_ELEMENTWISE) op->kernel = &ty_tile_kernel;
  else if (op->def->view) op->kernel = NULL; // it needs one only if binding finds that it must copy
  else if (op->n_in && op->n_out)
    TY_TRY(ty_choose_kernel(op->def, ty_type_of(op->in[0]), &op->kernel));
  return TY_OK;
}

static ty_status choose_kernels(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) TY_TRY(ty_error_place(choose_kernel(op), op));
  return TY_OK;
}

ty_status ty_lower(ty_context *context, ty_program *program, const ty_demand *demand,
                   ty_program **result) {
  TY_TRY(ty_optimize(context, program, demand, result));
  ty_status status = ty_lower_to_backend(context, *result, program->backend);
  if (!status) status = ty_run_pass(ty_fuse, context, &(*result)->body);
  if (!status) status = ty_run_pass(choose_kernels, context, &(*result)->body);
  if (status) ty_program_release(*result), *result = NULL;
  return status;
}

// The number of a value among the inputs and the steps of a group.
static int number_in_group(const ty_value *value) {
  if (!value->def) return value->index;
  int number = value->block->n_args;
  for (const ty_op *op = value->def->previous; op; op = op->previous) number++;
  return number;
}

static ty_tile_step tile_step(const ty_op *op, bool in_group) {
  ty_tile_step step = {ty_choose_loop(op->def, ty_type_of(op->in[op->n_in - 1])->dtype,
                                      ty_type_of(op->out[0])->dtype),
                       op->n_in,
                       {0}};
  for (int i = 0; i < op->n_in; i++) step.operands[i] = in_group ? number_in_group(op->in[i]) : i;
  return step;
}

ty_tile_program *ty_tile_program_of(const ty_op *op, ty_arena *arena) {
  ty_tile_step steps[TY_TILE_STEPS];
  int outputs[TY_TILE_OUTPUTS] = {0}, count = 0;
  if (!op->n_blocks) {
    steps[count++] = tile_step(op, false);
  } else {
    const ty_op *member = op->blocks[0]->first;
    for (; member->next; member = member->next) steps[count++] = tile_step(member, true);
    for (int i = 0; i < member->n_in; i++) outputs[i] = number_in_group(member->in[i]) - op->n_in;
  }
  ty_tile_program program = {count, ty_arena_copy(arena, steps, count * sizeof *steps),
                             ty_arena_copy(arena, outputs, sizeof outputs)};
  return program.steps && program.outputs ? ty_arena_copy(arena, &program, sizeof program) : NULL;
}

const ty_op *ty_tile_step_op(const ty_op *op, int step) {
  if (!ty_op_is(op, "fused")) return op;
  for (op = op->blocks[0]->first; step > 0; step--) op = op->next;
  return op;
}

ty_status ty_misfit(const ty_op *op, const ty_type *given, const ty_type *wanted) {
  ty_status error = TY_INVALID("the result is %s, but the program was built for %s", TY_SHOW(given),
                               TY_SHOW(wanted));
  ty_hint(error, "a feed for a named value must have the sizes that the value would have had");
  return ty_error_place(error, op);
}

static ty_status infer_group(const ty_block *block, const ty_call *call) {
  ty_tensor results[TY_TILE_STEPS], *in[TY_LOOP_OPERANDS], *out = results;
  const ty_op *op = block->first;
  for (; op->next; op = op->next, out++) {
    for (int i = 0; i < op->n_in; i++) {
      int number = number_in_group(op->in[i]);
      in[i] = number < call->n_in ? call->in[number] : &results[number - call->n_in];
    }
    TY_TRY(
        ty_error_place(op->def->infer(&(ty_call){in, &out, op->n_in, 1, .attrs = op->attrs}), op));
    if (!ty_same_shape(&out->type, &results[0].type))
      return ty_misfit(op, &out->type, &results[0].type);
  }
  for (int i = 0; i < op->n_in; i++)
    call->out[i]->type = results[number_in_group(op->in[i]) - call->n_in].type;
  return TY_OK;
}

ty_status ty_infer_lowered(const ty_op *op, ty_call *call) {
  ty_status status = op->n_blocks ? infer_group(op->blocks[0], call) : op->def->infer(call);
  for (int i = 0; i < call->n_out; i++) call->out[i]->type.layout = ty_type_of(op->out[i])->layout;
  for (int i = 0; i < call->n_out && !status; i++) status = ty_check_extent(&call->out[i]->type);
  return ty_error_place(status, op);
}
