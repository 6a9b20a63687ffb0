// Ops that cut a tensor into pieces, repeat it, pad it, or keep a triangle of it. All are
// compositions.
#include <math.h>

#include "src/build/compose.h"
#include "src/build/places.h"
#include "src/ops/table.h"

enum { MOST_PIECES = 1 << 20 };

// A size that came as an operand. As in shapes, 3.0 is one.
static ty_value *as_size(ty_builder *b, ty_value *size, int number) {
  if (b->status) return NULL;
  if (!size->weak && !ty_rank_of(size) && ty_is_integer(ty_dtype_of(size)))
    return ty_to_index(b, size);
  if (!size->weak)
    return TY_REFUSE(b, "size %d must be an integer, not %s", number, TY_SHOW(ty_type_of(size)));
  double value = ty_load_double(ty_dtype_of(size), size->tensor.data);
  if (value >= 0 && value == (double)ty_truncate(value))
    return ty_dtype_of(size) == TY_I64 ? size : INT(ty_truncate(value));
  return TY_REFUSE(b, "size %d must be a whole number from 0 up, not %s", number,
                   ty_show_number(value, 0).text);
}

static ty_value *with_total(ty_builder *b, ty_value *x, int axis, ty_value *total) {
  ty_sizes sizes = ty_sizes_of(b, x);
  if (b->status) return NULL;
  bool is_known = total->weak && sizes.at[axis]->weak;
  if (is_known && total->number.i != sizes.at[axis]->number.i)
    return TY_REFUSE(b, "the sizes add up to %" PRId64 ", but axis %d of %s has %" PRId64,
                     total->number.i, axis + 1, TY_SHOW(ty_type_of(x)), sizes.at[axis]->number.i);
  if (is_known) return x;
  sizes.at[axis] = total;
  return ty_check_shape(b, x, sizes);
}

static ty_value *build_split(ty_builder *b, const ty_args *args) {
  int axis = (int)TY_ATTR(args, split, axis).i, count = args->n_in - 1;
  ty_value **pieces = ty_builder_alloc(b, count * sizeof(ty_value *));
  ty_value **ends = ty_builder_alloc(b, (count + 1) * sizeof(ty_value *));
  if (!pieces || !ends) return NULL;
  ends[0] = INT(0);
  for (int i = 1; i <= count; i++)
    ends[i] = ty_size_add(b, ends[i - 1], as_size(b, args->in[i], i));
  ty_value *x = with_total(b, args->in[0], axis, ends[count]);
  for (int i = 0; i < count; i++)
    pieces[i] = ty_slice(b, x, axis, ty_size_add(b, ends[i], INT(1)), ends[i + 1], 1);
  return ty_give(b, pieces, count);
}

// Where piece `number` ends, when `size` is cut into `count`.
static ty_value *chunk_end(ty_builder *b, ty_value *size, int64_t count, int64_t number) {
  if (b->status) return NULL;
  if (size->weak) return INT(TY_MIN(TY_CEIL_DIV(size->number.i, count) * number, size->number.i));
  return OP2(minimum, MUL(OP2(idiv, ADD(size, INT(count - 1)), INT(count)), INT(number)), size);
}

static ty_value *build_chunk(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0];
  int axis = (int)TY_ATTR(args, chunk, axis).i;
  int64_t wanted = TY_ATTR(args, chunk, n).i, size = ty_type_of(x)->shape[axis];
  if (wanted < 1 || wanted > MOST_PIECES)
    return TY_REFUSE(b, "n must be from 1 to %d, not %" PRId64, MOST_PIECES, wanted);
  int64_t count = size > 0 ? TY_CEIL_DIV(size, TY_CEIL_DIV(size, wanted)) : wanted;
  ty_value **pieces = ty_builder_alloc(b, count * sizeof(ty_value *));
  ty_value *whole = ty_size(b, x, axis), *end = INT(0);
  for (int i = 0; i < count && pieces; i++) {
    ty_value *start = ty_size_add(b, end, INT(1));
    end = chunk_end(b, whole, wanted, i + 1);
    pieces[i] = ty_slice(b, x, axis, start, end, 1);
  }
  return pieces ? ty_give(b, pieces, (int)count) : NULL;
}

// The other axes are merged meanwhile, so that the new axis never exceeds the largest rank.
static ty_value *repeat_axis(ty_builder *b, ty_value *x, int axis, ty_value *times) {
  ty_sizes sizes = ty_sizes_of(b, x);
  int64_t later = ty_all_axes(sizes.count) & ~ty_all_axes(axis + 1);
  ty_sizes grouped = {
      4,
      {ty_size_count(b, x, ty_all_axes(axis)), INT(1), sizes.at[axis], ty_size_count(b, x, later)}};
  x = ty_reshape(b, x, grouped);
  grouped.at[1] = times;
  x = ty_expand(b, x, grouped);
  sizes.at[axis] = ty_size_count(b, x, 1 << 1 | 1 << 2);
  return ty_reshape(b, x, sizes);
}

