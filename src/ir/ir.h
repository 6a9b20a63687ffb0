// The IR: a program is a block of ops in SSA form, and an op may hold blocks of its own.
// Everything in a program lives in its arena, until the last reference to the program goes.
#pragma once

#include "src/base/map.h"
#include "src/base/vec.h"
#include "src/ir/op_def.h"
#include "src/tensor/variable.h"

typedef struct ty_block ty_block;
typedef struct ty_program ty_program;

// Where an op came from in the script. An op that stands for several has a list of origins.
typedef struct ty_origin {
  const ty_frame *stack; // may be empty
  const char *layer;     // the path of the module that was running, or NULL
  const char *call;      // the function that the user called, if that is an op, or NULL
  int64_t op_id;         // in the program as the user built it; 0 only before the op is made
  bool backward; // it is part of a gradient; reports show this, and no pass may depend on it
  const struct ty_origin *next;
} ty_origin;

typedef struct ty_use {
  ty_op *op;
  struct ty_use *next, **link;
} ty_use;

// The result of an op or the argument of a block. Builders use the same struct for eager values,
// which have data and no block.
struct ty_value {
  ty_tensor tensor; // data only for a constant or an eager value
  ty_block *block;
  ty_op *def; // NULL for an argument
  ty_use *uses;
  const char *name;
  int32_t id;            // below the program's `n_values`, to index side tables
  int32_t index;         // among the results or the arguments
  int32_t slot;          // from lowering: below its block's `n_slots`
  int32_t identity;      // distinguishes eager values that ty.jit has seen at one address
  int32_t dynamic_index; // of a dynamic number of ty.jit: its position in the call, from 1; or 0
  bool weak;             // a Lua number, which takes the dtype of the other operands
  ty_provenance from;    // of an eager value or a constant
  union {
    int64_t i;
    double f;
    void *pointer;
  } number; // holds the data of a scalar that has no buffer
};

// A permutation: axis `i` of its result is axis `at[i]` of its operand.
typedef struct ty_axis_order {
  int8_t count, at[TY_MAX_RANK];
} ty_axis_order;

static inline ty_type ty_permuted_type(const ty_type *type, ty_axis_order order) {
  ty_type permuted = *type;
  for (int i = 0; i < order.count; i++) permuted.shape[i] = type->shape[order.at[i]];
  return permuted;
}

struct ty_op {
  const ty_op_def *def;
  int64_t id; // from 1, in the order of making; never reused
  ty_block *block;
  ty_op *previous, *next;
  ty_value **in;
  ty_use *uses; // one for each operand
  ty_value **out;
  ty_block **blocks;
  int n_in, n_out, n_blocks;
  int in_capacity, out_capacity;
  ty_attr *attrs;
  ty_origin origin;
  ty_op *next_derived;     // links an op of the user's with those made for it, such as gradients
  const ty_kernel *kernel; // from lowering
  bool falls_back;         // lowering has put it on the CPU, since its device has no kernel
  // Of a lowered push or pop in a loop's body: the loop does it, and the body has only the element.
  bool is_streamed;
  // If lowering has permuted its operands: what gives them back their axes as the script has them.
  struct {
    ty_axis_order order;
    int8_t added_axes[3]; // that were put before those of an operand which broadcasts
  } written;
};

// A finished block ends with a `yield` of its results.
struct ty_block {
  ty_program *program;
  ty_op *owner; // NULL for the body of the program
  ty_op *first, *last;
  ty_value **args;
  int n_args, args_capacity;
  int32_t n_slots; // from lowering: the number of its values
};

struct ty_program {
  int references;
  ty_program *source;  // the program that this one was derived from, which holds its frames
  const char *backend; // that it was lowered to, as a static string; NULL for the CPU's kernels
  bool has_place;      // it was lowered to `place`; else each op goes where its operands are
  ty_place place;
  bool uses_device; // from lowering
  ty_block body;
  TY_VEC(ty_op *) ops;          // by id, from 1; NULL for one that was erased
  TY_VEC(const char *) symbols; // their names, or NULL
  int32_t n_values;
  unsigned without;    // a bit for each optimization that is to be left out
  bool takes_any_kind; // its inputs need not be dense, as those of ty.jit
  bool keeps_names;    // passes must keep every named value feedable and fetchable
  bool is_watched;     // a run will look at every value, so each gets its own step and memory
  bool is_tentative;   // passes may assume what a run checks, since a failed run is made again
  bool has_assumed;    // whether one did
  ty_map names, frames, strings;
  ty_map built, labels; // from text: the user's ops by id, and the names of variables
  TY_VEC(ty_buffer *) buffers;
  TY_VEC(ty_variable *) variables;
  TY_VEC(ty_hosted *) hosted;
  TY_VEC(ty_lineage *) lineages; // of its constants
  bool is_running;               // maintained only if it has hosted ops, which alone can observe it
  ty_arena arena;
};

