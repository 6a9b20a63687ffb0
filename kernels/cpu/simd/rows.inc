// The body of rows.c, for the float type T.

TY_INLINE V F(combine)(ty_fold fold, V a, V b) {
  if (fold == TY_FOLD_SUM) return a + b;
  if (fold == TY_FOLD_PROD) return a * b;
  return fold == TY_FOLD_MAX ? F(fold_max)(a, b) : F(fold_min)(a, b);
}

TY_INLINE V F(load_padded)(const T *from, int count, V padding) {
  return F(select)(F(first_lanes)(count), F(load_part)(from, count), padding);
}

TY_INLINE V F(term)(V x, bool squares) { return squares ? x * x : x; }

TY_INLINE T F(fold_run)(ty_fold fold, const T *in, int64_t count, bool squares) {
  V neutral = K(fold == TY_FOLD_SUM ? 0 : fold == TY_FOLD_PROD ? 1 : fold == TY_FOLD_MAX ? -INFINITY : INFINITY);
  V a = neutral, b = neutral, c = neutral, d = neutral;
  for (; count >= 4 * LANES; count -= 4 * LANES, in += 4 * LANES) {
    a = F(combine)(fold, a, F(term)(F(load)(in), squares));
    b = F(combine)(fold, b, F(term)(F(load)(in + LANES), squares));
    c = F(combine)(fold, c, F(term)(F(load)(in + 2 * LANES), squares));
    d = F(combine)(fold, d, F(term)(F(load)(in + 3 * LANES), squares));
  }
  for (; count >= LANES; count -= LANES, in += LANES) a = F(combine)(fold, a, F(term)(F(load)(in), squares));
  if (count) b = F(combine)(fold, b, F(term)(F(load_padded)(in, (int)count, neutral), squares));
  a = F(combine)(fold, F(combine)(fold, a, b), F(combine)(fold, c, d));
  if (fold == TY_FOLD_PROD) { // in order, so that a short row overflows only where a plain loop would
    T product = a[0];
    for (int i = 1; i < LANES; i++) product *= a[i];
    return product;
  }
  FOLD_LANES(T, a, other, F(combine)(fold, a, other))
  return a[0];
}

// Adjacent rows of a constant width that fits in a vector, as a plain loop that the compiler
// vectorises across the rows. The elements meet in the order of `fold_run`.
TY_INLINE void F(fold_short_rows)(ty_fold fold, T *restrict out, const T *restrict in, int64_t rows, bool squares, int width) {
  for (int64_t row = 0; row < rows; row++) {
    T x[8];
    UNROLLED(i, width) x[i] = in[row * width + i] * (squares ? in[row * width + i] : 1);
    UNROLLED(level, 3) UNROLLED(i, 4 >> level) {
      int other = i + (4 >> level);
      if (other >= width || fold == TY_FOLD_PROD) continue;
      T a = x[i], b = x[other], extreme = (fold == TY_FOLD_MAX ? a > b : a < b) ? a : b;
      x[i] = fold == TY_FOLD_SUM ? a + b : a != a ? a : extreme;
    }
    if (fold == TY_FOLD_PROD) UNROLLED(i, width - 1) x[0] *= x[i + 1];
    out[row] = fold == TY_FOLD_SUM ? x[0] + 0 : x[0];
  }
}

TY_INLINE void F(fold_rows)(ty_fold fold, T *out, const T *in, int64_t rows, int64_t step, int64_t width, bool squares) {
#define IF_SHORT(constant) \
  if (width == (constant) && step == width && (constant) <= LANES) { \
    F(fold_short_rows)(fold, out, in, rows, squares, constant); \
    return; \
  }
  IF_SHORT(2) IF_SHORT(3) IF_SHORT(4) IF_SHORT(8)
#undef IF_SHORT
  for (int64_t row = 0; row < rows && width <= TY_RUN_CHUNK; row++)
    out[row] = F(fold_run)(fold, in + row * step, width, squares);
  for (int64_t row = 0; row < rows && width > TY_RUN_CHUNK; row++) {
    T parts[TY_MOST_RUN_CHUNKS];
    int count = 0;
    for (int64_t at = 0; at < width; at += TY_RUN_CHUNK)
      parts[count++] = F(fold_run)(fold, in + row * step + at, TY_MIN(TY_RUN_CHUNK, width - at), squares);
    out[row] = F(fold_run)(fold, parts, count, false);
  }
}

