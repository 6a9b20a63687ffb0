// Products of a few rows. Their time goes to reading the right operand, so they do not pack it.
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd/widen.h"

// Memory comes fastest as several streams that each go on for long. So b is cut into parts, and a
// row or a column of each part is read at once.
enum { STREAMS = 8, WIDEST = 4, LEAST_BEYOND_CACHE = 1 << 17 };
enum { AT_ONCE = LANES_f32 < STREAMS ? LANES_f32 : STREAMS }; // columns of a dot product

// `vectors` of columns from `left` on, over `depth` rows of b, from `top` on and `apart` from each
// other. With `part`, the one vector has only that many lanes.
TY_INLINE void stream_strip(const ty_thin_product *p, int64_t top, int64_t apart, int64_t depth,
                            int64_t left, int rows, int vectors, int part, ty_dtype dtype) {
  const int64_t down = p->a.row_step, along = apart * p->a.column_step,
                step = apart * p->b.row_step;
  const float *a = (const float *)p->a.data + top * p->a.column_step;
  const void *b = advanced(p->b.data, top * p->b.row_step + left, dtype);
  float *c = p->c + left;
  vf32 sums[TY_THIN_ROWS][WIDEST];
  UNROLLED(i, rows) UNROLLED(v, vectors) sums[i][v] = (vf32){0};
#pragma GCC unroll 4
  for (; depth > 0; depth--, a += along, b = advanced(b, step, dtype)) UNROLLED(v, vectors) {
      vf32 y = part ? load_part_as_f32(b, part, dtype)
                    : load_as_f32(advanced(b, v * LANES_f32, dtype), dtype);
      UNROLLED(i, rows) sums[i][v] = fma_f32(splat_f32(a[i * down]), y, sums[i][v]);
    }
  UNROLLED(i, rows) UNROLLED(v, vectors) {
    float *to = c + i * p->c_row_step + v * LANES_f32;
    if (top) sums[i][v] += part ? load_part_f32(to, part) : load_f32(to);
    if (part) store_part_f32(to, sums[i][v], part);
    else store_f32(to, sums[i][v]);
  }
}

TY_INLINE void stream_rows(const ty_thin_product *p, int rows, ty_dtype dtype) {
  const int vectors = rows <= 2 ? WIDEST : WIDEST / 2;
  const int64_t n = p->n, k = p->k, apart = TY_CEIL_DIV(k, STREAMS);
  for (int64_t top = 0, depth = TY_CEIL_DIV(k, apart); top < apart; top++) {
    int64_t left = 0;
    depth -= top + (depth - 1) * apart >= k;
    for (; left + vectors * LANES_f32 <= n; left += vectors * LANES_f32)
      stream_strip(p, top, apart, depth, left, rows, vectors, 0, dtype);
    for (; vectors > 2 && left + 2 * LANES_f32 <= n; left += 2 * LANES_f32)
      stream_strip(p, top, apart, depth, left, rows, 2, 0, dtype);
    for (; left + LANES_f32 <= n; left += LANES_f32)
      stream_strip(p, top, apart, depth, left, rows, 1, 0, dtype);
    if (left < n) stream_strip(p, top, apart, depth, left, rows, 1, (int)(n - left), dtype);
  }
}

TY_INLINE void stream_any_as(const ty_thin_product *p, ty_dtype dtype) {
  switch (p->m) {
  case 1: stream_rows(p, 1, dtype); break;
  case 2: stream_rows(p, 2, dtype); break;
  case 3: stream_rows(p, 3, dtype); break;
  default: stream_rows(p, 4, dtype);
  }
}

// A vector of sums for each of AT_ONCE columns from `first` on. Past `last`, that is taken again.
TY_INLINE void dot_streams(vf32 *sums, const float *a, const void *b, int64_t step, int first,
                           int last, int64_t k, ty_dtype dtype) {
  const void *from[AT_ONCE];
  UNROLLED(j, AT_ONCE) from[j] = advanced(b, TY_MIN(first + j, last) * step, dtype);
  int64_t at = 0;
  for (; at + LANES_f32 <= k; at += LANES_f32) {
    vf32 x = load_f32(a + at);
    UNROLLED(j, AT_ONCE)
    sums[j] = fma_f32(x, load_as_f32(advanced(from[j], at, dtype), dtype), sums[j]);
  }
  if (at < k) {
    vf32 x = load_part_f32(a + at, (int)(k - at));
    UNROLLED(j, AT_ONCE)
    sums[j] =
        fma_f32(x, load_part_as_f32(advanced(from[j], at, dtype), (int)(k - at), dtype), sums[j]);
  }
}

// A column for each lane.
TY_INLINE vf32 dot_columns(const float *a, const void *b, int64_t step, int columns, int64_t k,
                           ty_dtype dtype) {
  vf32 sums[LANES_f32];
  UNROLLED(j, LANES_f32) sums[j] = (vf32){0};
  UNROLLED(i, LANES_f32 / AT_ONCE)
  if (i * AT_ONCE < columns)
    dot_streams(sums + i * AT_ONCE, a, b, step, i * AT_ONCE, columns - 1, k, dtype);
  transpose_f32(sums);
#pragma GCC unroll 4
  for (int half = LANES_f32 / 2; half; half /= 2) UNROLLED(j, half) sums[j] += sums[j + half];
  return sums[0];
}

