// The products of blocks that attention needs in each dtype, and its loops over them.
#include "kernels/cpu/attention.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd/maths.h"
#include "kernels/cpu/simd/widen.h"

// c = a × panels, or c += that. The panels are those of kernels/cpu/gemm.h.
typedef struct product {
  void *c;
  int64_t c_step;
  ty_matrix a;
  const void *panels;
  int64_t m, n, k;
  bool accumulate;
} product;

// The last parts of a head's scratch memory. The terms of a mask take two.
enum { TERMS = TY_ATTENTION_PARTS - 3, KEPT_SCORES = TY_ATTENTION_PARTS - 1 };

// A block of queries against a block of keys.
typedef struct tile {
  int64_t query, queries, key, keys; // the first of each, and how many
  int64_t width;                     // from one row of scores to the next
  int64_t columns;                   // that are computed: the queries, and padding
} tile;

// The last key that a query sees under `causal`. It may be negative.
static int64_t last_seen(const ty_head *h, int64_t query) { return query + h->keys - h->queries; }

// Moves to the block that begins at `key`. False if these queries see none of it before `end`.
static bool move_to_keys(const ty_head *h, tile *t, int64_t key, int64_t end) {
  if (h->causal) end = TY_MIN(end, last_seen(h, t->query + t->queries - 1) + 1);
  t->key = key;
  t->keys = TY_MIN(end - key, TY_KEY_BLOCK);
  return t->keys > 0;
}

// A power of two that keeps a careful sum over all keys from overflowing.
static double headroom(const ty_head *h) {
  return h->is_careful ? ldexp(1, -1 - ilogb((double)TY_MAX(h->keys, 1))) : 1;
}

enum { WIDTH_f32 = TY_PANEL_WIDTH(VECTOR_BYTES) };

static void pack_f32(f32 *panels, ty_matrix b, int64_t k, int64_t n) {
  TY_SIMD_NAME(ty_gemm).pack(panels, b, k, n);
}

// Makes rows of the first `count` columns of a panel.
static void unpack_f32(f32 *rows, int64_t step, const f32 *panel, int64_t dim, int64_t count) {
  for (int64_t top = 0; top < count; top += LANES_f32)
    for (int64_t at = 0; at < dim; at += LANES_f32) {
      vf32 square[LANES_f32];
      UNROLLED(i, LANES_f32) square[i] = load_f32(panel + (at + i) * WIDTH_f32 + top);
      transpose_f32(square);
      UNROLLED(i, LANES_f32) {
        if (top + i >= count) break;
        f32 *to = rows + (top + i) * step + at;
        if (at + LANES_f32 <= dim) store_f32(to, square[i]);
        else store_part_f32(to, square[i], (int)(dim - at));
      }
    }
}

// One query against `count` keys.
static void dots_f32(f32 *scores, const f32 *q, ty_matrix keys, int count, int64_t dim) {
  TY_SIMD_NAME(ty_thin_gemm)
      .dot(&(ty_thin_product){
          {q, 0, 1}, ty_matrix_transposed(keys), TY_F32, scores, 0, 1, 1, count, dim});
}

static void multiply_f32(product p) {
  TY_SIMD_NAME(ty_gemm).multiply(
      &(ty_gemm_block){p.a, p.panels, p.k * WIDTH_f32, p.c, p.c_step, p.m, p.n, p.k, p.accumulate});
}

enum { HEIGHT_f64 = 8, WIDTH_f64 = 4 * LANES_f64 };

static void unpack_f64(f64 *rows, int64_t step, const f64 *panel, int64_t dim, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    for (int64_t at = 0; at < dim; at++) rows[i * step + at] = panel[at * WIDTH_f64 + i];
}

static void dots_f64(f64 *scores, const f64 *q, ty_matrix keys, int count, int64_t dim) {
  for (int i = 0; i < count; i++) {
    const f64 *key = (const f64 *)keys.data + i * keys.row_step;
    vf64 sum = {0};
    int64_t at = 0;
    for (; at + LANES_f64 <= dim; at += LANES_f64)
      sum = fma_f64(load_f64(q + at), load_f64(key + at), sum);
    int rest = (int)(dim - at);
    scores[i] = total_f64(fma_f64(load_part_f64(q + at, rest), load_part_f64(key + at, rest), sum));
  }
}

static void pack_f64(f64 *panels, ty_matrix b, int64_t k, int64_t n) {
  const f64 *from = b.data;
  for (int64_t left = 0; left < n; left += WIDTH_f64)
    for (int64_t at = 0; at < k; at++)
      for (int64_t j = left; j < left + WIDTH_f64; j++)
        *panels++ = j < n ? from[at * b.row_step + j * b.column_step] : 0;
}

// One vector of columns. `rows` is a constant, so that the sums live in registers.
TY_INLINE void multiply_strip_f64(const product *p, int64_t top, int64_t left, int rows) {
  const f64 *a = (const f64 *)p->a.data + top * p->a.row_step;
  const f64 *b = (const f64 *)p->panels + left / WIDTH_f64 * WIDTH_f64 * p->k + left % WIDTH_f64;
  f64 *c = (f64 *)p->c + top * p->c_step + left;
  int count = (int)TY_MIN(p->n - left, LANES_f64);
  vf64 sums[HEIGHT_f64] = {0};
#define EACH_ROW _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++)
  for (int64_t at = 0; at < p->k; at++, a += p->a.column_step, b += WIDTH_f64) {
    EACH_ROW { sums[i] = fma_f64(splat_f64(a[i * p->a.row_step]), load_f64(b), sums[i]); }
  }
  if (p->accumulate) {
    EACH_ROW {
      const f64 *row = c + i * p->c_step;
      sums[i] += count == LANES_f64 ? load_f64(row) : load_part_f64(row, count);
    }
  }
  EACH_ROW {
    if (count == LANES_f64) store_f64(c + i * p->c_step, sums[i]);
    else store_part_f64(c + i * p->c_step, sums[i], count);
  }
#undef EACH_ROW
}

static void multiply_f64(product p) {
  int64_t top = 0;
  for (; top + HEIGHT_f64 <= p.m; top += HEIGHT_f64)
    for (int64_t left = 0; left < p.n; left += LANES_f64)
      multiply_strip_f64(&p, top, left, HEIGHT_f64);
  for (; top < p.m; top++)
    for (int64_t left = 0; left < p.n; left += LANES_f64) multiply_strip_f64(&p, top, left, 1);
}

// Below these, exp is not a normal number.
#define LEAST_EXPONENT_f32 (-87)
#define LEAST_EXPONENT_f64 (-708)

#define T f32
#include "kernels/cpu/simd/attention.inc"
#undef T
#define T f64
#include "kernels/cpu/simd/attention.inc"
#undef T

const ty_attention TY_SIMD_NAME(ty_attention) = {{WIDTH_f32, forward_f32, backward_f32},
                                                 {WIDTH_f64, forward_f64, backward_f64}};
