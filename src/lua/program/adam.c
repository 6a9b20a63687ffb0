// Adam's update of one parameter, for tycho/optim/rules.lua. As one call it is one statement of
// ty.jit, and eagerly it is fused for a large parameter.
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"
#include "src/ops/table.h"

TY_NAME_ATTRS(adam, beta1, beta2, eps);

// The last three are scalars: the rate with the correction of the mean, the correction of the
// spread, and optionally the share of the parameter that its decay leaves.
enum { PARAMETER, GRADIENT, MEAN, SQUARE, RATE, SCALE, KEPT };

// Gives the new parameter, mean and square.
static ty_value *build_adam(ty_builder *b, const ty_args *args) {
  if (args->n_in < KEPT) return TY_REFUSE(b, "it takes at least %d operands", KEPT);
  ty_value *const *in = args->in, *gradient = in[GRADIENT];
  double beta1 = TY_ATTR(args, adam, beta1).f, beta2 = TY_ATTR(args, adam, beta2).f;
  ty_value *mean = MUL(in[MEAN], NUM(beta1));
  mean = ADD(mean, MUL(gradient, NUM(1 - beta1)));
  ty_value *square = MUL(in[SQUARE], NUM(beta2));
  square = ADD(square, MUL(MUL(gradient, gradient), NUM(1 - beta2)));
  ty_value *spread = ADD(MUL(OP1(sqrt, square), in[SCALE]), NUM(TY_ATTR(args, adam, eps).f));
  ty_value *start = args->n_in > KEPT ? MUL(in[PARAMETER], in[KEPT]) : in[PARAMETER];
  return ty_give(b, (ty_value *[]){SUB(start, MUL(DIV(mean, spread), in[RATE])), mean, square}, 3);
}

static const ty_op_def adam = {.name = "adam",
                               .params = {PARAM("beta1", FLOAT), PARAM("beta2", FLOAT),
                                          PARAM("eps", FLOAT), PARAM(TY_REST, TENSORS)},
                               .traits = TY_PRIVATE,
                               .build = build_adam,
                               .n_attrs = 3};

void ty_lua_open_adam(lua_State *L) { ty_lua_set_op(L, lua_gettop(L), &adam); }
