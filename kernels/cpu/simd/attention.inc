// Attention on one head, for one float type T.

static ty_matrix F(from_row)(ty_matrix x, int64_t row) {
  x.data = (const T *)x.data + row * x.row_step;
  return x;
}

static T *F(part)(const ty_head *h, int index) { return (T *)h->scratch + index * h->part_size; }

static tile F(tile_at)(const ty_head *h, int64_t query) {
  tile t = {.query = query, .width = F(WIDTH)};
  t.queries = TY_MIN(h->queries - query, t.width);
  t.columns = TY_ROUND_UP(t.queries, LANES);
  return t;
}

// The rows of `x` that belong to the tile's queries, as the columns of one panel.
static void F(pack_columns)(T *panel, const tile *t, ty_matrix x, int64_t dim) {
  F(pack)(panel, ty_matrix_transposed(F(from_row)(x, t->query)), dim, t->queries);
}

// The tile's queries, times the scale.
static void F(pack_queries)(T *panel, const ty_head *h, const tile *t) {
  const V scale = K(h->scale);
  F(pack_columns)(panel, t, h->q, h->dim);
  for (T *row = panel; row < panel + h->dim * t->width; row += t->width)
    for (int64_t i = 0; i < t->columns; i += LANES) F(store)(row + i, F(load)(row + i) * scale);
}

static void F(unpack_columns)(ty_head_result rows, const tile *t, const T *panel, int64_t dim) {
  F(unpack)((T *)rows.data + t->query * rows.step, rows.step, panel, dim, t->queries);
}

// Each of the tile's rows of `x`, which are keys or values, against each column of a panel.
static void F(compare)(T *block, const tile *t, ty_matrix x, const T *panel, int64_t dim) {
  ty_matrix rows = F(from_row)(x, t->key);
  F(multiply)((product){block, t->width, rows, panel, t->keys, t->columns, dim, false});
}

// On the careful path, a masked pair has a weight of -0.
TY_INLINE M F(is_hidden)(V weights) { return (M)weights == (M)K(-0.0); }

// Adds a product without the terms of hidden pairs. The others are summed as `multiply` does.
static void F(add_seen)(product p, bool weights_come_first) {
  const int64_t width = F(WIDTH);
  for (int64_t i = 0; i < p.m; i++)
    for (int64_t left = 0; left < p.n; left += LANES) {
      const T *a = F(from_row)(p.a, i).data, *b = (const T *)p.panels + left / width * width * p.k + left % width;
      V sum = K(0);
      for (int64_t at = 0; at < p.k; at++) {
        V x = K(a[at * p.a.column_step]), y = F(load)(b + at * width);
        sum = F(select)(F(is_hidden)(weights_come_first ? x : y), sum, F(fma)(x, y, sum));
      }
      for (int64_t j = 0; j < TY_MIN(LANES, p.n - left); j++) ((T *)p.c)[i * p.c_step + left + j] += sum[j];
    }
}

// Adds to each column of `sums` the tile's rows of `x`, weighted by that column of `block`.
static void F(mix_keys)(T *sums, const ty_head *h, const tile *t, ty_matrix x, const T *block, int64_t dim) {
  ty_matrix columns = ty_matrix_transposed(F(from_row)(x, t->key));
  product p = {sums, t->width, columns, block, dim, t->columns, t->keys, true};
  if (h->is_careful && !h->reads_hidden) F(add_seen)(p, false);
  else F(multiply)(p);
}

// Adds to the row of each key in `sums` the packed rows of the queries, weighted by `block`.
static void F(mix_queries)(ty_head_result sums, const ty_head *h, const tile *t, const T *packed, const T *block, int64_t dim) {
  ty_matrix weights = {block, t->width, 1};
  product p = {(T *)sums.data + t->key * sums.step, sums.step, weights, packed, t->keys, dim, t->queries, true};
  if (h->is_careful) F(add_seen)(p, true);
  else F(multiply)(p);
}

