// Finding softmax, layer norm, GELU and attention where they are spelt out.
#include "src/passes/rules.h"

// The one axis that a reduction takes and keeps, or -1.
static int kept_axis(const ty_value *reduced) {
  int64_t axes = reduced->def->attrs[0].i;
  return reduced->def->attrs[1].i && __builtin_popcountll(axes) == 1 ? __builtin_ctzll(axes) : -1;
}

static bool is_softmax(const ty_match *m) {
  return kept_axis(V(total)) >= 0 && (!V(top) || kept_axis(V(top)) == kept_axis(V(total)));
}

GIVES(softmax, APPLY("softmax", (V(x)), {.i = kept_axis(V(total))}))

static bool is_mean_of_row(const ty_value *sum, const ty_value *count, const ty_type *x) {
  double number;
  return kept_axis(sum) == x->rank - 1 && !ty_rank_of(count) && ty_uniform_number(count, &number) &&
         number == (double)x->shape[x->rank - 1];
}

static bool is_layer_norm(const ty_match *m) {
  double eps;
  const ty_type *x = ty_type_of(V(x));
  return is_mean_of_row(V(total), V(n), x) && is_mean_of_row(V(squares), V(count), x) &&
         !ty_rank_of(V(eps)) && ty_uniform_number(V(eps), &eps);
}

REWRITE(layer_norm) {
  ty_attr eps = {.f = 0};
  ty_uniform_number(V(eps), &eps.f);
  return EMIT("layer_norm", (V(x)), eps);
}

// A weight comes first, and a bias second.
static bool extends_norm(const ty_match *m) {
  const ty_type *x = ty_type_of(V(norm)), *part = ty_type_of(V(part));
  return V(norm)->def->n_in == (ty_op_is(m->root, "mul") ? 1 : 2) && part->rank == 1 &&
         part->shape[0] == x->shape[x->rank - 1];
}

REWRITE(extended_norm) {
  const ty_op *norm = V(norm)->def;
  ty_value *in[] = {norm->in[0], norm->in[norm->n_in - 1], NULL};
  in[norm->n_in] = V(part);
  b->origin = norm->origin;
  return ty_emit(b, &(ty_args){norm->def, in, norm->n_in + 1, norm->attrs});
}

GIVES(gelu, EMIT("gelu", (V(x)), {.string = "none"}))
GIVES(gelu_tanh, EMIT("gelu", (V(x)), {.string = "tanh"}))

static bool has_shape_of_product(const ty_match *m) {
  double scale;
  const ty_value *factor = V(times) ? V(times) : V(over);
  return (!factor || (ty_numel(ty_type_of(factor)) == 1 && ty_uniform_number(factor, &scale))) &&
         ty_same_shape(ty_type_of(V(weights)), ty_type_of(V(scores)));
}

REWRITE(attention) {
  double scale = 1;
  if (V(times) || V(over)) ty_uniform_number(V(times) ? V(times) : V(over), &scale);
  int rank = ty_rank_of(V(kt));
  ty_value *k = ty_transpose(b, V(kt), rank - 2, rank - 1);
  ty_value *mask = V(hidden) ? OP1("bnot", V(hidden)) : V(mask);
  return APPLY("attention", (V(q), k, V(v), NUM(V(over) ? 1 / scale : scale), mask), {.i = false});
}

#define POWERS "e=exp(sub(x, top=max(x)|detach(top=max(x))))|e=exp(x)"
#define CENTRED "c=sub(x, div(total=sum(x), n))"
#define SPREAD "add(div(squares=sum(mul(c, c)), count), eps)"
#define HALF(x) "mul(" x ", 0.5)|div(" x ", 2)"
#define GELU(step)                                                                                 \
  "mul(" HALF("x") ", " step ")|" HALF("mul(x, " step ")") "|mul(x, " HALF(step) ")"
#define BY_ERF "add(1, erf(mul(x, ~0.70710678119)|div(x, ~1.41421356237)))"
#define CUBIC "mul(mul(mul(x, x), x)|pow(x, 3), ~0.044715)|mul(mul(mul(x, ~0.044715), x), x)"
#define BY_TANH "add(1, tanh(mul(add(x, " CUBIC "), ~0.7978845608)))"
#define SCALED                                                                                     \
  "mul(scores=matmul(q, kt), times)|div(scores=matmul(q, kt), over)|scores=matmul(q, kt)"
#define MASKED "where(mask, " SCALED ", -inf)|where(hidden, -inf, " SCALED ")|" SCALED

const ty_rule_family ty_recognition_rules = {
    TY_RECOGNIZE,
    (const ty_rule[]){
        {"softmax", "div(" POWERS ", total=sum(e))", is_softmax, softmax, .is_exclusive = true},
        {"layer norm", "mul(" CENTRED ", rsqrt(" SPREAD "))|div(" CENTRED ", sqrt(" SPREAD "))",
         is_layer_norm, layer_norm, .is_exclusive = true},
        {"scaled layer norm", "mul(norm=layer_norm(), part)|add(norm=layer_norm(), part)",
         extends_norm, extended_norm, .is_exclusive = true},
        {"gelu", GELU(BY_ERF), NULL, gelu, .is_exclusive = true},
        {"gelu by tanh", GELU(BY_TANH), NULL, gelu_tanh, .is_exclusive = true},
        {"attention", "matmul(weights=softmax(" MASKED "), v)", has_shape_of_product, attention,
         .is_exclusive = true},
        {0},
    }};
