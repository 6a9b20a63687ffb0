// Losses that compare a prediction with a target of the same shape, element by element.
#include <math.h>

#include "src/ops/compose.h"

typedef struct compared {
  ty_value *prediction, *target;
} compared;

// Both operands in one float dtype. Broadcasting is refused because [n, 1] against [n] would
// quietly compare every prediction with every target.
static compared compare(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *y = args->in[1];
  ty_dtype dtype;
  if (!ty_shapes_agree(ty_type_of(x), ty_type_of(y)))
    ty_builder_fail(b, ty_hint(TY_INVALID("the prediction is %s, but the target is %s",
                                          TY_SHOW(ty_type_of(x)), TY_SHOW(ty_type_of(y))),
                               "a loss does not broadcast: reshape or expand one of them"));
  if (!ty_common_dtype(b, args->in, 2, &dtype)) return (compared){0};
  if (!ty_is_float(dtype)) dtype = TY_F32;
  if (!ty_same_shape(ty_type_of(x), ty_type_of(y)))
    y = ty_emit_shaped(b, "check_shape", y, ty_sizes_of(b, x), NULL);
  return (compared){ty_cast(b, x, dtype), ty_cast(b, y, dtype)};
}

static ty_value *error_of(ty_builder *b, const ty_args *args) {
  compared pair = compare(b, args);
  return SUB(pair.prediction, pair.target);
}

static ty_value *reduced(ty_builder *b, const ty_args *args, ty_value *losses) {
  const char *how = args->attrs[0].string;
  if (strcmp(how, "none") == 0) return losses;
  if (strcmp(how, "mean") != 0 && strcmp(how, "sum") != 0)
    return TY_REFUSE(b, "reduction must be 'mean', 'sum' or 'none', not '%s'", how);
  return ty_reduce(b, how, losses, ty_all_axes(ty_rank_of(losses)), false);
}

static ty_value *build_mse(ty_builder *b, const ty_args *args) {
  ty_value *error = error_of(b, args);
  return reduced(b, args, MUL(error, error));
}

static ty_value *build_l1(ty_builder *b, const ty_args *args) {
  return reduced(b, args, OP1("abs", error_of(b, args)));
}

static ty_value *build_huber(ty_builder *b, const ty_args *args) {
  double delta = args->attrs[1].f;
  if (!(delta > 0 && isfinite(delta)))
    return TY_REFUSE(b, "delta must be finite and above 0, not %s", ty_show_number(delta, 0).text);
  ty_value *error = error_of(b, args), *distance = OP1("abs", error);
  ty_value *near = MUL(MUL(error, error), NUM(0.5));
  ty_value *far = MUL(SUB(distance, NUM(delta / 2)), NUM(delta));
  return reduced(b, args, WHERE(OP2("lt", distance, NUM(delta)), near, far));
}

// The shorter `softplus(x) - x * y` cancels to nothing where the model is sure and right.
static ty_value *build_bce(ty_builder *b, const ty_args *args) {
  compared pair = compare(b, args);
  ty_value *if_true = MUL(pair.target, OP1("softplus", NEG(pair.prediction)));
  ty_value *if_false = MUL(SUB(NUM(1), pair.target), OP1("softplus", pair.prediction));
  return reduced(b, args, ADD(if_true, if_false));
}

#define REDUCTION OPTION("reduction", STRING, .string = "mean")

// clang-format off
ty_op_def ty_loss_ops[] = {
  {"mse_loss", "The squared error. Like the other losses, it does not broadcast.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_mse},
  {"l1_loss", "The absolute error.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_l1},
  {"huber_loss", "Half the squared error up to an error of `delta`, and a straight line from there.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION, OPTION("delta", FLOAT, .f = 1)}, TY_NN, .build = build_huber},
  {"bce_with_logits", "The binary cross entropy of `sigmoid(logits)` against probabilities, without overflow.",
   {TENSOR("logits"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_bce},
  {0},
};
// clang-format on
