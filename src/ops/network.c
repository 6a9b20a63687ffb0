// The functions of neural networks.
#include <float.h>
#include <math.h>

#include "src/ops/sparse.h"
#include "src/ops/spread.h"
#include "src/ops/table.h"

static int64_t last_axis_of(const ty_value *x) {
  return (int64_t)1 << TY_MAX(ty_rank_of(x) - 1, 0);
}

static ty_status infer_softmax(ty_call *call) {
  int64_t axis = TY_ATTR(call, softmax, axis).i;
  if (axis >= 0 && axis < call->in[0]->type.rank) return ty_infer_same(call);
  return TY_INVALID("%s has no axis %" PRId64, TY_SHOW(&call->in[0]->type), axis + 1);
}

static ty_value *build_softmax(ty_builder *b, const ty_args *args) {
  return EMIT_WITH(args->def->id, (ty_to_float(b, args->in[0])), args->attrs);
}

static ty_value *sum_along(ty_builder *b, const ty_grad *g, ty_value *x) {
  return ty_reduce(b, TY_OP_sum, x, (int64_t)1 << TY_ATTR(g, softmax, axis).i, true);
}

static void grad_softmax(ty_builder *b, const ty_grad *g) {
  DX(0, MUL(g->y, SUB(g->dy, sum_along(b, g, MUL(g->dy, g->y)))));
}

// As a sum, so that the few elements that a cross entropy picks are added to it in place.
static void grad_log_softmax(ty_builder *b, const ty_grad *g) {
  DX(0, ADD(g->dy, MUL(OP1(exp, g->y), NEG(sum_along(b, g, g->dy)))));
}

// Sizes that are known only at run time are compared then, so that a size of 1 does not broadcast.
static ty_value *fit_last_axes(ty_builder *b, ty_value *part, const char *what, ty_value *x,
                               int count) {
  int first = ty_rank_of(x) - count;
  if (b->status || !part) return NULL;
  ty_type last =
      ty_dense_type(TY_F32, first >= 0 ? count : 0, ty_type_of(x)->shape + TY_MAX(first, 0));
  if (!count || !ty_shapes_agree(&last, ty_type_of(part)))
    return TY_REFUSE(b, "the %s %s does not match the last axes of %s", what,
                     TY_SHOW(ty_type_of(part)), TY_SHOW(ty_type_of(x)));
  if (ty_same_shape(&last, ty_type_of(part))) return part;
  ty_sizes sizes = {.count = count};
  for (int i = 0; i < count; i++) sizes.at[i] = ty_size(b, x, first + i);
  return ty_check_shape(b, part, sizes);
}

typedef struct norm {
  ty_value *x, *weight, *bias; // the last two may be absent
  int64_t axes;
  ty_dtype dtype; // of the result
} norm;

// The weight or the bias says how many of the last axes are normalised.
static norm check_norm(ty_builder *b, ty_value *x, ty_value *weight, ty_value *bias) {
  ty_dtype dtype;
  ty_common_dtype(b, (ty_value *[]){x, weight, bias}, 3, &dtype);
  if (!ty_is_float(dtype)) dtype = TY_F32;
  int count = weight ? ty_rank_of(weight) : bias ? ty_rank_of(bias) : 1;
  if (x && !ty_rank_of(x)) TY_REFUSE(b, "%s has no axis to normalise", TY_SHOW(ty_type_of(x)));
  weight = fit_last_axes(b, weight, "weight", x, count);
  bias = fit_last_axes(b, bias, "bias", x, count);
  if (b->status) return (norm){0};
  int rank = ty_rank_of(x);
  return (norm){x, weight, bias, ty_all_axes(rank) & ~ty_all_axes(TY_MAX(rank - count, 0)), dtype};
}

// Of the scaled elements, and so the factor that normalises those.
static ty_value *inverse_root_mean_square(ty_builder *b, ty_scaled s, int64_t axes, ty_value *eps) {
  ty_value *mean = ty_plain_mean(b, MUL(s.x, s.x), axes, true);
  return OP1(rsqrt, ADD(mean, MUL(MUL(eps, s.scale), s.scale)));
}

// Elements far below this are lost beside `eps`.
static double least_beside(double eps) { return sqrt(fabs(eps)); }