// Keeps the scores of a careful tile, which `mark` needs once they have become weights.
static T *F(keep_scores)(const ty_head *h, const tile *t, const T *scores) {
  return memcpy(F(part)(h, KEPT_SCORES), scores, t->keys * t->width * sizeof(T));
}

static void F(mark)(T *weights, const ty_head *h, const tile *t, T factor) {
  const T *scores = F(part)(h, KEPT_SCORES);
  for (int64_t row = 0; row < t->keys * t->width; row += t->width)
    for (int64_t at = row; at < row + t->columns; at += LANES)
      F(store)(weights + at, F(select)((M)(F(load)(scores + at) == K(-INFINITY)), K(-0.0), F(load)(weights + at) * factor));
}

// A term of -inf hides even a score that is NaN or infinite, unless it is added as it was spelt.
TY_INLINE V F(with_terms)(const ty_head *h, V scores, V terms) {
  if (h->adds_mask && h->reads_hidden) return scores + terms;
  return F(select)((M)(terms == K(-INFINITY)), terms, scores + terms);
}

// The mask of one query for `count` keys, as terms.
TY_INLINE void F(read_terms)(T *restrict terms, const ty_head *h, int64_t query, int64_t key, int64_t count) {
  const int64_t step = h->mask.column_step, at = query * h->mask.row_step + key * step;
  const uint8_t *restrict seen = (const uint8_t *)h->mask.data + at;
  int64_t i = 0;
  for (; !h->adds_mask && step == 1 && i + LANES <= count; i += LANES) {
    uint8_t __attribute__((vector_size(LANES))) bytes;
    memcpy(&bytes, seen + i, LANES);
    F(store)(terms + i, F(select)(__builtin_convertvector(bytes != 0, M), K(0), K(-INFINITY)));
  }
  for (; i < count; i++)
    terms[i] = h->adds_mask ? ((const T *)h->mask.data)[at + i * step] : seen[i * step] ? 0 : -INFINITY;
}

// A mask that is the same for all queries.
static void F(mask_keys)(T *scores, const ty_head *h, const tile *t) {
  T terms[TY_KEY_BLOCK];
  if (!h->adds_mask && !h->mask.column_step && *(const uint8_t *)h->mask.data) return;
  F(read_terms)(terms, h, 0, t->key, t->keys);
  for (int64_t key = 0; key < t->keys; key++, scores += t->width)
    for (int64_t i = 0; i < t->columns && terms[key] != 0; i += LANES)
      F(store)(scores + i, F(with_terms)(h, F(load)(scores + i), K(terms[key])));
}

static void F(mask_pairs)(T *scores, const ty_head *h, const tile *t) {
  T *terms = F(part)(h, TERMS), *rows = F(part)(h, TERMS + 1);
  ty_matrix mask = {rows, TY_KEY_BLOCK, 1};
  if (h->adds_mask) {
    mask = F(from_row)(h->mask, t->query);
    mask.data = (const T *)mask.data + t->key * mask.column_step;
  }
  for (int64_t i = 0; i < t->queries && !h->adds_mask; i++)
    F(read_terms)(rows + i * TY_KEY_BLOCK, h, t->query + i, t->key, t->keys);
  F(pack)(terms, ty_matrix_transposed(mask), t->keys, t->queries);
  for (int64_t row = 0; row < t->keys * t->width; row += t->width)
    for (int64_t at = row; at < row + t->columns; at += LANES)
      F(store)(scores + at, F(with_terms)(h, F(load)(scores + at), F(load)(terms + at)));
}

static void F(mask_later_keys)(T *scores, const ty_head *h, const tile *t) {
  for (int64_t key = t->key; key < t->key + t->keys; key++, scores += t->width) {
    int64_t blind = TY_MIN(key - last_seen(h, t->query), t->columns); // queries before this key
    for (int64_t i = 0; i < blind; i += LANES)
      F(store)(scores + i, F(select)(F(first_lanes)((int)(blind - i)), K(-INFINITY), F(load)(scores + i)));
  }
}

