// Linear systems and factorisations, of each matrix in the last two axes.
#include "src/ops/compose.h"

static int64_t height(const ty_type *type) { return type->shape[type->rank - 2]; }
static int64_t width(const ty_type *type) { return type->shape[type->rank - 1]; }

static int64_t shorter_side(const ty_type *type) {
  if (height(type) == width(type)) return height(type);
  return height(type) < 0 || width(type) < 0 ? TY_UNKNOWN : TY_MIN(height(type), width(type));
}

static ty_type batch_of(const ty_type *type) {
  return ty_dense_type(type->dtype, type->rank - 2, type->shape);
}

static ty_type with_axis(ty_type type, int64_t size) {
  type.shape[type.rank++] = size;
  return type;
}

static ty_type matrices_of(const ty_type *type, int64_t rows, int64_t columns) {
  return with_axis(with_axis(batch_of(type), rows), columns);
}

static ty_status check_matrix(const ty_type *type) {
  if (type->rank >= 2) return TY_OK;
  return TY_INVALID("it needs a matrix, or a batch of them, not %s", TY_SHOW(type));
}

static ty_status check_square(const ty_type *type) {
  TY_TRY(check_matrix(type));
  if (ty_sizes_agree(height(type), width(type))) return TY_OK;
  return TY_INVALID("the matrix must be square, not %s", TY_SHOW(type));
}

static ty_status infer_square(ty_call *call) {
  TY_TRY(check_square(&call->in[0]->type));
  return ty_infer_same(call);
}

static ty_status infer_solve(ty_call *call) {
  const ty_type *a = &call->in[0]->type, *b = &call->in[1]->type;
  TY_TRY(check_square(a));
  if (b->rank < 2 || b->dtype != a->dtype || !ty_sizes_agree(height(a), height(b)))
    return TY_INVALID("b must have a row for each of a, but a is %s and b is %s", TY_SHOW(a),
                      TY_SHOW(b));
  ty_type batch = batch_of(a), other = batch_of(b);
  if (!ty_broadcast(&batch, &other))
    return TY_INVALID("the batch axes do not broadcast: %s and %s", TY_SHOW(a), TY_SHOW(b));
  return ty_result(call, with_axis(with_axis(batch, height(b)), width(b)));
}

static ty_status infer_det(ty_call *call) {
  TY_TRY(check_square(&call->in[0]->type));
  return ty_result(call, batch_of(&call->in[0]->type));
}

static ty_status infer_qr(ty_call *call) {
  const ty_type *a = &call->in[0]->type;
  TY_TRY(check_matrix(a));
  call->out[0]->type = matrices_of(a, height(a), shorter_side(a));
  call->out[1]->type = matrices_of(a, shorter_side(a), width(a));
  return TY_OK;
}

static ty_status infer_svd(ty_call *call) {
  const ty_type *a = &call->in[0]->type;
  TY_TRY(check_matrix(a));
  bool full = call->attrs[0].i;
  call->out[0]->type = matrices_of(a, height(a), full ? height(a) : shorter_side(a));
  call->out[1]->type = with_axis(batch_of(a), shorter_side(a));
  call->out[2]->type = matrices_of(a, full ? width(a) : shorter_side(a), width(a));
  return TY_OK;
}

static ty_status infer_eigh(ty_call *call) {
  const ty_type *a = &call->in[0]->type;
  TY_TRY(check_square(a));
  call->out[0]->type = with_axis(batch_of(a), height(a));
  call->out[1]->type = matrices_of(a, height(a), width(a));
  return TY_OK;
}

static ty_value *build_floating(ty_builder *b, const ty_args *args) {
  ty_value *a = ty_to_float(b, args->in[0]);
  ty_value *first = ty_emit(b, &(ty_args){args->def, &a, 1, args->attrs});
  return first && args->def->n_results ? ty_give(b, b->results, args->def->n_results) : first;
}

// The vocabulary of the formulas below.
static ty_value *product(ty_builder *b, ty_value *x, ty_value *y) {
  return EMIT("matmul", (x, y), {0});
}
static ty_value *solution(ty_builder *b, ty_value *a, ty_value *x) {
  return EMIT("solve", (a, x), {0});
}
#define T(x) ty_transposed(b, x)
#define DOT(x, y) product(b, x, y)
#define SOLVE(a, x) solution(b, a, x)
#define AS_ROW(x) ty_unsqueeze(b, x, ty_rank_of(x) - 1)
#define AS_COLUMN(x) ty_unsqueeze(b, x, ty_rank_of(x))

