// The tile interpreter. It runs a chain of element-wise steps over a tile at a time, so that
// what lies between the steps stays in the first-level cache, and memory is passed over once.
#pragma once

#include "kernels/cpu/loops.h"

enum { TY_TILE_INPUTS = 24, TY_TILE_STEPS = 64, TY_TILE_OUTPUTS = 8 };

// Operands are numbered through the inputs and then through the results of earlier steps.
typedef struct ty_tile_step {
  int loop;
  int n_operands, operands[TY_LOOP_OPERANDS];
} ty_tile_step;

// All outputs have one shape, to which the inputs broadcast. Output i is the result of step
// `outputs[i]`. It may share its memory with a contiguous input that no later step reads. Between
// any two steps, at most TY_TILE_INPUTS values are still to be read: that bounds the registers.
typedef struct ty_tile_program {
  int n_steps;
  const ty_tile_step *steps;
  const int *outputs;
} ty_tile_program;

// Its one attribute points to a ty_tile_program.
extern const ty_kernel ty_tile_kernel;

bool ty_tile_program_can_fail(const ty_tile_program *program);
// Runs one loop over the operands of a call, with no planning for small and simple ones.
ty_status ty_tile_run_loop(ty_call *call, int loop);
