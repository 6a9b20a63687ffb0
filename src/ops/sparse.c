// Making sparse values, taking them apart and converting them. A position is the row-major number
// of an element, from 1; all conversions go through lists of positions.
#include "src/ops/sparse.h"
#include "src/ops/table.h"

static ty_type list_type(ty_dtype dtype, int64_t count) { return ty_dense_type(dtype, 1, &count); }

static ty_status check_part(const char *name, const ty_type *part, int rank, bool is_index) {
  if (part->kind != TY_DENSE || part->rank != rank)
    return TY_INVALID("%s must be dense, with %d %s, not %s", name, rank,
                      rank == 1 ? "axis" : "axes", TY_SHOW(part));
  return !is_index || part->dtype == TY_I64
             ? TY_OK
             : TY_INVALID("%s must be integers, not %s", name, TY_SHOW(part));
}

static ty_status check_count(const char *name, const ty_type *indices, const ty_type *values) {
  if (ty_sizes_agree(indices->shape[indices->rank - 1], values->shape[0])) return TY_OK;
  return TY_INVALID("%s %s and values %s differ in their number of entries", name, TY_SHOW(indices),
                    TY_SHOW(values));
}

static ty_status check_entries(const ty_type *s) {
  return s->kind == TY_COO || s->kind == TY_CSR
             ? TY_OK
             : TY_INVALID("it takes a COO or CSR value, not %s", TY_SHOW(s));
}

static ty_status infer_coo(ty_call *call) {
  const ty_type *indices = &call->in[0]->type, *values = &call->in[1]->type;
  ty_type type = {.kind = TY_COO, .dtype = values->dtype};
  TY_TRY(check_part("indices", indices, 2, true));
  TY_TRY(check_part("values", values, 1, false));
  TY_TRY(ty_infer_shape(call, &type, NULL));
  if (!type.rank) return TY_INVALID("a sparse value needs an axis");
  if (!ty_sizes_agree(indices->shape[0], type.rank))
    return TY_INVALID("indices must have one row for each axis of %s, but they are %s",
                      TY_SHOW(&type), TY_SHOW(indices));
  TY_TRY(check_count("indices", indices, values));
  return ty_result(call, type);
}

static ty_status infer_csr(ty_call *call) {
  const ty_type *offsets = &call->in[0]->type, *columns = &call->in[1]->type,
                *values = &call->in[2]->type;
  ty_type type = {.kind = TY_CSR, .dtype = values->dtype};
  TY_TRY(check_part("offsets", offsets, 1, true));
  TY_TRY(check_part("columns", columns, 1, true));
  TY_TRY(check_part("values", values, 1, false));
  TY_TRY(ty_infer_shape(call, &type, NULL));
  if (type.rank != 2)
    return TY_INVALID("CSR is for matrices, but the shape has %d axes", type.rank);
  if (type.shape[0] >= 0 && offsets->shape[0] >= 0 && offsets->shape[0] - 1 != type.shape[0])
    return TY_INVALID("%s needs one more offset than it has rows, not %s", TY_SHOW(&type),
                      TY_SHOW(offsets));
  TY_TRY(check_count("columns", columns, values));
  return ty_result(call, type);
}

// The value of a size operand, its symbol, or TY_UNKNOWN.
static ty_status read_height(ty_call *call, int operand, int64_t *height) {
  const ty_type *type = &call->in[operand]->type;
  TY_TRY(check_part("the height", type, 0, true));
  if (ty_known_integer(call, operand, height))
    return *height < 0 ? TY_INVALID("the height is %" PRId64, *height) : TY_OK;
  *height = type->holds ? type->holds : TY_UNKNOWN;
  return TY_OK;
}

static ty_status infer_rows(ty_call *call) {
  ty_type type = call->in[1]->type;
  TY_TRY(check_part("rows", &call->in[0]->type, 1, true));
  TY_TRY(check_part("values", &type, TY_MAX(type.rank, 1), false));
  TY_TRY(check_count("rows", &call->in[0]->type, &type));
  TY_TRY(read_height(call, 2, &type.shape[0]));
  type.kind = TY_ROWS;
  TY_TRY(ty_check_extent(&type));
  return ty_result(call, type);
}

