// Kernels that work along one axis, which for all but `softmax` is the last.

// Of the values that `score` gives, with which a weight is exp(score - shift) * scale. A row of all
// -inf has weights of 0, unless `empty_is_nan`.
#define FIND_NORMS(score)                                                                          \
  T shift = K(-INFINITY), total = 0, excess = 0;                                                   \
  EACH shift = F(maximum)(shift, score);                                                           \
  FOLD_LANES(pool, shift, F(maximum))                                                              \
  if (shift == K(-INFINITY)) shift = 0;                                                            \
  EACH ADD_COMPENSATED(total, excess, exp(score - shift))                                          \
  FOLD_LANES(pool, total, F(sum))                                                                  \
  T scale = total == 0 && !empty_is_nan ? K(0) : K(1) / total;

KERNEL(softmax)(LINES, ARRAY(x), ARRAY(y), i64 pitch, i64 logarithm, i64 empty_is_nan) {
  SHARED T pool[GROUP];
  SHARE_LINES(pitch > 1)
  i64 first = line / pitch * pitch * length + line % pitch;
  FIND_NORMS(AT(T, x)[e])
  T less = total == 0 ? K(0) : log(total);
  if (is_live) EACH {
      T shifted = AT(T, x)[e] - shift;
      AT(T, y)[e] = logarithm ? shifted - less : exp(shifted) * scale;
    }
}

// An element less `mean` is one of x less `origin`, times `unit`.
typedef struct {
  T origin, unit, mean, variance;
} moments;

// For a row whose sums cancel or leave the range, as src/ops/spread.c does it. Only some rows of a
// group come here, so there can be no barrier, and each lane takes the whole row.
FUNCTION moments careful_moments(GLOBAL const T *row, i64 length, T eps) {
  T top = row[0], bottom = row[0], excess = 0;
  for (i64 k = 1; k < length; k++) {
    top = F(maximum)(top, row[k]);
    bottom = F(minimum)(bottom, row[k]);
  }
  moments m = {F(maximum)(bottom, F(minimum)(top, K(0))), 1, 0, 0};
  T size = F(maximum)(top / 2 - bottom / 2, sqrt(fabs(eps)));
  for (int i = 0; i < 64 && size * m.unit > K(65536); i++) m.unit /= K(65536);
  for (int i = 0; i < (sizeof(T) == 4 ? 7 : 63) && size * m.unit * K(65536) < 1; i++) m.unit *= K(65536);
  for (i64 k = 0; k < length; k++) ADD_COMPENSATED(m.mean, excess, (row[k] - m.origin) * m.unit)
  m.mean /= (T)length, excess = 0;
  for (i64 k = 0; k < length; k++) {
    T deviation = (row[k] - m.origin) * m.unit - m.mean;
    ADD_COMPENSATED(m.variance, excess, deviation * deviation)
  }
  m.variance /= (T)length;
  return m;
}

// The mean of the elements, or of their squares about `centre`, where their sum overflows.
FUNCTION T mean_of_large(GLOBAL const T *row, i64 length, T centre, int squares) {
  T sum = 0, excess = 0, shrink = K(4294967296.0F);
  for (i64 k = 0; k < length; k++)
    ADD_COMPENSATED(sum, excess, (squares ? (row[k] - centre) * (row[k] - centre) : row[k]) / shrink)
  return sum / (T)length * shrink;
}

KERNEL(layer_norm)(LINES, ARRAY(x), ARRAY(y), i64 operands, ARRAY(weight), ARRAY(bias), i64 eps_bits,
                   i64 is_careful, i64 by_means) {
  SHARED T pool[GROUP];
  ALONG_ROWS
  T mean = 0, squares = 0, excess = 0, eps = F(of_bits)(eps_bits);
  EACH ADD_COMPENSATED(mean, excess, AT(T, x)[e])
  FOLD_LANES(pool, mean, F(sum))
  mean = by_means && !IS_FINITE(mean) ? mean_of_large(AT(T, x) + first, length, 0, 0) : mean / (T)length;
  excess = 0;
  EACH ADD_COMPENSATED(squares, excess, (AT(T, x)[e] - mean) * (AT(T, x)[e] - mean))
  FOLD_LANES(pool, squares, F(sum))
  moments m = {0, 1, mean, squares / (T)length};
  if (by_means && !IS_FINITE(squares)) m.variance = mean_of_large(AT(T, x) + first, length, mean, 1);
  if (is_careful && length &&
      (!IS_FINITE(squares) || m.variance + eps < K(1e-30F) || mean * mean / 4096 > m.variance))
    m = careful_moments(AT(T, x) + first, length, eps);
  T scale = K(1) / sqrt(m.variance + eps * m.unit * m.unit);
  if (is_live) EACH {
      T value = ((AT(T, x)[e] - m.origin) * m.unit - m.mean) * scale;
      if (operands > 1) value *= AT(T, weight)[k];
      AT(T, y)[e] = operands > 2 ? value + AT(T, bias)[k] : value;
    }
}

// A term of -inf hides even a score that is NaN or infinite, unless it is added as it was spelt.
FUNCTION T with_term(T score, T term, i64 only_adds) {
  return term == K(-INFINITY) && !only_adds ? term : score + term;
}

// The masked softmax, which turns the products of queries and keys into weights. A line is a query,
// which sees `reach` more keys than there are queries before it.
KERNEL(masked_softmax)(LINES, ARRAY(scores), ARRAY(weights), ARRAY(norms), ARRAY(mask), i64 mask_step,
              i64 adds_mask, i64 factor, i64 queries, i64 reach, i64 empty_is_nan, i64 reads_hidden) {
  SHARED T pool[GROUP];
  ALONG_ROWS
#define TERM (adds_mask ? AT(T, mask)[e * mask_step] : AT(u8, mask)[e * mask_step] ? K(0) : K(-INFINITY))
#define SCORE (k < line % queries + reach ? with_term(AT(T, scores)[e] * F(of_bits)(factor), TERM, adds_mask && reads_hidden) : K(-INFINITY))
  FIND_NORMS(SCORE)
  if (is_live) EACH {
      T score = SCORE;
      AT(T, weights)[e] = score == K(-INFINITY) && !empty_is_nan ? HIDDEN : exp(score - shift) * scale;
    }
  if (is_live && lane == 0) AT(T, norms)[2 * line] = shift, AT(T, norms)[2 * line + 1] = scale;
}

// Turns the gradient with respect to the weights into that with respect to the products. A query
// whose result has no gradient, such as one of padding, counts as hidden from every key.
KERNEL(masked_softmax_backward)(LINES, ARRAY(weights), ARRAY(d_weights), ARRAY(d_scores), i64 factor, ARRAY(dy),
                WALK(dy), i64 dy_across, i64 dim) {
  SHARED T pool[GROUP];
  ALONG_ROWS
  T mean = 0;
  EACH if (!IS_HIDDEN(AT(T, weights)[e])) mean += AT(T, weights)[e] * AT(T, d_weights)[e];
  FOLD_LANES(pool, mean, F(sum))
  bool is_unused = !IS_FINITE(mean);
  if (is_unused) {
    FIND(row, dy, line)
    for (i64 i = 0; i < dim; i++) is_unused = is_unused && AT(T, dy)[row + i * dy_across] == 0;
  }
  if (is_live) EACH {
      if (is_unused) AT(T, weights)[e] = HIDDEN;
      T weight = AT(T, weights)[e];
      AT(T, d_scores)[e] = IS_HIDDEN(weight) ? HIDDEN : weight * (AT(T, d_weights)[e] - mean) * F(of_bits)(factor);
    }
}
