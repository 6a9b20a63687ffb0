// Lowering: from an optimized program to kernels, and from those and actual sizes to prepared
// calls with planned memory.
#pragma once

#include "kernels/cpu/tiles.h"
#include "src/lower/backend.h"
#include "src/ops/rows.h"
#include "src/passes/passes.h"

// Optimizes, and gives each op that computes its kernel.
ty_status ty_lower(ty_context *context, ty_program *program, const ty_demand *demand,
                   ty_program **result);

// An element-wise op, or a fused group of them, as a program of the tile interpreter.
ty_tile_program *ty_tile_program_of(const ty_op *op, ty_arena *arena);
// The op that is step number `step` of that program.
const ty_op *ty_tile_step_op(const ty_op *op, int step);
// Infers the results of a lowered op. A failure is placed at the op, or the member, that is at
// fault.
ty_status ty_infer_lowered(const ty_op *op, ty_call *call);
// The error for a result that lacks the sizes which the passes relied on. Only a cut can cause it.
ty_status ty_misfit(const ty_op *op, const ty_type *given, const ty_type *wanted);

typedef enum ty_storage {
  TY_KNOWN,    // has its data from the binding on: a constant, or a function of sizes
  TY_BORROWED, // a feed or a variable
  TY_PLANNED,  // in the arena
  TY_OWNED,    // outlives the run, so it gets a buffer as the run begins
  TY_VIEW,     // a window on `root`
  TY_LATE,     // its size depends on data, so it is made when its op is reached
} ty_storage;

// Where a value lies during a run.
typedef struct ty_slot {
  ty_tensor tensor;
  ty_storage storage;
  struct ty_slot *root;      // the slot that holds its memory: itself, unless it is a view
  struct ty_slot *next_view; // links a root with its views
  int64_t offset;            // in bytes: from the root, or for a planned slot into the arena
  bool is_shaped;            // late, but with a shape that the binding knows, and made contiguous
  bool may_be_held;   // by the result of a late step, which can be a view of it or contain it
  bool is_lasting;    // borrowed, and the same for many runs
  size_t first, last; // of a root: the steps that write it and last read it
  struct ty_slot *overwrites; // a variable whose memory it takes, if nobody else holds that
  const ty_op *op;            // that gives it
} ty_slot;

// `last` of a slot that is stored or returned.
#define TY_BEYOND_RUN SIZE_MAX

typedef struct ty_step {
  const ty_op *op;
  const ty_kernel *kernel;    // NULL for a late step, which is inferred and allocated when reached
  ty_call call;               // its tensors are those of slots
  struct ty_bindings *blocks; // of a branch or a loop
} ty_step;

typedef TY_VEC(ty_slot *) ty_slots;

// A lowered program, bound to the shapes of its inputs.
typedef struct ty_binding {
  ty_runtime runtime;
  ty_slot **by_value; // by id
  int64_t *sizes;     // by symbol; TY_UNKNOWN for one that is not known until the run
  ty_slots inputs, variables, planned, owned, late, known;
  TY_VEC(ty_step) steps;
  TY_VEC(const ty_op *) stores;
  ty_row_update *writes; // room for one for each store
  size_t arena_bytes;
  void *arena_base; // that the planned slots point into
  ty_arena memory;
} ty_binding;

static inline ty_slot *ty_slot_of(ty_tensor *tensor) { return (ty_slot *)tensor; }

// `inputs` has the types of the arguments of the block, or of the inputs that the program uses, in
// order. A fault of shapes is not reported here: its op becomes a late step, so that faults come in
// the order of the program.
ty_status ty_bind(const ty_runtime *runtime, const ty_block *block, const ty_tensor *inputs,
                  ty_binding **binding);
void ty_binding_free(ty_binding *binding);
// Checks the inferred results of an op against its types and the sizes that were fed.
ty_status ty_check_results(const ty_binding *binding, const ty_op *op);
// Gives a root its memory, and its views theirs.
void ty_slot_place(ty_slot *root, void *data, ty_buffer *buffer);

enum { TY_KEPT_BINDINGS = 16 };

// The bindings of one block, the most recent first, and the arena that they share.
typedef struct ty_bindings {
  ty_binding *recent[TY_KEPT_BINDINGS];
  ty_buffer *arena;
} ty_bindings;

// Brings the binding for these inputs to the front, and makes it if there is none.
ty_status ty_bindings_find(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                           const ty_tensor *inputs);
void ty_bindings_free(ty_bindings *bindings);

// Decides which results overwrite variables, and gives planned slots their offsets.
ty_status ty_plan_memory(ty_binding *binding);