// The primitive takes x, a weight and a bias, as far as they are given, and works on the last axis.
static ty_status infer_layer_norm(ty_call *call) {
  const ty_type *x = &call->in[0]->type;
  if (!x->rank) return TY_INVALID("%s has no axis to normalise", TY_SHOW(x));
  ty_type row = ty_dense_type(x->dtype, 1, &x->shape[x->rank - 1]);
  for (int i = 1; i < call->n_in; i++)
    if (!ty_types_agree(&row, &call->in[i]->type))
      return TY_INVALID("the %s %s does not match the last axes of %s", i == 1 ? "weight" : "bias",
                        TY_SHOW(&call->in[i]->type), TY_SHOW(x));
  return ty_infer_same(call);
}

static ty_value *flatten_last(ty_builder *b, ty_value *x, int count) {
  return x && count > 1 ? APPLY(flatten, (x), .from.i = ty_rank_of(x) - count, .to.i = -1) : x;
}

static ty_value *build_layer_norm(ty_builder *b, const ty_args *args) {
  norm n = check_norm(b, args->in[0], args->in[1], args->in[2]);
  if (n.x && ty_is_integer(ty_dtype_of(n.x))) n.x = ty_moved_to_zero(b, n.x, n.axes);
  ty_value *parts[] = {n.x, n.weight, n.weight ? n.bias : NULL};
  int axes = __builtin_popcountll(n.axes), count = 0;
  for (; count < 3 && parts[count]; count++)
    parts[count] = flatten_last(b, ty_cast(b, parts[count], n.dtype), axes);
  ty_value *y = ty_emit(b, &(ty_args){args->def, parts, count, args->attrs});
  if (axes > 1) y = ty_reshape(b, y, ty_sizes_of(b, n.x));
  return n.bias && !n.weight ? ADD(y, n.bias) : y;
}

// The statistics are computed again. Fusion makes that cheap, and it allows gradients of any order.
static void grad_layer_norm(ty_builder *b, const ty_grad *g) {
  DX(2, g->dy);
  if (!WANTS_DX(0) && !WANTS_DX(1)) return;
  int64_t axis = last_axis_of(g->y);
  ty_scaled centred =
      ty_scaled_deviations(b, g->in[0], axis, least_beside(TY_ATTR(g, layer_norm, eps).f));
  ty_value *factor = inverse_root_mean_square(b, centred, axis, NUM(TY_ATTR(g, layer_norm, eps).f));
  ty_value *unit = MUL(centred.x, factor);
  DX(1, MUL(g->dy, unit));
  if (!WANTS_DX(0)) return;
  ty_value *by_unit = g->n_in > 1 ? MUL(g->dy, g->in[1]) : g->dy;
  ty_value *along = MUL(unit, ty_plain_mean(b, MUL(by_unit, unit), axis, true));
  DX(0, MUL(SUB(SUB(by_unit, ty_plain_mean(b, by_unit, axis, true)), along),
            MUL(factor, centred.scale)));
}

static ty_value *build_rms_norm(ty_builder *b, const ty_args *args) {
  norm n = check_norm(b, args->in[0], args->in[1], NULL);
  ty_value *eps = args->in[2];
  if (ty_rank_of(eps))
    return TY_REFUSE(b, "eps must be a number or a scalar, not %s", TY_SHOW(ty_type_of(eps)));
  if (!eps) eps = NUM(n.dtype == TY_F64 ? DBL_EPSILON : FLT_EPSILON);
  double least =
      eps && eps->weak ? least_beside(ty_load_double(ty_dtype_of(eps), eps->tensor.data)) : 1;
  ty_scaled s = ty_scaled_for_squares(b, ty_cast(b, n.x, n.dtype), n.axes, least);
  ty_value *y = MUL(s.x, inverse_root_mean_square(b, s, n.axes, eps));
  return n.weight ? MUL(y, n.weight) : y;
}

static ty_status check_batch_norm(const ty_args *args) {
  const ty_type *x = ty_type_of(args->in[0]);
  if (x->rank < 2) return TY_INVALID("x must be [batch, channels, ...], not %s", TY_SHOW(x));
  if (!args->in[1] != !args->in[2]) return TY_INVALID("give both mean and var, or neither");
  ty_type channels = ty_dense_type(x->dtype, 1, &x->shape[1]);
  for (int i = 1; i < args->n_in; i++)
    if (args->in[i] && !ty_shapes_agree(&channels, ty_type_of(args->in[i])))
      return TY_INVALID("the %s %s must have one element for each channel of %s",
                        args->def->params[i].name, TY_SHOW(ty_type_of(args->in[i])), TY_SHOW(x));
  return TY_OK;
}

