// Matrix products with any strides, for those that are too small or narrow for the driver's library.

#define FACTORS                                                                                    \
  i64 m, i64 n, ARRAY(a), WALK(a), i64 a_down, i64 a_across, ARRAY(b), WALK(b), i64 b_down,        \
      i64 b_across

#define FIND_FACTORS(element)                                                                      \
  FIND(from_a, a, element / n / m)                                                                 \
  FIND(from_b, b, element / n / m)                                                                 \
  from_a += element / n % m * a_down;                                                              \
  from_b += element % n * b_across;

// Gives `total` of some terms of one element of the result, in runs, which keeps the precision.
#define ADD_TERMS(element, begin, end, step)                                                       \
  FIND_FACTORS(element)                                                                            \
  T total = 0;                                                                                     \
  for (i64 start = begin; start < end; start += 256 * step) {                                      \
    T sum = 0;                                                                                     \
    for (i64 k = start; k < minimum_i64(start + 256 * step, end); k += step)                       \
      sum = fma(AT(T, a)[from_a + k * a_across], AT(T, b)[from_b + k * b_down], sum);              \
    total += sum;                                                                                  \
  }

KERNEL(multiply)(i64 count, i64 depth, ARRAY(c), FACTORS) {
  if (THREAD >= count) return;
  ADD_TERMS(THREAD, 0, depth, 1)
  AT(T, c)[THREAD] = total;
}

// Sums again, without its hidden terms, each element of a product of weights that is not finite.
KERNEL(leave_out_hidden)(i64 count, i64 depth, ARRAY(c), FACTORS) {
  if (THREAD >= count || IS_FINITE(AT(T, c)[THREAD])) return;
  FIND_FACTORS(THREAD)
  T sum = 0, excess = 0;
  for (i64 k = 0; k < depth; k++) {
    T weight = AT(T, a)[from_a + k * a_across];
    if (!IS_HIDDEN(weight)) ADD_COMPENSATED(sum, excess, weight * AT(T, b)[from_b + k * b_down])
  }
  AT(T, c)[THREAD] = sum;
}

// A line is the terms of one element, and `sums` is [lines, parts].
KERNEL(multiply_together)(LINES, i64 are_columns, ARRAY(sums), FACTORS) {
  SHARED T pool[GROUP];
  SHARE_LINES(are_columns)
  ADD_TERMS(line, begin, end, lanes)
  FOLD_LANES(pool, total, F(sum))
  if (is_live && lane == 0) AT(T, sums)[line * parts + part] = total;
}