static int values_part(ty_kind kind) { return kind == TY_CSR ? 2 : 1; }

// The number of entries is no part of the type, so only data shows it.
static int64_t entry_count(const ty_tensor *s) {
  return s->data ? ty_tensor_part(s, values_part(s->type.kind))->type.shape[0] : TY_UNKNOWN;
}

static ty_status infer_values(ty_call *call) {
  const ty_type *s = &call->in[0]->type;
  if (s->kind != TY_ROWS) TY_TRY(check_entries(s));
  ty_type type = ty_dense_type(s->dtype, s->kind == TY_ROWS ? s->rank : 1, s->shape);
  type.shape[0] = entry_count(call->in[0]);
  return ty_result(call, type);
}

static ty_status infer_with_values(ty_call *call) {
  TY_TRY(infer_values(call));
  const ty_type *wanted = &call->out[0]->type, *given = &call->in[1]->type;
  if (given->kind != TY_DENSE || !ty_shapes_agree(wanted, given))
    return TY_INVALID("the values must have the shape of %s, not %s", TY_SHOW(wanted),
                      TY_SHOW(given));
  ty_type type = call->in[0]->type;
  type.dtype = given->dtype;
  TY_TRY(ty_check_extent(&type));
  return ty_result(call, type);
}

static ty_status infer_indices(ty_call *call) {
  const ty_tensor *s = call->in[0];
  if (s->type.kind == TY_ROWS) return ty_result(call, list_type(TY_I64, entry_count(s)));
  if (s->type.kind != TY_COO)
    return ty_hint(TY_INVALID("%s has no indices", TY_SHOW(&s->type)), "convert it with to_coo");
  return ty_result(call, ty_dense_type(TY_I64, 2, (int64_t[]){s->type.rank, entry_count(s)}));
}

static ty_status infer_columns(ty_call *call) {
  const ty_tensor *s = call->in[0];
  if (s->type.kind == TY_CSR) return ty_result(call, list_type(TY_I64, entry_count(s)));
  return ty_hint(TY_INVALID("it takes a CSR value, not %s", TY_SHOW(&s->type)),
                 "convert it with to_csr");
}

static ty_status infer_offsets(ty_call *call) {
  TY_TRY(infer_columns(call));
  int64_t height = call->in[0]->type.shape[0];
  return ty_result(call, list_type(TY_I64, height < 0 ? TY_UNKNOWN : height + 1));
}

static ty_status infer_coordinates(ty_call *call) {
  TY_TRY(check_entries(&call->in[0]->type));
  return ty_result(call, list_type(TY_I64, entry_count(call->in[0])));
}

// The operand `frame` only supplies its shape.
static ty_status check_frame(const ty_type *frame) {
  if (frame->kind != TY_ARRAY && frame->kind != TY_TUPLE) return TY_OK;
  return TY_INVALID("the frame must be dense or sparse, not %s", TY_SHOW(frame));
}

static ty_status infer_positions(ty_call *call) {
  const ty_type *s = &call->in[0]->type, *frame = &call->in[1]->type;
  TY_TRY(check_frame(frame));
  if (!ty_shapes_agree(s, frame))
    return TY_INVALID("the shapes differ: %s and %s", TY_SHOW(frame), TY_SHOW(s));
  return infer_coordinates(call);
}

static ty_status infer_size(ty_call *call) {
  if (call->in[0]->type.kind != TY_ROWS) TY_TRY(check_entries(&call->in[0]->type));
  return ty_op_def_of(TY_OP_size)->infer(call);
}

static ty_status infer_place(ty_call *call) {
  TY_TRY(check_frame(&call->in[0]->type));
  TY_TRY(check_part("positions", &call->in[1]->type, 1, true));
  TY_TRY(check_part("values", &call->in[2]->type, 1, false));
  ty_type type = call->in[0]->type;
  type.kind = TY_ATTR(call, sparse_place, csr).i ? TY_CSR : TY_COO;
  type.dtype = call->in[2]->type.dtype;
  if (type.kind == TY_CSR ? type.rank != 2 : !type.rank)
    return TY_INVALID("%s cannot be %s", TY_SHOW(&call->in[0]->type),
                      type.kind == TY_CSR ? "CSR, which is for matrices"
                                          : "COO, which needs an axis");
  TY_TRY(check_count("positions", &call->in[1]->type, &call->in[2]->type));
  TY_TRY(ty_check_extent(&type));
  return ty_result(call, type);
}

