// Ops that make tensors from numbers.
#include <math.h>

#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/table.h"

static ty_dtype dtype_or(ty_attr given, ty_dtype fallback) {
  return given.i < 0 ? fallback : (ty_dtype)given.i;
}

// A cast to the same dtype is a copy: the result has memory of its own, as users expect.
static ty_value *fill(ty_builder *b, ty_value *value, ty_sizes sizes, ty_dtype dtype) {
  if (ty_rank_of(value))
    return TY_REFUSE(b, "the value must be a number or a scalar, not %s",
                     TY_SHOW(ty_type_of(value)));
  return EMIT(cast, (ty_expand(b, ty_cast(b, value, dtype), sizes)), .dtype.i = dtype);
}

static ty_value *build_zeros(ty_builder *b, const ty_args *args) {
  return fill(b, INT(0), ty_sizes_given(b, args, 0), TY_ATTR(args, zeros, dtype).i);
}
static ty_value *build_ones(ty_builder *b, const ty_args *args) {
  return fill(b, INT(1), ty_sizes_given(b, args, 0), TY_ATTR(args, ones, dtype).i);
}

static ty_value *build_full(ty_builder *b, const ty_args *args) {
  ty_dtype dtype;
  ty_common_dtype(b, args->in, 1, &dtype);
  return fill(b, args->in[0], ty_sizes_given(b, args, 0),
              dtype_or(TY_ATTR(args, full, dtype), dtype));
}

static ty_value *fill_like(ty_builder *b, const ty_args *args, int value) {
  ty_value *x = args->in[0];
  ty_dtype dtype = dtype_or(TY_ATTR(args, zeros_like, dtype), ty_dtype_of(x));
  return fill(b, ty_made_beside(b, ty_cast(b, INT(value), dtype), x), ty_sizes_of(b, x), dtype);
}

static ty_value *build_zeros_like(ty_builder *b, const ty_args *args) {
  return fill_like(b, args, 0);
}
static ty_value *build_ones_like(ty_builder *b, const ty_args *args) {
  return fill_like(b, args, 1);
}

static ty_status infer_iota(ty_call *call) {
  const ty_type *given = &call->in[0]->type;
  int64_t count = given->holds ? given->holds : TY_UNKNOWN;
  if (given->rank || given->dtype != TY_I64)
    return TY_INVALID("a count must be an integer, not %s", TY_SHOW(given));
  if (ty_known_integer(call, 0, &count) && count < 0)
    return TY_INVALID("a count must not be negative: %" PRId64, count);
  return ty_result(call, ty_dense_type(TY_I64, 1, &count));
}

static ty_value *iota(ty_builder *b, ty_value *count) { return EMIT(iota, (count), {0}); }

static double number_of(const ty_value *x) {
  return ty_load_double(ty_dtype_of(x), x->tensor.data);
}

ty_value *ty_size_given(ty_builder *b, ty_value *n) {
  if (!ty_rank_of(n) && ty_is_integer(ty_dtype_of(n))) return n->weak ? n : ty_cast(b, n, TY_I64);
  if (n->weak && number_of(n) == (double)ty_truncate(number_of(n)))
    return INT(ty_truncate(number_of(n)));
  return TY_REFUSE(b, "n must be a whole number, not %s",
                   n->weak ? ty_show_number(number_of(n), 0).text : TY_SHOW(ty_type_of(n)));
}

static ty_value *build_eye(ty_builder *b, const ty_args *args) {
  ty_value *n = ty_size_given(b, args->in[0]), *column = ty_unsqueeze(b, iota(b, n), 1);
  ty_dtype dtype = TY_ATTR(args, eye, dtype).i;
  ty_value *zeros = ty_expand(b, ty_cast(b, INT(0), dtype), (ty_sizes){2, {n, n}});
  return APPLY(scatter, (zeros, column, ty_cast(b, INT(1), dtype)), .axis.i = 1, .base.i = 0);
}

// The number of iterations of Lua's `for`, except that an end which rounding has just missed is
// included.
static ty_value *count_elements(ty_builder *b, ty_value *from, ty_value *to, ty_value *step,
                                bool whole) {
  if (!from->weak || !to->weak || !step->weak) {
    if (!whole) return TY_REFUSE(b, "ends and steps that are tensors must be integers");
    return OP2(maximum, ADD(OP2(idiv, SUB(ty_cast(b, to, TY_I64), from), step), INT(1)), INT(0));
  }
  if (number_of(step) == 0) return TY_REFUSE(b, "the step must not be 0");
  if (!isfinite(number_of(from)) || !isfinite(number_of(to)) || !isfinite(number_of(step)))
    return TY_REFUSE(b, "the ends and the step must be finite");
  long double span = whole ? (long double)to->number.i - from->number.i
                           : (long double)number_of(to) - number_of(from);
  long double steps = floorl(span / number_of(step) + (whole ? 0 : 1e-9L)) + 1;
  return INT(steps < 0 ? 0 : ty_truncate((double)steps));
}

