// Matrix products with any strides, for those that are too small for the driver's library.

KERNEL(multiply)(i64 count, i64 m, i64 n, i64 depth, ARRAY(c),
                 ARRAY(a), WALK(a), i64 a_down, i64 a_across,
                 ARRAY(b), WALK(b), i64 b_down, i64 b_across) {
  if (THREAD >= count) return;
  FIND(from_a, a, THREAD / n / m)
  FIND(from_b, b, THREAD / n / m)
  from_a += THREAD / n % m * a_down;
  from_b += THREAD % n * b_across;
  T total = 0;
  for (i64 start = 0; start < depth; start += 256) { // in pieces, which keeps the precision
    T sum = 0;
    for (i64 k = start; k < minimum_i64(start + 256, depth); k++)
      sum = fma(AT(T, a)[from_a + k * a_across], AT(T, b)[from_b + k * b_down], sum);
    total += sum;
  }
  AT(T, c)[THREAD] = total;
}
