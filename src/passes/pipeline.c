// The order of the passes.
#include "src/passes/passes.h"

static const struct {
  const char *name;
  ty_pass *run;
} pipeline[] = {
    {"dead_code", ty_remove_dead_code},
    {"simplify", ty_simplify},
    {"merge", ty_merge_equal_ops},
    {"dead_code", ty_remove_dead_code},
};

// Debug builds verify after every pass, to name the one at fault.
#ifdef NDEBUG
#define VERIFIES_EACH_PASS false
#else
#define VERIFIES_EACH_PASS true
#endif

ty_status ty_run_pass(ty_pass *pass, ty_context *context, ty_block *block) {
  for (const ty_op *op = block->first; op; op = op->next)
    for (int i = 0; ty_is_control(op) && i < op->n_blocks; i++)
      TY_TRY(ty_run_pass(pass, context, op->blocks[i]));
  return pass(context, block);
}

static ty_status run_passes(ty_context *context, ty_program *program, const ty_demand *demand) {
  TY_TRY(ty_unlower(program));
  TY_TRY(ty_specialize(context, program, demand));
  for (size_t i = 0; i < TY_COUNT(pipeline); i++) {
    TY_TRY(ty_run_pass(pipeline[i].run, context, &program->body));
    if (VERIFIES_EACH_PASS)
      TY_TRY(ty_prefix(ty_program_verify(program), "after the pass %s: ", pipeline[i].name));
  }
  return TY_OK;
}

ty_status ty_optimize(ty_context *context, ty_program *program, const ty_demand *demand,
                      ty_program **result) {
  TY_TRY(ty_program_clone(program, result));
  ty_status status = run_passes(context, *result, demand);
  if (status) ty_program_release(*result), *result = NULL;
  return status;
}
