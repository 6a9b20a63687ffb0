// Reducing the parts of an all-reduce, a block at a time.
#include "kernels/dist/combine.h"

#include "src/runtime/loops.h"

enum { BLOCK = 1024 };

static const ty_op_id loops[] = {[TY_SUM] = TY_OP_add,
                                 [TY_MEAN] = TY_OP_add,
                                 [TY_LARGEST] = TY_OP_maximum,
                                 [TY_SMALLEST] = TY_OP_minimum};

static ty_loop loop_of(ty_isa isa, ty_op_id op, ty_dtype operand, ty_dtype result) {
  return ty_loop_at(isa, ty_loop_find(op, operand, result))->run;
}

static ty_loop cast_of(ty_isa isa, ty_dtype from, ty_dtype to) {
  return from == to ? NULL : loop_of(isa, TY_OP_cast, from, to);
}

// Gives `from` itself if there is nothing to do.
static const void *convert(ty_loop cast, const void *from, void *to, int64_t count) {
  return cast ? cast(to, &from, 0, count), to : from;
}

void ty_combine(ty_isa isa, ty_reduction how, ty_dtype dtype, const char *const *parts, int n_parts,
                int64_t count, char *result) {
  ty_dtype narrow = ty_reduced_dtype(how, dtype), wide = ty_accumulator(dtype);
  if (!ty_is_float(dtype) && how == TY_MEAN) wide = TY_F64;
  ty_loop widen = cast_of(isa, dtype, wide), round = cast_of(isa, wide, narrow);
  ty_loop join = loop_of(isa, loops[how], wide, wide);
  ty_loop divide = how == TY_MEAN ? loop_of(isa, TY_OP_div, wide, wide) : NULL;
  _Alignas(TY_ALIGNMENT) char total[BLOCK * 8], term[BLOCK * 8], divisor[8];
  ty_store_integer(wide, divisor, n_parts);
  for (int64_t at = 0; at < count; at += BLOCK) {
    int64_t n = TY_MIN(count - at, BLOCK), offset = at * ty_dtype_size(dtype);
    char *out = result + at * ty_dtype_size(narrow), *into = round ? total : out;
    const void *in[TY_LOOP_OPERANDS] = {convert(widen, parts[0] + offset, into, n)};
    for (int i = 1; i < n_parts; i++, in[0] = into) {
      in[1] = convert(widen, parts[i] + offset, term, n);
      join(into, in, 0, n);
    }
    if (divide) {
      in[1] = divisor;
      divide(into, in, 1 << 1, n);
      in[0] = into;
    }
    if (convert(round, in[0], out, n) != out) memcpy(out, in[0], n * ty_dtype_size(narrow));
  }
}
