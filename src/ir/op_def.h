// The shape of an entry in the op table. The binding, the builder, the verifier, the printer, the
// gradient transform and the reference page all read it; src/ops holds the entries.
#pragma once

#include "src/runtime/backend.h"

typedef struct ty_builder ty_builder;
typedef struct ty_op ty_op;
typedef struct ty_value ty_value;

enum { TY_MAX_PARAMS = 8, TY_MAX_RESULTS = 4 };

typedef enum ty_param_type {
  // Operands.
  TY_PARAM_TENSOR,
  TY_PARAM_TENSORS, // a list
  // Attributes, with the member of ty_attr that they use. Axes refer to the first operand.
  TY_PARAM_INT,       // i
  TY_PARAM_FLOAT,     // f
  TY_PARAM_BOOL,      // i
  TY_PARAM_STRING,    // string
  TY_PARAM_DTYPE,     // i; -1 if absent
  TY_PARAM_BASE,      // i: 0 or 1, the first index
  TY_PARAM_AXIS,      // i; -1 if absent
  TY_PARAM_NEW_AXIS,  // i: a position among one more axis than there are
  TY_PARAM_AXES,      // i: a bit for each; all of them if absent
  TY_PARAM_AXIS_LIST, // ints
  TY_PARAM_PER_AXIS,  // ints: from 0 to INT32_MAX, for each axis of a window; -1 each if absent
  TY_PARAM_SHAPE,     // ints; each TY_SIZE_OPERAND stands for one of the last operands, in order
  TY_PARAM_PADDING,   // ints, as a shape: before and after, for the last axis or for each
  TY_PARAM_DATA,      // tensor
  TY_PARAM_VARIABLE,  // pointer to a ty_variable
  TY_PARAM_HOSTED,    // pointer to a ty_hosted
} ty_param_type;

#define TY_SIZE_OPERAND INT64_MIN
enum { TY_MAX_SIZES = 2 * TY_MAX_RANK }; // in one attribute

static inline bool ty_holds_sizes(ty_param_type type) {
  return type == TY_PARAM_SHAPE || type == TY_PARAM_PADDING;
}

// The name of a list that Lua gives as the remaining arguments.
#define TY_REST "..."

typedef enum ty_param_form {
  TY_REQUIRED,
  TY_OPTIONAL, // positional, and may be nil
  TY_OPTION,   // a field of the table that comes last
  TY_HIDDEN,   // an attribute that only compositions and rewrites set; it follows the options
} ty_param_form;

typedef struct ty_param {
  const char *name;
  ty_param_type type;
  ty_param_form form;
  ty_attr fallback; // as a user would write it: an axis counts from 1, and 0 is none
} ty_param;

static inline bool ty_is_operand(const ty_param *param) { return param->type <= TY_PARAM_TENSORS; }
// Whether an attribute of this type uses `ints`.
static inline bool ty_is_list(ty_param_type type) {
  return type == TY_PARAM_AXIS_LIST || type == TY_PARAM_PER_AXIS || ty_holds_sizes(type);
}
// Makes a TY_PARAM_PER_AXIS list of `count` entries in `arena`. One number that is given stands for
// all. In a user's call, the count is that of the parameter's fallback.
ty_status ty_fit_to_axes(const ty_param *param, ty_ints given, int64_t count, ty_arena *arena,
                         ty_ints *list);

enum {
  TY_ELEMENTWISE = 1 << 0,  // computed by the loop of its name; operands broadcast; may be fused
  TY_TO_FLOAT = 1 << 1,     // integers become f32 first
  TY_KEEPS_BOOL = 1 << 2,   // element-wise arithmetic that does not widen bool to i64
  TY_COMPARES = 1 << 3,     // element-wise, and gives bool
  TY_TAKES_HALVES = 1 << 4, // its `build` takes f16 and bf16 as they are; others get them in f32
  TY_RANDOM = 1 << 5,       // the first operand is the random state, the second result the next one
  TY_EFFECT = 1 << 6,       // needed even if its results are not
  TY_UNIQUE = 1 << 7,       // never merged with an equal op
  TY_FLAT = 1 << 8,         // its gradient is zero
  TY_ANY_KIND = 1 << 9,   // takes operands that are not dense, and its kernel makes its own results
  TY_TRANSFERS = 1 << 10, // its result is at the place that its attribute names
  TY_COLLECTIVE = 1 << 11,     // all ranks take part; a function of ty.dist
  TY_DIFFERENTIATES = 1 << 24, // a call that builds gradients, from all that was recorded before it
  TY_ENDS_WITH_WRITE = 1 << 25, // its `build` writes a part once, and gives that result
  // Permuting its operands, and renaming the axes in its attributes, only permutes its result.
  TY_ANY_AXIS_ORDER = 1 << 28,
  // How Lua sees it.
  TY_PRIVATE = 1 << 12,      // not a Lua function
  TY_NO_METHOD = 1 << 13,    // its first operand is only a size or a state, as in `eye(n)`
  TY_GIVES_LIST = 1 << 14,   // Lua gets its results in one table
  TY_NN = 1 << 15,           // a function of ty.nn
  TY_LINALG = 1 << 16,       // a function of ty.linalg
  TY_SPARSE = 1 << 17,       // "sparse_values" is `ty.sparse.values`, and the method `values`
  TY_ARRAY_METHOD = 1 << 18, // "array_push" is the method `push` of arrays
  TY_TUPLE_METHOD = 1 << 19, // "tuple_pick" is the method `pick` of tuples
};

// Operands in the order of the parameters, NULL for an absent one, and likewise attributes.
typedef struct ty_args {
  const struct ty_op_def *def;
  ty_value *const *in;
  int n_in;
  const ty_attr *attrs;
} ty_args;

