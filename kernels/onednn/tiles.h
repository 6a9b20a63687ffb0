// Running a primitive of oneDNN on tiles of equal shape, which the pool divides among threads, and
// handing a call to the CPU's kernel where oneDNN cannot give the same answer.
#pragma once

#include "kernels/onednn/library.h"
#include "src/runtime/kernel.h"

enum { TY_ONEDNN_ARGS = 3 };

typedef struct ty_onednn_arg {
  int role; // DNNL_ARG_SRC and the like; 0 for none
  char *data;
  int64_t steps[2]; // in bytes, from a tile to the next, down and across
  bool is_checked;  // the call is declined unless its values are ordinary
} ty_onednn_arg;

// One call of a kernel. Once it has failed or been declined, these functions do nothing.
typedef struct ty_onednn_run {
  ty_call *call;
  ty_status status;
  bool is_declined;
} ty_onednn_run;

typedef struct ty_onednn_tiles {
  dnnl_primitive_desc_t plan; // for one tile
  int64_t down, across;
  ty_onednn_arg args[TY_ONEDNN_ARGS];
  // Optional. Has the tiles repeated for each of a batch, and moves `data` to the one at `index`.
  void (*locate)(const ty_call *call, int64_t index, char **data);
  int64_t batch;
} ty_onednn_tiles;

// Calls `compute` unless an operand is empty or too large for oneDNN. What that declines is done by
// the CPU's kernel for the op `name`.
ty_status ty_onednn_compute(ty_call *call, ty_op_id op, void (*compute)(ty_onednn_run *run));
static inline bool ty_onednn_goes_on(const ty_onednn_run *run) {
  return !run->status && !run->is_declined;
}

// NULL if oneDNN has no fast way to compute what is described.
dnnl_primitive_desc_t ty_onednn_plan(const_dnnl_op_desc_t description);
// Runs all tiles and destroys the plan. Without a plan it declines the call.
void ty_onednn_run_tiles(ty_onednn_run *run, const ty_onednn_tiles *tiles);
// NULL for a failure.
ty_buffer *ty_onednn_allocate(ty_onednn_run *run, size_t bytes);

// Copies `count` tiles between two descriptions, from `args[0]` to `args[1]`.
void ty_onednn_reorder(ty_onednn_run *run, const dnnl_memory_desc_t *from,
                       const dnnl_memory_desc_t *to, int64_t count, const ty_onednn_arg *args);
// Reorders the second operand, which `given` describes, into the layout that the plan wants, as
// `args[1]` of the tiles. That of a long-lived operand is cached on its buffer. The caller releases
// the result.
ty_buffer *ty_onednn_pack(ty_onednn_run *run, ty_onednn_tiles *tiles,
                          const dnnl_memory_desc_t *given);

dnnl_memory_desc_t ty_onednn_images(const ty_type *type);
// The largest multiple of `unit` that divides `size` and is at most `most`, or `size` for none.
int64_t ty_onednn_exact_part(int64_t size, int64_t unit, int64_t most);
