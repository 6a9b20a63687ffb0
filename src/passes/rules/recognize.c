// Finding softmax, layer norm and GELU where they are spelt out.
//
// The fused ops guard against more than the formulas do: empty rows, and sums that
// overflow. Hidden attributes turn that off, so that a compiled program gives what an eager run
// does.
#include "src/passes/rules.h"
#include "src/runtime/sums.h"

// The one axis that a reduction takes, or -1. The result must broadcast back along that axis:
// because it was kept, or was the first, or is put back in `reshaped`, which may be NULL.
static int kept_axis(const ty_value *reduced, const ty_value *reshaped) {
  int64_t axes = TY_ATTR(reduced->def, sum, axes).i;
  const ty_type *whole = ty_type_of(reduced->def->in[0]);
  const ty_type *part = ty_type_of(reshaped ? reshaped : reduced);
  if (__builtin_popcountll(axes) != 1 || part->rank > whole->rank) return -1;
  for (int axis = 0, own = part->rank - whole->rank; axis < whole->rank; axis++, own++)
    if ((own < 0 ? 1 : part->shape[own]) != (axes >> axis & 1 ? 1 : whole->shape[axis])) return -1;
  return __builtin_ctzll(axes);
}

static int softmax_axis(const ty_match *m) { return kept_axis(V(total), V(totals)); }

static bool is_softmax(const ty_match *m) {
  return softmax_axis(m) >= 0 && kept_axis(V(top), V(tops)) == softmax_axis(m);
}

GIVES(softmax, APPLY(softmax, (V(x)), .axis.i = softmax_axis(m), .empty_is_nan.i = true))

static bool is_scalar(const ty_value *x, double wanted) {
  double number;
  return !ty_rank_of(x) && ty_uniform_number(x, &number) && number == wanted;
}

static bool is_count(const ty_value *count, int64_t size) {
  const ty_op *op = count->def;
  if (ty_op_is(op, TY_OP_cast) && ty_type_of(op->in[0])->dtype == TY_I64)
    return ty_is_float(ty_type_of(count)->dtype) && is_count(op->in[0], size);
  return size >= 0 ? is_scalar(count, (double)size) : ty_type_of(count)->holds == size;
}

static bool is_mean_of_row(const ty_value *sum, const ty_value *count, const ty_type *x) {
  int axis = kept_axis(sum, NULL);
  return axis >= 0 && axis == x->rank - 1 && is_count(count, x->shape[axis]);
}

// A weight or a bias.
static bool is_row_of(const ty_type *part, const ty_type *x) {
  return part->rank == 1 && part->shape[0] == x->shape[x->rank - 1];
}

// `mean` has a second sum, which stands in where the first overflows.
static bool are_means_alike(const ty_match *m) {
  if (!V(small_total) || !V(small_squares)) return !V(small_total) && !V(small_squares);
  return ty_same_attrs(V(small_total)->def, V(total)->def) &&
         ty_same_attrs(V(small_squares)->def, V(squares)->def);
}

static bool is_layer_norm(const ty_match *m) {
  double eps;
  const ty_type *x = ty_type_of(V(x));
  return is_mean_of_row(V(total), V(n), x) && is_mean_of_row(V(squares), V(count), x) &&
         are_means_alike(m) && !ty_rank_of(V(eps)) && ty_uniform_number(V(eps), &eps) &&
         (!V(weight) || is_row_of(ty_type_of(V(weight)), x));
}

REWRITE(layer_norm) {
  ty_attr eps = {.f = 0};
  ty_uniform_number(V(eps), &eps.f);
  ty_attr formula = {.i = V(small_total) ? TY_NORM_BY_MEANS : TY_NORM_BY_SUMS};
  return V(weight) ? EMIT(layer_norm, (V(x), V(weight)), .eps = eps, .formula = formula)
                   : EMIT(layer_norm, (V(x)), .eps = eps, .formula = formula);
}

