// The order of the passes, and the manager that runs them.
#include "src/base/log.h"
#include "src/passes/channels_last.h"
#include "src/passes/rules.h"

// Debug builds verify after every pass, to name the one at fault.
#ifdef NDEBUG
#define VERIFIES_EACH_PASS false
#else
#define VERIFIES_EACH_PASS true
#endif

ty_status ty_optimization_find(const char *name, ty_optimization *found) {
  static const char *const names[TY_OPTIMIZATION_COUNT] = {
      "dead_code", "merge", "hoist",      "fuse",      "fold",
      "algebra",   "views", "batch_norm", "recognize", "channels_last"};
  for (*found = 0; *found < TY_OPTIMIZATION_COUNT; ++*found)
    if (strcmp(name, names[*found]) == 0) return TY_OK;
  ty_text all = {0};
  for (size_t i = 0; i < TY_COUNT(names); i++)
    ty_text_printf(&all, "%s%s", i ? ", " : "", names[i]);
  ty_status error = ty_hint(ty_fail(TY_NOT_FOUND, "there is no optimization named '%s'", name),
                            "they are: %s", ty_text_string(&all));
  ty_text_free(&all);
  return error;
}

ty_status ty_run_pass(ty_pass *pass, ty_context *context, ty_block *block) {
  for (const ty_op *op = block->first; op; op = op->next)
    for (int i = 0; ty_is_control(op) && i < op->n_blocks; i++)
      TY_TRY(ty_run_pass(pass, context, op->blocks[i]));
  return pass(context, block);
}

void ty_log_program(const char *title, const ty_program *program) {
  ty_text text = {0};
  ty_program_write(&text, program);
  ty_log("%s:\n%s", title, ty_text_string(&text));
  ty_text_free(&text);
}

ty_status ty_report_pass(const char *name, double began, const ty_context *context,
                         const ty_program *program) {
  if (context->log >= TY_LOG_TIMES) {
    size_t count = 0;
    double microseconds = (ty_seconds() - began) * 1e6;
    for (const ty_op *op = program->body.first; op; op = ty_op_following(op)) count++;
    ty_log("pass %-10s %8.0f us, leaves %zu ops", name, microseconds, count);
  }
  if (context->log >= TY_LOG_PASSES) ty_log_program("after it", program);
  return VERIFIES_EACH_PASS ? ty_prefix(ty_program_verify(program), "after the pass %s: ", name)
                            : TY_OK;
}

ty_status ty_manage_pass(const char *name, ty_pass *pass, ty_context *context,
                         ty_program *program) {
  double began = ty_seconds();
  TY_TRY(ty_run_pass(pass, context, &program->body));
  return ty_report_pass(name, began, context, program);
}

static ty_status specialize(ty_context *context, ty_program *program, const ty_recipe *recipe) {
  double began = ty_seconds();
  TY_TRY(ty_unlower(program));
  TY_TRY(ty_run_pass(ty_restore_channels, context, &program->body));
  TY_TRY(ty_specialize(context, program, &recipe->demand));
  if (recipe->keeps_names) TY_TRY(ty_pin_names(program));
  return ty_report_pass("specialize", began, context, program);
}

static ty_status apply_rules(ty_context *context, ty_program *program, const ty_recipe *recipe) {
  double began = ty_seconds();
  TY_TRY(ty_apply_rules(context, program, recipe->rules, recipe->n_rules));
  return ty_report_pass("rules", began, context, program);
}

static bool has_op(const ty_program *program, bool (*test)(const ty_op *op)) {
  const ty_op *op = program->body.first;
  while (op && !test(op)) op = ty_op_following(op);
  return op != NULL;
}

static bool starts_bucket(const ty_op *op) { return ty_op_is(op, TY_OP_all_reduce_start); }

// The user's rules see ops as they were built, and patterns are recognised before algebra changes
// them.
static ty_status run_passes(ty_context *context, ty_program *program, const ty_recipe *recipe) {
#define PASS(name, pass, wanted)                                                                   \
  if (wanted) TY_TRY(ty_manage_pass(name, pass, context, program))
#define WANTS(optimization) ty_is_wanted(program, optimization)
  TY_TRY(specialize(context, program, recipe));
  PASS("dead_code", ty_remove_dead_code, WANTS(TY_DEAD_CODE));
  PASS("merge", ty_merge_equal_ops, WANTS(TY_MERGE) && recipe->n_rules);
  if (recipe->n_rules) TY_TRY(apply_rules(context, program, recipe));
  PASS("widen", ty_widen_halves, true);
  PASS("sizes", ty_share_sizes, WANTS(TY_FOLD_CONSTANTS) && program->symbols.count);
  PASS("fold", ty_fold_constants, WANTS(TY_FOLD_CONSTANTS));
  PASS("merge", ty_merge_equal_ops, WANTS(TY_MERGE));
  PASS("recognize", ty_recognize, WANTS(TY_RECOGNIZE) || WANTS(TY_BATCH_NORM));
  PASS("simplify", ty_simplify, WANTS(TY_ALGEBRA) || WANTS(TY_VIEWS));
  PASS("slices", ty_join_slices, WANTS(TY_VIEWS));
  PASS("sums", ty_add_small_parts, WANTS(TY_ALGEBRA));
  PASS("hoist", ty_hoist, WANTS(TY_HOIST));
  PASS("merge", ty_merge_equal_ops, WANTS(TY_MERGE));
  PASS("dead_code", ty_remove_dead_code, WANTS(TY_DEAD_CODE));
  bool defers = WANTS(TY_HOIST) && !program->is_watched && has_op(program, ty_can_defer_products);
  PASS("defer", ty_defer_products, defers);
  PASS("merge", ty_merge_equal_ops, defers && WANTS(TY_MERGE));
  PASS("dead_code", ty_remove_dead_code, defers && WANTS(TY_DEAD_CODE));
  TY_TRY(ty_run_pass(ty_widen_halves, context, &program->body)); // what the rewrites have made
  PASS("overlap", ty_start_early, has_op(program, starts_bucket));
  return TY_OK;
}

ty_status ty_optimize(ty_context *context, ty_program *program, const ty_recipe *recipe,
                      ty_program **result) {
  TY_TRY(ty_program_clone(program, result));
  (*result)->without = recipe->without;
  (*result)->keeps_names = recipe->keeps_names;
  (*result)->is_watched = recipe->is_watched;
  (*result)->is_tentative = recipe->is_tentative;
  if (recipe->has_place) {
    (*result)->has_place = true;
    (*result)->place = recipe->place;
  }
  ty_status status = run_passes(context, *result, recipe);
  if (status) {
    ty_program_release(*result);
    *result = NULL;
  }
  return status;
}
