// The body of resample.c, for the float type T.

// Row `t` is `rows[t]`, or else number `indices[t]` of `in`.
TY_INLINE void F(blend)(T *out, const void *const *rows, const T *in, const int64_t *indices,
                        const T *weights, int64_t taps, int64_t width, bool has_rows) {
  for (int64_t at = 0; at < width; at += LANES) {
    int left = (int)TY_MIN(width - at, LANES);
    V sum = K(-0.0);
    for (int64_t t = 0; t < taps; t++) {
      const T *from = (has_rows ? (const T *)rows[t] : in + indices[t] * width) + at;
      if (weights[t] != 0) sum += K(weights[t]) * (left < LANES ? F(load_part)(from, left) : F(load)(from));
    }
    if (left < LANES) F(store_part)(out + at, sum, left);
    else F(store)(out + at, sum);
  }
}

static void F(rows)(void *restrict out, const void *const *restrict rows, const void *restrict weights, int64_t taps, int64_t width) {
  if (taps == 2) F(blend)(out, rows, NULL, NULL, weights, 2, width, true);
  else F(blend)(out, rows, NULL, NULL, weights, taps, width, true);
}

// Only a sum that is NaN can have been spoilt by a tap of no weight.
TY_INLINE void F(each_position)(T *restrict out, const T *in, ty_taps a, int64_t taps, int64_t inner) {
  const T *weights = a.weights;
  for (int64_t i = 0; i < a.count; i++, a.indices += taps, weights += taps) {
    if (inner == 1) {
      T sum = weights[0] * in[a.indices[0]];
      for (int64_t t = 1; t < taps; t++) sum += weights[t] * in[a.indices[t]];
      out[i] = sum;
      if (__builtin_expect(!isnan(sum), 1)) continue;
    }
    F(blend)(out + i * inner, NULL, in, a.indices, weights, taps, inner, false);
  }
}

static void F(axis)(void *out, const void *in, const ty_taps *a, int64_t inner) {
  if (inner == 1 && a->taps == 2) F(each_position)(out, in, *a, 2, 1);
  else if (inner == 1 && a->taps == 4) F(each_position)(out, in, *a, 4, 1);
  else if (a->taps == 2) F(each_position)(out, in, *a, 2, inner);
  else F(each_position)(out, in, *a, a->taps, inner);
}