// Hidden keys are added up to a multiple of EXPS_AT_ONCE.
static void F(score)(T *scores, const ty_head *h, const tile *t, const T *q) {
  F(compare)(scores, t, h->k, q, h->dim);
  (h->mask.row_step ? F(mask_pairs) : F(mask_keys))(scores, h, t);
  if (h->causal) F(mask_later_keys)(scores, h, t);
  for (int64_t at = t->keys * t->width; at < TY_ROUND_UP(t->keys, EXPS_AT_ONCE) * t->width; at += LANES)
    F(store)(scores + at, K(-INFINITY));
}

// Subnormal weights become zero: they add nothing beside the largest, and are slow to multiply.
TY_INLINE void F(powers)(V *x, int count) {
  V kept[EXPS_AT_ONCE];
  UNROLLED(i, count) kept[i] = F(larger)(K(F(LEAST_EXPONENT)), x[i]);
  F(exps_of_negative)(kept, count);
  UNROLLED(i, count) x[i] = F(select)((M)(x[i] < K(F(LEAST_EXPONENT))), K(0), kept[i]);
}

TY_INLINE V F(power)(V x) {
  F(powers)(&x, 1);
  return x;
}

TY_INLINE V F(shift_for)(V top) { return F(select)((M)(top == K(-INFINITY)), K(0), top); }

// One step of the online softmax, for one vector of queries. Scores become weights relative to the
// new maximum, and the earlier sums are rescaled to match. A NaN ends up in the total.
static void F(online_softmax)(T *scores, const tile *t, T *tops, T *totals, T *sums, int64_t dim) {
  const int64_t width = F(WIDTH), end = t->keys * width;
  V before = F(load)(tops), x[EXPS_AT_ONCE], total = K(0);
  UNROLLED(i, EXPS_AT_ONCE) x[i] = before;
  for (int64_t at = 0; at < end; at += EXPS_AT_ONCE * width)
    UNROLLED(i, EXPS_AT_ONCE) x[i] = F(larger)(F(load)(scores + at + i * width), x[i]);
  V top = F(larger)(F(larger)(x[0], x[1]), F(larger)(x[2], x[3]));
  V shift = F(shift_for)(top), shrink = F(power)(before - shift);
  for (int64_t at = 0; at < end; at += EXPS_AT_ONCE * width) {
    UNROLLED(i, EXPS_AT_ONCE) x[i] = F(load)(scores + at + i * width) - shift;
    F(powers)(x, EXPS_AT_ONCE);
    UNROLLED(i, EXPS_AT_ONCE) F(store)(scores + at + i * width, x[i]);
    total += (x[0] + x[1]) + (x[2] + x[3]);
  }
  F(store)(tops, top);
  F(store)(totals, F(fma)(F(load)(totals), shrink, total));
  for (int64_t at = 0; at < dim * width && t->key; at += width)
    F(store)(sums + at, F(load)(sums + at) * shrink);
}

// Divides by the totals, and turns tops and totals into the two norms.
static void F(normalise)(const ty_head *h, const tile *t, T *tops, T *totals, T *sums) {
  V total = F(load)(totals);
  V factor = F(select)((M)(total == K(0)), K(h->empty_is_nan ? NAN : 0), K(1) / total);
  F(store)(tops, F(shift_for)(F(load)(tops)));
  F(store)(totals, factor);
  factor /= K(headroom(h));
  for (int64_t at = 0; at < h->value_dim * t->width; at += t->width)
    F(store)(sums + at, F(load)(sums + at) * factor);
}

// Where heads are interleaved, rows lie too far apart for the processor to fetch them by itself.
TY_INLINE void F(fetch_row)(ty_matrix x, int64_t row, int64_t dim) {
  uintptr_t start = (uintptr_t)x.data + row * x.row_step * sizeof(T);
  for (size_t at = 0; at < dim * sizeof(T); at += TY_ALIGNMENT) __builtin_prefetch((const void *)(start + at), 0, 2);
}