// What a gradient rule sees. It is called once for an op, if any gradient is wanted, and sets the
// wanted elements of `dx`. It may leave one NULL for zero, and may leave a broadcast to be undone.
typedef struct ty_grad {
  ty_value *const *in;
  int n_in;
  const ty_attr *attrs;
  ty_value *y, *dy;
  ty_value *const *ys, *const *dys; // all results; an absent gradient of a float is zeros
  const bool *wanted;               // for each operand
  ty_value **dx;                    // the gradient with respect to each operand
} ty_grad;

// How an op that is not element-wise may stand in a fused group.
typedef enum ty_fusion {
  TY_NOT_FUSED,
  TY_FUSED_RESHAPE, // it keeps the order of the elements, and so needs no code
  // The rest of the group is the epilogue of its kernel, if that takes one.
  TY_FUSED_MATRIX, // the kernel hands over rows of the last axis
  TY_FUSED_IMAGE,  // the kernel hands over whole channels of [batch, channels, ...]
  // Reductions, over the attribute `axes` or else down to the shape of the result.
  TY_FUSED_SUM,
  TY_FUSED_PROD,
  TY_FUSED_MAX,
  TY_FUSED_MIN,
} ty_fusion;

// Whether an engine may be offered an op, which it gets in its ONNX form.
typedef enum ty_engine_use {
  TY_NOT_OFFERED,
  TY_OFFERED,         // it means in ONNX what it means here
  TY_OFFERED_GUARDED, // likewise, but its ONNX form checks for invalid operands
} ty_engine_use;

#define TY_OPERAND(index) (1U << (index))

// An entry with `infer` is a primitive, which can stand in the IR. One with only `build` is a
// composition of others.
typedef struct ty_op_def {
  ty_op_id id;
  const char *doc;
  ty_param params[TY_MAX_PARAMS + 1];
  unsigned traits;
  // Turns a user's call into primitives. Without it the call is emitted as it stands.
  ty_value *(*build)(ty_builder *b, const ty_args *args);
  // Checks operands and attributes, and sets the types of the results. Sizes may be symbols.
  ty_status (*infer)(ty_call *call);
  // Makes the result a view of the first operand: sets its strides, and the offset in elements.
  // False if that cannot be done, and the kernel must run.
  bool (*view)(const ty_call *call, int64_t *offset);
  void (*grad)(ty_builder *b, const ty_grad *g);
  // Of an element-wise op whose attributes choose among several formulas.
  ty_op_id (*formula)(const ty_attr *attrs);
  int n_results;               // of a primitive that has several
  const ty_kernel *own_kernel; // of an op outside the table, which no backend knows
  const char *example;         // a script for the help, which needs only `ty` and `nn`
  // What a call becomes if an operand is sparse. Without it, such a call is refused.
  ty_value *(*sparse)(ty_builder *b, const ty_args *args);
  // The facts below are optional, and src/ir/facts.h gives their defaults.
  double (*flops)(const ty_call *call); // from static types alone
  bool (*may_fail)(const ty_op *op);
  ty_engine_use (*engine)(const ty_op *op);
  ty_fusion fusion;
  bool commutes;
  unsigned copies; // the operands whose elements its results hold, with no arithmetic on them
  unsigned sizes;  // the operands whose values decide the shape of its result
  // Filled in when the table is loaded.
  const char *name;
  int n_attrs;
  int16_t loops[TY_DTYPE_COUNT];
} ty_op_def;

// What an op outside the table depends on, such as its own definition or a position in a data set.
// A program holds a reference for each op that has it as an attribute.
typedef struct ty_hosted {
  int references;
  bool runs_scripts; // its kernel calls the user's code, which may do anything
  void (*destroy)(struct ty_hosted *hosted);
  // Optional, and called in pairs around each run of such a program. The outcome is borrowed.
  void (*begin_run)(struct ty_hosted *hosted);
  void (*end_run)(struct ty_hosted *hosted, const ty_error *outcome);
} ty_hosted;

static inline void ty_hosted_release(ty_hosted *hosted) {
  if (hosted && --hosted->references == 0) hosted->destroy(hosted);
}

// For inference: fails unless the operand is dense, and has this dtype and this number of axes.
enum { TY_ANY_RANK = -1 };
ty_status ty_check_operand(const ty_call *call, int index, ty_dtype dtype, int rank);

// The entries of the table by id. src/ops/table.c fills it in, and must do so before any other use.
extern const ty_op_def *ty_op_defs[TY_OP_COUNT];
// Safe to call again, from any thread.
void ty_op_table_load(void);
static inline const ty_op_def *ty_op_def_of(ty_op_id id) { return ty_op_defs[id]; }
// For names that come from users and from files. It also finds the ops of plug-ins.
const ty_op_def *ty_op_find(const char *name);

// The kernel for a call whose first operand has this dtype, or NULL. `offer` may be NULL.
static inline const ty_kernel *ty_kernel_of(const ty_op_def *def, ty_dtype first, ty_place place,
                                            ty_call *offer) {
  const ty_kernel *own = def->own_kernel;
  if (!own) return ty_choose_kernel(&(ty_kernel_request){def->id, first, place, offer});
  bool serves = own->dtypes & TY_DTYPE_BIT(first) && (!place || own->flags & TY_KERNEL_PORTABLE);
  return serves ? own : NULL;
}

static inline int ty_result_count(const ty_op_def *def) {
  if (def->n_results) return def->n_results;
  return def->traits & TY_RANDOM ? 2 : def->traits & TY_EFFECT ? 0 : 1;
}
