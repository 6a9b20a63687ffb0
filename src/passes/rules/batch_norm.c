// Folding a batch norm with given statistics into the convolution before it. The new weight
// depends on variables alone, so a run computes it only after they have changed.
#include <math.h>

#include "src/passes/rules.h"

// A value is steady if it is constant, or is computed from variables by a few ops. Only such a
// value is worth folding into the weight.
static bool is_steady(const ty_value *x, int depth) {
  const ty_op *op = x->def;
  if (!op || !depth || ty_op_is(op, TY_OP_input) || op->def->traits & (TY_RANDOM | TY_UNIQUE))
    return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_steady(op->in[i], depth - 1)) return false;
  return true;
}

// Whether `x` has a steady number for each channel of the convolution, and broadcasts so.
static bool is_by_channel(const ty_match *m, const ty_value *x) {
  enum { DEPTH = 6 };
  const ty_type *type = ty_type_of(x), *y = ty_type_of(V(y));
  int axis = type->rank - y->rank + 1;
  if (axis < 0 || axis > 1 || type->shape[axis] != y->shape[1]) return false;
  return y->shape[1] > 0 && ty_numel(type) == y->shape[1] && is_steady(x, DEPTH);
}

static bool is_positive_constant(const ty_value *x) {
  return ty_op_is(x->def, TY_OP_constant) && ty_numel(ty_type_of(x)) == 1 &&
         ty_load_double(ty_dtype_of(x), x->tensor.data) > 0;
}

// Whether `x` is a variance with a positive `eps` added, or the root of one.
static bool is_kept_from_zero(const ty_value *x) {
  const ty_op *op = x->def;
  if (ty_op_is(op, TY_OP_sqrt) || op->def->view) return is_kept_from_zero(op->in[0]);
  if (!ty_op_is(op, TY_OP_add)) return is_positive_constant(x);
  return is_positive_constant(op->in[0]) || is_positive_constant(op->in[1]);
}

// An infinite scale makes the result infinite, but in the weight it would give inf - inf. So the
// scale, which is steady, must not divide by what may be zero.
static bool is_bounded(const ty_value *x) {
  const ty_op *op = x->def;
  if (ty_op_is(op, TY_OP_constant)) {
    for (int64_t i = 0, count = ty_numel(ty_type_of(x)); i < count; i++)
      if (isinf(ty_load_double(ty_dtype_of(x), ty_tensor_element(&x->tensor, i)))) return false;
    return true;
  }
  if (ty_op_is(op, TY_OP_rsqrt) || ty_op_is(op, TY_OP_pow)) return is_kept_from_zero(op->in[0]);
  if (ty_op_is(op, TY_OP_div)) return is_bounded(op->in[0]) && is_kept_from_zero(op->in[1]);
  for (int i = 0; i < op->n_in; i++)
    if (!is_bounded(op->in[i])) return false;
  return true;
}

static bool normalises_channels(const ty_match *m) {
  return ty_type_is_static(ty_type_of(V(w))) && is_steady(V(w), 2) && is_by_channel(m, V(mean)) &&
         is_by_channel(m, V(scale)) && is_bounded(V(scale)) &&
         (!V(bias) || is_by_channel(m, V(bias)));
}

// The convolution `old` with another weight. It keeps its origin, and the symbols in its type.
static ty_value *with_weight(ty_builder *b, const ty_value *old, ty_value *weight) {
  const ty_op *op = old->def;
  ty_origin own = b->origin;
  b->origin = op->origin;
  ty_value *made = EMIT_WITH(TY_OP_convolve, (op->in[0], weight), op->attrs);
  b->origin = own;
  if (made) made->tensor.type = *ty_type_of(old);
  return made;
}

REWRITE(scale_weight) {
  ty_sizes by_filter = {ty_rank_of(V(w)), {ty_size(b, V(w), 0), INT(1), INT(1), INT(1), INT(1)}};
  ty_value *shift = MUL(V(bias) ? SUB(V(bias), V(mean)) : NEG(V(mean)), V(scale));
  ty_value *y = with_weight(b, V(y), MUL(V(w), ty_reshape(b, V(scale), by_filter)));
  return ADD(y, shift);
}

static bool shifts_channels(const ty_match *m) {
  return is_by_channel(m, V(first)) && is_by_channel(m, V(second));
}

GIVES(one_shift, ADD(V(y), ADD(V(first), V(second))))

const ty_rule_family ty_batch_norm_rules = {
    TY_BATCH_NORM,
    (const ty_rule[]){
        {"batch norm", "mul(sub(y=convolve(x, w)|add(y=convolve(x, w), bias), mean), scale)",
         normalises_channels, scale_weight, .is_exclusive = true},
        {"two biases", "add(add(y=convolve(x, w), first), second)", shifts_channels, one_shift,
         .is_exclusive = true},
        {0},
    }};
