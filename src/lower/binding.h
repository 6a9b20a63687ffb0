// A block of a lowered program, bound to actual sizes: prepared calls, with planned memory.
#pragma once

#include "src/build/overwrite.h"
#include "src/lower/lower.h"

typedef enum ty_storage {
  TY_KNOWN,    // a constant or a function of sizes, computed when the block is bound
  TY_BORROWED, // a feed or a variable
  TY_KEPT,     // depends only on read-only variables, and is cached until they change
  TY_PLANNED,  // in the arena
  TY_OWNED,    // may outlive the run, so it gets a buffer when its step is reached
  TY_VIEW,     // a view of `root`
  TY_LATE,     // its size depends on data, so its step allocates it
} ty_storage;

// Where a value lies during a run.
typedef struct ty_slot {
  ty_tensor tensor;
  ty_storage storage;
  struct ty_slot *root;      // the slot that holds its memory: itself, unless it is a view
  struct ty_slot *next_view; // links a root with its views
  int64_t offset;            // in bytes: from the root, or for a planned slot into the arena
  bool is_shaped;     // whether it is late, but contiguous and of a shape that the binding knows
  bool is_open;       // whether it is an input that may have any sizes
  bool is_lasting;    // whether its value is the same for many runs of the block
  size_t first, last; // of a root: the steps that write it and last read it
  struct ty_slot *overwrites; // the root whose memory it takes, if nobody else holds that
  // For a variable: the step that overwrites it, which cannot fail; or 0.
  size_t overwritten_at;
  const struct ty_step *consumer; // of a root: its last step, if that may take its memory
  // For a borrowed slot during a run: a reference of its own, if it is consumed or is a copy.
  ty_buffer *held;
  bool is_stored; // whether it is a variable that the program assigns
  ty_hold hold;   // for such a variable, from a write in place until the run ends
  struct ty_slot *next_closed;
  uint64_t version;  // of a variable: the one from which the kept slots were computed
  ty_derived cached; // of a kept slot: its buffer, between runs
  const ty_op *op;   // the op that computes it
} ty_slot;

// The value of `last` for a slot that is stored or returned.
#define TY_BEYOND_RUN SIZE_MAX

typedef struct ty_step {
  const ty_op *op;
  const ty_kernel *kernel;    // NULL for a late step, which is inferred and allocated when reached
  ty_call call;               // its tensors are those of slots
  struct ty_bindings *blocks; // of a branch or a loop
  bool allocates;             // whether some result is owned, and gets its buffer in this step
  bool consumes; // whether it may reuse the memory of operands that it is the last to read
  // Whether its result is a small view of a value that will be overwritten, and so must be copied.
  bool owns_result;
  bool is_copy;             // whether it only copies a value for `op`
  ty_slot *closed;          // the slots whose buffers are released after it
  struct ty_region *region; // the region that begins with this step, if any
} ty_step;

// Neighbouring steps that run in any order that their dependencies allow, on several threads.
// Here steps are counted from the first of the region.
typedef struct ty_region {
  int count;
  int *needs;     // by step: the number of steps that must end before it begins
  int *followers; // of step i, from first_follower[i] up to first_follower[i + 1]
  int *first_follower;
} ty_region;

enum { TY_LONGEST_REGION = 256 };

typedef TY_VEC(ty_slot *) ty_slots;
typedef TY_VEC(ty_step) ty_steps;

