// The ids of ops and the names of their attributes, which the compiler checks.
#pragma once

#include "src/tensor/tensor.h"

typedef struct ty_ints {
  int64_t count;
  const int64_t *at;
} ty_ints;

enum { TY_MOST_WINDOW_AXES = 3 }; // of a convolution or of pooling

// A setting of an op, fixed when it is built. The op's entry says which member is in use.
typedef union ty_attr {
  int64_t i; // also booleans, dtypes, axes (from 0) and sets of axes (a bit each)
  double f;
  ty_ints ints;
  const char *string;
  const ty_tensor *tensor;
  void *pointer;
} ty_attr;

typedef enum ty_op_id {
  TY_OUTSIDE_OP, // a custom op, one of a plug-in, or a call that only the binding makes
#define TY_OP(name) TY_OP_##name,
#define TY_OP_WITH(name, ...) TY_OP_##name,
#define TY_OP_LIKE(name, earlier) TY_OP_##name,
#include "src/runtime/ops.def"
  TY_OP_COUNT
} ty_op_id;

// The attributes of an op as a struct, which lies in memory as their array does. An op that is not
// in ops.def names its own with this.
#define TY_NAME_ATTRS(name, ...)                                                                   \
  typedef struct {                                                                                 \
    ty_attr __VA_ARGS__;                                                                           \
  } ty_attrs_##name
#define TY_ATTR_COUNT(name) (int)(sizeof(ty_attrs_##name) / sizeof(ty_attr))

#define TY_OP(name) TY_NAME_ATTRS(name, none);
#define TY_OP_WITH(name, ...) TY_NAME_ATTRS(name, __VA_ARGS__);
#define TY_OP_LIKE(name, earlier) typedef ty_attrs_##earlier ty_attrs_##name;
#include "src/runtime/ops.def"

// TY_ATTR(call, take, axis).i reads an attribute of anything that has `attrs`.
#define TY_ATTR(holder, op, name) (((const ty_attrs_##op *)(holder)->attrs)->name)
#define TY_SET_ATTR(holder, op, name) (((ty_attrs_##op *)(holder)->attrs)->name)
// TY_ATTRS(take, .axis.i = 0, .base.i = 1) makes the array. Those that are not named are zero.
#define TY_ATTRS(op, ...) ((ty_attr *)&(ty_attrs_##op){__VA_ARGS__})

const char *ty_op_name(ty_op_id id);
// "axis, base", or "" for none.
const char *ty_op_attribute_names(ty_op_id id);
