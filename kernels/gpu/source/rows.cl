// Kernels that work along the last axis.

// Of the values that `score` gives, with which a weight is exp(score - shift) * scale. A row of all
// -inf has weights of 0.
#define FIND_NORMS(score)                                                                          \
  T shift = K(-INFINITY), total = 0;                                                               \
  EACH shift = F(maximum)(shift, score);                                                           \
  FOLD_LANES(pool, shift, F(maximum))                                                              \
  if (shift == K(-INFINITY)) shift = 0;                                                            \
  EACH total += exp(score - shift);                                                                \
  FOLD_LANES(pool, total, F(sum))                                                                  \
  T scale = total == 0 ? K(0) : K(1) / total;

KERNEL(softmax)(LINES, ARRAY(x), ARRAY(y), i64 logarithm) {
  SHARED T pool[GROUP];
  ALONG_ROWS
  FIND_NORMS(AT(T, x)[e])
  T less = total == 0 ? K(0) : log(total);
  if (is_live) EACH {
      T shifted = AT(T, x)[e] - shift;
      AT(T, y)[e] = logarithm ? shifted - less : exp(shifted) * scale;
    }
}

KERNEL(layer_norm)(LINES, ARRAY(x), ARRAY(y), i64 operands, ARRAY(weight), ARRAY(bias), i64 eps) {
  SHARED T pool[GROUP];
  ALONG_ROWS
  T mean = 0, squares = 0;
  EACH mean += AT(T, x)[e];
  FOLD_LANES(pool, mean, F(sum))
  mean /= (T)length;
  EACH squares += (AT(T, x)[e] - mean) * (AT(T, x)[e] - mean);
  FOLD_LANES(pool, squares, F(sum))
  T scale = K(1) / sqrt(squares / (T)length + F(of_bits)(eps));
  if (is_live) EACH {
      T value = (AT(T, x)[e] - mean) * scale;
      if (operands > 1) value *= AT(T, weight)[k];
      AT(T, y)[e] = operands > 2 ? value + AT(T, bias)[k] : value;
    }
}

// Turns the products of queries and keys into weights. A line is a query, which sees `reach` more
// keys than there are queries before it.
KERNEL(weigh)(LINES, ARRAY(scores), ARRAY(weights), ARRAY(norms), ARRAY(mask), i64 mask_step,
              i64 factor, i64 queries, i64 reach) {
  SHARED T pool[GROUP];
  ALONG_ROWS
#define SCORE                                                                                      \
  (k < line % queries + reach && AT(u8, mask)[e * mask_step]                                       \
       ? AT(T, scores)[e] * F(of_bits)(factor)                                                     \
       : K(-INFINITY))
  FIND_NORMS(SCORE)
  if (is_live) EACH AT(T, weights)[e] = exp(SCORE - shift) * scale;
  if (is_live && lane == 0) AT(T, norms)[2 * line] = shift, AT(T, norms)[2 * line + 1] = scale;
}

// From the gradient by the weights to that by the products.
KERNEL(unweigh)(LINES, ARRAY(weights), ARRAY(by_weights), ARRAY(by_scores), i64 factor) {
  SHARED T pool[GROUP];
  ALONG_ROWS
  T mean = 0;
  EACH mean += AT(T, weights)[e] * AT(T, by_weights)[e];
  FOLD_LANES(pool, mean, F(sum))
  if (is_live) EACH AT(T, by_scores)[e] =
        AT(T, weights)[e] * (AT(T, by_weights)[e] - mean) * F(of_bits)(factor);
}
