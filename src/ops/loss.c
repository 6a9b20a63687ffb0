// Losses. None of them broadcasts.
#include <math.h>

#include "src/build/compose.h"
#include "src/ops/table.h"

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
  if (!ty_same_shape(ty_type_of(x), ty_type_of(y))) y = ty_check_shape(b, y, ty_sizes_of(b, x));
  return (compared){ty_cast(b, x, dtype), ty_cast(b, y, dtype)};
}

static ty_value *error_of(ty_builder *b, const ty_args *args) {
  compared pair = compare(b, args);
  return SUB(pair.prediction, pair.target);
}

static ty_value *reduced(ty_builder *b, const ty_args *args, ty_value *losses) {
  const char *how = TY_ATTR(args, mse_loss, reduction).string;
  if (strcmp(how, "none") == 0) return losses;
  if (strcmp(how, "mean") != 0 && strcmp(how, "sum") != 0)
    return TY_REFUSE(b, "reduction must be 'mean', 'sum' or 'none', not '%s'", how);
  int64_t axes = ty_all_axes(ty_rank_of(losses));
  return strcmp(how, "sum") == 0 ? ty_reduce(b, TY_OP_sum, losses, axes, false)
                                 : ty_plain_mean(b, losses, axes, false);
}

static ty_value *build_cross_entropy(ty_builder *b, const ty_args *args) {
  ty_value *logits = args->in[0], *labels = args->in[1];
  int classes = ty_rank_of(logits) > 1;
  ty_type wanted = *ty_type_of(logits);
  if (!wanted.rank) return TY_REFUSE(b, "the logits %s need an axis of classes", TY_SHOW(&wanted));
  memmove(wanted.shape + classes, wanted.shape + classes + 1,
          (--wanted.rank - classes) * sizeof(int64_t));
  wanted.dtype = TY_I64;
  if (!ty_is_integer(ty_dtype_of(labels)) || !ty_shapes_agree(&wanted, ty_type_of(labels)))
    return TY_REFUSE(b, "logits %s need integer labels %s, not %s", TY_SHOW(ty_type_of(logits)),
                     TY_SHOW(&wanted), TY_SHOW(ty_type_of(labels)));
  ty_sizes sizes = ty_sizes_of(b, logits);
  ty_sizes_remove(&sizes, classes);
  if (!ty_same_shape(&wanted, ty_type_of(labels))) labels = ty_check_shape(b, labels, sizes);
  ty_value *scores = APPLY(log_softmax, (logits), .axis.i = classes);
  ty_value *picked = APPLY(gather, (scores, ty_unsqueeze(b, labels, classes)), .axis.i = classes,
                           .base = TY_ATTR(args, cross_entropy, base));
  return reduced(b, args, NEG(ty_squeeze(b, picked, classes)));
}

static ty_value *build_mse(ty_builder *b, const ty_args *args) {
  ty_value *error = error_of(b, args);
  return reduced(b, args, MUL(error, error));
}

static ty_value *build_l1(ty_builder *b, const ty_args *args) {
  return reduced(b, args, OP1(abs, error_of(b, args)));
}

static ty_value *build_huber(ty_builder *b, const ty_args *args) {
  double delta = TY_ATTR(args, huber_loss, delta).f;
  if (!(delta > 0 && isfinite(delta)))
    return TY_REFUSE(b, "delta must be finite and above 0, not %s", ty_show_number(delta, 0).text);
  ty_value *error = error_of(b, args), *distance = OP1(abs, error);
  ty_value *is_near = OP2(lt, distance, NUM(delta)), *small = WHERE(is_near, error, NUM(0));
  ty_value *near = MUL(MUL(small, small), NUM(0.5));
  ty_value *far = MUL(SUB(distance, NUM(delta / 2)), NUM(delta));
  return reduced(b, args, WHERE(is_near, near, far));
}

// The shorter `softplus(x) - x * y` cancels to nothing where the model is sure and right.
static ty_value *build_bce(ty_builder *b, const ty_args *args) {
  compared pair = compare(b, args);
  ty_value *if_true = MUL(pair.target, OP1(softplus, NEG(pair.prediction)));
  ty_value *if_false = MUL(SUB(NUM(1), pair.target), OP1(softplus, pair.prediction));
  return reduced(b, args, ADD(if_true, if_false));
}

#define REDUCTION OPTION("reduction", STRING, .string = "mean")

// clang-format off
ty_op_def ty_loss_ops[] = {
  {TY_OP_cross_entropy, "The loss of logits `[batch, classes, ...]` against integer labels `[batch, ...]`.",
   {TENSOR("logits"), TENSOR("labels"), OPTION("reduction", STRING, .string = "mean"), BASE_OPTION},
   TY_NN, .build = build_cross_entropy, .example = WITH_MATRIX "nn.cross_entropy(x, ty.tensor { 1, 2 })"},
  {TY_OP_mse_loss, "The squared error. Like the other losses, it does not broadcast.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_mse,
   .example = "nn.mse_loss(ty.tensor { 2.5, -1 }, ty.tensor { 1.0, 0 })"},
  {TY_OP_l1_loss, "The absolute error.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_l1,
   .example = "nn.l1_loss(ty.tensor { 2.5, -1 }, ty.tensor { 1.0, 0 })"},
  {TY_OP_huber_loss, "Half the squared error up to an error of `delta`, and a straight line from there.",
   {TENSOR("prediction"), TENSOR("target"), REDUCTION, OPTION("delta", FLOAT, .f = 1)}, TY_NN, .build = build_huber,
   .example = "nn.huber_loss(ty.tensor { 2.5, -1 }, ty.tensor { 1.0, 0 })"},
  {TY_OP_bce_with_logits, "The binary cross entropy of `sigmoid(logits)` against probabilities, without overflow.",
   {TENSOR("logits"), TENSOR("target"), REDUCTION}, TY_NN, .build = build_bce,
   .example = "nn.bce_with_logits(ty.tensor { 2.5, -1 }, ty.tensor { 1.0, 0 })"},
  {0},
};
// clang-format on
