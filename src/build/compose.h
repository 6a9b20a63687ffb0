// Macros and helpers for compositions, gradient rules and inference. The macros use a builder `b`.
#pragma once

#include <inttypes.h>

#include "src/build/builder.h"

// APPLY(take, (x, indices), .axis.i = axis, .base.i = base) calls an op; EMIT makes the primitive.
// The forms with ID take any op that has the attributes of `like`.
#define TY_LIST(...) __VA_ARGS__
#define TY_ARGS_OF(id, type, operands, ...)                                                        \
  &(ty_args) {                                                                                     \
    ty_op_def_of(id), (ty_value *[]){TY_LIST operands},                                            \
        sizeof((ty_value *[]){TY_LIST operands}) / sizeof(ty_value *), (ty_attr *)&(type) {        \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
#define TY_ARGS(op, operands, ...) TY_ARGS_OF(TY_OP_##op, ty_attrs_##op, operands, __VA_ARGS__)
#define APPLY(op, operands, ...) ty_apply(b, TY_ARGS(op, operands, __VA_ARGS__))
#define EMIT(op, operands, ...) ty_emit(b, TY_ARGS(op, operands, __VA_ARGS__))
#define APPLY_ID(id, like, operands, ...)                                                          \
  ty_apply(b, TY_ARGS_OF(id, ty_attrs_##like, operands, __VA_ARGS__))
#define EMIT_ID(id, like, operands, ...)                                                           \
  ty_emit(b, TY_ARGS_OF(id, ty_attrs_##like, operands, __VA_ARGS__))
// Calls an op with the attributes of another call, unchanged.
#define EMIT_WITH(id, operands, attrs)                                                             \
  ty_emit(b, &(ty_args){ty_op_def_of(id), (ty_value *[]){TY_LIST operands},                        \
                        sizeof((ty_value *[]){TY_LIST operands}) / sizeof(ty_value *), attrs})
#define EMIT0(op, ...)                                                                             \
  ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_##op), NULL, 0, TY_ATTRS(op, __VA_ARGS__)})

// Ops without attributes.
ty_value *ty_call1(ty_builder *b, ty_op_id op, ty_value *x);
ty_value *ty_call2(ty_builder *b, ty_op_id op, ty_value *x, ty_value *y);
ty_value *ty_where(ty_builder *b, ty_value *mask, ty_value *x, ty_value *y);
#define OP1(op, x) ty_call1(b, TY_OP_##op, x)
#define OP2(op, x, y) ty_call2(b, TY_OP_##op, x, y)
#define WHERE(mask, x, y) ty_where(b, mask, x, y)
#define ADD(x, y) OP2(add, x, y)
#define SUB(x, y) OP2(sub, x, y)
#define MUL(x, y) OP2(mul, x, y)
#define DIV(x, y) OP2(div, x, y)
#define NEG(x) OP1(neg, x)
#define NUM(number) ty_number(b, number)
#define INT(integer) ty_integer(b, integer)

// For gradient rules, which have a ty_grad `g`. DX builds its formula only if the gradient with
// respect to that operand is wanted.
#define WANTS_DX(operand) ((operand) < g->n_in && g->wanted[operand])
#define DX(operand, formula) ((void)(WANTS_DX(operand) && (g->dx[operand] = (formula))))

// These accept the NULL that a failed builder returns.
static inline ty_dtype ty_dtype_of(const ty_value *x) { return x ? x->tensor.type.dtype : TY_F32; }
static inline int ty_rank_of(const ty_value *x) { return x ? x->tensor.type.rank : 0; }
static inline bool ty_is_sparse(const ty_value *x) {
  ty_kind kind = x ? ty_type_of(x)->kind : TY_DENSE;
  return kind == TY_COO || kind == TY_CSR || kind == TY_ROWS;
}
static inline int64_t ty_all_axes(int rank) { return (1 << rank) - 1; }

// Gives `x` itself if it has the dtype already.
ty_value *ty_cast(ty_builder *b, ty_value *x, ty_dtype dtype);
ty_value *ty_to_float(ty_builder *b, ty_value *x);
// Casts an index or a size to i64. A u64 saturates, because one that wrapped round to a negative
// number would count from the end.
ty_value *ty_to_index(ty_builder *b, ty_value *x);
// Finds the dtype to which the values promote, skipping NULLs. False if the builder has failed.
bool ty_common_dtype(ty_builder *b, ty_value *const *values, int count, ty_dtype *dtype);

// A shape under construction. Each size is a weak integer, or an i64 scalar that is known at run
// time.
typedef struct ty_sizes {
  int count;
  ty_value *at[TY_MAX_RANK + 1];
} ty_sizes;

ty_value *ty_size(ty_builder *b, ty_value *x, int axis);
ty_sizes ty_sizes_of(ty_builder *b, ty_value *x);
// The shape that is attribute number `attr` of a call.
ty_sizes ty_sizes_given(ty_builder *b, const ty_args *args, int attr);
void ty_sizes_insert(ty_sizes *sizes, int axis, ty_value *size);
ty_value *ty_sizes_remove(ty_sizes *sizes, int axis);
// A size that was given as an operand: a whole Lua number, or a scalar of any integer dtype.
ty_value *ty_size_given(ty_builder *b, ty_value *n);
// Arithmetic on sizes, whose result is weak if the operands are. `count` multiplies the sizes of a
// set of axes.
ty_value *ty_size_add(ty_builder *b, ty_value *x, ty_value *y);
ty_value *ty_size_count(ty_builder *b, ty_value *x, int64_t axes);
// Emits a primitive on `x` whose first attribute is a shape; `attrs` are the rest, if any.
ty_value *ty_emit_shaped(ty_builder *b, ty_op_id id, ty_value *x, ty_sizes sizes, ty_attr *attrs);

ty_value *ty_reshape(ty_builder *b, ty_value *x, ty_sizes sizes);
ty_value *ty_expand(ty_builder *b, ty_value *x, ty_sizes sizes);
ty_value *ty_squeeze(ty_builder *b, ty_value *x, int axis);
ty_value *ty_unsqueeze(ty_builder *b, ty_value *x, int axis);
ty_value *ty_transpose(ty_builder *b, ty_value *x, int first, int second);
// Swaps the last two axes.
ty_value *ty_transposed(ty_builder *b, ty_value *x);
// Returns `x` after checking that it has these sizes: now if they are known, or else on each run.
ty_value *ty_check_shape(ty_builder *b, ty_value *x, ty_sizes sizes);
// `from` and `to` count from 1, or from the end if negative, and both are included.
ty_value *ty_slice(ty_builder *b, ty_value *x, int axis, ty_value *from, ty_value *to,
                   int64_t step);
// A view that broadcasts one value to the shape and dtype of `x`.
ty_value *ty_filled_like(ty_builder *b, ty_value *x, double number);
ty_value *ty_reduce(ty_builder *b, ty_op_id id, ty_value *x, int64_t axes, bool keepdims);
// The `max` or `min` over `axes`, which are kept. It is 0 where they are empty, and has no
// gradient.
ty_value *ty_bound_of(ty_builder *b, ty_op_id id, ty_value *x, int64_t axes);
// The mean of floats as a plain sum and a division, for terms whose sum cannot overflow.
ty_value *ty_plain_mean(ty_builder *b, ty_value *x, int64_t axes, bool keepdims);
// Sums `x` over the axes along which `like` was broadcast to it.
ty_value *ty_sum_like(ty_builder *b, ty_value *x, ty_value *like);

// Helpers for `infer` functions.
ty_status ty_result(ty_call *call, ty_type type);
ty_status ty_infer_same(ty_call *call);
// The value of an operand that is an i64 scalar. False if it is not known yet.
bool ty_known_integer(ty_call *call, int operand, int64_t *value);
// Sets the shape of `type` from the first attribute. A literal -1 is refused unless `open` is
// given; `open` then receives the axis of the -1, or -1 if there is none.
ty_status ty_infer_shape(ty_call *call, ty_type *type, int *open);
// Converts an axis as users write it (from 1, or negative from the end) to one counted from 0.
ty_status ty_resolve_axis(int64_t given, int rank, const ty_type *type, int64_t *axis);