// A weight comes first, and a bias second.
static bool extends_norm(const ty_match *m) {
  return V(norm)->def->n_in == (ty_op_is(m->root, TY_OP_mul) ? 1 : 2) &&
         is_row_of(ty_type_of(V(part)), ty_type_of(V(norm)));
}

REWRITE(extended_norm) {
  const ty_op *norm = V(norm)->def;
  ty_value *in[] = {norm->in[0], norm->in[norm->n_in - 1], NULL};
  in[norm->n_in] = V(part);
  b->origin = norm->origin;
  return ty_emit(b, &(ty_args){norm->def, in, norm->n_in + 1, norm->attrs});
}

GIVES(gelu, EMIT(gelu, (V(x)), .approximate.string = "none", .halves_last.i = V(twice) != NULL))
GIVES(gelu_tanh,
      EMIT(gelu, (V(x)), .approximate.string = "tanh", .halves_last.i = V(twice) != NULL))

#define TOPS "top=max(x)|tops=reshape(top=max(x))"
// Without the shift, exp may overflow. The user must see that, as in an eager run.
#define POWERS "e=exp(sub(x, " TOPS "|detach(" TOPS ")))"
#define TOTALS "total=sum(e)|totals=reshape(total=sum(e))"
#define QUOTIENT(sum, x, n) "div(" sum "=sum(" x "), " n ")"
#define MEAN(sum, x, n)                                                                            \
  QUOTIENT(sum, x, n)                                                                              \
  "|where(gt(neg(abs(plain_" sum ")), -inf), plain_" sum "=" QUOTIENT(                             \
      sum, x, n) ", mul(" QUOTIENT("small_" sum, "div(" x ", 4294967296)", n) ", 4294967296))"
#define CENTRED "c=sub(x, " MEAN("total", "x", "n") ")"
#define SPREAD "add(" MEAN("squares", "mul(c, c)", "count") ", eps)"
#define SCALED_ROW CENTRED "|mul(" CENTRED ", weight)"
#define TIMES_ROOT "mul(" SCALED_ROW ", rsqrt(" SPREAD ")|pow(" SPREAD ", -0.5))"
#define HALF_POWER                                                                                 \
  "sqrt(add(where(eq(spread, -inf), inf, spread=" SPREAD "), 0))|pow(" SPREAD ", 0.5)"
#define OVER_ROOT "div(" SCALED_ROW ", sqrt(" SPREAD ")|" HALF_POWER ")"
#define HALF(x) "mul(" x ", 0.5)|div(" x ", 2)"
#define GELU(step)                                                                                 \
  "mul(" HALF("x") ", " step ")|" HALF("twice=mul(x, " step ")") "|mul(x, " HALF(step) ")"
#define BY_ERF "add(1, erf(mul(x, ~0.70710678118654752)|div(x, ~1.41421356237309505)))"
#define CUBIC "mul(mul(mul(x, x), x)|pow(x, 3), ~0.044715)|mul(mul(mul(x, ~0.044715), x), x)"
#define QUADRATIC "add(1, mul(mul(x, ~0.044715), x)|mul(mul(x, x), ~0.044715))"
#define FACTORED "mul(mul(x, ~0.79788456080286536), " QUADRATIC ")"
#define BY_TANH "add(1, tanh(mul(add(x, " CUBIC "), ~0.79788456080286536)|" FACTORED "))"

const ty_rule_family ty_recognition_rules = {
    TY_RECOGNIZE,
    (const ty_rule[]){
        {"softmax", "div(" POWERS ", " TOTALS ")", is_softmax, softmax, .is_exclusive = true},
        {"layer norm", TIMES_ROOT "|" OVER_ROOT, is_layer_norm, layer_norm, .is_exclusive = true},
        {"scaled layer norm", "mul(norm=layer_norm(), part)|add(norm=layer_norm(), part)",
         extends_norm, extended_norm, .is_exclusive = true},
        {"gelu", GELU(BY_ERF), NULL, gelu, .is_exclusive = true},
        {"gelu by tanh", GELU(BY_TANH), NULL, gelu_tanh, .is_exclusive = true},
        {0},
    }};