static ty_value *build_tile(ty_builder *b, const ty_args *args) {
  ty_sizes repeats = ty_sizes_given(b, args, 0), sizes = ty_sizes_of(b, args->in[0]);
  while (sizes.count < repeats.count) ty_sizes_insert(&sizes, 0, INT(1));
  ty_value *x = ty_reshape(b, args->in[0], sizes);
  for (int i = 0; i < repeats.count && x; i++) {
    ty_value *times = repeats.at[i];
    if (times->weak && times->number.i < 0)
      return TY_REFUSE(b, "repeat %d must not be negative: %" PRId64, i + 1, times->number.i);
    if (!times->weak || times->number.i != 1)
      x = repeat_axis(b, x, sizes.count - repeats.count + i, times);
  }
  return x;
}

static bool adds_nothing(ty_value *const margins[2]) {
  return margins[0]->weak && !margins[0]->number.i && margins[1]->weak && !margins[1]->number.i;
}

static ty_value *pad_axis(ty_builder *b, ty_value *x, int axis, ty_value *const margins[2],
                          ty_value *value) {
  if (b->status || adds_nothing(margins)) return x;
  ty_sizes sizes = ty_sizes_of(b, x);
  ty_value *blocks[2];
  for (int side = 0; side < 2; side++) {
    sizes.at[axis] = margins[side];
    blocks[side] = ty_expand(b, value, sizes);
  }
  return EMIT(concat, (blocks[0], x, blocks[1]), .axis.i = axis);
}

// Writes `x` among copies of the value, where a concat for each axis would copy it several times.
static ty_value *pad_at_once(ty_builder *b, ty_value *x, ty_value *margins[][2], ty_value *value) {
  ty_sizes sizes = ty_sizes_of(b, x);
  ty_value *in[2 + 2 * TY_MAX_RANK] = {NULL, x};
  for (int axis = 0; axis < sizes.count; axis++) {
    in[2 + 2 * axis] = ty_size_add(b, margins[axis][0], INT(1));
    in[3 + 2 * axis] = ty_size_add(b, margins[axis][0], sizes.at[axis]);
    sizes.at[axis] = ty_size_add(b, in[3 + 2 * axis], margins[axis][1]);
  }
  in[0] = ty_expand(b, value, sizes);
  return ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_put_slice), in, 2 + 2 * sizes.count,
                               TY_ATTRS(put_slice, .step.i = 1)});
}

static ty_value *build_pad(ty_builder *b, const ty_args *args) {
  ty_value *x = args->in[0], *value = args->in[1] ? args->in[1] : INT(0);
  ty_ints padding = TY_ATTR(args, pad, padding).ints;
  int rank = ty_rank_of(x), pairs = (int)padding.count / 2;
  if (!rank) return TY_REFUSE(b, "%s has no axis", TY_SHOW(ty_type_of(x)));
  if (padding.count != 2 && padding.count != 2 * (int64_t)rank)
    return TY_REFUSE(
        b, "the padding of %s must be one pair, or a pair for each axis, not %" PRId64 " numbers",
        TY_SHOW(ty_type_of(x)), padding.count);
  if (ty_rank_of(value))
    return TY_REFUSE(b, "value must be a number or a scalar, not %s", TY_SHOW(ty_type_of(value)));
  bool is_fraction =
      value->weak && ty_dtype_of(value) == TY_F64 && value->number.f != trunc(value->number.f);
  if (is_fraction && !ty_is_float(ty_dtype_of(x)))
    return ty_builder_fail(b, ty_hint(TY_INVALID("%s cannot hold the value %g",
                                                 TY_SHOW(ty_type_of(x)), value->number.f),
                                      "convert it first, as in x:to(\"f32\")"));
  value = ty_made_beside(b, ty_cast(b, value, ty_dtype_of(x)), x);
  ty_value *const *size_operand = args->in + 2;
  ty_value *margins[TY_MAX_RANK][2];
  int padded = 0;
  bool is_plain = !b->recording && !b->tracer && ty_numel(ty_type_of(x));
  for (int i = 0; i < pairs; i++) {
    for (int side = 0; side < 2; side++) {
      int64_t size = padding.at[2 * i + side];
      ty_value *margin = margins[i][side] = size == TY_SIZE_OPERAND ? *size_operand++ : INT(size);
      if (b->status) return NULL;
      if (margin->weak && margin->number.i < 0)
        return TY_REFUSE(b, "%s must be a whole number from 0 up, not %" PRId64,
                         side ? "after" : "before", margin->number.i);
      is_plain &= margin->weak && margin->number.i <= INT32_MAX;
    }
    padded += !adds_nothing(margins[i]);
  }
  // A recording keeps the concats, which layouts pass through, and which ONNX has too.
  if (padded > 1 && is_plain) return pad_at_once(b, x, margins, value);
  for (int i = 0; i < pairs; i++) x = pad_axis(b, x, rank - pairs + i, margins[i], value);
  return x;
}

