// Running the stages of a fused kernel over its elements.
#pragma once

#include "kernels/cpu/fused/plan.h"
#include "src/runtime/epilogue.h"

typedef struct ty_tile_job {
  ty_epilogue epilogue; // runs the stages on an area of the product
  const ty_call *call;
  const ty_tile_plan *plan;
  char *results[TY_TILE_OUTPUTS]; // or, for a fold that spans tasks, its partial results
  char *scratch;                  // for each worker, if the stack is too small
  atomic_int failed;              // the earliest step that did, or INT_MAX
} ty_tile_job;

void ty_tile_run_tasks(void *job, int64_t begin, int64_t end, int worker);
// Runs an area on the calling thread. It also serves as the epilogue of a product.
void ty_tile_run_area(const ty_epilogue *job, const ty_area *area);
