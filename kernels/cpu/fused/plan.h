// The plan of a fused kernel: where each value lies, and the stages that run on each block.
#pragma once

#include "kernels/cpu/fused/native.h"
#include "kernels/cpu/fused/short_epilogue.h"
#include "kernels/cpu/fused/tiles.h"

enum {
  TY_STACK_SCRATCH = 48 << 10,
  TY_MOST_BLOCK_ROWS = 256,
};

typedef enum ty_home { TY_IN_REGISTER, TY_IN_OPERAND, TY_IN_RESULT } ty_home;

// A register is a piece of scratch memory that holds a value for one block.
typedef struct ty_storage {
  ty_home home;
  ty_level level;
  int index;                     // of the operand or the result
  int64_t item;                  // bytes
  int64_t row_step, column_step; // bytes; those of a register are as for a block of whole rows
  const ty_walk *rows;           // for an operand whose rows are not evenly spaced
} ty_storage;

typedef enum ty_stage_kind { TY_GATHER, TY_LOOP, TY_FOLD, TY_GENERATED } ty_stage_kind;

typedef struct ty_stage {
  ty_stage_kind kind;
  ty_level level;
  bool is_flat;     // whole rows may be taken as one long row
  unsigned uniform; // of a loop
  int n_operands, n_results, n_steps;
  const int *values; // the operands, then the results
  const int *steps;
  // Generated code may end in folds, all along rows or all down columns. They follow the `n_steps`
  // other steps, and are the last results.
  int n_folds;
  ty_loop loop;
  const ty_code *code;
} ty_stage;

typedef struct ty_schedule {
  ty_stage *stages;
  int n_stages, n_stored;
  int *stored;      // the values that lie in memory at some time
  int64_t *offsets; // by value: of its register
  int64_t block;    // elements
  int64_t scratch_bytes;
  bool only_maps; // whether it is all element-wise, over values whose rows are evenly spaced
  bool is_flat;   // whether every stage is flat
} ty_schedule;

typedef struct ty_tile_plan {
  const ty_tile_program *program;
  ty_storage *storages; // by value
  int64_t rows, row;
  int64_t period; // no block crosses a multiple of this many rows
  int64_t task_rows, task_columns, column_tasks, tasks, grain;
  bool folds_rows, folds_columns;
  bool has_partials; // whether a reduction spans several tasks
  ty_schedule interpreted, generated;
  const ty_schedule *schedule; // the one in use
  int64_t heat; // work done by the interpreter; negative once code has been asked for
  ty_call product;
  ty_tensor product_result;
  // The result whose memory the product uses, or -1 if it has a buffer of its own.
  int product_home;
  ty_short_form short_form;
} ty_tile_plan;

// Fills in all that does not concern the product.
ty_status ty_tile_plan_make(ty_tile_plan *plan, const ty_call *call);
// Orders the steps into stages, and gives registers to what passes between them.
ty_status ty_tile_schedule(const ty_tile_plan *plan, const ty_call *call, bool generated,
                           ty_schedule *schedule);
// Whether, in both schedules, `input` is read for the last time no later than `value` is written.
bool ty_tile_is_read_before(const ty_tile_plan *plan, int input, int value);
