// What may stand in a fused group, and how its members lie on one matrix of elements.
#pragma once

#include "src/ir/facts.h"
#include "src/runtime/tile_program.h"

typedef enum ty_role {
  TY_STANDS_ALONE,
  TY_MAPS,     // element-wise
  TY_RESHAPES, // which keeps the order of the elements, and so is nothing to do
  TY_FOLDS_ROWS,
  TY_FOLDS_COLUMNS,
  TY_MULTIPLIES, // a product, with the rest of the group as its epilogue
} ty_role;

ty_role ty_role_of(const ty_op *op);

typedef struct ty_levels {
  ty_level of[TY_TILE_STEPS];
  // Where the length of a row comes from, if anything fixes it: the axes from `row_axis` on, of
  // the result of a member, or of its operand if it folds.
  int row_member, row_axis;
  int n_operands;    // values from outside
  bool rereads_rows; // some value of the rows has readers in the group, or is element-wise
} ty_levels;

// False if the members cannot be one group. `roles` are theirs.
bool ty_assign_levels(ty_op *const *members, const ty_role *roles, int count, ty_levels *levels);