// Positions up to `count` are compared faster in i32.
static ty_value *narrowed(ty_builder *b, ty_value *positions, const ty_value *count) {
  bool fits = count && count->weak && count->number.i <= INT32_MAX;
  return fits ? ty_cast(b, positions, TY_I32) : positions;
}

static ty_value *triangle(ty_builder *b, const ty_args *args, ty_op_id comparison) {
  ty_value *x = args->in[0];
  int rank = ty_rank_of(x);
  if (rank < 2) return TY_REFUSE(b, "x must have two axes or more, not %s", TY_SHOW(ty_type_of(x)));
  if (!ty_numel(ty_type_of(x))) return x;
  ty_value *width = ty_size(b, x, rank - 1), *columns = EMIT(iota, (width), {0});
  int64_t diagonal = TY_MIN(TY_ATTR(args, tril, diagonal).i, INT64_MAX / 2);
  ty_value *ends = ADD(EMIT(iota, (ty_size(b, x, rank - 2)), {0}), INT(diagonal));
  ends = ty_unsqueeze(b, OP2(minimum, OP2(maximum, ends, INT(-1)), width), 1);
  ty_value *kept = ty_call2(b, comparison, narrowed(b, columns, width), narrowed(b, ends, width));
  return WHERE(kept, x, ty_cast(b, INT(0), ty_dtype_of(x)));
}

static ty_value *build_tril(ty_builder *b, const ty_args *args) {
  return triangle(b, args, TY_OP_le);
}
static ty_value *build_triu(ty_builder *b, const ty_args *args) {
  return triangle(b, args, TY_OP_ge);
}

// clang-format off
ty_op_def ty_arrange_ops[] = {
  {TY_OP_split, "A list of pieces of these sizes, which must add up to that of the axis.",
   {TENSOR("x"), PARAM("sizes", TENSORS), OPTIONAL("axis", AXIS, 1)}, TY_TAKES_HALVES | TY_GIVES_LIST, .build = build_split,
   .copies = TY_OPERAND(0), .example = "ty.range(1, 5):split { 2, 3 }"},
  {TY_OP_chunk, "A list of up to `n` pieces, each of the size of the axis over `n`, rounded up; the last has what is "
   "left. If that size is known only at run time there are always `n`, and the last ones may be empty.",
   {TENSOR("x"), PARAM("n", INT), OPTIONAL("axis", AXIS, 1)}, TY_TAKES_HALVES | TY_GIVES_LIST, .build = build_chunk,
   .copies = TY_OPERAND(0), .example = "ty.range(1, 6):chunk(3)"},
  {TY_OP_tile, "Repeats the whole of `x` along each axis. `repeats` and the axes are matched from the last.",
   {TENSOR("x"), PARAM("repeats", SHAPE)}, TY_TAKES_HALVES, .build = build_tile, .copies = TY_OPERAND(0),
   .example = "ty.range(1, 2):tile { 2, 3 }"},
  {TY_OP_pad, "Surrounds `x` with a value, by default 0. `padding` is `{ before, after }` for the last axis, or a list of "
   "such pairs, one for each axis.",
   {TENSOR("x"), PARAM("padding", PADDING), OPTION("value", TENSOR, 0)}, TY_TAKES_HALVES, .build = build_pad,
   .copies = TY_OPERAND(0) | TY_OPERAND(1), .example = "ty.range(1, 3):pad { 1, 2 }"},
  {TY_OP_tril, "Zeroes what is above a diagonal of the last two axes: 0 is the main one, and 1 the next above.",
   {TENSOR("x"), OPTIONAL("diagonal", INT, 0)}, TY_TAKES_HALVES, .build = build_tril, .example = WITH_MATRIX "x:tril()"},
  {TY_OP_triu, "Zeroes what is below a diagonal of the last two axes: 0 is the main one, and 1 the next above.",
   {TENSOR("x"), OPTIONAL("diagonal", INT, 0)}, TY_TAKES_HALVES, .build = build_triu, .example = WITH_MATRIX "x:triu()"},
  {0},
};
// clang-format on
