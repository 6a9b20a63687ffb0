// Scaled dot-product attention, and its gradients.
//
// The primitives always have a scale, as an f64 scalar, and a mask of bool or of the scores' dtype.
// The second result of `attention` holds the norms of the softmax, from which `attention_backward`
// makes the weights again.
#include <math.h>

#include "src/build/compose.h"
#include "src/ops/table.h"

enum { Q, K, V, SCALE, MASK, Y, NORMS, DY, BACKWARD_OPERANDS };

static int64_t time_of(const ty_type *x) { return x->shape[x->rank - 2]; }
static int64_t dim_of(const ty_type *x) { return x->shape[x->rank - 1]; }

static ty_type matrices(ty_type batch, int64_t rows, int64_t columns) {
  batch.shape[batch.rank++] = rows;
  batch.shape[batch.rank++] = columns;
  return batch;
}

// Gives the axes before the last two, which broadcast.
static ty_status check_heads(const ty_type *q, const ty_type *k, const ty_type *v, ty_type *batch) {
  if (q->rank < 2 || k->rank < 2 || v->rank < 2)
    return TY_INVALID("q, k and v must be [batch, heads, time, dim], not %s, %s and %s", TY_SHOW(q),
                      TY_SHOW(k), TY_SHOW(v));
  if (!ty_sizes_agree(dim_of(q), dim_of(k)))
    return TY_INVALID("q %s and k %s differ in dim, the last axis", TY_SHOW(q), TY_SHOW(k));
  if (!ty_sizes_agree(time_of(k), time_of(v)))
    return TY_INVALID("k %s and v %s differ in time, the axis before the last", TY_SHOW(k),
                      TY_SHOW(v));
  ty_type k_batch = ty_dense_type(k->dtype, k->rank - 2, k->shape),
          v_batch = ty_dense_type(v->dtype, v->rank - 2, v->shape);
  *batch = ty_dense_type(q->dtype, q->rank - 2, q->shape);
  if (ty_broadcast(batch, &k_batch) && ty_broadcast(batch, &v_batch)) return TY_OK;
  return ty_hint(TY_INVALID("the batches and heads of q %s, k %s and v %s do not broadcast",
                            TY_SHOW(q), TY_SHOW(k), TY_SHOW(v)),
                 "the axes are [batch, heads, time, dim]");
}

static ty_status check_mask(const ty_type *mask, ty_type scores) {
  if (mask->dtype != TY_BOOL && !ty_is_float(mask->dtype))
    return ty_hint(TY_INVALID("the mask must be bool or of floats, not %s", TY_SHOW(mask)),
                   "if 1 means attend, pass mask:eq(1); a mask of floats is added to the scores");
  bool fits = mask->rank <= scores.rank;
  for (int i = 0; i < mask->rank && fits; i++)
    fits = mask->shape[i] == 1 ||
           ty_sizes_agree(mask->shape[i], scores.shape[i + scores.rank - mask->rank]);
  return fits ? TY_OK
              : ty_hint(TY_INVALID("the mask %s does not broadcast to the scores %s", TY_SHOW(mask),
                                   TY_SHOW(&scores)),
                        "the scores are [batch, heads, queries, keys]; a mask of padding is "
                        "[batch, 1, 1, keys]");
}

static ty_status check_operands(const ty_call *call, int count, ty_type *batch) {
  if (call->n_in != count) return TY_INVALID("it takes %d operands, not %d", count, call->n_in);
  const ty_type *q = &call->in[Q]->type, *k = &call->in[K]->type, *v = &call->in[V]->type;
  const ty_type *scale = &call->in[SCALE]->type, *mask = &call->in[MASK]->type;
  if (k->dtype != q->dtype || v->dtype != q->dtype)
    return TY_INVALID("%s, %s and %s differ in dtype", TY_SHOW(q), TY_SHOW(k), TY_SHOW(v));
  if (ty_is_float(mask->dtype) && mask->dtype != q->dtype)
    return TY_INVALID("the mask %s and q %s differ in dtype", TY_SHOW(mask), TY_SHOW(q));
  if (scale->dtype != TY_F64 || scale->rank || mask->rank < 2)
    return TY_INVALID("the kernel needs an f64 scalar and a mask of matrices, not %s and %s",
                      TY_SHOW(scale), TY_SHOW(mask));
  TY_TRY(check_heads(q, k, v, batch));
  return check_mask(mask, matrices(*batch, time_of(q), time_of(k)));
}

static ty_status infer_attention(ty_call *call) {
  ty_type batch = {0};
  TY_TRY(check_operands(call, MASK + 1, &batch));
  int64_t queries = time_of(&call->in[Q]->type);
  call->out[1]->type = matrices(batch, queries, 2);
  return ty_result(call, matrices(batch, queries, dim_of(&call->in[V]->type)));
}