static ty_value *identity_like(ty_builder *b, ty_value *x) {
  return APPLY("eye", (ty_size(b, x, ty_rank_of(x) - 1)), {.i = ty_dtype_of(x)});
}

static ty_value *less_transpose(ty_builder *b, ty_value *x) { return SUB(x, T(x)); }

// The symmetric matrix with the lower triangle of `x`.
static ty_value *mirrored(ty_builder *b, ty_value *x) {
  return ADD(APPLY("tril", (x), {.i = 0}), T(APPLY("tril", (x), {.i = -1})));
}

// x / y, where 0 / 0 is 0: values that repeat are harmless while their vectors are not used.
static ty_value *quotient(ty_builder *b, ty_value *x, ty_value *y) {
  return DIV(x, WHERE(OP2("band", OP2("eq", x, NUM(0)), OP2("eq", y, NUM(0))), NUM(1), y));
}

static ty_value *first_columns(ty_builder *b, ty_value *x, ty_value *count) {
  return ty_slice(b, x, ty_rank_of(x) - 1, INT(1), count, 1);
}

static ty_value *later_columns(ty_builder *b, ty_value *x, ty_value *skipped) {
  int axis = ty_rank_of(x) - 1;
  return ty_slice(b, x, axis, ty_size_add(b, skipped, INT(1)), ty_size(b, x, axis), 1);
}

static bool holds_vectors(const ty_type *a, const ty_type *right) {
  ty_type one_each = with_axis(batch_of(a), height(a));
  return right->rank == 1 || ty_same_shape(right, &one_each);
}

static ty_value *build_solve(ty_builder *b, const ty_args *args) {
  ty_dtype dtype;
  ty_builder_fail(b, check_square(ty_type_of(args->in[0])));
  if (!ty_common_dtype(b, args->in, 2, &dtype)) return NULL;
  if (!ty_is_float(dtype)) dtype = TY_F32;
  bool vectors = holds_vectors(ty_type_of(args->in[0]), ty_type_of(args->in[1]));
  ty_value *a = ty_cast(b, args->in[0], dtype), *right = ty_cast(b, args->in[1], dtype);
  ty_value *x = SOLVE(a, vectors ? AS_COLUMN(right) : right);
  return vectors ? ty_squeeze(b, x, ty_rank_of(x) - 1) : x;
}

static ty_value *grad_solve(ty_builder *b, const ty_grad *g) {
  ty_value *by_right = SOLVE(T(g->in[0]), g->dy);
  return g->wrt ? by_right : NEG(DOT(by_right, T(g->y)));
}

static ty_value *build_inv(ty_builder *b, const ty_args *args) {
  ty_builder_fail(b, check_square(ty_type_of(args->in[0])));
  ty_value *a = ty_to_float(b, args->in[0]);
  return SOLVE(a, identity_like(b, a));
}

static ty_value *grad_det(ty_builder *b, const ty_grad *g) {
  ty_value *scales = AS_COLUMN(g->dy);
  return MUL(AS_COLUMN(scales), EMIT("cofactors", (g->in[0]), {0}));
}

static ty_value *grad_cofactors(ty_builder *b, const ty_grad *g) {
  int64_t axes = ty_all_axes(ty_rank_of(g->y)), batch_axes = axes >> 2;
  ty_value *trace = ty_reduce(b, "sum", MUL(g->dy, g->y), axes & ~batch_axes, true);
  return T(SOLVE(g->in[0], SUB(MUL(trace, identity_like(b, g->y)), DOT(g->dy, T(g->y)))));
}

static ty_value *grad_cholesky(ty_builder *b, const ty_grad *g) {
  ty_value *upper = T(g->y), *inner = MUL(mirrored(b, DOT(upper, g->dy)), NUM(0.5));
  return SOLVE(upper, T(SOLVE(upper, inner)));
}