// Shapes a vector so that it broadcasts along the channels of `x`.
static ty_value *by_channel(ty_builder *b, ty_value *vector, ty_value *x) {
  ty_sizes sizes = {1, {ty_size(b, x, 1)}};
  while (sizes.count < ty_rank_of(x) - 1) ty_sizes_insert(&sizes, 1, INT(1));
  return ty_reshape(b, vector, sizes);
}

static ty_value *build_batch_norm(ty_builder *b, const ty_args *args) {
  ty_value *mean = args->in[1], *var = args->in[2], *weight = args->in[3], *bias = args->in[4];
  ty_builder_fail(b, check_batch_norm(args));
  ty_value *x = args->in[0], *eps = NUM(TY_ATTR(args, batch_norm, eps).f), *centred, *scale;
  if (mean) {
    centred = SUB(ty_to_float(b, x), by_channel(b, mean, x));
    scale = OP1(rsqrt, ADD(by_channel(b, var, x), eps));
  } else {
    int64_t axes = ty_all_axes(ty_rank_of(x)) & ~2;
    ty_scaled s = ty_scaled_deviations(b, x, axes, least_beside(TY_ATTR(args, batch_norm, eps).f));
    centred = s.x;
    scale = inverse_root_mean_square(b, s, axes, eps);
  }
  ty_value *y = MUL(centred, weight ? MUL(scale, by_channel(b, weight, x)) : scale);
  return bias ? ADD(y, by_channel(b, bias, x)) : y;
}

static double softmax_flops(const ty_call *call) { return 5 * ty_elements(call->in[0]); }
static double layer_norm_flops(const ty_call *call) { return 7 * ty_elements(call->in[0]); }

// clang-format off
ty_op_def ty_network_ops[] = {
  {TY_OP_softmax, "`exp(x)` over its sum along an axis. A row of all `-inf` gives zeros.",
   {TENSOR("x"), OPTIONAL("axis", AXIS, -1), HIDDEN("empty_is_nan", BOOL)}, TY_TAKES_HALVES, build_softmax, infer_softmax, .grad = grad_softmax,
   .sparse = ty_sparse_form_softmax, .may_fail = ty_never_fails, .engine = ty_offered, .flops = softmax_flops,
   .example = WITH_MATRIX "x:softmax(2)"},
  {TY_OP_log_softmax, "The logarithm of `softmax`, without overflow.",
   {TENSOR("x"), OPTIONAL("axis", AXIS, -1)}, TY_TAKES_HALVES, build_softmax, infer_softmax, .grad = grad_log_softmax,
   .may_fail = ty_never_fails, .engine = ty_offered, .flops = softmax_flops,
   .example = WITH_MATRIX "x:log_softmax(2)"},
  {TY_OP_layer_norm, "Normalises the last axis, or the last axes that the weight has, then scales and shifts.",
   {TENSOR("x"), OPTIONAL("weight", TENSOR, 0), OPTIONAL("bias", TENSOR, 0), OPTION("eps", FLOAT, .f = 1e-5),
    HIDDEN("formula", INT)}, 0, build_layer_norm, infer_layer_norm, .grad = grad_layer_norm,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .flops = layer_norm_flops,
   .example = WITH_MATRIX "ty.layer_norm(x)"},
  {TY_OP_batch_norm, "Normalises each channel of `[batch, channels, ...]` by `mean` and `var`, or without them by those "
   "of the batch, then scales and shifts.",
   {TENSOR("x"), OPTIONAL("mean", TENSOR, 0), OPTIONAL("var", TENSOR, 0), OPTIONAL("weight", TENSOR, 0),
    OPTIONAL("bias", TENSOR, 0), OPTION("eps", FLOAT, .f = 1e-5)}, .build = build_batch_norm,
   .example = WITH_MATRIX "ty.batch_norm(x)"},
  {TY_OP_rms_norm, "Divides by the root mean square of the axes that `layer_norm` would take, then scales. "
   "By default `eps` is the machine epsilon of `f32`, or of `f64` for that dtype.",
   {TENSOR("x"), OPTIONAL("weight", TENSOR, 0), OPTION("eps", TENSOR, 0)}, .build = build_rms_norm,
   .example = WITH_MATRIX "ty.rms_norm(x)"},
  {0},
};
// clang-format on
