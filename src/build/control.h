// Building ops that hold blocks.
//
//   if(pred) { yield(results) } { yield(results) }
//   while(carried) (carried) { yield(pred, carried) } (carried) { yield(carried) }
//
// Blocks use outer values freely. A variable that a block assigns becomes one more result, and in
// a loop one more carried value.
#pragma once

#include "src/build/compose.h"

enum { TY_MAX_NESTING = 32 };

// The first use of a variable in a block.
typedef struct ty_visit {
  ty_variable *variable;
  ty_block *block;
  ty_value *outer, *first, *last; // its versions: outside, as the block begins, and as it ends
  struct ty_visit *next;
} ty_visit;

// An `if` or a `while` under construction. It lives in the program's arena.
typedef struct ty_control {
  ty_op *op;
  ty_op *resume; // the insertion point to restore afterwards
  ty_visit *visits;
  int depth;
  struct ty_control *outer;
  bool sizes_may_differ; // the branches need agree only in kind, dtype and rank
} ty_control;

// Each opens the op and its first block, into which the builder then records.
ty_op *ty_begin_if(ty_builder *b, ty_value *pred);
ty_op *ty_begin_while(ty_builder *b, ty_value *const *carried, int count);
// Ends the open block with these values; the test of a loop yields only its predicate. Ending the
// first block opens the second, and ending the second completes the op.
void ty_end_block(ty_builder *b, ty_value *const *values, int count);
// Erases the innermost op under construction.
void ty_abandon_control(ty_recording *recording);

// Adds a carried value to a complete loop and returns its position, or -1 on failure. The body
// yields it unchanged, until the caller replaces that operand of the `yield`.
int ty_add_carried(ty_builder *b, ty_op *loop, ty_value *initial);
// Adds a result to a complete op: an array of the values that `x`, which is in one of its blocks,
// had each time the block ran. The builder must be in the block that holds the op.
ty_value *ty_collect(ty_builder *b, ty_op *op, ty_block *block, ty_value *x);

ty_value *ty_empty_array(ty_builder *b, const ty_type *element);