static inline const ty_type *ty_type_of(const ty_value *value) { return &value->tensor.type; }
static inline bool ty_op_is(const ty_op *op, ty_op_id id) { return op && op->def->id == id; }
// Of a `variable`, an `assign` or a `store`.
static inline ty_variable *ty_op_variable(const ty_op *op) {
  return TY_ATTR(op, variable, variable).pointer;
}

static inline bool ty_is_engine(const ty_op *op) {
  return op->n_blocks && ty_op_is(op, TY_OP_engine);
}
// A branch or a loop. The other ops that have a block run it as one kernel.
static inline bool ty_is_control(const ty_op *op) {
  return op->n_blocks && !ty_op_is(op, TY_OP_fused) && !ty_is_engine(op);
}

// What an op outside the table depends on, or NULL.
ty_hosted *ty_hosted_of(const ty_op *op);

// The op that computes a result, which may be one that an engine op holds.
static inline const ty_op *ty_maker_of(const ty_value *result) {
  const ty_op *op = result->def;
  return ty_is_engine(op) ? op->blocks[0]->last->in[result->index]->def : op;
}

// Whether `block` is one of the blocks of `op`, or lies inside one.
static inline bool ty_is_within(const ty_block *block, const ty_op *op) {
  while (block->owner && block->owner != op) block = block->owner->block;
  return block->owner != NULL;
}

// Functions that give a pointer give NULL when memory runs out.

ty_program *ty_program_new(void);
ty_program *ty_program_retain(ty_program *program);
void ty_program_release(ty_program *program);
ty_op *ty_program_op(const ty_program *program, int64_t id);
// The program as the user built it.
const ty_program *ty_program_root(const ty_program *program);

// The symbol of this name, or a new one for NULL.
ty_status ty_program_symbol(ty_program *program, const char *name, int64_t *symbol);
// Only values of the body are found by name.
ty_value *ty_program_value(const ty_program *program, const char *name);
// A value that has a name keeps it. A name that another value has is AlreadyExists, unless one of
// the two is a variable, which then gets a suffix.
ty_status ty_value_set_name(ty_value *value, const char *name);
// Equal strings and equal frames are stored once. A frame's strings must be interned first.
const char *ty_intern_string(ty_program *program, const char *string, size_t length);
const ty_frame *ty_intern_frame(ty_program *program, const ty_frame *frame);
// A copy of the location and the source line of a frame, without its callers. NULL for NULL.
const ty_frame *ty_keep_line(ty_program *program, const ty_frame *frame);

// Makes an op before `before`, or at the end of the block for NULL. The attributes are copied,
// and an unknown size among `types` becomes a new symbol.
ty_op *ty_op_insert(ty_block *block, ty_op *before, const ty_args *args, const ty_type *types,
                    int n_out, const ty_origin *origin);
ty_block *ty_op_add_block(ty_op *op);
bool ty_op_add_operand(ty_op *op, ty_value *value);
ty_value *ty_op_add_result(ty_op *op, const ty_type *type);
ty_value *ty_block_add_arg(ty_block *block, const ty_type *type);
// These take out an operand, or a result or an argument that has no uses.
void ty_op_remove_operand(ty_op *op, int index);
void ty_op_remove_result(ty_op *op, int index);
void ty_block_remove_arg(ty_block *block, int index);
void ty_op_move(ty_op *op, ty_block *block, ty_op *before);
// Its results must have no uses. They are left without a block.
void ty_op_erase(ty_op *op);
void ty_op_set_operand(ty_op *op, int index, ty_value *value);
void ty_value_replace(ty_value *old, ty_value *value);
// NULL unless the value has exactly one use.
static inline ty_op *ty_only_user(const ty_value *value) {
  return value->uses && !value->uses->next ? value->uses->op : NULL;
}
static inline int ty_use_index(const ty_use *use) { return (int)(use - use->op->uses); }
// Adds the origins of `other` to those of `op`.
ty_status ty_op_merge_origin(ty_op *op, const ty_op *other);

// The op after `op` in the order of the text, entering and leaving nested blocks.
ty_op *ty_op_following(const ty_op *op);

// Copies a program; ops and values keep their ids.
ty_status ty_program_clone(ty_program *program, ty_program **copy);
// Checks types, dominance, use lists and origins.
ty_status ty_program_verify(const ty_program *program);

// The body alone; src/ir/text.h has the text that parses back.
void ty_program_write(ty_text *out, const ty_program *program);
// One line, without nested blocks or the location.
void ty_op_write(ty_text *out, const ty_op *op);
void ty_value_write(ty_text *out, const ty_value *value);
// "take <cpu, f32>", for an op that has been lowered.
void ty_kernel_write(ty_text *out, const ty_op *op);

// Gives an error the frames, the layer and the user's op that `op` leads back to.
ty_status ty_error_locate(ty_status error, const ty_op *op);
// An op's stack as the user sees it: "train.lua:14: in method 'forward'", innermost first.
ty_status ty_op_set_callstack(ty_op *op, const char *const *lines, size_t count);