// Fills whole vectors with the scores of `count` keys, and gives the larger of `top` and theirs.
static T F(score_alone)(T *scores, const ty_head *h, int64_t key, int64_t count, T top) {
  T *terms = F(part)(h, TERMS);
  V tops = K(top);
  for (int64_t i = 0; i < count; i += LANES) {
    int keys = (int)TY_MIN(count - i, LANES);
    for (int64_t row = key + i; row < key + i + keys && h->k.row_step != h->dim; row++) {
      F(fetch_row)(h->k, row + LANES, h->dim);
      F(fetch_row)(h->v, row, h->value_dim);
    }
    F(dots)(scores + i, h->q.data, F(from_row)(h->k, key + i), keys, h->dim);
  }
  F(read_terms)(terms, h, 0, key, count);
  for (int64_t i = 0; i < count; i += LANES) {
    V x = F(with_terms)(h, F(load)(scores + i) * (T)h->scale, F(load)(terms + i));
    x = F(select)(F(first_lanes)((int)(count - i)), x, K(-INFINITY));
    F(store)(scores + i, x);
    tops = F(larger)(x, tops);
  }
  FOLD_LANES(T, tops, other, F(larger)(tops, other))
  return tops[0];
}

// Adds `count` values by their weights to `sums`, which fill whole vectors.
static void F(mix_alone)(T *sums, const T *weights, ty_matrix values, int64_t count, int64_t dim) {
  enum { WIDEST = 4 };
  const T *data = values.data;
  int64_t at = 0;
  for (; at + WIDEST * LANES <= dim; at += WIDEST * LANES) {
    V strip[WIDEST];
    UNROLLED(v, WIDEST) strip[v] = F(load)(sums + at + v * LANES);
    for (int64_t i = 0; i < count; i++)
      UNROLLED(v, WIDEST) strip[v] = F(fma)(K(weights[i]), F(load)(data + i * values.row_step + at + v * LANES), strip[v]);
    UNROLLED(v, WIDEST) F(store)(sums + at + v * LANES, strip[v]);
  }
  for (; at < dim; at += LANES) {
    V sum = F(load)(sums + at);
    for (const T *row = data + at, *weight = weights; weight < weights + count; row += values.row_step)
      sum = F(fma)(K(*weight++), dim - at < LANES ? F(load_part)(row, (int)(dim - at)) : F(load)(row), sum);
    F(store)(sums + at, sum);
  }
}

static void F(mix_alone_carefully)(T *sums, const T *weights, const ty_head *h, const tile *t) {
  const T *scores = F(part)(h, KEPT_SCORES), factor = (T)headroom(h);
  for (int64_t i = 0; i < t->keys; i++)
    if (h->reads_hidden || scores[i] != -INFINITY)
      F(mix_alone)(sums, &(T){weights[i] * factor}, F(from_row)(h->v, t->key + i), 1, h->value_dim);
}

