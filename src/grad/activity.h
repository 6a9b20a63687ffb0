// Which values take part in a gradient.
#pragma once

#include "src/ir/ir.h"

enum {
  TY_VARIES = 1, // with a value in `wrt`, through ops that pass gradients
  TY_USEFUL = 2, // to `y`, through such ops
  TY_FEEDS = 4,  // `y`, through any ops
  TY_ACTIVE = TY_VARIES | TY_USEFUL,
};

// Sets these marks, by the id of each value.
ty_status ty_find_activity(ty_value *y, ty_value *const *wrt, int count, uint8_t *marks);

// The new value of a variable is a fresh start: no gradient passes to what it was computed from.
static inline bool ty_is_cut(const ty_op *op, int operand) {
  return operand == 1 && ty_op_is(op, "assign");
}