// A column by itself. Its sums lie along the depth instead.
TY_INLINE float dot_alone(const float *a, const float *b, int64_t k) {
  vf32 sums[WIDEST] = {0};
  int64_t at = 0;
  for (; at + WIDEST * LANES_f32 <= k; at += WIDEST * LANES_f32) UNROLLED(v, WIDEST) {
      int64_t own = at + v * LANES_f32;
      sums[v] = fma_f32(load_f32(a + own), load_f32(b + own), sums[v]);
    }
  for (; at + LANES_f32 <= k; at += LANES_f32)
    sums[0] = fma_f32(load_f32(a + at), load_f32(b + at), sums[0]);
  int rest = (int)(k - at);
  sums[1] = fma_f32(load_part_f32(a + at, rest), load_part_f32(b + at, rest), sums[1]);
  return total_f32((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void dot_each(const ty_thin_product *p) {
  for (int64_t i = 0; i < p->m; i++)
    for (int64_t j = 0; j < p->n; j++)
      p->c[i * p->c_row_step + j * p->c_column_step] =
          dot_alone((const float *)p->a.data + i * p->a.row_step,
                    (const float *)p->b.data + j * p->b.column_step, p->k);
}

TY_INLINE void dot_as(const ty_thin_product *p, ty_dtype dtype) {
  int64_t groups = TY_CEIL_DIV(p->n, LANES_f32);
  int64_t apart = p->n * p->k >= LEAST_BEYOND_CACHE ? groups : 1, c_step = apart * p->c_column_step;
  for (int64_t group = 0; group < groups; group++) {
    int64_t left = apart > 1 ? group : group * LANES_f32;
    int columns = (int)TY_MIN(LANES_f32, apart > 1 ? TY_CEIL_DIV(p->n - left, apart) : p->n - left);
    for (int64_t i = 0; i < p->m; i++) {
      vf32 sums = dot_columns((const float *)p->a.data + i * p->a.row_step,
                              advanced(p->b.data, left * p->b.column_step, dtype),
                              apart * p->b.column_step, columns, p->k, dtype);
      float *c = p->c + i * p->c_row_step + left * p->c_column_step;
      if (columns == LANES_f32 && c_step == 1) store_f32(c, sums);
      else
        for (int j = 0; j < columns; j++) c[j * c_step] = sums[j];
    }
  }
}

#define FOR_EACH_DTYPE(name)                                                                       \
  __attribute__((noinline)) static void name##_halves(const ty_thin_product *p) {                  \
    if (p->dtype == TY_BF16) name##_as(p, TY_BF16);                                                \
    else name##_as(p, TY_F16);                                                                     \
  }                                                                                                \
  __attribute__((noinline)) static void name(const ty_thin_product *p) {                           \
    if (p->dtype == TY_F32) name##_as(p, TY_F32);                                                  \
    else name##_halves(p);                                                                         \
  }

FOR_EACH_DTYPE(stream_any)
FOR_EACH_DTYPE(dot)

// `rows` of a small product, and a vector of its columns. With `part`, that has only so many lanes.
TY_INLINE void small_strip(const ty_thin_product *p, const float *a, const float *b, float *c,
                           int rows, int part) {
  vf32 sums[TY_THIN_ROWS] = {0};
  for (int64_t left = p->k; left; left--, a += p->a.column_step, b += p->b.row_step) {
    vf32 y = part ? load_part_f32(b, part) : load_f32(b);
    UNROLLED(i, rows) sums[i] = fma_f32(splat_f32(a[i * p->a.row_step]), y, sums[i]);
  }
  UNROLLED(i, rows) {
    if (part) store_part_f32(c + i * p->c_row_step, sums[i], part);
    else store_f32(c + i * p->c_row_step, sums[i]);
  }
}

static void small(const ty_thin_product *given, int64_t count, int64_t a_step, int64_t b_step) {
  const ty_thin_product p = *given;
  for (int64_t index = 0; index < count; index++)
    for (int64_t left = 0; left < p.n; left += LANES_f32)
      for (int64_t top = 0; top < p.m; top += TY_THIN_ROWS) {
        const float *a = (const float *)p.a.data + index * a_step + top * p.a.row_step;
        const float *b = (const float *)p.b.data + index * b_step + left;
        float *c = p.c + (index * p.m + top) * p.c_row_step + left;
        int part = p.n - left < LANES_f32 ? (int)(p.n - left) : 0;
        switch (p.m - top) {
        case 1: small_strip(&p, a, b, c, 1, part); break;
        case 2: small_strip(&p, a, b, c, 2, part); break;
        case 3: small_strip(&p, a, b, c, 3, part); break;
        default: small_strip(&p, a, b, c, 4, part);
        }
      }
}

// Setting up the general loops takes longer than all of a product that is one vector wide and has
// one row in each stream.
static void stream(const ty_thin_product *p) {
  if (p->n > LANES_f32 || p->k > STREAMS || p->dtype != TY_F32) {
    stream_any(p);
    return;
  }
  for (int64_t i = 0; i < p->m; i++)
    small_strip(p, (const float *)p->a.data + i * p->a.row_step, p->b.data,
                p->c + i * p->c_row_step, 1, p->n < LANES_f32 ? (int)p->n : 0);
}

const ty_thin_gemm TY_SIMD_NAME(ty_thin_gemm) = {stream, dot, dot_each, small};
