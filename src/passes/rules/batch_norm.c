// Folding a batch norm with given statistics into the convolution before it. The new weight
// depends on variables alone, so a run computes it only after they have changed.
#include "src/passes/rules.h"

// Only what is fixed, or follows from variables by a few ops, is worth moving on to the weight.
static bool is_steady(const ty_value *x, int depth) {
  const ty_op *op = x->def;
  if (!op || !depth || ty_op_is(op, "input") || op->def->traits & (TY_DRAWS | TY_UNIQUE))
    return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_steady(op->in[i], depth - 1)) return false;
  return true;
}

static bool is_by_channel(const ty_value *x, int64_t channels) {
  enum { DEPTH = 6 };
  const ty_type *type = ty_type_of(x);
  if (type->rank < 3 || type->shape[type->rank - 3] != channels) return false;
  return ty_numel(type) == channels && is_steady(x, DEPTH);
}

static bool normalises_channels(const ty_match *m) {
  const ty_type *weight = ty_type_of(V(w));
  int64_t channels = weight->shape[0];
  return ty_rank_of(ROOT) == 4 && ty_type_is_static(weight) && is_steady(V(w), 2) &&
         is_by_channel(V(mean), channels) && is_by_channel(V(scale), channels) &&
         (!V(bias) || is_by_channel(V(bias), channels));
}

REWRITE(scale_weight) {
  const ty_op *conv = V(y)->def;
  ty_sizes by_filter = {4, {ty_size(b, V(w), 0), INT(1), INT(1), INT(1)}};
  ty_value *shift = MUL(V(bias) ? SUB(V(bias), V(mean)) : NEG(V(mean)), V(scale));
  ty_value *in[] = {V(x), MUL(V(w), ty_reshape(b, V(scale), by_filter))};
  ty_origin own = b->origin;
  b->origin = conv->origin;
  ty_value *y = ty_emit(b, &(ty_args){conv->def, in, 2, conv->attrs});
  b->origin = own;
  if (y) y->tensor.type = *ty_type_of(V(y)); // with its symbols
  return ADD(y, shift);
}

static bool shifts_channels(const ty_match *m) {
  int64_t channels = ty_type_of(V(y))->shape[1];
  return channels > 0 && is_by_channel(V(first), channels) && is_by_channel(V(second), channels);
}

GIVES(one_shift, ADD(V(y), ADD(V(first), V(second))))

const ty_rule_family ty_batch_norm_rules = {
    TY_BATCH_NORM,
    (const ty_rule[]){
        {"batch norm", "mul(sub(y=convolve(x, w)|add(y=convolve(x, w), bias), mean), scale)",
         normalises_channels, scale_weight, .is_exclusive = true},
        {"two biases", "add(add(y=convolve(), first), second)", shifts_channels, one_shift,
         .is_exclusive = true},
        {0},
    }};
