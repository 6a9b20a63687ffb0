// The body of rows.c, for the float type T.

TY_INLINE V F(combine)(ty_fold fold, V a, V b) {
  if (fold == TY_FOLD_SUM) return a + b;
  if (fold == TY_FOLD_PROD) return a * b;
  return fold == TY_FOLD_MAX ? F(maximum)(a, b) : F(minimum)(a, b);
}

TY_INLINE V F(load_padded)(const T *from, int count, V padding) {
  return F(select)(F(first_lanes)(count), F(load_part)(from, count), padding);
}

TY_INLINE T F(fold_run)(ty_fold fold, const T *in, int64_t count) {
  V neutral = K(fold == TY_FOLD_SUM ? 0 : fold == TY_FOLD_PROD ? 1 : fold == TY_FOLD_MAX ? -INFINITY : INFINITY);
  V a = neutral, b = neutral, c = neutral, d = neutral;
  for (; count >= 4 * LANES; count -= 4 * LANES, in += 4 * LANES) {
    a = F(combine)(fold, a, F(load)(in));
    b = F(combine)(fold, b, F(load)(in + LANES));
    c = F(combine)(fold, c, F(load)(in + 2 * LANES));
    d = F(combine)(fold, d, F(load)(in + 3 * LANES));
  }
  for (; count >= LANES; count -= LANES, in += LANES) a = F(combine)(fold, a, F(load)(in));
  if (count) b = F(combine)(fold, b, F(load_padded)(in, (int)count, neutral));
  a = F(combine)(fold, F(combine)(fold, a, b), F(combine)(fold, c, d));
  if (fold == TY_FOLD_SUM) return F(total)(a);
  b = a;
  for (int i = 1; i < LANES; i++) b = F(combine)(fold, b, F(splat)(a[i]));
  return b[0];
}

TY_INLINE void F(fold)(ty_fold fold, T *out, const T *in, int64_t count, int64_t step, int64_t width) {
  if (step == 1) {
    *out = F(fold_run)(fold, in, count);
    return;
  }
  int64_t whole = width / LANES * LANES;
  int rest = (int)(width - whole);
  memcpy(out, in, whole * sizeof *out);
  V last = F(load_part)(in + whole, rest);
  while (--count) {
    in += step;
    for (int64_t i = 0; i < whole; i += LANES)
      F(store)(out + i, F(combine)(fold, F(load)(out + i), F(load)(in + i)));
    if (rest) last = F(combine)(fold, last, F(load_part)(in + whole, rest));
  }
  F(store_part)(out + whole, last, rest);
}

#define FOLD(name, which) \
  static void F(name)(void *out, const void *in, int64_t count, int64_t step, int64_t width) { \
    F(fold)(which, out, in, count, step, width); \
  }
FOLD(fold_sum, TY_FOLD_SUM)
FOLD(fold_prod, TY_FOLD_PROD)
FOLD(fold_max, TY_FOLD_MAX)
FOLD(fold_min, TY_FOLD_MIN)
#undef FOLD

// A row of all -inf gives zeros, or their logarithm.
static void F(softmax)(void *to, const void *from, int64_t count, bool logarithm) {
  T *out = to;
  const T *in = from;
  int64_t whole = count / LANES * LANES;
  int rest = (int)(count - whole);
  T top = F(fold_run)(TY_FOLD_MAX, in, count);
  V shift = K(top == -INFINITY ? 0 : top);
  V last = F(load_padded)(in + whole, rest, K(-INFINITY)) - shift, last_power = rest ? F(exp)(last) : K(0);
  double total = F(total)(last_power); // a long row is summed in blocks, to keep its precision
  for (int64_t i = 0; i < whole;) {
    V sum = K(0);
    for (int64_t end = TY_MIN(whole, i + 256 * LANES); i < end; i += LANES) {
      V x = F(load)(in + i) - shift, power = F(exp)(x);
      sum += power;
      F(store)(out + i, logarithm ? x : power);
    }
    total += F(total)(sum);
  }
  V scale = K(total == 0 ? 0 : logarithm ? log(total) : 1 / total);
  for (int64_t i = 0; i < whole; i += LANES)
    F(store)(out + i, logarithm ? F(load)(out + i) - scale : F(load)(out + i) * scale);
  F(store_part)(out + whole, logarithm ? last - scale : last_power * scale, rest);
}
