// Which ops may be in a fused group, and their levels. A group is seen as one matrix, and the level
// of a member says whether it has a value for each element, each row or each column.
#pragma once

#include "src/ir/facts.h"
#include "src/runtime/tile_program.h"

typedef enum ty_role {
  TY_STANDS_ALONE,
  TY_MAPS,     // element-wise
  TY_RESHAPES, // keeps the order of the elements, and so costs nothing
  TY_FOLDS_ROWS,
  TY_FOLDS_COLUMNS,
  TY_MULTIPLIES, // a product, with the rest of the group as its epilogue
} ty_role;

ty_role ty_role_of(const ty_op *op);
// If a reduction takes both long rows and axes that lie apart from them, the axes of the rows,
// which its kernel takes first. Otherwise 0.
int64_t ty_first_pass_axes(const ty_op *op);
// The axes that a reduction takes, or -1 if that is not known until the run.
int64_t ty_folded_axes(const ty_op *op);

// A product of sizes, some of which may be symbols.
typedef struct ty_extent {
  int64_t numbers;
  uint64_t symbols;
} ty_extent;

ty_extent ty_extent_of(const ty_type *type, int64_t from, int64_t to);

// Two symbols that meet in a broadcast are rarely 1 and more than 1, so they count as equal here.
// Binding checks that, and a group for which it is false runs member by member.
bool ty_is_likely_same_shape(const ty_type *a, const ty_type *b);

typedef struct ty_levels {
  ty_level of[TY_TILE_STEPS];
  // If anything fixes the length of a row, it is the product of the axes from `row_axis` on. They
  // are those of this member's result, or of its operand if it is a reduction.
  int row_member, row_axis;
  int n_operands; // values from outside
  // Whether some value for each row is read inside the group, or is element-wise.
  bool rereads_rows;
} ty_levels;

// Returns false if the members cannot be one group. `roles` has the role of each.
bool ty_assign_levels(ty_op *const *members, const ty_role *roles, int count, ty_levels *levels);