// One query, as in decoding, would fill one lane of a tile. So its vectors lie along the dim.
static void F(forward_alone)(const ty_head *h, T *y, T *norms) {
  T *scores = F(part)(h, 0), *sums = memset(F(part)(h, 1), 0, TY_ROUND_UP(h->value_dim, LANES) * sizeof(T));
  T top = -INFINITY;
  V totals = K(0);
  for (int64_t key = 0; key < h->keys; key += TY_KEY_BLOCK) {
    int64_t count = TY_MIN(TY_KEY_BLOCK, h->keys - key);
    V before = K(top);
    top = F(score_alone)(scores, h, key, count, top);
    tile t = {.key = key, .keys = count, .width = 1};
    if (h->is_careful) F(keep_scores)(h, &t, scores);
    V shift = F(shift_for)(K(top)), shrink = F(power)(before - shift);
    totals *= shrink;
    for (int64_t i = 0; i < count; i += LANES) {
      V weights = F(power)(F(load)(scores + i) - shift);
      F(store)(scores + i, weights);
      totals += weights;
    }
    T *block = memset(F(part)(h, 2), 0, TY_ROUND_UP(h->value_dim, LANES) * sizeof(T));
    if (h->is_careful) F(mix_alone_carefully)(block, scores, h, &t);
    else F(mix_alone)(block, scores, F(from_row)(h->v, key), count, h->value_dim);
    for (int64_t at = 0; at < h->value_dim; at += LANES)
      F(store)(sums + at, F(fma)(F(load)(sums + at), shrink, F(load)(block + at)));
  }
  T total = F(total)(totals);
  norms[0] = top == -INFINITY ? 0 : top;
  norms[1] = total != 0 ? 1 / total : h->empty_is_nan ? NAN : 0;
  T factor = norms[1] / (T)headroom(h);
  for (int64_t at = 0; at < h->value_dim; at++) y[at] = sums[at] * factor;
}

static void F(forward)(const ty_head *h, ty_span queries, ty_head_result y, void *norms) {
  if (h->queries == 1 && h->q.column_step == 1 && h->k.column_step == 1 && h->v.column_step == 1) {
    F(forward_alone)(h, y.data, norms);
    return;
  }
  T *q = F(part)(h, 0), *scores = F(part)(h, 1), *sums = F(part)(h, 2);
  T *tops = F(part)(h, 3), *totals = tops + F(WIDTH);
  for (int64_t query = queries.begin; query < queries.end; query += F(WIDTH)) {
    tile t = F(tile_at)(h, query);
    F(pack_queries)(q, h, &t);
    memset(sums, 0, h->value_dim * t.width * sizeof(T));
    for (int64_t i = 0; i < t.width; i++) {
      tops[i] = -INFINITY;
      totals[i] = 0;
    }
    for (int64_t key = 0; move_to_keys(h, &t, key, h->keys); key += TY_KEY_BLOCK) {
      F(score)(scores, h, &t, q);
      if (h->is_careful) F(keep_scores)(h, &t, scores);
      for (int64_t i = 0; i < t.columns; i += LANES)
        F(online_softmax)(scores + i, &t, tops + i, totals + i, sums + i, h->value_dim);
      if (h->is_careful) F(mark)(scores, h, &t, (T)headroom(h));
      F(mix_keys)(sums, h, &t, h->v, scores, h->value_dim);
    }
    for (int64_t i = 0; i < t.columns; i += LANES)
      F(normalise)(h, &t, tops + i, totals + i, sums + i);
    F(unpack_columns)(y, &t, sums, h->value_dim);
    for (int64_t i = 0; i < t.queries; i++) {
      ((T *)norms)[2 * (query + i)] = tops[i];
      ((T *)norms)[2 * (query + i) + 1] = totals[i];
    }
  }
}

// Three rows, with a column for each query: the two norms, and y · dy, which is the weighted mean
// of the gradients of the weights.
static void F(summarise)(T *summary, const ty_head *h, const tile *t, const ty_head_gradient *g,
                         const T *dy, T *y) {
  F(pack_columns)(summary, t, g->norms, 2);
  F(pack_columns)(y, t, g->y, h->value_dim);
  for (int64_t i = 0; i < t->columns; i += LANES) {
    V sum = K(0);
    for (int64_t at = i; at < h->value_dim * t->width; at += t->width)
      sum = F(fma)(F(load)(y + at), F(load)(dy + at), sum);
    F(store)(summary + 2 * t->width + i, sum);
  }
}

