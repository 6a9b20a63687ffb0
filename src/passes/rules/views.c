// Shortening chains of views, and folding transposes into products.
#include "src/passes/rules.h"

static bool keeps_order(const ty_match *m) {
  ty_ints order = TY_ATTR(m->root, permute, axes).ints;
  for (int i = 0; i < order.count; i++)
    if (order.at[i] != i) return false;
  return true;
}

REWRITE(one_permutation) {
  ty_ints outer = TY_ATTR(m->root, permute, axes).ints,
          inner = TY_ATTR(V(inner)->def, permute, axes).ints;
  int64_t order[TY_MAX_RANK];
  for (int i = 0; i < outer.count; i++) order[i] = inner.at[outer.at[i]];
  return EMIT(permute, (V(x)), .axes.ints = {outer.count, order});
}

// Reshaping a view may need a copy. If other users need that copy anyway, no second one should be
// made.
static bool can_skip_inner(const ty_match *m) {
  const ty_op *inner = V(inner)->def, *source = V(x)->def;
  bool may_copy = ty_op_is(inner, TY_OP_reshape) && source && source->def->view &&
                  !ty_op_is(source, TY_OP_reshape);
  return !ty_may_fail(inner) && (!may_copy || ty_only_user(V(inner)));
}

REWRITE(skip_inner) {
  ty_value *in[TY_MAX_RANK + 1] = {V(x)};
  for (int i = 1; i < m->root->n_in; i++) in[i] = m->root->in[i];
  return ty_emit(b, &(ty_args){m->root->def, in, m->root->n_in, m->root->attrs});
}

bool ty_swaps_last_axes(const ty_op *op) {
  if (!ty_op_is(op, TY_OP_permute)) return false;
  ty_ints order = TY_ATTR(op, permute, axes).ints;
  for (int i = 0; i < order.count - 2; i++)
    if (order.at[i] != i) return false;
  return order.count >= 2 && order.at[order.count - 1] == order.count - 2;
}

static bool swaps_last_axes(const ty_match *m) { return ty_swaps_last_axes(m->root); }

// Exporters merge the leading axes around a transpose. On a view, that would be a copy.
static bool transposes_same_matrices(const ty_match *m) {
  const ty_type *x = ty_type_of(V(x)), *merged = ty_type_of(V(merged));
  bool fits = !ty_may_fail(V(merged)->def) ||
              (merged->rank == 3 && TY_ATTR(V(merged)->def, reshape, shape).ints.at[0] == -1);
  return fits && ty_swaps_last_axes(m->root->in[0]->def) && x->rank >= 2 &&
         memcmp(x->shape + x->rank - 2, merged->shape + merged->rank - 2, 2 * sizeof(int64_t)) == 0;
}

GIVES(transposed, ty_transposed(b, V(x)))

// A product reads its operands with any strides, and its result is then contiguous. Its time is
// still charged to the line of the product, not to that of the transpose.
REWRITE(swapped_product) {
  b->origin = m->root->in[0]->def->origin;
  return EMIT(matmul, (ty_transposed(b, V(y)), ty_transposed(b, V(x))), {0});
}

static bool has_permuted_operand(const ty_match *m) {
  const ty_op *op = m->root->in[0]->def;
  return op && op->def->traits & TY_ELEMENTWISE && op->n_in == 1 &&
         ty_op_is(op->in[0]->def, TY_OP_permute) && ty_only_user(op->out[0]);
}

// The two permutations then meet, and may cancel.
REWRITE(permute_first) {
  const ty_op *op = m->root->in[0]->def;
  ty_value *moved = EMIT(permute, (op->in[0]), .axes = TY_ATTR(m->root, permute, axes));
  b->origin = op->origin;
  return ty_emit(b, &(ty_args){op->def, &moved, 1, op->attrs});
}

GIVES(just_x, V(x))

const ty_rule_family ty_view_rules = {
    TY_VIEWS,
    (const ty_rule[]){
        {"the same shape", "identity(x)|detach(x)|reshape(x)|expand(x)|sum_to(x)",
         .rewrite = just_x},
        {"the same order", "permute(x)", keeps_order, .rewrite = just_x},
        {"permuted twice", "permute(inner=permute(x))", .rewrite = one_permutation},
        {"shaped twice", "reshape(inner=reshape(x))|expand(inner=expand(x))", can_skip_inner,
         .rewrite = skip_inner},
        {"reshaped around a transpose", "reshape(permute(merged=reshape(x)))",
         transposes_same_matrices, .rewrite = transposed},
        {"transposed product", "permute(matmul(x, y))", swaps_last_axes, swapped_product,
         .is_exclusive = true},
        {"permuted around an op", "permute(_)", has_permuted_operand, .rewrite = permute_first},
        {0},
    }};
