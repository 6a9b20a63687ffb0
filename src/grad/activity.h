// Activity analysis: the paths that a gradient can take through a program, and the values on them.
#pragma once

#include "src/ir/ir.h"

// A visitor, whose `reach` is called for each value that is one step away.
typedef struct ty_walk {
  void (*reach)(struct ty_walk *walk, ty_value *x);
  bool passes_all; // it also passes ops whose gradient is zero, such as `detach`
  bool stops_at_branches;
} ty_walk;

// One step forwards from an operand, or backwards from a value, into and out of blocks too. A walk
// does not pass from the new value of an `assign` to its result.
void ty_follow_use(ty_walk *walk, const ty_op *op, int operand);
void ty_follow_definition(ty_walk *walk, const ty_value *x);

enum {
  TY_VARIES = 1, // depends on a value in `wrt`, through ops that pass gradients
  TY_USEFUL = 2, // `y` depends on it, through such ops
  TY_ACTIVE = TY_VARIES | TY_USEFUL,
};

// Sets these marks, by the id of each value.
ty_status ty_find_activity(ty_value *y, ty_value *const *wrt, int count, uint8_t *marks);
// Sets a mark for each value that `y` was computed from, through any ops.
ty_status ty_find_ancestors(ty_value *y, uint8_t *marks);

// Sets a mark for each value that a gradient reaches from `y` without entering a branch.
ty_status ty_find_always_used(ty_value *y, uint8_t *marks);

// No gradient passes from the new value of a variable to what it was computed from.
static inline bool ty_is_cut(const ty_op *op, int operand) {
  return operand == 1 && ty_op_is(op, TY_OP_assign);
}

// Whether an op gives a variable a new value. After a break of ty.jit, an `assign` only joins the
// next reading of a variable to the one before.
static inline bool ty_is_assignment(const ty_op *op) {
  if (!ty_op_is(op, TY_OP_assign)) return false;
  const ty_op *source = op->in[1]->def;
  return !(ty_op_is(source, TY_OP_variable) && op->in[1]->id + 1 == op->out[0]->id &&
           ty_op_variable(source) == ty_op_variable(op));
}
