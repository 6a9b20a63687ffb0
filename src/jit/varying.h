// Numeric attributes that differ between the calls of a function, such as the bounds of `randint`.
// The op is replaced by one that takes them as operands, and calls the original's inference and
// kernel with the values of each run. Passes do not know the new op, so none can rely on those
// values.
#pragma once

#include "src/build/builder.h"

// Whether an attribute of this op can become an operand.
bool ty_attribute_may_vary(const ty_op *op, const ty_param *param);
// Whether an attribute is a shape, each of whose sizes can become an operand.
static inline bool ty_shape_may_vary(const ty_op *op, const ty_param *param) {
  return param->type == TY_PARAM_SHAPE && !ty_hosted_of(op);
}
// Whether an attribute that is a number may decide the shape of a result, so that binding must know
// it.
bool ty_attribute_is_size(const ty_op_def *def, const ty_param *param);

// Replaces the op. `operands` has an i64 or f64 scalar for each attribute that varies, and NULL
// for the others.
ty_status ty_vary_attributes(ty_op *op, ty_value *const *operands);