static ty_status infer_support(ty_call *call) {
  return ty_result(call, list_type(TY_I64, TY_UNKNOWN));
}

static ty_status infer_distinct(ty_call *call) {
  TY_TRY(ty_check_operand(call, 0, TY_I64, 1));
  call->out[1]->type = call->in[0]->type;
  return infer_support(call);
}

static ty_status infer_row_max(ty_call *call) {
  TY_TRY(check_part("values", &call->in[0]->type, 1, false));
  TY_TRY(check_part("rows", &call->in[1]->type, 1, true));
  return ty_infer_same(call);
}

static ty_status infer_product(ty_call *call) {
  ty_dtype dtype = call->in[0]->type.dtype;
  TY_TRY(ty_check_operand(call, 0, dtype, 1));
  TY_TRY(ty_check_operand(call, 1, TY_I64, 1));
  TY_TRY(ty_check_operand(call, 2, TY_I64, 1));
  TY_TRY(ty_check_operand(call, 3, dtype, 2));
  ty_type type = call->in[3]->type;
  TY_TRY(read_height(call, 4, &type.shape[0]));
  return ty_result(call, type);
}

static ty_status infer_sampled(ty_call *call) {
  const ty_type *a = &call->in[0]->type, *b = &call->in[1]->type;
  TY_TRY(ty_check_operand(call, 0, a->dtype, 2));
  TY_TRY(ty_check_operand(call, 1, a->dtype, 2));
  TY_TRY(ty_check_operand(call, 2, TY_I64, 1));
  TY_TRY(ty_check_operand(call, 3, TY_I64, 1));
  if (!ty_sizes_agree(a->shape[1], b->shape[1]))
    return TY_INVALID("inner sizes differ: %" PRId64 " and %" PRId64, a->shape[1], b->shape[1]);
  return ty_result(call, list_type(a->dtype, call->in[2]->type.shape[0]));
}

// The operands before the values are indices, of any integer dtype.
static ty_value *build_make(ty_builder *b, const ty_args *args) {
  ty_value *in[3 + TY_MAX_RANK];
  memcpy(in, args->in, args->n_in * sizeof(ty_value *));
  for (int i = 0; strcmp(args->def->params[i].name, "values") != 0; i++)
    if (ty_is_integer(ty_dtype_of(in[i]))) in[i] = ty_cast(b, in[i], TY_I64);
  return ty_emit(b, &(ty_args){args->def, in, args->n_in, args->attrs});
}

static ty_value *build_rows(ty_builder *b, const ty_args *args) {
  ty_value *in[] = {args->in[0], args->in[1], ty_size_given(b, args->in[2])};
  return build_make(b, &(ty_args){args->def, in, 3, NULL});
}

static ty_value *added_at(ty_builder *b, ty_sizes sizes, ty_value *slots, ty_value *values) {
  ty_dtype dtype = ty_dtype_of(values);
  ty_value *zeros = ty_expand(b, ty_cast(b, INT(0), dtype), sizes);
  return ty_cast(b, APPLY(index_add, (zeros, slots, values), .axis.i = 0, .base.i = 1), dtype);
}

// Replaces `keys` with the distinct ones in rising order, and gives the sum of the values of each.
static ty_value *sum_repeats(ty_builder *b, ty_value **keys, ty_value *values) {
  *keys = OP1(sparse_distinct, *keys);
  if (!*keys) return NULL;
  ty_value *slots = b->results[1];
  ty_sizes sizes = ty_sizes_of(b, values);
  sizes.at[0] = ty_size(b, *keys, 0);
  return added_at(b, sizes, slots, values);
}