// The columns of a wide matrix after its first square are q times those of r, and no more.
static ty_value *grad_qr(ty_builder *b, const ty_grad *g) {
  int last = ty_rank_of(g->y) - 1;
  ty_value *q = g->ys[0], *side = ty_size(b, q, last);
  ty_value *r = first_columns(b, g->ys[1], side), *dr = first_columns(b, g->dys[1], side);
  ty_value *d_rest = later_columns(b, g->dys[1], side);
  ty_value *dq = ADD(g->dys[0], DOT(later_columns(b, g->in[0], side), T(d_rest)));
  ty_value *inner = mirrored(b, SUB(DOT(r, T(dr)), DOT(T(dq), q)));
  ty_value *by_square = T(SOLVE(r, T(ADD(dq, DOT(q, inner)))));
  return EMIT("concat", (by_square, DOT(q, d_rest)), {.i = last});
}

// The part of `du` that lies outside the columns of `u`, over the singular values. A square `u`
// leaves none, and its rounding errors must not be divided by 0.
static ty_value *outside_span(ty_builder *b, ty_value *u, ty_value *du, ty_value *s) {
  int last = ty_rank_of(u) - 1;
  ty_value *is_tall = OP2("gt", ty_size(b, u, last - 1), ty_size(b, u, last));
  return quotient(b, WHERE(is_tall, SUB(du, DOT(u, DOT(T(u), du))), NUM(0)), AS_ROW(s));
}

static ty_value *grad_svd(ty_builder *b, const ty_grad *g) {
  ty_value *s = g->ys[1], *side = ty_size(b, s, ty_rank_of(s) - 1), *squares = MUL(s, s);
  ty_value *u = first_columns(b, g->ys[0], side), *du = first_columns(b, g->dys[0], side);
  ty_value *v = first_columns(b, T(g->ys[2]), side), *dv = first_columns(b, T(g->dys[2]), side);
  ty_value *turns = ADD(MUL(less_transpose(b, DOT(T(u), du)), AS_ROW(s)),
                        MUL(less_transpose(b, DOT(T(v), dv)), AS_COLUMN(s)));
  ty_value *inner = ADD(quotient(b, turns, SUB(AS_ROW(squares), AS_COLUMN(squares))),
                        MUL(identity_like(b, s), AS_ROW(g->dys[1])));
  return ADD(DOT(ADD(DOT(u, inner), outside_span(b, u, du, s)), T(v)),
             DOT(u, T(outside_span(b, v, dv, s))));
}

static ty_value *grad_eigh(ty_builder *b, const ty_grad *g) {
  ty_value *values = g->ys[0], *v = g->ys[1];
  ty_value *turns = MUL(less_transpose(b, DOT(T(v), g->dys[1])), NUM(0.5));
  ty_value *inner = ADD(quotient(b, turns, SUB(AS_ROW(values), AS_COLUMN(values))),
                        MUL(identity_like(b, v), AS_ROW(g->dys[0])));
  return DOT(DOT(v, inner), T(v));
}

// clang-format off
ty_op_def ty_linalg_ops[] = {
  {"solve", "The `x` for which `matmul(a, x)` is `b`. Batch axes broadcast. `b` holds vectors if it has one axis, "
   "or is known to have the shape of `a` without the last. A singular `a` is an error.",
   {TENSOR("a"), TENSOR("b")}, TY_LINALG, build_solve, infer_solve, .grad = grad_solve},
  {"inv", "The inverse. A singular matrix is an error.", {TENSOR("a")}, TY_LINALG, .build = build_inv},
  {"det", "The determinant. At a singular matrix it has a gradient, but a second one is an error.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_det, .grad = grad_det},
  {"cofactors", "The gradient of `det`.", {TENSOR("a")}, TY_PRIVATE, NULL, infer_square, .grad = grad_cofactors},
  {"cholesky", "The lower factor of a symmetric matrix, of which the lower triangle is read. One that is not "
   "positive definite is an error.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_square, .grad = grad_cholesky},
  {"qr", "`q` with orthonormal columns and an upper triangular `r`, as many as the shorter side of `a`.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_qr, .grad = grad_qr, .n_results = 2},
  {"svd", "`u`, the singular values from the largest down, and the transpose of `v`. Vectors beyond the shorter "
   "side pass no gradient, and `full_matrices = false` leaves them out.",
   {TENSOR("a"), OPTION("full_matrices", BOOL, 1)}, TY_LINALG, build_floating, infer_svd, .grad = grad_svd, .n_results = 3},
  {"eigh", "The eigenvalues from the smallest up, and the eigenvectors as columns, of a symmetric matrix, of which "
   "the lower triangle is read.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_eigh, .grad = grad_eigh, .n_results = 2},
  {0},
};
// clang-format on