// The gradients have the whole batch, even those of operands that were broadcast.
static ty_status infer_backward(ty_call *call) {
  ty_type batch = {0};
  TY_TRY(check_operands(call, BACKWARD_OPERANDS, &batch));
  for (int i = Y; i <= DY; i++) {
    ty_type wanted =
        matrices(batch, time_of(&call->in[Q]->type), i == NORMS ? 2 : dim_of(&call->in[V]->type));
    if (!ty_types_agree(&wanted, &call->in[i]->type))
      return TY_INVALID("operand %d must be %s, not %s", i + 1, TY_SHOW(&wanted),
                        TY_SHOW(&call->in[i]->type));
  }
  for (int i = Q; i <= V; i++)
    call->out[i]->type = matrices(batch, time_of(&call->in[i]->type), dim_of(&call->in[i]->type));
  return TY_OK;
}

// With no dim every score is 0, and an infinite scale would make it NaN.
static ty_value *default_scale(ty_builder *b, ty_value *q) {
  ty_value *dim = ty_size(b, q, ty_rank_of(q) - 1);
  if (dim && dim->weak) return NUM(1 / sqrt((double)TY_MAX(dim->number.i, 1)));
  return DIV(NUM(1), OP1(sqrt, ty_cast(b, OP2(maximum, dim, INT(1)), TY_F64)));
}

// Halves are widened here and not by the builder, since the mask may have any float dtype.
static ty_value *build_attention(ty_builder *b, const ty_args *args) {
  ty_value *const *in = args->in;
  ty_type batch = {0};
  ty_dtype dtype;
  ty_builder_fail(b, check_heads(ty_type_of(in[Q]), ty_type_of(in[K]), ty_type_of(in[V]), &batch));
  if (!ty_common_dtype(b, in, 3, &dtype)) return NULL;
  if (!ty_is_float(dtype)) dtype = batch.dtype = TY_F32;
  ty_type scores = matrices(batch, time_of(ty_type_of(in[Q])), time_of(ty_type_of(in[K])));
  if (in[MASK]) ty_builder_fail(b, check_mask(ty_type_of(in[MASK]), scores));
  if (ty_rank_of(in[SCALE]))
    return TY_REFUSE(b, "the scale must be a number or a scalar, not %s",
                     TY_SHOW(ty_type_of(in[SCALE])));

  ty_dtype wide = ty_is_half(dtype) ? TY_F32 : dtype;
  ty_value *q = ty_cast(b, in[Q], wide), *scale = in[SCALE] ? in[SCALE] : default_scale(b, q);
  if (in[SCALE] && !in[SCALE]->weak) { // a tensor may need a gradient, which the product gives it
    q = MUL(q, ty_cast(b, scale, wide));
    scale = NUM(1);
  }
  ty_value *mask = in[MASK] ? in[MASK] : ty_cast(b, INT(1), TY_BOOL);
  if (ty_is_float(ty_dtype_of(mask))) mask = ty_cast(b, mask, wide);
  while (mask && ty_rank_of(mask) < 2) mask = ty_unsqueeze(b, mask, 0);
  ty_value *operands[] = {q, ty_cast(b, in[K], wide), ty_cast(b, in[V], wide),
                          ty_cast(b, scale, TY_F64), mask};
  return ty_cast(b, ty_emit(b, &(ty_args){args->def, operands, MASK + 1, args->attrs}), dtype);
}

#define PRODUCT(x, y) OP2(matmul, x, y)
#define PRODUCT_T(x, y) PRODUCT(x, ty_transposed(b, y))
#define T_PRODUCT(x, y) PRODUCT(ty_transposed(b, x), y)

// Positions counted back from the end, where `causal` aligns queries and keys.
static ty_value *positions(ty_builder *b, ty_value *x) {
  ty_value *time = ty_size(b, x, ty_rank_of(x) - 2);
  return SUB(EMIT(iota, (time), {0}), time);
}

// The operands for formulas on whole matrices, in which a weight of 0 would not keep out a NaN.
typedef struct spelt_out {
  ty_value *q, *k, *v; // with 0 for what is not finite
  ty_value *dy;        // with NaN where it meets a result that is not finite
  ty_value *scale, *weights;
} spelt_out;

static ty_value *finite_part(ty_builder *b, ty_value *x) {
  return WHERE(OP1(isfinite, x), x, NUM(0));
}

static spelt_out spell_out(ty_builder *b, const ty_grad *g, ty_value *y, ty_value *dy) {
  ty_value *q = finite_part(b, g->in[Q]), *k = finite_part(b, g->in[K]), *mask = g->in[MASK];
  ty_value *scale = ty_cast(b, g->in[SCALE], ty_dtype_of(q)), *scores = MUL(PRODUCT_T(q, k), scale);
  scores = ty_dtype_of(mask) == TY_BOOL ? WHERE(mask, scores, NUM(-INFINITY)) : ADD(scores, mask);
  if (TY_ATTR(g, attention, causal).i) {
    ty_value *seen = OP2(ge, ty_unsqueeze(b, positions(b, q), 1), positions(b, k));
    scores = WHERE(seen, scores, NUM(-INFINITY));
  }
  dy = WHERE(OP2(bor, OP1(isfinite, y), OP2(eq, dy, NUM(0))), dy, NUM(NAN));
  return (spelt_out){
      q,
      k,
      finite_part(b, g->in[V]),
      dy,
      scale,
      APPLY(softmax, (scores), .axis.i = ty_rank_of(scores) - 1, .empty_is_nan.i = false)};
}