// `vectors` is a constant, so that a strip of columns stays in registers all the way down.
TY_INLINE void F(fold_strip)(ty_fold fold, T *out, const T *in, int64_t rows, int64_t step, bool goes_on, int vectors) {
  V held[8];
  for (int v = 0; v < vectors; v++) held[v] = F(load)((goes_on ? out : in) + v * LANES);
  for (int64_t row = !goes_on; row < rows; row++)
    for (int v = 0; v < vectors; v++) held[v] = F(combine)(fold, held[v], F(load)(in + row * step + v * LANES));
  for (int v = 0; v < vectors; v++) F(store)(out + v * LANES, held[v]);
}

// A few rows at a time, so that each is read in order.
TY_INLINE void F(fold_columns)(ty_fold fold, T *out, const T *in, int64_t rows, int64_t step, int64_t width, bool goes_on) {
  for (int64_t few; rows; rows -= few, in += few * step, goes_on = true) {
    few = width > 32 * LANES ? TY_MIN(rows, 4) : rows;
    int64_t i = 0;
    for (; i + 8 * LANES <= width; i += 8 * LANES) F(fold_strip)(fold, out + i, in + i, few, step, goes_on, 8);
    for (; i + 2 * LANES <= width; i += 2 * LANES) F(fold_strip)(fold, out + i, in + i, few, step, goes_on, 2);
    for (; i + LANES <= width; i += LANES) F(fold_strip)(fold, out + i, in + i, few, step, goes_on, 1);
    int rest = (int)(width - i);
    if (!rest) continue;
    V last = F(load_part)((goes_on ? out : in) + i, rest);
    for (int64_t row = !goes_on; row < few; row++) last = F(combine)(fold, last, F(load_part)(in + row * step + i, rest));
    F(store_part)(out + i, last, rest);
  }
}

#define FOLD(name, which) \
  static void F(rows_##name)(void *out, const void *in, int64_t rows, int64_t step, int64_t width) { \
    F(fold_rows)(which, out, in, rows, step, width, false); \
  } \
  static void F(columns_##name)(void *out, const void *in, int64_t rows, int64_t step, int64_t width, bool goes_on) { \
    F(fold_columns)(which, out, in, rows, step, width, goes_on); \
  }
FOLD(sum, TY_FOLD_SUM)
FOLD(prod, TY_FOLD_PROD)
FOLD(max, TY_FOLD_MAX)
FOLD(min, TY_FOLD_MIN)
#undef FOLD

static void F(rows_squares)(void *out, const void *in, int64_t rows, int64_t step, int64_t width) {
  F(fold_rows)(TY_FOLD_SUM, out, in, rows, step, width, true);
}

// It may pass over a NaN.
TY_INLINE T F(top_of)(const T *in, int64_t count) {
  V tops[4] = {K(-INFINITY), K(-INFINITY), K(-INFINITY), K(-INFINITY)};
  for (; count >= 4 * LANES; count -= 4 * LANES, in += 4 * LANES)
    for (int v = 0; v < 4; v++) tops[v] = F(larger)(F(load)(in + v * LANES), tops[v]);
  for (; count >= LANES; count -= LANES, in += LANES) tops[0] = F(larger)(F(load)(in), tops[0]);
  if (count) tops[1] = F(larger)(F(load_padded)(in, (int)count, tops[1]), tops[1]);
  V all = F(larger)(F(larger)(tops[0], tops[1]), F(larger)(tops[2], tops[3]));
  FOLD_LANES(T, all, other, F(larger)(other, all))
  return all[0];
}