ty_value *ty_sparse_merge(ty_builder *b, ty_value *frame, ty_value *positions, ty_value *values,
                          ty_kind kind) {
  values = sum_repeats(b, &positions, values);
  return EMIT(sparse_place, (frame, positions, values), .csr.i = kind == TY_CSR);
}

static ty_value *regroup(ty_builder *b, ty_value *s, ty_kind kind) {
  ty_value *positions = OP2(sparse_positions, s, s);
  return ty_sparse_merge(b, s, positions, VALUES(s), kind);
}

static ty_value *build_coalesce(ty_builder *b, const ty_args *args) {
  ty_value *s = args->in[0];
  if (ty_type_of(s)->kind != TY_ROWS) return regroup(b, s, ty_type_of(s)->kind);
  ty_value *rows = OP1(sparse_indices, s), *values = sum_repeats(b, &rows, VALUES(s));
  return EMIT(sparse_rows, (rows, values, ty_size(b, s, 0)), {0});
}

static ty_value *convert(ty_builder *b, ty_value *x, ty_kind kind) {
  if (ty_type_of(x)->kind == kind) return x;
  if (ty_type_of(x)->kind != TY_DENSE) return regroup(b, x, kind);
  ty_value *flat = APPLY(flatten, (x), .from.i = -1, .to.i = -1);
  ty_value *positions = OP1(sparse_support, ty_cast(b, flat, TY_BOOL));
  ty_value *values = APPLY(take, (flat, positions), .axis.i = 0, .base.i = 1);
  return EMIT(sparse_place, (x, positions, values), .csr.i = kind == TY_CSR);
}

static ty_value *build_to_coo(ty_builder *b, const ty_args *args) {
  return convert(b, args->in[0], TY_COO);
}
static ty_value *build_to_csr(ty_builder *b, const ty_args *args) {
  return convert(b, args->in[0], TY_CSR);
}

static ty_value *build_to_dense(ty_builder *b, const ty_args *args) {
  ty_value *s = args->in[0];
  if (ty_type_of(s)->kind == TY_DENSE) return ty_firm(b, s);
  ty_value *values = VALUES(s);
  ty_sizes sizes = ty_sizes_of(b, s);
  if (ty_type_of(s)->kind == TY_ROWS) return added_at(b, sizes, OP1(sparse_indices, s), values);
  ty_sizes flat = {1, {ty_size_count(b, s, ty_all_axes(sizes.count))}};
  return ty_reshape(b, added_at(b, flat, OP2(sparse_positions, s, s), values), sizes);
}

static ty_value *build_masked_matmul(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *y = args->in[1], *mask = args->in[2];
  const ty_type *left = ty_type_of(x), *right = ty_type_of(y), *whole = ty_type_of(mask);
  ty_builder_fail(b, check_part("a", left, 2, false));
  ty_builder_fail(b, check_part("b", right, 2, false));
  ty_builder_fail(b, check_entries(whole));
  ty_dtype dtype;
  if (!ty_common_dtype(b, args->in, 2, &dtype)) return NULL;
  if (whole->rank != 2 || !ty_sizes_agree(left->shape[0], whole->shape[0]) ||
      !ty_sizes_agree(right->shape[1], whole->shape[1]))
    return TY_REFUSE(b, "the mask %s does not have the shape of %s × %s", TY_SHOW(whole),
                     TY_SHOW(left), TY_SHOW(right));
  ty_dtype wide = ty_is_float(dtype) ? dtype : TY_I64;
  x = ty_check_shape(b, ty_cast(b, x, wide),
                     (ty_sizes){2, {ty_size(b, mask, 0), ty_size(b, x, 1)}});
  y = ty_check_shape(b, ty_cast(b, y, wide),
                     (ty_sizes){2, {ty_size(b, y, 0), ty_size(b, mask, 1)}});
  ty_value *positions = OP1(sparse_distinct, OP2(sparse_positions, mask, mask));
  mask = EMIT(sparse_place, (mask, positions, positions), .csr.i = whole->kind == TY_CSR);
  ty_value *values =
      EMIT(sparse_sampled,
           (x, ty_transpose(b, y, 0, 1), COORDINATES(mask, 0), COORDINATES(mask, 1)), {0});
  return WITH_VALUES(mask, ty_cast(b, values, dtype == TY_BOOL ? TY_I64 : dtype));
}

