// The order of lowering: optimizing, placing, choosing backends, fusing and choosing kernels.
#include "src/lower/lower.h"

#include "src/base/log.h"
#include "src/lower/backend.h"
#include "src/lower/engine.h"
#include "src/lower/placement.h"
#include "src/passes/channels_last.h"

ty_status ty_give_kernel(ty_op *op) {
  if (ty_is_control(op) || op->kernel) return TY_OK;
  ty_place place = op->n_out && !op->falls_back ? ty_place_of(op->out[0]) : TY_CPU;
  if (op->n_blocks || op->def->traits & TY_ELEMENTWISE) {
    op->kernel = ty_fusing_backend(place)->fused;
    return TY_OK;
  }
  // A view needs a kernel only if binding finds that it must copy.
  if (op->def->view || !op->n_in || !op->n_out) return TY_OK;
  ty_offer offer;
  TY_TRY(ty_offer_open(&offer, op));
  ty_status status = ty_find_kernel(op->def, &offer.call, place, &op->kernel);
  ty_offer_close(&offer);
  return status;
}

// Results come first, so that in a group the slot of a value is the position of its member.
static void number_values(ty_block *block) {
  block->n_slots = 0;
  for (const ty_op *op = block->first; op; op = op->next)
    for (int i = 0; i < op->n_out; i++) op->out[i]->slot = block->n_slots++;
  for (int i = 0; i < block->n_args; i++) block->args[i]->slot = block->n_slots++;
}

// Whether a push or a pop is all that a loop's body does with an array that it carries.
static bool only_passes_on(const ty_op *op) {
  const ty_value *array = op->in[0];
  const ty_op *yield = op->block->last;
  return !array->def && array->index < op->block->owner->n_out && ty_only_user(array) &&
         ty_only_user(op->out[0]) && yield->in[array->index] == op->out[0] &&
         ty_element_type(ty_type_of(array)).kind == TY_DENSE;
}

// Pops move to the start of the iteration, so nothing that can fail may come before them.
static void mark_streams(ty_block *block) {
  const ty_program *program = block->program;
  bool may_push = ty_op_is(block->owner, TY_OP_while) && block->owner->blocks[1] == block &&
                  !program->is_watched && !program->uses_device;
  bool may_pop = may_push;
  for (ty_op *op = block->first; op; op = op->next) {
    op->is_streamed = may_pop && ty_op_is(op, TY_OP_array_pop) && only_passes_on(op);
    may_pop = may_pop && (op->is_streamed || !ty_may_fail(op));
    if (!may_push || !ty_op_is(op, TY_OP_array_push)) continue;
    ty_type element = ty_element_type(ty_type_of(op->in[0]));
    op->is_streamed = only_passes_on(op) && ty_same_type(&element, ty_type_of(op->in[1]));
  }
}

static ty_status choose_kernels(ty_context *context, ty_block *block) {
  mark_streams(block);
  for (ty_op *op = block->first; op; op = op->next) {
    TY_TRY(ty_error_locate(ty_give_kernel(op), op));
    if (op->n_blocks && !ty_is_control(op)) number_values(op->blocks[0]);
  }
  number_values(block);
  return TY_OK;
}

static ty_status fuse(ty_context *context, ty_program *program) {
  return ty_is_wanted(program, TY_FUSE) ? ty_manage_pass("fuse", ty_fuse, context, program) : TY_OK;
}

static ty_status keep_unless(ty_status status, ty_program **result) {
  if (status) {
    ty_program_release(*result);
    *result = NULL;
  }
  return status;
}

ty_status ty_optimize_and_fuse(ty_context *context, ty_program *program, const ty_recipe *recipe,
                               ty_program **result) {
  TY_TRY(ty_optimize(context, program, recipe, result));
  return keep_unless(fuse(context, *result), result);
}

static ty_status lower(ty_context *context, ty_program *program, const char *backend) {
  if (context->log >= TY_LOG_LOWERING) ty_log_program("before lowering", program);
  double began = ty_seconds();
  ty_engine_backend *engine = ty_engine_backend_of(program, backend);
  if (engine) {
    program->has_place = true;
    program->place = TY_CPU;
  }
  TY_TRY(ty_place_values(context, program));
  if (program->uses_device) TY_TRY(ty_report_pass("places", began, context, program));
  began = ty_seconds();
  TY_TRY(engine ? ty_lower_to_engine(program, engine)
                : ty_lower_to_backend(context, program, backend));
  if (backend) TY_TRY(ty_report_pass(backend, began, context, program));
  if (!backend && ty_is_wanted(program, TY_CHANNELS_LAST))
    TY_TRY(ty_manage_pass("channels_last", ty_move_channels_last, context, program));
  TY_TRY(ty_manage_pass("halves", ty_read_halves, context, program));
  TY_TRY(fuse(context, program));
  TY_TRY(ty_manage_pass("kernels", choose_kernels, context, program));
  if (context->log >= TY_LOG_LOWERING) ty_log_program("after lowering", program);
  return TY_OK;
}

ty_status ty_lower(ty_context *context, ty_program *program, const ty_recipe *recipe,
                   const char *backend, ty_program **result) {
  TY_TRY(ty_optimize(context, program, recipe, result));
  return keep_unless(lower(context, *result, backend), result);
}

ty_status ty_infer_lowered(const ty_op *op, ty_call *call) {
  ty_status status = op->def->infer(call);
  for (int i = 0; i < call->n_out; i++) {
    call->out[i]->type.layout = ty_type_of(op->out[i])->layout;
    call->out[i]->type.place = ty_place_of(op->out[i]);
  }
  for (int i = 0; i < call->n_out && !status; i++) status = ty_check_extent(&call->out[i]->type);
  return ty_error_locate(status, op);
}