// Writes the powers of some vectors, or their exponents, and meanwhile fetches what lies `ahead`.
TY_INLINE V F(add_powers)(V sum, T *out, const T *in, int64_t ahead, V shift, bool logarithm, int vectors) {
  V x[EXPS_AT_ONCE];
  UNROLLED(v, vectors) {
    __builtin_prefetch(in + ahead + v * LANES);
    x[v] = F(load)(in + v * LANES) - shift;
  }
  if (logarithm) UNROLLED(v, vectors) F(store)(out + v * LANES, x[v]);
  F(exps_of_negative)(x, vectors);
  if (!logarithm) UNROLLED(v, vectors) F(store)(out + v * LANES, x[v]);
  UNROLLED(v, vectors) sum += x[v];
  return sum;
}

// Does that for a row, and gives the sum of the powers. It is taken in blocks, to keep its precision.
TY_INLINE double F(write_powers)(T *out, const T *in, int64_t count, int64_t ahead, V shift, bool logarithm) {
  int64_t whole = count / LANES * LANES;
  double total = 0;
  if (whole < count) {
    V last = F(load_padded)(in + whole, (int)(count - whole), K(-INFINITY)) - shift, power = F(exp_of_negative)(last);
    F(store_part)(out + whole, logarithm ? last : power, (int)(count - whole));
    total = F(total)(power);
  }
  for (int64_t i = 0; i < whole;) {
    V sum = K(0);
    int64_t end = TY_MIN(whole, i + 256 * LANES);
    for (; i + EXPS_AT_ONCE * LANES <= end; i += EXPS_AT_ONCE * LANES)
      sum = F(add_powers)(sum, out + i, in + i, ahead, shift, logarithm, EXPS_AT_ONCE);
    for (; i < end; i += LANES) sum = F(add_powers)(sum, out + i, in + i, ahead, shift, logarithm, 1);
    total += F(total)(sum);
  }
  return total;
}

TY_INLINE void F(finish_powers)(T *out, int64_t count, V scale, bool logarithm) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + LANES <= count; i += LANES) F(store)(out + i, logarithm ? F(load)(out + i) - scale : F(load)(out + i) * scale);
  if (i == count) return;
  V last = F(load_part)(out + i, (int)(count - i));
  F(store_part)(out + i, logarithm ? last - scale : last * scale, (int)(count - i));
}

// Several rows at a time go through each phase, so that their waits overlap.
TY_INLINE void F(softmax_rows)(T *out, const T *in, int64_t rows, int64_t width, bool logarithm, double empty) {
  enum { MOST = 16 };
  const int64_t group = TY_MIN(TY_CEIL_DIV(4096, width), MOST), ahead = group * width;
  for (; rows > 0; rows -= group, in += ahead, out += ahead) {
    int64_t count = TY_MIN(group, rows);
    T numbers[MOST];
    for (int64_t row = 0; row < count; row++) numbers[row] = F(top_of)(in + row * width, width);
    for (int64_t row = 0; row < count; row++) {
      V shift = K(numbers[row] == -INFINITY ? 0 : numbers[row]);
      double total = F(write_powers)(out + row * width, in + row * width, width, ahead, shift, logarithm);
      numbers[row] = (T)(total == 0 ? empty : logarithm ? log(total) : 1 / total);
    }
    for (int64_t row = 0; row < count; row++) F(finish_powers)(out + row * width, width, K(numbers[row]), logarithm);
  }
}

static void F(softmax)(void *out, const void *in, int64_t rows, int64_t width, bool logarithm, double empty) {
  if (logarithm) F(softmax_rows)(out, in, rows, width, true, empty);
  else F(softmax_rows)(out, in, rows, width, false, empty);
}

