// Matrix products.
#include "src/build/compose.h"
#include "src/ops/sparse.h"
#include "src/ops/table.h"

static ty_status check_inner(const ty_type *a, const ty_type *b) {
  int64_t inner = a->shape[a->rank - 1];
  if (ty_sizes_agree(inner, b->shape[TY_MAX(b->rank - 2, 0)])) return TY_OK;
  ty_status error = TY_INVALID("inner sizes differ: %s × %s", TY_SHOW(a), TY_SHOW(b));
  return inner == b->shape[b->rank - 1] ? ty_hint(error, "transpose the second operand") : error;
}

static ty_status infer_matmul(ty_call *call) {
  const ty_type *a = &call->in[0]->type, *b = &call->in[1]->type;
  // Lowering may let the kernel of an f32 product read one operand of f16 or bf16.
  bool widens =
      (a->dtype == TY_F32 && ty_is_half(b->dtype)) || (b->dtype == TY_F32 && ty_is_half(a->dtype));
  if (a->rank < 2 || b->rank < 2 || (a->dtype != b->dtype && !widens))
    return TY_INVALID("%s and %s are not matrices of one dtype", TY_SHOW(a), TY_SHOW(b));
  TY_TRY(check_inner(a, b));
  ty_type type = ty_dense_type(widens ? TY_F32 : a->dtype, a->rank - 2, a->shape),
          batch = ty_dense_type(b->dtype, b->rank - 2, b->shape);
  if (!ty_broadcast(&type, &batch))
    return TY_INVALID("the batch axes do not broadcast: %s × %s", TY_SHOW(a), TY_SHOW(b));
  type.shape[type.rank++] = a->shape[a->rank - 2];
  type.shape[type.rank++] = b->shape[b->rank - 1];
  return ty_result(call, type);
}

// A batch times one matrix is one large product, and so is the gradient with respect to that
// matrix.
static ty_value *multiply(ty_builder *b, ty_value *x, ty_value *y) {
  if (ty_rank_of(x) <= 2 || ty_rank_of(y) > 2) return EMIT(matmul, (x, y), {0});
  ty_sizes sizes = ty_sizes_of(b, x);
  sizes.at[sizes.count - 1] = ty_size(b, y, 1);
  ty_value *rows = APPLY(flatten, (x), .from.i = 0, .to.i = sizes.count - 2);
  return ty_reshape(b, EMIT(matmul, (rows, y), {0}), sizes);
}

static ty_value *build_matmul(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *y = args->in[1];
  int x_rank = ty_rank_of(x), y_rank = ty_rank_of(y);
  ty_dtype dtype;
  if (!x_rank || !y_rank)
    return TY_REFUSE(b, "both operands need an axis: %s × %s", TY_SHOW(ty_type_of(x)),
                     TY_SHOW(ty_type_of(y)));
  ty_builder_fail(b, check_inner(ty_type_of(x), ty_type_of(y)));
  if (!ty_common_dtype(b, args->in, 2, &dtype)) return NULL;
  if (ty_is_half(dtype) && ty_dtype_of(x) != ty_dtype_of(y)) return ty_apply_widened(b, args);
  ty_dtype wide = ty_is_float(dtype) ? dtype : TY_I64;
  x = ty_cast(b, x_rank == 1 ? ty_unsqueeze(b, x, 0) : x, wide);
  y = ty_cast(b, y_rank == 1 ? ty_unsqueeze(b, y, 1) : y, wide);
  ty_value *product = multiply(b, x, y);
  if (x_rank == 1) product = ty_squeeze(b, product, ty_rank_of(product) - 2);
  if (y_rank == 1) product = ty_squeeze(b, product, ty_rank_of(product) - 1);
  return ty_cast(b, product, dtype == TY_BOOL ? TY_I64 : dtype);
}

// The product that is the gradient of `x`. If `x` is a transposed matrix it is computed transposed,
// so that the gradient of the matrix itself, such as the weight of a linear layer, is contiguous.
static ty_value *product_for(ty_builder *b, const ty_value *x, ty_value *left, ty_value *right) {
  int last = ty_rank_of(x) - 1;
  if (!ty_op_is(x->def, TY_OP_permute) || TY_ATTR(x->def, permute, axes).ints.at[last - 1] != last)
    return EMIT(matmul, (left, right), {0});
  return ty_transposed(b, EMIT(matmul, (ty_transposed(b, right), ty_transposed(b, left)), {0}));
}

static void grad_matmul(ty_builder *b, const ty_grad *g) {
  DX(0, product_for(b, g->in[0], g->dy, ty_transposed(b, g->in[1])));
  DX(1, product_for(b, g->in[1], ty_transposed(b, g->in[0]), g->dy));
}

static double matmul_flops(const ty_call *call) {
  return 2 * ty_elements(call->out[0]) * ty_size_from_end(call->in[0], 1);
}

static bool matmul_may_fail(const ty_op *op) {
  const ty_type *a = ty_type_of(op->in[0]), *b = ty_type_of(op->in[1]);
  return a->shape[a->rank - 1] != b->shape[b->rank - 2] || !ty_operands_broadcast(op, 2);
}

// clang-format off
ty_op_def ty_algebra_ops[] = {
  {TY_OP_matmul, "The matrix product. Axes before the last two broadcast; a vector may be on either side.",
   {TENSOR("a"), TENSOR("b")}, TY_TAKES_HALVES, build_matmul, infer_matmul, .grad = grad_matmul,
   .sparse = ty_sparse_form_matmul, .may_fail = matmul_may_fail, .engine = ty_offered, .fusion = TY_FUSED_MATRIX,
   .flops = matmul_flops, .example = WITH_MATRIX "ty.matmul(x, x:transpose())"},
  {0},
};
// clang-format on