typedef struct ty_binding {
  ty_runtime runtime;
  const ty_block *block;
  ty_slot **slots; // by the `slot` of a value
  ty_map sizes;    // by symbol, for those that are known before the run
  ty_slots inputs, variables, planned, owned, late, known, kept;
  TY_VEC(size_t) consumed_inputs; // the positions of those that have a consumer
  ty_steps steps;
  ty_steps keeping;               // the steps that compute the kept slots
  bool has_kept;                  // whether some of those slots may be cached
  size_t kept_bytes, cache_limit; // of the kept slots; the option when they were chosen
  bool has_run;                   // so that a profile can tell a run that had to compile
  size_t first_sure; // the steps from here on cannot fail, so only they may write over variables
  int n_results;     // a loop's test that leaves the carried values alone gives only its predicate
  TY_VEC(const ty_op *) stores;
  ty_tensor *new_values; // one for each store
  size_t arena_bytes[TY_PLACE_COUNT];
  void *arena_base[TY_PLACE_COUNT]; // the addresses that the planned slots point into
  bool uses_device;                 // whether any op of its program does
  bool consumes_variables;
  bool has_open_inputs;
  bool has_sized_constant; // an empty array has taken a size from the inputs, so none may be open
  bool holds_variables;    // whether some variable has a reference in `held`, during a run
  bool has_succeeded;
  bool is_logged;
  ty_arena memory;
} ty_binding;

static inline ty_slot *ty_slot_of(ty_tensor *tensor) { return (ty_slot *)tensor; }
static inline ty_slot *ty_slot_for(const ty_binding *binding, const ty_value *value) {
  assert(value->block == binding->block && value->slot < binding->block->n_slots);
  return binding->slots[value->slot];
}

void ty_binding_free(ty_binding *binding);
void ty_binding_drop_kept(ty_binding *binding);
// The type of a value with the sizes that the binding knows, and TY_UNKNOWN for the others.
ty_type ty_resolved_type(const ty_binding *binding, const ty_value *value);
// Checks the inferred results of an op against its types and the sizes that were fed.
ty_status ty_check_results(const ty_binding *binding, const ty_op *op);
// Sets the memory of a root slot, and of all its views.
void ty_slot_set_memory(ty_slot *root, void *data, ty_buffer *buffer);

// Whether some op writes a part of the value, or passes it to a block in which one does.
bool ty_will_be_written(const ty_value *value);
// Whether the run may end up with the only reference to the buffer of a root.
static inline bool ty_may_be_consumed(const ty_slot *root) {
  return root->storage == TY_OWNED || root->storage == TY_LATE ||
         (root->storage == TY_BORROWED && !root->is_lasting);
}
// Makes a planned slot an owned one.
ty_status ty_give_buffer(ty_binding *binding, ty_slot *slot);
// Decides which steps may write into their operands, and which over variables.
ty_status ty_plan_writes(ty_binding *binding);
// Whether a result of a step may reuse the memory of `old`, which is the root of some operands.
bool ty_may_overwrite(const ty_step *step, int result, const ty_slot *old);
// Decides what runs in parallel and when each buffer is released, and gives planned slots their
// offsets.
ty_status ty_plan(ty_binding *binding);
// Finds the regions among the steps from `begin` up to `end`.
ty_status ty_plan_regions(ty_binding *binding, size_t begin, size_t end);

enum { TY_KEPT_BINDINGS = 16 };

// The bindings of one block, the most recent first, and the arenas that they share.
typedef struct ty_bindings {
  ty_binding *recent[TY_KEPT_BINDINGS];
  ty_buffer *arenas[TY_PLACE_COUNT];
  // Digests of the latest sizes that had no binding of their own, and a count of all such sizes.
  uint64_t new_sizes[TY_KEPT_BINDINGS], n_new_sizes;
  int new_in_a_row;
} ty_bindings;

// Moves a binding for these inputs to the front of the list, or makes it if there is none. `inputs`
// has the types of the block's arguments, or of the inputs that the program uses, in order. Wrong
// shapes are not reported here: the op becomes a late step, so that faults are reported in the
// order of the program.
//
// If each run has new sizes, as with a growing cache, they share a binding in which the inputs that
// change are open. Only the steps that depend on their sizes are then late.
ty_status ty_bindings_find(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                           const ty_tensor *inputs);
void ty_bindings_free(ty_bindings *bindings);
