// Algebra that is safe under IEEE: it changes no bit of any number, whether that is infinite or a
// negative zero. So there is no rule for x * 0, for x / x or, among floats, for x + 0.
#include <math.h>

#include "src/passes/rules.h"

static bool is_whole(const ty_match *m) { return !ty_is_float(ty_dtype_of(ROOT)); }
static bool is_sure(const ty_match *m) { return !ty_may_fail(m->root); }
static bool is_real(const ty_match *m) { return !is_whole(m) && is_sure(m); }
static bool is_signed(const ty_match *m) { return !ty_is_unsigned(ty_dtype_of(ROOT)); }

static bool has_exact_inverse(const ty_match *m) {
  double divisor;
  int exponent;
  return !ty_rank_of(V(c)) && ty_uniform_number(V(c), &divisor) &&
         fabs(frexp(divisor, &exponent)) == 0.5 && exponent > -100 && exponent < 100;
}

// Whether a cast from the first dtype to the second and back preserves every value.
static bool holds_all(ty_dtype narrow, ty_dtype wide) {
  if (narrow == TY_BOOL) return true;
  if (ty_is_float(narrow) && !ty_is_float(wide)) return false;
  if (!ty_is_float(narrow) && ty_is_float(wide))
    return 8 * ty_dtype_size(narrow) <= ty_dtype_precision(wide);
  return ty_dtype_size(wide) > ty_dtype_size(narrow);
}

static bool is_widened(const ty_match *m) {
  return holds_all(ty_dtype_of(V(x)), ty_dtype_of(V(wide))) &&
         ty_dtype_of(V(x)) == ty_dtype_of(ROOT);
}

REWRITE(times_inverse) {
  double divisor = 1;
  ty_uniform_number(V(c), &divisor);
  return MUL(V(x), NUM(1 / divisor));
}

// An element-wise op broadcasts by itself, so the expanded operand need not be made.
static int expanded_operand(const ty_match *m) {
  const ty_op *op = m->root;
  if (!(op->def->traits & TY_ELEMENTWISE) || op->n_in < 2) return -1;
  for (int i = 0; i < op->n_in; i++) {
    if (!ty_op_is(op->in[i]->def, TY_OP_expand) || ty_may_fail(op->in[i]->def)) continue;
    for (int k = 0; k < op->n_in; k++)
      if (k != i && ty_same_shape(ty_type_of(op->in[k]), ty_type_of(ROOT))) return i;
  }
  return -1;
}

static bool has_expanded_operand(const ty_match *m) { return expanded_operand(m) >= 0; }

REWRITE(without_expand) {
  ty_value *in[3];
  int at = expanded_operand(m);
  for (int i = 0; i < m->root->n_in; i++)
    in[i] = i == at ? m->root->in[i]->def->in[0] : m->root->in[i];
  return ty_emit(b, &(ty_args){m->root->def, in, m->root->n_in, m->root->attrs});
}

// The expansion that alone gives an element-wise op its shape, as in the gradient of a mean.
static const ty_op *only_expansion(const ty_match *m) {
  const ty_op *op = m->root, *found = NULL;
  if (!(op->def->traits & TY_ELEMENTWISE) || ty_may_fail(op)) return NULL;
  for (int i = 0; i < op->n_in; i++) {
    const ty_op *maker = op->in[i]->def;
    if (!ty_rank_of(op->in[i])) continue;
    if (!ty_op_is(maker, TY_OP_expand) || ty_may_fail(maker)) return NULL;
    if (ty_same_shape(ty_type_of(op->in[i]), ty_type_of(ROOT))) found = maker;
  }
  return found;
}

static bool only_expands(const ty_match *m) { return only_expansion(m) != NULL; }

REWRITE(expand_last) {
  const ty_op *op = m->root, *expand = only_expansion(m);
  ty_value *in[TY_MAX_RANK + 1];
  for (int i = 0; i < op->n_in; i++)
    in[i] = ty_rank_of(op->in[i]) ? op->in[i]->def->in[0] : op->in[i];
  in[0] = ty_emit(b, &(ty_args){op->def, in, op->n_in, op->attrs});
  for (int i = 1; i < expand->n_in; i++) in[i] = expand->in[i];
  return ty_emit(b, &(ty_args){expand->def, in, expand->n_in, expand->attrs});
}