// Scores become weights, and the gradients of the weights become those of q · k.
static void F(softmax_backward)(T *scores, T *slopes, const ty_head *h, const tile *t, const T *summary) {
  const int64_t width = F(WIDTH), end = t->keys * width;
  for (int64_t i = 0; i < t->columns; i += LANES) {
    V shift = F(load)(summary + i), factor = F(load)(summary + width + i);
    V mean = F(load)(summary + 2 * width + i), scale = K(h->scale);
    for (int64_t first = i; first < end; first += EXPS_AT_ONCE * width) {
      V x[EXPS_AT_ONCE];
      UNROLLED(k, EXPS_AT_ONCE) x[k] = F(load)(scores + first + k * width) - shift;
      F(powers)(x, EXPS_AT_ONCE);
      UNROLLED(k, EXPS_AT_ONCE) {
        int64_t at = first + k * width;
        F(store)(scores + at, x[k] * factor);
        F(store)(slopes + at, x[k] * factor * (F(load)(slopes + at) - mean) * scale);
      }
    }
  }
}

// A query whose result has no gradient, such as one of padding, counts as hidden from every key.
static void F(hide_unused)(T *scores, const ty_head *h, const tile *t, const T *dy) {
  for (int64_t i = 0; i < t->queries; i++) {
    int64_t at = 0;
    while (at < h->value_dim && dy[at * t->width + i] == 0) at++;
    for (int64_t key = 0; at == h->value_dim && key < t->keys; key++) scores[key * t->width + i] = -INFINITY;
  }
}

static void F(backward_tiles)(const ty_head *h, tile t, ty_span keys, const ty_head_gradient *g) {
  T *q = F(part)(h, 0), *dy = F(part)(h, 1), *q_rows = F(part)(h, 2), *dy_rows = F(part)(h, 3);
  T *scores = F(part)(h, 4), *slopes = F(part)(h, 5), *dq = F(part)(h, 6);
  T *summary = F(part)(h, 7);
  F(pack_queries)(q, h, &t);
  F(pack_columns)(dy, &t, g->dy, h->value_dim);
  F(summarise)(summary, h, &t, g, dy, scores);
  if (g->dq.data) memset(dq, 0, h->dim * t.width * sizeof(T));
  if (g->dk.data) F(pack)(q_rows, F(from_row)(h->q, t.query), t.queries, h->dim);
  if (g->dv.data) F(pack)(dy_rows, F(from_row)(g->dy, t.query), t.queries, h->value_dim);
  for (int64_t key = keys.begin; move_to_keys(h, &t, key, keys.end); key += TY_KEY_BLOCK) {
    F(score)(scores, h, &t, q);
    F(compare)(slopes, &t, h->v, dy, h->value_dim);
    if (h->is_careful) F(hide_unused)(F(keep_scores)(h, &t, scores), h, &t, dy);
    F(softmax_backward)(scores, slopes, h, &t, summary);
    if (h->is_careful) {
      F(mark)(scores, h, &t, 1);
      F(mark)(slopes, h, &t, 1);
    }
    if (g->dq.data) F(mix_keys)(dq, h, &t, h->k, slopes, h->dim);
    if (g->dk.data) F(mix_queries)(g->dk, h, &t, q_rows, slopes, h->dim);
    if (g->dv.data) F(mix_queries)(g->dv, h, &t, dy_rows, scores, h->value_dim);
  }
  if (g->dq.data) F(unpack_columns)(g->dq, &t, dq, h->dim);
}

static void F(clear_rows)(ty_head_result rows, ty_span span, int64_t dim) {
  for (int64_t i = span.begin; i < span.end; i++) memset((T *)rows.data + i * rows.step, 0, dim * sizeof(T));
}

static void F(backward)(const ty_head *h, ty_span queries, ty_span keys,
                        const ty_head_gradient *g) {
  if (g->dk.data) F(clear_rows)(g->dk, keys, h->dim);
  if (g->dv.data) F(clear_rows)(g->dv, keys, h->value_dim);
  for (int64_t query = queries.begin; query < queries.end; query += F(WIDTH)) {
    tile t = F(tile_at)(h, query);
    if (g->dq.data || move_to_keys(h, &t, keys.begin, keys.end)) F(backward_tiles)(h, t, keys, g);
  }
}
