// The builder turns calls of ops into results: at once, or as IR in a recording.
//
// It remembers its first failure. From then on every function does nothing and returns NULL, so a
// composition reads as a formula and its caller checks once. Eager values live until the builder
// finishes.
#pragma once

#include "src/build/context.h"
#include "src/ir/ir.h"

// A finished block whose values may still be used, because a script is building the gradient of the
// op that holds it.
typedef struct ty_reopened {
  const ty_block *block;
  const struct ty_reopened *outer;
} ty_reopened;

// Hands a builder what it made in an earlier call, in the order of making, so that it makes nothing
// new. Each function gives NULL if the builder has come to differ.
typedef struct ty_reviser {
  ty_op *(*op)(struct ty_reviser *reviser, const ty_args *args, const ty_type *results);
  ty_value *(*read)(struct ty_reviser *reviser, const ty_variable *variable);
} ty_reviser;

typedef TY_VEC(ty_value *) ty_variable_reads;

// A program under construction.
typedef struct ty_recording {
  ty_program *program;
  ty_block *block; // the insertion point: before `before`, or at the end for NULL
  ty_op *before;
  struct ty_control *control; // the innermost branch or loop that is being built
  bool is_closed;             // blocks use no outer values, as in passes
  int32_t stale_below;        // a variable whose latest version has a lower id is read afresh
  ty_map constants;           // the constant that each eager tensor became
  ty_map versions;            // the latest value of each variable
  const ty_reopened *reopened;
  ty_variable_reads *reads; // if not NULL, it gets the value of each read of a variable
  ty_reviser *reviser;
} ty_recording;

// The tracer of ty.jit. It receives each outermost call before that is decomposed, and returns
// values that have only a type and an id. A value whose id is TY_TRACED_VARIABLE stands for the
// variable in `number.pointer`.
typedef struct ty_tracer {
  ty_value *(*take)(ty_builder *b, const ty_args *args, bool is_primitive);
} ty_tracer;

enum { TY_TRACED_VARIABLE = -1 };

struct ty_builder {
  ty_context *context;
  ty_recording *recording; // if this and the tracer are NULL, the builder is eager
  ty_tracer *tracer;
  ty_origin origin; // stamped on every op that is made
  ty_status status;
  ty_value **results; // all results of the last primitive
  ty_value **given;   // the results that were passed to `ty_give`
  int n_given;
  bool has_idle_operand; // one of the call's operands is, or came from, an unused gradient
  bool sees_all;        // operands may come from closed blocks, as in a gradient under construction
  const char *fallback; // an eager op that the CPU computed for the device `fallback_place`
  ty_place fallback_place;
  // The caller sets this if it will only take views of the next partial write. That write is then
  // not made, but left in `deferred`.
  bool may_defer;
  struct ty_patch *deferred;
  ty_block *first_block;
  struct ty_temporary *temporaries;
  ty_arena scratch;
  _Alignas(16) char storage[2048];
};

void ty_builder_begin(ty_builder *b, ty_context *context, ty_recording *recording);
// Returns the first failure, if any. It is also a failure to finish in another block than the one
// in which the builder began.
ty_status ty_builder_finish(ty_builder *b);
// Records `status` if it is a failure. Always returns NULL.
ty_value *ty_builder_fail(ty_builder *b, ty_status status);
#define TY_REFUSE(b, ...) ty_builder_fail(b, TY_INVALID(__VA_ARGS__))
// Fails because the reviser has given nothing.
static inline ty_value *ty_refuse_revision(ty_builder *b) {
  return ty_builder_fail(b, ty_fail(TY_PRECONDITION_NOT_MET, "the call builds other ops now"));
}
// Zeroed memory that lasts until the builder finishes; NULL if it has failed.
void *ty_builder_alloc(ty_builder *b, size_t bytes);

// Calls an op as a user would, through its `build`.
ty_value *ty_apply(ty_builder *b, const ty_args *args);
// Like the above, but widens f16 and bf16 operands to f32, and rounds the results once at the end.
ty_value *ty_apply_widened(ty_builder *b, const ty_args *args);
// Makes exactly one primitive.
ty_value *ty_emit(ty_builder *b, const ty_args *args);

// Sets the results of a `build` function that has several. Returns the first.
ty_value *ty_give(ty_builder *b, ty_value *const *values, int count);

// Whether `first`, which a call returned, is the first of several results set by `ty_give`.
static inline bool ty_was_given(const ty_builder *b, const ty_value *first) {
  return first && b->n_given && b->given[0] == first;
}

// An eager value that takes over the reference of `tensor`.
ty_value *ty_adopt(ty_builder *b, ty_tensor tensor);
// Weak scalars, which adopt the dtype of the other operands as Lua numbers do.
ty_value *ty_number(ty_builder *b, double number);
ty_value *ty_integer(ty_builder *b, int64_t integer);
// A weak value as a scalar of this dtype.
ty_value *ty_settle(ty_builder *b, const ty_value *weak, ty_dtype dtype);
// Converts a weak value to an f32 or i64 scalar, and returns any other value unchanged.
ty_value *ty_firm(ty_builder *b, ty_value *x);
// The value in the recording that stands for `x`: a constant, if `x` is eager.
ty_value *ty_lift(ty_builder *b, ty_value *x);

// Sets the lineage of a new value that comes from outside the builder's calls. Returns the value.
ty_value *ty_give_lineage(ty_builder *b, ty_value *x, ty_lineage *lineage);

ty_value *ty_read_variable(ty_builder *b, ty_variable *variable);
void ty_assign_variable(ty_builder *b, ty_variable *variable, ty_value *x);
// Whether the op's `build` only promotes its operands to one dtype.
bool ty_only_promotes(const ty_op_def *def);
// `type` may have symbols and unknown sizes.
ty_value *ty_input(ty_builder *b, const char *name, const ty_type *type);
// Makes the op without naming its result. Returns NULL when memory runs out.
ty_op *ty_insert_input(ty_block *block, ty_op *before, const ty_type *type,
                       const ty_origin *origin);
void ty_yield(ty_builder *b, ty_value *const *values, int count);

ty_status ty_recording_open(ty_recording *recording);
void ty_recording_close(ty_recording *recording);

// Whether a primitive that has an operand of this dtype is computed in f32 and rounded.
bool ty_computes_wide(const ty_op_def *def, ty_dtype operand);
bool ty_op_computes_wide(const ty_op *op);
// Infers, allocates and computes one primitive, by the rules of places.h. On failure the results
// hold nothing.
ty_status ty_evaluate(const ty_op_def *def, ty_call *call);
// Replaces `x` with a copy at this place, unless it is there already. On failure `x` is empty.
ty_status ty_settle_at(const ty_runtime *runtime, ty_tensor *x, ty_place place);
// Finds the loop of an element-wise primitive, or the kernel of any other.
ty_status ty_find_kernel(const ty_op_def *def, ty_call *call, ty_place place,
                         const ty_kernel **kernel);
// An op of a program, presented as a call with types and no data, so that a kernel can accept or
// decline it.
typedef struct ty_offer {
  ty_call call;
  ty_arena arena;
  _Alignas(16) char storage[1024];
} ty_offer;

// If opening fails, there is nothing to close.
ty_status ty_offer_open(ty_offer *offer, const ty_op *op);
static inline void ty_offer_close(ty_offer *offer) { ty_arena_free(&offer->arena); }

int ty_choose_loop(const ty_op_def *def, const ty_attr *attrs, ty_dtype last_operand,
                   ty_dtype result);
