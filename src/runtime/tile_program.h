// What a fused kernel computes, in a form that each backend can run or generate code from.
//
// The elements form a matrix. A value has one element for each of them, for each row, or for each
// column.
#pragma once

#include "src/runtime/loops.h"
#include "src/runtime/sums.h"
#include "src/runtime/walk.h"

enum {
  TY_TILE_STEPS = 64,
  TY_TILE_OPERANDS = 32,
  TY_TILE_OUTPUTS = 8,
  TY_TILE_INPUTS = TY_TILE_STEPS * TY_LOOP_OPERANDS,
  TY_TILE_VALUES = TY_TILE_STEPS + TY_TILE_INPUTS,
  TY_LONGEST_WHOLE_ROW = 1 << 16, // of a group in which a value of the rows has readers
  TY_PRODUCT_OPERANDS = 3,
  TY_FROM_PRODUCT = -1,
  TY_NO_LOOP = -1,
};

typedef enum ty_level { TY_PER_ELEMENT, TY_PER_ROW, TY_PER_COLUMN } ty_level;

// One way of reading an operand of the call.
typedef struct ty_tile_input {
  int operand; // or TY_FROM_PRODUCT
  ty_level level;
  ty_dtype dtype;
  ty_walk walk; // over all elements, or over the rows
} ty_tile_input;

// Values are numbered through the steps, and then through the inputs.
typedef struct ty_tile_step {
  int loop; // or TY_NO_LOOP, to fold the operand along each row or down each column
  ty_fold fold;
  ty_level level;
  ty_dtype dtype;
  int n_operands, operands[TY_LOOP_OPERANDS];
} ty_tile_step;

// A matrix product or a convolution, to which the steps are the epilogue.
typedef struct ty_tile_product {
  const ty_kernel *kernel;
  const ty_attr *attrs;
  ty_type type;
  int n_operands, operands[TY_PRODUCT_OPERANDS]; // the first two at least
} ty_tile_product;

typedef struct ty_tile_program {
  int64_t elements;
  int64_t row; // its length; 0 leaves that to the plan
  int n_steps, n_inputs;
  const ty_tile_step *steps;
  const ty_tile_input *inputs;
  const int *outputs; // the value that each result of the call is
  const ty_tile_product
      *product; // or NULL. If it is no result itself, it borrows the memory of one
} ty_tile_program;

static inline const ty_tile_program *ty_tile_program_of(const ty_call *call) {
  return call->attrs->pointer;
}