// The first and the last of `count` whole numbers must fit in the dtype, as any Lua integer must.
static void check_ends(ty_builder *b, ty_value *from, ty_value *step, int64_t count,
                       ty_dtype dtype) {
  if (!count) return;
  ty_cast(b, from, dtype);
  ty_cast(b, INT((int64_t)(from->number.i + (uint64_t)(count - 1) * step->number.i)), dtype);
}

static ty_value *progression(ty_builder *b, ty_value *count, ty_value *from, ty_value *step,
                             ty_dtype dtype) {
  ty_value *x = ty_cast(b, iota(b, count), dtype);
  if (x && (!step->weak || number_of(step) != 1)) x = MUL(x, step);
  // Adding 0 turns the -0 of a negative step into 0.
  return x && from->weak && number_of(from) == 0 && step->weak && number_of(step) > 0
             ? x
             : ADD(x, from);
}

static ty_value *build_range(ty_builder *b, const ty_args *args) {
  ty_value *in[] = {args->in[0], args->in[1], args->in[2] ? args->in[2] : INT(1)};
  ty_dtype dtype;
  if (!ty_common_dtype(b, in, 3, &dtype)) return NULL;
  if (ty_rank_of(in[0]) || ty_rank_of(in[1]) || ty_rank_of(in[2]))
    return TY_REFUSE(b, "the ends and the step must be numbers or scalars");
  ty_value *count = count_elements(b, in[0], in[1], in[2], !ty_is_float(dtype));
  if (count && count->weak && !ty_is_float(dtype))
    check_ends(b, in[0], in[2], count->number.i, dtype_or(TY_ATTR(args, range, dtype), dtype));
  ty_value *exact = progression(b, count, in[0], in[2], ty_is_float(dtype) ? TY_F64 : TY_I64);
  return ty_cast(b, exact, dtype_or(TY_ATTR(args, range, dtype), dtype));
}

// Both ends are exact.
static ty_value *build_linspace(ty_builder *b, const ty_args *args) {
  double from = TY_ATTR(args, linspace, from).f, to = TY_ATTR(args, linspace, to).f;
  int64_t count = TY_ATTR(args, linspace, n).i, gaps = count > 1 ? count - 1 : 1;
  ty_dtype dtype = TY_ATTR(args, linspace, dtype).i;
  ty_value *points = progression(b, INT(count > 1 ? gaps : count), NUM(from),
                                 NUM((to - from) / (double)gaps), TY_F64);
  points = ty_cast(b, points, dtype);
  if (count <= 1) return points;
  ty_value *last = ty_cast(b, ty_cast(b, NUM(to), TY_F64), dtype);
  return EMIT(concat, (points, ty_unsqueeze(b, last, 0)), .axis.i = 0);
}

#define F32_DTYPE OPTIONAL("dtype", DTYPE, TY_F32)
#define ANY_DTYPE OPTIONAL("dtype", DTYPE, -1)

// clang-format off
ty_op_def ty_create_ops[] = {
  {TY_OP_zeros, "A tensor of zeros.", {PARAM("shape", SHAPE), F32_DTYPE}, .build = build_zeros,
   .example = "ty.zeros { 2, 3 }"},
  {TY_OP_ones, "A tensor of ones.", {PARAM("shape", SHAPE), F32_DTYPE}, .build = build_ones,
   .example = "ty.ones { 2, 3 }"},
  {TY_OP_full, "A tensor of one value, which gives the dtype as it would in `ty.tensor`.",
   {PARAM("shape", SHAPE), TENSOR("value"), ANY_DTYPE}, TY_TAKES_HALVES, .build = build_full,
   .example = "ty.full({ 2, 3 }, 0.5)"},
  {TY_OP_zeros_like, "Zeros with the shape and dtype of `x`.",
   {TENSOR("x"), ANY_DTYPE}, TY_TAKES_HALVES, .build = build_zeros_like, .example = "ty.zeros_like(ty.range(1, 3))"},
  {TY_OP_ones_like, "Ones with the shape and dtype of `x`.",
   {TENSOR("x"), ANY_DTYPE}, TY_TAKES_HALVES, .build = build_ones_like, .example = "ty.ones_like(ty.range(1, 3))"},
  {TY_OP_eye, "The identity matrix.", {TENSOR("n"), F32_DTYPE}, TY_NO_METHOD, .build = build_eye,
   .example = "ty.eye(3)"},
  {TY_OP_iota, "The integers from 0 to `count - 1`.", {TENSOR("count")}, TY_PRIVATE, .infer = infer_iota,
   .may_fail = ty_fails_by_shapes, .engine = ty_offered, .sizes = TY_OPERAND(0)},
  {TY_OP_range, "The numbers of Lua's `for i = from, to, step`: `i64` if all are integers, else `f32`.",
   {TENSOR("from"), TENSOR("to"), OPTIONAL("step", TENSOR, 0), ANY_DTYPE}, TY_NO_METHOD, .build = build_range,
   .example = "ty.range(1, 9, 2)"},
  {TY_OP_linspace, "`n` evenly spaced numbers, with both ends.",
   {PARAM("from", FLOAT), PARAM("to", FLOAT), PARAM("n", INT), F32_DTYPE}, .build = build_linspace,
   .example = "ty.linspace(0, 1, 5)"},
  {0},
};
// clang-format on
