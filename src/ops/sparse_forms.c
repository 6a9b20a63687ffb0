// The dense ops that take sparse operands too, and what they become then.
#include "src/ops/sparse.h"

// The same op, with other values for its one or two operands.
static ty_value *again(ty_builder *b, const ty_args *args, ty_value *x, ty_value *y) {
  return ty_apply(b, &(ty_args){args->def, (ty_value *[]){x, y}, args->n_in, args->attrs});
}

static ty_value *refuse(ty_builder *b, const ty_args *args, const char *takes) {
  ty_value *const *s = args->in;
  while (!ty_is_sparse(*s)) s++;
  return ty_builder_fail(b,
                         ty_hint(TY_INVALID("it takes %s, not %s", takes, TY_SHOW(ty_type_of(*s))),
                                 "convert it with to_dense"));
}

ty_value *ty_sparse_form_linear(ty_builder *b, const ty_args *args) {
  return WITH_VALUES(args->in[0], again(b, args, VALUES(args->in[0]), NULL));
}

// Repeats stand for their sum, so they are added up before a function that is not linear.
ty_value *ty_sparse_form_keeping_zeros(ty_builder *b, const ty_args *args) {
  ty_value *s = OP1(coalesce, args->in[0]);
  return WITH_VALUES(s, again(b, args, VALUES(s), NULL));
}

ty_value *ty_sparse_form_cast(ty_builder *b, const ty_args *args) {
  ty_value *s = args->in[0];
  if (!ty_is_float(TY_ATTR(args, cast, dtype).i) || ty_dtype_of(s) == TY_BOOL) s = OP1(coalesce, s);
  return WITH_VALUES(s, ty_cast(b, VALUES(s), TY_ATTR(args, cast, dtype).i));
}

ty_value *ty_sparse_form_size(ty_builder *b, const ty_args *args) {
  return EMIT(sparse_size, (args->in[0]), .axis = TY_ATTR(args, size, axis));
}

// The elements of `x` that meet the entries of `s`. Its broadcast is never made.
static ty_value *at_entries(ty_builder *b, ty_value *x, ty_value *s) {
  int rank = ty_rank_of(x), skipped = ty_rank_of(s) - rank;
  if (!rank) return x;
  if (skipped < 0)
    return TY_REFUSE(b, "%s does not broadcast to %s", TY_SHOW(ty_type_of(x)),
                     TY_SHOW(ty_type_of(s)));
  ty_sizes sizes = {.count = rank};
  ty_value *position = ty_cast(b, INT(0), TY_I64);
  for (int axis = 0; axis < rank; axis++) {
    bool repeats = ty_type_of(x)->shape[axis] == 1;
    sizes.at[axis] = repeats ? INT(1) : ty_size(b, s, skipped + axis);
    if (!repeats)
      position = ADD(MUL(position, sizes.at[axis]), SUB(COORDINATES(s, skipped + axis), INT(1)));
  }
  ty_value *flat = APPLY(flatten, (ty_check_shape(b, x, sizes)), .from.i = -1, .to.i = -1);
  return APPLY(take, (flat, position), .axis.i = 0, .base.i = 0);
}

ty_value *ty_sparse_form_scale(ty_builder *b, const ty_args *args) {
  bool swapped = !ty_is_sparse(args->in[0]);
  ty_value *s = args->in[swapped], *x = args->in[!swapped];
  if (ty_is_sparse(x)) return refuse(b, args, "one dense operand");
  if (swapped && args->def->id == TY_OP_div) return refuse(b, args, "a dense divisor");
  return WITH_VALUES(s, again(b, args, VALUES(s), at_entries(b, x, s)));
}

static ty_value *joined(ty_builder *b, ty_value *x, ty_value *y) {
  return APPLY(concat, (x, y), .axis.i = 0);
}