// Takes `left` elements, or `vectors` whole vectors if there are more.
TY_INLINE void F(add_column_powers)(T *out, const T *in, const V *shifts, V *sums, int64_t left, bool logarithm, int vectors) {
  V x[EXPS_AT_ONCE];
  UNROLLED(v, vectors) x[v] = F(read_real)((const char *)in, v * LANES, left) - shifts[v];
  F(exps_of_negative)(x, vectors);
  if (!logarithm) UNROLLED(v, vectors) F(write_real)((char *)out, v * LANES, left, x[v]);
  UNROLLED(v, vectors) sums[v] += x[v];
}

// Adds the sums to the totals, and leaves in them what that has lost, so long columns keep their precision.
TY_INLINE void F(carry_sums)(V *totals, V *sums, int64_t vectors) {
  for (int64_t v = 0; v < vectors; v++) {
    V total = totals[v] + sums[v];
    sums[v] -= total - totals[v];
    totals[v] = total;
  }
}

static void F(softmax_columns)(void *to, const void *from, int64_t rows, int64_t step, int64_t width, bool logarithm, double empty) {
  enum { VECTORS = TY_COLUMN_STRIP / LANES, GROUP = EXPS_AT_ONCE * LANES };
  V shifts[VECTORS], sums[VECTORS], totals[VECTORS];
  const int64_t vectors = TY_CEIL_DIV(width, LANES);
  const T *in = from;
  T *out = to;
  shifts[vectors - 1] = K(0);
  F(columns_max)(shifts, in, rows, step, width, false);
  for (int64_t v = 0; v < vectors; v++) {
    shifts[v] = F(select)((M)(shifts[v] == -INFINITY), K(0), shifts[v]);
    totals[v] = sums[v] = K(0);
  }
  for (int64_t row = 0; row < rows; row++) {
    int64_t i = 0, at = row * step;
    for (; i + GROUP <= width; i += GROUP)
      F(add_column_powers)(out + at + i, in + at + i, shifts + i / LANES, sums + i / LANES, LANES, logarithm, EXPS_AT_ONCE);
    for (; i < width; i += LANES)
      F(add_column_powers)(out + at + i, in + at + i, shifts + i / LANES, sums + i / LANES, width - i, logarithm, 1);
    if ((row + 1) % TY_ROW_CHUNK == 0) F(carry_sums)(totals, sums, vectors);
  }
  for (int64_t v = 0; v < vectors; v++) {
    V total = totals[v] + sums[v];
    totals[v] = F(select)((M)(total == 0), K(empty), logarithm ? (V)F(log)(total) : 1 / total);
  }
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0, v = 0; i < width; i += LANES, v++) {
      V x = F(read_real)(logarithm ? from : to, row * step + i, width - i);
      F(write_real)(to, row * step + i, width - i, logarithm ? x - shifts[v] - totals[v] : x * totals[v]);
    }
}