// `x` less its weighted mean along each row.
static ty_value *centre(ty_builder *b, ty_value *x, ty_value *weights) {
  ty_value *terms = MUL(x, weights);
  return terms ? SUB(x, ty_reduce(b, TY_OP_sum, terms, 1 << (ty_rank_of(terms) - 1), true)) : NULL;
}

// The kernel never holds the gradient of the scores, which is that of a mask.
static void grad_attention(ty_builder *b, const ty_grad *g) {
  if (WANTS_DX(MASK)) {
    spelt_out s = spell_out(b, g, g->y, g->dy);
    DX(MASK, MUL(s.weights, centre(b, PRODUCT_T(s.dy, s.v), s.weights)));
  }
  if (!WANTS_DX(Q) && !WANTS_DX(K) && !WANTS_DX(V)) return;
  ty_value *const *in = g->in;
  EMIT(attention_backward, (in[Q], in[K], in[V], in[SCALE], in[MASK], g->y, g->ys[1], g->dy),
       .causal = TY_ATTR(g, attention, causal));
  for (int i = Q; i <= V && !b->status; i++) DX(i, b->results[i]);
}

// With weights p, the gradient of the scores is ds = p * centre(dy v'), and the results are
// scale * ds k, scale * ds' q and p' dy. This differentiates those formulas, on whole matrices.
// They do not use y and the norms, which only save the kernel work, so no gradient goes to those.
static void grad_backward(ty_builder *b, const ty_grad *g) {
  spelt_out s = spell_out(b, g, g->in[Y], g->in[DY]);
  ty_value *q = s.q, *k = s.k, *v = s.v, *dy = s.dy, *scale = s.scale, *p = s.weights;
  ty_value *const *by = g->dys;
  ty_value *by_ds = centre(b, MUL(ADD(PRODUCT_T(by[Q], k), PRODUCT_T(q, by[K])), scale), p);
  DX(V, T_PRODUCT(MUL(p, by_ds), dy));
  DX(DY, ADD(PRODUCT(MUL(p, by_ds), v), PRODUCT(p, by[V])));
  if (!WANTS_DX(Q) && !WANTS_DX(K) && !WANTS_DX(MASK)) return;
  ty_value *dp = centre(b, PRODUCT_T(dy, v), p), *ds = MUL(p, dp);
  ty_value *by_scores = MUL(p, centre(b, ADD(PRODUCT_T(dy, by[V]), MUL(by_ds, dp)), p));
  DX(MASK, by_scores);
  DX(Q, MUL(ADD(PRODUCT(by_scores, k), PRODUCT(ds, by[K])), scale));
  DX(K, MUL(ADD(T_PRODUCT(by_scores, q), T_PRODUCT(ds, by[Q])), scale));
}

// For each pair of a query and a key, a number of products over the dim of `q` and over that of
// `v`.
static double flops_of_pairs(const ty_call *call, const ty_tensor *y, int over_q, int over_v) {
  double queries = (double)ty_size_product(&y->type, 0, y->type.rank - 1);
  return 2 * queries * ty_size_from_end(call->in[K], 2) *
         (over_q * ty_size_from_end(call->in[Q], 1) + over_v * ty_size_from_end(y, 1));
}

static double attention_flops(const ty_call *call) {
  return flops_of_pairs(call, call->out[0], 1, 1);
}
// It computes the scores again.
static double backward_flops(const ty_call *call) {
  return flops_of_pairs(call, call->in[DY], 3, 2);
}

// clang-format off
ty_op_def ty_attention_ops[] = {
  {TY_OP_attention, "`softmax(q k' * scale) v` on `[batch, heads, time, dim]`; batches and heads broadcast. "
   "`scale` is `1 / sqrt(dim)` by default. `causal` aligns the last query with the last key. In a `bool` "
   "`mask`, `true` means attend; a mask of floats is added to the scores, and `-inf` hides a key. What a hidden key "
   "or value holds reaches no result and no gradient. A query with nothing to attend gives zeros.",
   {TENSOR("q"), TENSOR("k"), TENSOR("v"), OPTION("scale", TENSOR, 0), OPTION("mask", TENSOR, 0), OPTION("causal", BOOL, 0),
    HIDDEN("reads_hidden", BOOL), HIDDEN("empty_is_nan", BOOL)},
   TY_TAKES_HALVES, build_attention, infer_attention, .grad = grad_attention, .n_results = 2,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .flops = attention_flops,
   .example = "local x = ty.randn { 1, 2, 3, 4 }\nty.attention(x, x, x, { causal = true })"},
  {TY_OP_attention_backward, "The gradients of `attention` by `q`, `k` and `v`, from its operands, its results and `dy`.",
   {PARAM("operands", TENSORS), OPTION("causal", BOOL, 0)},
   TY_PRIVATE, .infer = infer_backward, .grad = grad_backward, .n_results = 3, .flops = backward_flops},
  {0},
};
// clang-format on