static void grad_values(ty_builder *b, const ty_grad *g) { DX(0, WITH_VALUES(g->in[0], g->dy)); }

// An operand that only lends its shape or its entries comes first, and has no gradient.
static void grad_make(ty_builder *b, const ty_grad *g) {
  for (int i = 1; i < g->n_in; i++) DX(i, VALUES(g->dy));
}

// The two products are each other's gradients, so both can be differentiated to any order.
static void grad_product(ty_builder *b, const ty_grad *g) {
  ty_value *rows = g->in[1], *columns = g->in[2], *x = g->in[3];
  DX(0, EMIT(sparse_sampled, (g->dy, x, rows, columns), {0}));
  DX(3, EMIT(sparse_product, (g->in[0], columns, rows, g->dy, ty_size(b, x, 0)), {0}));
}

static void grad_sampled(ty_builder *b, const ty_grad *g) {
  ty_value *left = g->in[0], *right = g->in[1], *rows = g->in[2], *columns = g->in[3];
  DX(0, EMIT(sparse_product, (g->dy, rows, columns, right, ty_size(b, left, 0)), {0}));
  DX(1, EMIT(sparse_product, (g->dy, columns, rows, left, ty_size(b, right, 0)), {0}));
}

enum {
  OWN = TY_TAKES_HALVES | TY_ANY_KIND,
  METHOD = OWN | TY_SPARSE,
  MAKER = METHOD | TY_NO_METHOD,
  INNER = OWN | TY_PRIVATE
};

static double product_flops(const ty_call *call) {
  return 2 * ty_elements(call->in[0]) * ty_elements_of_row(call->in[3]);
}

static double sampled_flops(const ty_call *call) {
  return 2 * ty_elements(call->out[0]) * ty_size_from_end(call->in[0], 1);
}

#define WITH_DIAGONAL "local s = ty.eye(3):to_coo()\n"

