// Finding the epilogues that a product can compute while its sums are still in registers.
#pragma once

#include "src/runtime/epilogue.h"
#include "src/runtime/tile_program.h"

// The operands of the call that have each role, or -1.
typedef struct ty_short_form {
  bool exists;
  int bias, residual, low, high;
  bool has_relu;
} ty_short_form;

ty_short_form ty_find_short_form(const ty_tile_program *program, int n_results);
// False if the values of the operands do not allow it.
bool ty_fill_short_epilogue(const ty_short_form *form, const ty_call *call, ty_short_epilogue *e);