// Inlined among the other phases, it gets too few registers from GCC, and one sum lies on the stack.
__attribute__((noinline)) static T F(squares_about)(const T *in, int64_t count, V centre) {
  V sums[4] = {0};
  for (; count >= 4 * LANES; count -= 4 * LANES, in += 4 * LANES)
    for (int v = 0; v < 4; v++) {
      V x = F(load)(in + v * LANES) - centre;
      sums[v] = F(fma)(x, x, sums[v]);
    }
  for (; count > 0; count -= LANES, in += LANES) {
    V x = (count >= LANES ? F(load)(in) : F(load_padded)(in, (int)count, centre)) - centre;
    sums[0] = F(fma)(x, x, sums[0]);
  }
  return F(total)((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

TY_INLINE void F(normalise)(T *out, const T *in, int64_t width, V mean, V scale, const T *weight, const T *bias) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + LANES <= width; i += LANES) {
    __builtin_prefetch(in + width + i);
    V y = (F(load)(in + i) - mean) * scale;
    F(store)(out + i, bias ? F(fma)(y, F(load)(weight + i), F(load)(bias + i)) : weight ? y * F(load)(weight + i) : y);
  }
  int rest = (int)(width - i);
  if (!rest) return;
  V y = (F(load_part)(in + i, rest) - mean) * scale, by = weight ? F(load_part)(weight + i, rest) : K(1);
  F(store_part)(out + i, bias ? F(fma)(y, by, F(load_part)(bias + i, rest)) : y * by, rest);
}

// Whether the sums left the range of T, or the rounding of the mean shows beside the deviations.
static bool F(is_doubtful)(double mean, double variance, double eps) {
  return !(variance < INFINITY) || variance + eps < F(LEAST_VARIANCE) || mean * mean > 0x1p12 * variance;
}

// In the wide type, and about the first element, so that equal elements give exactly 0.
static void F(normalise_carefully)(T *out, const T *in, const ty_row_norm *norm) {
  const T *weight = norm->weight, *bias = norm->bias;
  F(wide) first = in[0], mean = 0, squares = 0;
  for (int64_t i = 0; i < norm->width; i++) mean += in[i] - first;
  mean /= (F(wide))norm->width;
  for (int64_t i = 0; i < norm->width; i++) squares += (in[i] - first - mean) * (in[i] - first - mean);
  F(wide) scale = (F(wide))(1 / sqrtl(squares / (F(wide))norm->width + norm->eps));
  for (int64_t i = 0; i < norm->width; i++) {
    F(wide) y = (in[i] - first - mean) * scale;
    out[i] = (T)(bias ? y * weight[i] + bias[i] : weight ? y * weight[i] : y);
  }
}

// The mean of the elements, or of their squares about `centre`, where their sum overflows.
static T F(wide_mean)(const T *in, int64_t count, T centre, bool squares) {
  F(wide) sum = 0;
  for (int64_t i = 0; i < count; i++) sum += squares ? (in[i] - centre) * (in[i] - centre) : in[i];
  return (T)(sum / (F(wide))count);
}

// Short rows go several at a time through each phase, so that their waits overlap.
static void F(layer_norm)(void *to, const void *from, int64_t rows, const ty_row_norm *norm) {
  enum { MOST = 8 };
  const int64_t width = norm->width, group = TY_MIN(TY_CEIL_DIV(1024, width), MOST);
  const bool by_means = norm->formula == TY_NORM_BY_MEANS;
  for (int64_t top = 0; top < rows; top += group) {
    const T *in = (const T *)from + top * width;
    int64_t count = TY_MIN(group, rows - top);
    T means[MOST], scales[MOST];
    bool is_doubtful[MOST];
    for (int64_t row = 0; row < count; row++) {
      double sum = 0;
      for (int64_t at = 0; at < width; at += TY_RUN_CHUNK)
        sum += F(fold_run)(TY_FOLD_SUM, in + row * width + at, TY_MIN(TY_RUN_CHUNK, width - at), false);
      means[row] = (T)(sum / (double)width);
      if (!isfinite(sum) && by_means) means[row] = F(wide_mean)(in + row * width, width, 0, false);
    }
    for (int64_t row = 0; row < count; row++) {
      double sum = 0;
      for (int64_t at = 0; at < width; at += TY_RUN_CHUNK)
        sum += F(squares_about)(in + row * width + at, TY_MIN(TY_RUN_CHUNK, width - at), K(means[row]));
      double variance = !isfinite(sum) && by_means ? F(wide_mean)(in + row * width, width, means[row], true) : sum / (double)width;
      scales[row] = (T)(1 / sqrt(variance + norm->eps));
      is_doubtful[row] = norm->formula == TY_NORM_CAREFULLY && F(is_doubtful)(means[row], variance, norm->eps);
    }
    for (int64_t row = 0; row < count; row++)
      if (is_doubtful[row]) F(normalise_carefully)((T *)to + (top + row) * width, in + row * width, norm);
      else F(normalise)((T *)to + (top + row) * width, in + row * width, width, K(means[row]), K(scales[row]), norm->weight, norm->bias);
  }
}