// clang-format off
ty_op_def ty_sparse_ops[] = {
  {TY_OP_sparse_coo, "`ty.sparse.coo`: `values` at the columns of `indices`, which is `[ndim, n]`. Repeats add up.",
   {TENSOR("indices"), TENSOR("values"), PARAM("shape", SHAPE)}, MAKER, build_make, infer_coo, .grad = grad_make,
   .example = "ty.sparse.coo(ty.tensor { { 1, 2 }, { 3, 1 } }, ty.tensor { 5.0, 7 }, { 2, 3 })"},
  {TY_OP_sparse_csr, "`ty.sparse.csr`: a matrix whose row `i` has the entries from `offsets[i]` to `offsets[i + 1] - 1`.",
   {TENSOR("offsets"), TENSOR("columns"), TENSOR("values"), PARAM("shape", SHAPE)}, MAKER, build_make, infer_csr, .grad = grad_make,
   .example = "ty.sparse.csr(ty.tensor { 1, 2, 3 }, ty.tensor { 3, 1 }, ty.tensor { 5.0, 7 }, { 2, 3 })"},
  {TY_OP_sparse_rows, "`ty.sparse.rows`: `height` rows of zeros, with the rows of `values` added at `rows`.",
   {TENSOR("rows"), TENSOR("values"), TENSOR("height")}, MAKER, build_rows, infer_rows, .grad = grad_make,
   .example = "ty.sparse.rows(ty.tensor { 3 }, ty.ones { 1, 2 }, 4):to_dense()"},
  {TY_OP_sparse_values, "`s:values()`: the value of each entry.",
   {TENSOR("s")}, METHOD, NULL, infer_values, .grad = grad_values, .example = WITH_DIAGONAL "s:values()"},
  {TY_OP_sparse_with_values, "`s:with_values(values)`: the same entries with other values.",
   {TENSOR("s"), TENSOR("values")}, METHOD, NULL, infer_with_values, .grad = grad_make,
   .example = WITH_DIAGONAL "s:with_values(s:values() * 2)"},
  {TY_OP_sparse_indices, "`s:indices()`: the indices of a COO value, or the numbers of selected rows.",
   {TENSOR("s")}, METHOD, .infer = infer_indices, .example = WITH_DIAGONAL "s:indices()"},
  {TY_OP_sparse_offsets, "`s:offsets()`: where each row of a CSR matrix begins, and where the last has ended.",
   {TENSOR("s")}, METHOD, .infer = infer_offsets, .example = "ty.eye(3):to_csr():offsets()"},
  {TY_OP_sparse_columns, "`s:columns()`: the column of each entry of a CSR matrix.",
   {TENSOR("s")}, METHOD, .infer = infer_columns, .example = "ty.eye(3):to_csr():columns()"},
  {TY_OP_to_coo, "As COO: the elements of a dense tensor that are not zero, or the entries of a CSR matrix.",
   {TENSOR("x")}, OWN, .build = build_to_coo, .example = "ty.eye(3):to_coo()"},
  {TY_OP_to_csr, "As CSR: the elements of a dense matrix that are not zero, or the entries of a COO matrix.",
   {TENSOR("x")}, OWN, .build = build_to_csr, .example = "ty.eye(3):to_csr()"},
  {TY_OP_to_dense, "The dense tensor that a sparse value stands for.",
   {TENSOR("s")}, OWN, .build = build_to_dense, .example = WITH_DIAGONAL "s:to_dense()"},
  {TY_OP_coalesce, "The same sparse value with its entries in row-major order, and repeats added up.",
   {TENSOR("s")}, OWN, .build = build_coalesce, .example = WITH_DIAGONAL "s:coalesce()"},
  {TY_OP_masked_matmul, "The product of dense matrices, computed only at the entries of a sparse `mask`.",
   {TENSOR("a"), TENSOR("b"), TENSOR("mask")}, TY_ANY_KIND, .build = build_masked_matmul,
   .example = WITH_DIAGONAL "ty.masked_matmul(ty.ones { 3, 2 }, ty.ones { 2, 3 }, s)"},
  {TY_OP_sparse_size, "A size of a sparse value that is known only at run time.",
   {TENSOR("s"), PARAM("axis", AXIS)}, INNER, .infer = infer_size},
  {TY_OP_sparse_coordinates, "The index of each entry on one axis.",
   {TENSOR("s"), PARAM("axis", AXIS)}, INNER, .infer = infer_coordinates},
  {TY_OP_sparse_positions, "The position of each entry of `s`, which must have the shape of `frame`.",
   {TENSOR("s"), TENSOR("frame")}, INNER, .infer = infer_positions},
  {TY_OP_sparse_place, "A COO or CSR value of the shape of `frame`, from rising positions.",
   {TENSOR("frame"), TENSOR("positions"), TENSOR("values"), PARAM("csr", BOOL)}, INNER, NULL, infer_place, .grad = grad_make},
  {TY_OP_sparse_support, "The positions at which a mask is true.",
   {TENSOR("mask")}, TY_PRIVATE, .infer = infer_support},
  {TY_OP_sparse_distinct, "The distinct keys in rising order, and the index among them of each key.",
   {TENSOR("keys")}, TY_PRIVATE, .infer = infer_distinct, .n_results = 2},
  {TY_OP_sparse_row_max, "For each entry, the largest value of its row, or 0 for `-inf`. Rows are in order.",
   {TENSOR("values"), TENSOR("rows")}, TY_PRIVATE | TY_FLAT, .infer = infer_row_max},
  {TY_OP_sparse_product, "The matrix of these entries and this height, times the dense matrix `x`.",
   {TENSOR("values"), TENSOR("rows"), TENSOR("columns"), TENSOR("x"), TENSOR("height")}, TY_PRIVATE, NULL, infer_product, .grad = grad_product,
   .flops = product_flops},
  {TY_OP_sparse_sampled, "For each entry, the dot product of its row of `a` and the row of `b` at its column.",
   {TENSOR("a"), TENSOR("b"), TENSOR("rows"), TENSOR("columns")}, TY_PRIVATE, NULL, infer_sampled, .grad = grad_sampled,
   .flops = sampled_flops},
  {0},
};
// clang-format on