ty_value *ty_sparse_form_add(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *y = args->in[1];
  if (!ty_is_sparse(x)) return again(b, args, x, OP1(to_dense, y));
  if (!ty_is_sparse(y)) return again(b, args, OP1(to_dense, x), y);
  ty_dtype dtype;
  ty_common_dtype(b, args->in, 2, &dtype);
  if (dtype == TY_BOOL) dtype = TY_I64;
  ty_value *first = ty_cast(b, VALUES(x), dtype), *second = ty_cast(b, VALUES(y), dtype);
  if (args->def->id == TY_OP_sub) second = NEG(second);
  ty_value *positions = joined(b, OP2(sparse_positions, x, x), OP2(sparse_positions, y, x));
  return ty_sparse_merge(b, x, positions, joined(b, first, second), ty_type_of(x)->kind);
}

// With the sparse matrix on the right, the product is that of the transposes, transposed.
ty_value *ty_sparse_form_matmul(ty_builder *b, const ty_args *args) {
  const ty_type *left = ty_type_of(args->in[0]), *right = ty_type_of(args->in[1]);
  int outer = !ty_is_sparse(args->in[0]), inner = 1 - outer;
  ty_value *s = args->in[outer], *x = args->in[inner];
  int rank = ty_rank_of(x);
  ty_dtype dtype;
  if (ty_type_of(x)->kind != TY_DENSE || ty_rank_of(s) != 2 || rank < 1 || rank > 2)
    return TY_REFUSE(b, "a sparse matrix multiplies a dense vector or matrix: %s × %s",
                     TY_SHOW(left), TY_SHOW(right));
  if (!ty_sizes_agree(left->shape[left->rank - 1], right->shape[0]))
    return TY_REFUSE(b, "inner sizes differ: %s × %s", TY_SHOW(left), TY_SHOW(right));
  if (!ty_common_dtype(b, args->in, 2, &dtype)) return NULL;
  ty_dtype wide = ty_is_float(dtype) ? dtype : TY_I64;
  ty_sizes sizes = ty_sizes_of(b, x);
  sizes.at[outer ? rank - 1 : 0] = ty_size(b, s, inner);
  x = ty_check_shape(b, ty_cast(b, x, wide), sizes);
  x = rank == 1 ? ty_unsqueeze(b, x, 1) : ty_transpose(b, x, 0, outer);
  ty_value *values = ty_cast(b, VALUES(s), wide), *rows = COORDINATES(s, outer),
           *columns = COORDINATES(s, inner);
  ty_value *y = EMIT(sparse_product, (values, rows, columns, x, ty_size(b, s, outer)), {0});
  y = rank == 1 ? ty_squeeze(b, y, 1) : ty_transpose(b, y, 0, outer);
  return ty_cast(b, y, dtype == TY_BOOL ? TY_I64 : dtype);
}

// What has no entry takes no part, as if it were -inf.
ty_value *ty_sparse_form_softmax(ty_builder *b, const ty_args *args) {
  if (ty_rank_of(args->in[0]) != 2 || TY_ATTR(args, softmax, axis).i != 1)
    return TY_REFUSE(
        b, "a sparse softmax is along the last axis of a matrix, not axis %" PRId64 " of %s",
        TY_ATTR(args, softmax, axis).i + 1, TY_SHOW(ty_type_of(args->in[0])));
  ty_value *s = OP1(coalesce, args->in[0]), *rows = COORDINATES(s, 0),
           *values = ty_to_float(b, VALUES(s));
  ty_value *weights = OP1(exp, SUB(values, OP2(sparse_row_max, values, rows)));
  ty_value *zeros =
      ty_expand(b, ty_cast(b, INT(0), ty_dtype_of(values)), (ty_sizes){1, {ty_size(b, s, 0)}});
  ty_value *sums = APPLY(index_add, (zeros, rows, weights), .axis.i = 0, .base.i = 1);
  sums = WHERE(OP2(eq, sums, INT(0)), INT(1), sums);
  return WITH_VALUES(s, DIV(weights, APPLY(take, (sums, rows), .axis.i = 0, .base.i = 1)));
}
