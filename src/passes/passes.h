// Passes: each changes a copy of the user's program in place, and keeps every origin.
#pragma once

#include "src/build/builder.h"
#include "src/ir/facts.h"

// What a run asks of a program, by the names of its values.
typedef struct ty_demand {
  const char *const *cuts; // values that are fed instead of computed
  size_t n_cuts;
  const char *const *fetches; // the results; NULL for the program's own
  size_t n_fetches;
  const char *const *fed; // with `fetches`: all the values that are fed, which checks may use
  size_t n_fed;
} ty_demand;

// The optimizations that a user can turn off by name. Some are families of rules.
typedef enum ty_optimization {
  TY_DEAD_CODE,
  TY_MERGE,
  TY_HOIST,
  TY_FUSE,
  TY_FOLD_CONSTANTS,
  TY_ALGEBRA,
  TY_VIEWS,
  TY_BATCH_NORM,
  TY_RECOGNIZE,
  TY_CHANNELS_LAST,
  TY_OPTIMIZATION_COUNT
} ty_optimization;

ty_status ty_optimization_find(const char *name, ty_optimization *found);
static inline bool ty_is_wanted(const ty_program *program, ty_optimization optimization) {
  return !(program->without >> optimization & 1);
}

// How to derive one program from another.
typedef struct ty_recipe {
  ty_demand demand;
  const struct ty_rule *rules; // the user's
  size_t n_rules;
  unsigned without;
  bool keeps_names, is_watched, is_tentative; // as in a program
  bool has_place;                             // likewise; without it, that of the source holds
  ty_place place;
} ty_recipe;

// The pipeline, up to fusion. Gives a new program that computes what is demanded.
ty_status ty_optimize(ty_context *context, ty_program *program, const ty_recipe *recipe,
                      ty_program **result);

// A pass works on one block. It is called for inner blocks first.
typedef ty_status ty_pass(ty_context *context, ty_block *block);
ty_pass ty_close_blocks, ty_remove_dead_code, ty_merge_equal_ops, ty_share_sizes, ty_fold_constants,
    ty_recognize, ty_simplify, ty_join_slices, ty_add_small_parts, ty_hoist, ty_defer_products,
    ty_read_halves, ty_widen_halves, ty_fuse, ty_start_early;

// Whether the op is a loop that ty_defer_products would change.
bool ty_can_defer_products(const ty_op *op);

// Runs a pass on a block, and on those of all branches and loops inside it.
ty_status ty_run_pass(ty_pass *pass, ty_context *context, ty_block *block);
// Runs a pass on a program, and reports it.
ty_status ty_manage_pass(const char *name, ty_pass *pass, ty_context *context, ty_program *program);
// Logs a pass that began at the time `began`, and in a debug build verifies what it left.
ty_status ty_report_pass(const char *name, double began, const ty_context *context,
                         const ty_program *program);
void ty_log_program(const char *title, const ty_program *program);

ty_status ty_unlower(ty_program *program);
// Erases an op, and gives its users and its name to `value`.
ty_status ty_replace_op(ty_op *op, ty_value *value);
ty_status ty_specialize(ty_context *context, ty_program *program, const ty_demand *demand);
// Moves the name of each computed value to an `identity` after it, which no pass looks through.
ty_status ty_pin_names(ty_program *program);

static inline bool ty_is_pin(const ty_op *op) {
  return op->block->program->keeps_names && op->n_out == 1 && op->out[0]->name &&
         ty_op_is(op, TY_OP_identity);
}

// Whether a result must be kept because it is named. That holds for a pin, and for the values that
// get no pin because they cannot be fed: variables, and values that are not dense.
bool ty_keeps_name(const ty_value *result);
bool ty_has_kept_name(const ty_op *op);

// Whether two ops of one kind have the same attributes.
bool ty_same_attrs(const ty_op *a, const ty_op *b);
// Whether the op, or one inside it, is needed even if its results are not.
bool ty_has_effect(const ty_op *op);
// Whether the op, or one inside it, is a collective.
bool ty_has_collective(const ty_op *op);
// Whether nothing needs the op.
bool ty_is_dead(const ty_op *op);

// The value that stands for `outer` in a closed block of `op`. These return NULL if memory runs
// out.
ty_value *ty_capture(ty_op *op, int block, ty_value *outer);
ty_value *ty_copy_constant(const ty_value *constant, ty_block *block, ty_op *before);

// Building ops in the middle of a program that a pass is changing.

typedef struct ty_edit {
  ty_recording recording;
  ty_builder builder;
} ty_edit;

// Gives a builder whose ops go before `before`. The edit must not move until it is finished.
static inline ty_builder *ty_edit_begin(ty_edit *edit, ty_context *context, ty_op *before,
                                        const ty_origin *origin) {
  edit->recording =
      (ty_recording){before->block->program, before->block, before, .is_closed = true};
  ty_builder_begin(&edit->builder, context, &edit->recording);
  edit->builder.origin = *origin;
  return &edit->builder;
}

static inline ty_status ty_edit_finish(ty_edit *edit) {
  ty_map_free(&edit->recording.constants);
  ty_map_free(&edit->recording.versions);
  return ty_builder_finish(&edit->builder);
}
