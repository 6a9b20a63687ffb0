// Generating source code for a stage of a fused kernel.
//
// The formulas are those of arithmetic.def, which the interpreter's loops are compiled from. A
// dialect gives their words (V, M, F and K) a meaning, and writes the loop around them. The source
// holds the structure of the stage and nothing else: no name, size or constant of the user's.
#pragma once

#include "kernels/cpu/fused/plan.h"

typedef struct ty_dialect {
  const char *prelude; // stands once before any number of kernels
  // Writes a function, under the name KERNEL.
  void (*write_kernel)(ty_text *out, const ty_tile_plan *plan, const ty_stage *stage);
} ty_dialect;

extern const ty_dialect ty_cpu_dialect;

// Whether a value is constant along the innermost loop of a stage at this level.
static inline bool ty_is_uniform(const ty_storage *storage, ty_level level) {
  return (level == TY_PER_ROW ? storage->row_step : storage->column_step) == 0;
}

// The float type in whose vectors a step can be generated, or TY_BOOL for none in particular.
ty_dtype ty_lanes_of(const ty_tile_step *step);
bool ty_can_generate(const ty_tile_step *step, ty_dtype lanes);
// For a fold: the formula that joins the vectors `a` and `b`, and the value that it begins with.
// The formula is NULL for one that cannot be generated.
typedef struct ty_fold_formula {
  const char *text, *neutral;
} ty_fold_formula;
ty_fold_formula ty_fold_formula_of(const ty_tile_step *step);

// The dtype of the operand or the result at this position of a stage.
ty_dtype ty_stage_dtype(const ty_tile_plan *plan, const ty_stage *stage, int position);
// Writes the name that the statements give a value.
void ty_write_value(ty_text *out, const ty_stage *stage, int value, int copy);
// Writes the statements for one vector, or for `copies` of them side by side. They expect the
// operand at position i as `x<i>_<copy>`, and leave each result under its position likewise.
void ty_write_formulas(ty_text *out, const ty_tile_plan *plan, const ty_stage *stage, int copies);
