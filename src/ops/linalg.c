// Linear systems and factorisations, of each matrix in the last two axes.
#include <float.h>

#include "src/build/compose.h"
#include "src/ops/table.h"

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
  bool full = TY_ATTR(call, svd, full_matrices).i;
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
  return EMIT(matmul, (x, y), {0});
}
static ty_value *solution(ty_builder *b, ty_value *a, ty_value *x) {
  return EMIT(solve, (a, x), {0});
}
#define T(x) ty_transposed(b, x)
#define DOT(x, y) product(b, x, y)
#define SOLVE(a, x) solution(b, a, x)
#define AS_ROW(x) ty_unsqueeze(b, x, ty_rank_of(x) - 1)
#define AS_COLUMN(x) ty_unsqueeze(b, x, ty_rank_of(x))

static ty_value *identity_like(ty_builder *b, ty_value *x) {
  return APPLY(eye, (ty_size(b, x, ty_rank_of(x) - 1)), .dtype.i = ty_dtype_of(x));
}

static ty_value *less_transpose(ty_builder *b, ty_value *x) { return SUB(x, T(x)); }

// The symmetric matrix with the lower triangle of `x`.
static ty_value *mirrored(ty_builder *b, ty_value *x) {
  return ADD(APPLY(tril, (x), .diagonal.i = 0), T(APPLY(tril, (x), .diagonal.i = -1)));
}