// Each line of zeros has had one element added to it, as in the gradient of a cross entropy.
static bool sums_single_elements(const ty_match *m) {
  const ty_op *scatter = V(lines)->def;
  const ty_value *start = scatter->in[0];
  double number;
  return ty_uniform_number(ty_op_is(start->def, TY_OP_expand) ? start->def->in[0] : start,
                           &number) &&
         number == 0 &&
         TY_ATTR(m->root, sum, axes).i == (int64_t)1 << TY_ATTR(scatter, take, axis).i &&
         ty_same_type(ty_type_of(scatter->in[2]), ty_type_of(ROOT)) &&
         ty_same_shape(ty_type_of(scatter->in[1]), ty_type_of(ROOT));
}

GIVES(single_elements, ADD(V(lines)->def->in[2], INT(0)))
// Only the largest of a window gets a gradient, so the test can be made on the pooled values.
REWRITE(test_before_unpooling) {
  const ty_op *unpool = m->root->in[0]->def;
  ty_origin own = b->origin;
  b->origin = unpool->origin;
  ty_value *largest = EMIT_WITH(TY_OP_max_pool, (V(x)), unpool->attrs);
  if (largest) largest->tensor.type = *ty_type_of(V(y));
  b->origin = own;
  ty_value *passed = EMIT(relu_backward, (V(y), largest), {0});
  b->origin = unpool->origin;
  return EMIT_WITH(TY_OP_max_unpool, (passed, V(x)), unpool->attrs);
}

static bool unpools_once(const ty_match *m) { return ty_only_user(m->root->in[0]) != NULL; }

GIVES(just_x, V(x))
GIVES(negated, EMIT(neg, (V(x)), {0}))
GIVES(difference, EMIT(sub, (V(x), V(y)), {0}))
GIVES(sum, EMIT(add, (V(x), V(y)), {0}))
GIVES(product, EMIT(mul, (V(x), V(y)), {0}))
GIVES(absolute, EMIT(abs, (V(x)), {0}))

const ty_rule_family ty_algebra_rules = {
    TY_ALGEBRA, (const ty_rule[]){
                    {"neutral", "mul(x, 1)|div(x, 1)|pow(x, 1)|sub(x, 0)|add(x, -0)", is_sure,
                     .rewrite = just_x},
                    {"neutral for integers", "add(x, 0)", is_whole, .rewrite = just_x},
                    {"minus one", "mul(x, -1)|div(x, -1)", is_real, .rewrite = negated},
                    {"negated twice", "neg(neg(x))", .rewrite = just_x},
                    {"adding the negated", "add(x, neg(y))", is_sure, .rewrite = difference},
                    {"taking the negated", "sub(x, neg(y))", is_sure, .rewrite = sum},
                    {"both negated", "mul(neg(x), neg(y))", is_sure, .rewrite = product},
                    {"sign under abs", "abs(neg(x))", is_signed, .rewrite = absolute},
                    {"idempotent", "abs(x=abs())|relu(x=relu())|floor(x=floor())|round(x=round())",
                     .rewrite = just_x},
                    {"power of two", "div(x, c)", has_exact_inverse, .rewrite = times_inverse},
                    {"cast and back", "cast(wide=cast(x))", is_widened, .rewrite = just_x},
                    {"constant mask", "where(1, x, _)|where(0, _, x)", is_sure, .rewrite = just_x},
                    {"sum of one element", "sum(lines=scatter_add())", sums_single_elements,
                     .rewrite = single_elements},
                    {"relu under pooling", "relu_backward(max_unpool(y, x), x)", unpools_once,
                     test_before_unpooling},
                    {"all expanded", "_", only_expands, .rewrite = expand_last},
                    {"needless expand", "_", has_expanded_operand, .rewrite = without_expand},
                    {0},
                }};