// x / y, where 0 / 0 is 0: a singular value of 0 is harmless while its vectors are not used.
static ty_value *quotient(ty_builder *b, ty_value *x, ty_value *y) {
  return DIV(x, WHERE(OP2(band, OP2(eq, x, NUM(0)), OP2(eq, y, NUM(0))), NUM(1), y));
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

static void grad_solve(ty_builder *b, const ty_grad *g) {
  ty_value *by_right = SOLVE(T(g->in[0]), g->dy);
  DX(0, NEG(DOT(by_right, T(g->y))));
  DX(1, by_right);
}

static ty_value *build_inv(ty_builder *b, const ty_args *args) {
  ty_builder_fail(b, check_square(ty_type_of(args->in[0])));
  ty_value *a = ty_to_float(b, args->in[0]);
  return SOLVE(a, identity_like(b, a));
}

static void grad_det(ty_builder *b, const ty_grad *g) {
  ty_value *scales = AS_COLUMN(g->dy);
  DX(0, MUL(AS_COLUMN(scales), EMIT(cofactors, (g->in[0]), {0})));
}

static void grad_cofactors(ty_builder *b, const ty_grad *g) {
  int64_t axes = ty_all_axes(ty_rank_of(g->y)), batch_axes = axes >> 2;
  ty_value *trace = ty_reduce(b, TY_OP_sum, MUL(g->dy, g->y), axes & ~batch_axes, true);
  DX(0, T(SOLVE(g->in[0], SUB(MUL(trace, identity_like(b, g->y)), DOT(g->dy, T(g->y))))));
}

static void grad_cholesky(ty_builder *b, const ty_grad *g) {
  ty_value *upper = T(g->y), *inner = MUL(mirrored(b, DOT(upper, g->dy)), NUM(0.5));
  DX(0, SOLVE(upper, T(SOLVE(upper, inner))));
}

// The columns of a wide matrix after its first square are q times those of r, and no more.
static void grad_qr(ty_builder *b, const ty_grad *g) {
  int last = ty_rank_of(g->y) - 1;
  ty_value *q = g->ys[0], *side = ty_size(b, q, last);
  ty_value *r = first_columns(b, g->ys[1], side), *dr = first_columns(b, g->dys[1], side);
  ty_value *d_rest = later_columns(b, g->dys[1], side);
  ty_value *dq = ADD(g->dys[0], DOT(later_columns(b, g->in[0], side), T(d_rest)));
  ty_value *inner = mirrored(b, SUB(DOT(r, T(dr)), DOT(T(dq), q)));
  ty_value *by_square = T(SOLVE(r, T(ADD(dq, DOT(q, inner)))));
  DX(0, EMIT(concat, (by_square, DOT(q, d_rest)), .axis.i = last));
}

// Whether a result has no path to what is differentiated, so that its gradient is made of zeros.
static bool is_unused(const ty_value *dy) {
  while (dy && (ty_op_is(dy->def, TY_OP_expand) || ty_op_is(dy->def, TY_OP_identity)))
    dy = dy->def->in[0];
  return dy && dy->tensor.data && !ty_rank_of(dy) &&
         ty_load_double(ty_dtype_of(dy), dy->tensor.data) == 0;
}

static void refuse_where(ty_builder *b, ty_value *is_bad, const char *message) {
  EMIT(check, (OP1(bnot, is_bad)), .message.string = message);
}

// Which elements of `x` are more than the rounding errors of the matrices `whole`.
static ty_value *stands_out(ty_builder *b, ty_value *x, ty_value *whole) {
  int64_t axes = ty_all_axes(ty_rank_of(whole));
  ty_value *largest = ty_bound_of(b, TY_OP_max, OP1(abs, whole), axes & ~(axes >> 2));
  return OP2(gt, OP1(abs, x), MUL(largest, NUM(ty_dtype_of(x) == TY_F64 ? 1e-10 : 1e-4)));
}

// Divides `rotations` by the gaps between the values; `magnitudes` are those of the terms of
// `rotations`. Equal values have any basis of their span as vectors, and a function of the span
// alone has no rotation there. If it also uses the values, the limit of rotation over gap cannot be
// found from first derivatives.
static ty_value *over_gaps(ty_builder *b, ty_value *rotations, ty_value *magnitudes,
                           ty_value *values, ty_value *dvalues) {
  ty_value *gaps = SUB(AS_ROW(values), AS_COLUMN(values));
  ty_value *rounding =
      MUL(OP1(abs, AS_ROW(values)), NUM(ty_dtype_of(values) == TY_F64 ? 1e-14 : FLT_EPSILON));
  ty_value *is_tied = OP2(le, OP1(abs, gaps), rounding), *matters;
  if (is_unused(dvalues)) matters = stands_out(b, rotations, magnitudes);
  else matters = OP2(bor, stands_out(b, magnitudes, magnitudes), OP2(ne, AS_ROW(dvalues), NUM(0)));
  ty_value *is_pair = OP2(eq, identity_like(b, values), NUM(0));
  refuse_where(b, OP2(band, OP2(band, is_tied, is_pair), matters),
               "the vectors of a repeated eigenvalue or singular value have no gradient");
  return WHERE(is_tied, NUM(0), DIV(rotations, WHERE(is_tied, NUM(1), gaps)));
}

// What the singular vectors of one side give to the gradient.
typedef struct basis {
  ty_value *vectors; // those that have a singular value, as columns
  ty_value *within;  // their gradient, in their own basis
  ty_value *outside; // the part of it that lies outside their span, over the singular values
} basis;

// The vectors beyond the shorter side tilt as the others do. How they rotate among themselves is
// LAPACK's choice. A square side has nothing outside, and its rounding must not be divided by 0.
static basis basis_of(ty_builder *b, const ty_grad *g, ty_value *all, ty_value *d_all) {
  int last = ty_rank_of(all) - 1;
  ty_value *s = g->ys[1], *count = ty_size(b, s, ty_rank_of(s) - 1);
  ty_value *u = first_columns(b, all, count), *du = first_columns(b, d_all, count);
  ty_value *within = DOT(T(u), du), *outside = SUB(du, DOT(u, within));
  if (TY_ATTR(g, svd, full_matrices).i) {
    ty_value *rest = later_columns(b, all, count), *d_rest = later_columns(b, d_all, count);
    refuse_where(
        b, stands_out(b, less_transpose(b, DOT(T(rest), d_rest)), d_rest),
        "the singular vectors beyond the shorter side are any basis of their span, so only "
        "a function of that span has a gradient");
    outside = SUB(outside, DOT(rest, DOT(T(d_rest), u)));
  }
  ty_value *is_tall = OP2(gt, ty_size(b, u, last - 1), ty_size(b, u, last));
  return (basis){u, within, quotient(b, WHERE(is_tall, outside, NUM(0)), AS_ROW(s))};
}

// The rotation that the two sides have in common is divided by the gaps, and their opposite
// rotation by the sums. That leaves the gradient of `u v'` finite at equal singular values.
static void grad_svd(ty_builder *b, const ty_grad *g) {
  ty_value *s = g->ys[1], *inner = MUL(identity_like(b, s), AS_ROW(g->dys[1]));
  if (is_unused(g->dys[0]) && is_unused(g->dys[2])) {
    ty_value *count = ty_size(b, s, ty_rank_of(s) - 1), *u = first_columns(b, g->ys[0], count);
    DX(0, DOT(DOT(u, inner), T(first_columns(b, T(g->ys[2]), count))));
    return;
  }
  basis u = basis_of(b, g, g->ys[0], g->dys[0]), v = basis_of(b, g, T(g->ys[2]), T(g->dys[2]));
  ty_value *magnitudes = ADD(OP1(abs, u.within), OP1(abs, v.within));
  ty_value *together =
      over_gaps(b, less_transpose(b, ADD(u.within, v.within)), magnitudes, s, g->dys[1]);
  ty_value *apart =
      quotient(b, less_transpose(b, SUB(u.within, v.within)), ADD(AS_ROW(s), AS_COLUMN(s)));
  inner = ADD(inner, MUL(ADD(together, apart), NUM(0.5)));
  DX(0,
     ADD(DOT(ADD(DOT(u.vectors, inner), u.outside), T(v.vectors)), DOT(u.vectors, T(v.outside))));
}

static void grad_eigh(ty_builder *b, const ty_grad *g) {
  ty_value *v = g->ys[1], *inner = MUL(identity_like(b, v), AS_ROW(g->dys[0]));
  if (!is_unused(g->dys[1])) {
    ty_value *within = DOT(T(v), g->dys[1]), *rotations = MUL(less_transpose(b, within), NUM(0.5));
    inner = ADD(inner, over_gaps(b, rotations, OP1(abs, within), g->ys[0], g->dys[0]));
  }
  DX(0, DOT(DOT(v, inner), T(v)));
}

// m n min(m, n) for each matrix, which is the cube of the side of a square one.
static double cube(const ty_call *call) {
  const ty_tensor *a = call->in[0];
  return ty_elements(a) * TY_MIN(ty_size_from_end(a, 1), ty_size_from_end(a, 2));
}

static double cholesky_flops(const ty_call *call) { return cube(call) / 3; }
static double det_flops(const ty_call *call) { return 2 * cube(call) / 3; }
static double solve_flops(const ty_call *call) {
  return det_flops(call) + 2 * ty_elements(call->out[0]) * ty_size_from_end(call->in[0], 1);
}
// These two are only orders of magnitude: the second kind iterates until it converges.
static double factoring_flops(const ty_call *call) { return 3 * cube(call); }
static double spectrum_flops(const ty_call *call) { return 10 * cube(call); }

#define WITH_SQUARE "local a = ty.tensor { { 4.0, 1 }, { 1, 3 } }\n"

// clang-format off
ty_op_def ty_linalg_ops[] = {
  {TY_OP_solve, "The `x` for which `matmul(a, x)` is `b`. Batch axes broadcast. `b` holds vectors if it has one axis, "
   "or is known to have the shape of `a` without the last. A singular `a` is an error.",
   {TENSOR("a"), TENSOR("b")}, TY_LINALG, build_solve, infer_solve, .grad = grad_solve, .flops = solve_flops,
   .example = WITH_SQUARE "ty.linalg.solve(a, ty.tensor { 6.0, 7 })"},
  {TY_OP_inv, "The inverse. A singular matrix is an error.", {TENSOR("a")}, TY_LINALG, .build = build_inv,
   .example = WITH_SQUARE "ty.linalg.inv(a)"},
  {TY_OP_det, "The determinant. At a singular matrix it has a gradient, but a second one is an error.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_det, .grad = grad_det, .flops = det_flops,
   .example = WITH_SQUARE "ty.linalg.det(a)"},
  {TY_OP_cofactors, "The gradient of `det`.", {TENSOR("a")}, TY_PRIVATE, NULL, infer_square, .grad = grad_cofactors,
   .flops = factoring_flops},
  {TY_OP_cholesky, "The lower factor of a symmetric matrix, of which the lower triangle is read. One that is not "
   "positive definite is an error.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_square, .grad = grad_cholesky, .flops = cholesky_flops,
   .example = WITH_SQUARE "ty.linalg.cholesky(a)"},
  {TY_OP_qr, "`q` with orthonormal columns and an upper triangular `r`, as many as the shorter side of `a`.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_qr, .grad = grad_qr, .n_results = 2, .flops = factoring_flops,
   .example = WITH_SQUARE "ty.linalg.qr(a)"},
  {TY_OP_svd, "`u`, the singular values from the largest down, and the transpose of `v`. `full_matrices = false` "
   "leaves out the vectors beyond the shorter side. A gradient that depends on a choice among vectors is an error.",
   {TENSOR("a"), OPTION("full_matrices", BOOL, 1)}, TY_LINALG, build_floating, infer_svd, .grad = grad_svd, .n_results = 3,
   .flops = spectrum_flops, .example = WITH_SQUARE "ty.linalg.svd(a)"},
  {TY_OP_eigh, "The eigenvalues from the smallest up, and the eigenvectors as columns, of a symmetric matrix, of which "
   "the lower triangle is read. A gradient that depends on a choice among vectors is an error.",
   {TENSOR("a")}, TY_LINALG, build_floating, infer_eigh, .grad = grad_eigh, .n_results = 2,
   .flops = spectrum_flops, .example = WITH_SQUARE "ty.linalg.eigh(a)"},
  {0},
};
// clang-format on
