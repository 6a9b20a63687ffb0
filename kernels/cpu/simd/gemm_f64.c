// Products of f64. A panel of the right operand is packed into the first-level cache, and a few
// rows of the left one at a time are multiplied by it, where they lie. A product with a vector
// reads its matrix once, in the order of memory.
#include "kernels/cpu/matmul_f64.h"
#include "kernels/cpu/simd/lanes.h"

#define T f64

enum {
  HEIGHT = 6,
  VECTORS = VECTOR_BYTES == 64 ? 4 : 2,
  WIDTH = VECTORS * LANES,
  DEPTH = VECTOR_BYTES == 64 ? 128 : 256,
  FEW_ROWS = 48, // for which packing does not pay
  STREAMS = 4,
};

TY_INLINE const T *element(ty_matrix x, int64_t row, int64_t column) {
  return (const T *)x.data + row * x.row_step + column * x.column_step;
}

TY_INLINE ty_matrix from(ty_matrix x, int64_t row, int64_t column) {
  x.data = element(x, row, column);
  return x;
}

// Writes at most `left` elements.
TY_INLINE void deliver(const T *c, V sum, int64_t left, ty_product_mode mode) {
  if (mode != TY_SETS)
    sum = F(read_real)((const char *)c, 0, left) + (mode == TY_ADDS ? sum : -sum);
  F(write_real)((char *)c, 0, left, sum);
}

// `height` and `vectors` are constants. The rows beyond `size.m` repeat the last one.
TY_INLINE void multiply_tile(ty_matrix a, ty_matrix panel, ty_matrix c, ty_product size,
                             ty_product_mode mode, int height, int vectors) {
  V sums[HEIGHT][VECTORS], row[VECTORS];
  const T *lines[HEIGHT], *b = panel.data;
  UNROLLED(i, height) {
    lines[i] = element(a, TY_MIN(i, size.m - 1), 0);
    UNROLLED(v, vectors) {
      sums[i][v] = K(0);
      __builtin_prefetch(element(c, i, 0) + v * LANES, 1);
    }
  }
#pragma GCC unroll 2
  for (int64_t left = size.k, at = 0; left; left--, at += a.column_step, b += panel.row_step) {
    UNROLLED(v, vectors) row[v] = F(load)(b + v * LANES);
    UNROLLED(i, height)
    UNROLLED(v, vectors) sums[i][v] = F(fma)(K(lines[i][at]), row[v], sums[i][v]);
  }
  UNROLLED(i, height) {
    UNROLLED(v, vectors) {
      if (i >= size.m || v * LANES >= size.n) continue;
      deliver(element(c, i, 0) + v * LANES, sums[i][v], size.n - v * LANES, mode);
    }
  }
}

TY_INLINE void multiply_panel(ty_matrix a, ty_matrix panel, ty_matrix c, ty_product size,
                              ty_product_mode mode, int vectors) {
  for (; size.m > 0; size.m -= HEIGHT, a = from(a, HEIGHT, 0), c = from(c, HEIGHT, 0))
    if (size.m > 4) multiply_tile(a, panel, c, size, mode, HEIGHT, vectors);
    else if (size.m > 2) multiply_tile(a, panel, c, size, mode, 4, vectors);
    else multiply_tile(a, panel, c, size, mode, 2, vectors);
}

// The columns from `size.n` up to `width` are zeros.
static ty_matrix pack(T *to, ty_matrix b, ty_product size, int64_t width) {
  for (int64_t row = 0; row < size.k; row++)
    for (int64_t i = 0; i < width; i += LANES) F(store)
  (to + row * width + i, b.column_step == 1 && i < size.n
                             ? F(read_real)((const char *)element(b, row, 0), i, size.n - i)
                             : K(0));
  for (int64_t top = 0; top < size.k && b.column_step != 1; top += 32)
    for (int64_t i = 0; i < size.n; i++)
#pragma GCC unroll 4
      for (int64_t row = top; row < TY_MIN(top + 32, size.k); row++)
        to[row * width + i] = *element(b, row, i);
  return (ty_matrix){to, width, 1};
}

static void multiply_by_panels(ty_matrix a, ty_matrix b, ty_matrix c, ty_product size,
                               ty_product_mode mode) {
  _Alignas(TY_ALIGNMENT) T packed[DEPTH * WIDTH];
  for (int64_t at = 0; at < size.k; at += DEPTH, mode = mode == TY_SETS ? TY_ADDS : mode)
    for (int64_t left = 0; left < size.n; left += WIDTH) {
      ty_product part = {1, size.m, TY_MIN(WIDTH, size.n - left), TY_MIN(DEPTH, size.k - at)};
      int64_t width = part.n > 2 * LANES ? WIDTH : TY_ROUND_UP(part.n, LANES);
      ty_matrix panel = from(b, at, left), rows = from(a, 0, at), out = from(c, 0, left);
      if (b.column_step != 1 || part.n < width || size.m > FEW_ROWS)
        panel = pack(packed, panel, part, width);
      if (width == WIDTH) multiply_panel(rows, panel, out, part, mode, VECTORS);
      else if (width > LANES) multiply_panel(rows, panel, out, part, mode, 2);
      else multiply_panel(rows, panel, out, part, mode, 1);
    }
}

// y = matrix x, for contiguous rows and a contiguous x.
static void dot_rows(T *y, ty_matrix matrix, const T *x, int64_t rows, int64_t depth) {
  for (int64_t top = 0; top < rows; top += STREAMS) {
    V sums[STREAMS] = {0};
    const char *lines[STREAMS];
    UNROLLED(i, STREAMS) lines[i] = (const char *)element(matrix, TY_MIN(top + i, rows - 1), 0);
    for (int64_t at = 0; at < depth; at += LANES) {
      V factor = F(read_real)((const char *)x, at, depth - at);
      UNROLLED(i, STREAMS)
      sums[i] = F(fma)(F(read_real)(lines[i], at, depth - at), factor, sums[i]);
    }
    UNROLLED(i, STREAMS) if (top + i < rows) y[top + i] = F(total)(sums[i]);
  }
}

// The same for contiguous columns, and any x.
static void add_columns(T *y, ty_matrix matrix, ty_matrix x, int64_t rows, int64_t depth) {
  memset(y, 0, rows * sizeof *y);
  for (int64_t at = 0; at < depth; at += STREAMS) {
    int count = (int)TY_MIN(STREAMS, depth - at);
    V factors[STREAMS];
    UNROLLED(i, STREAMS) factors[i] = K(i < count ? *element(x, at + i, 0) : 0);
    for (int64_t row = 0; row < rows; row += LANES) {
      V sum = K(0);
      UNROLLED(i, STREAMS)
      if (i < count)
        sum = F(fma)(F(read_real)((const char *)element(matrix, 0, at + i), row, rows - row),
                     factors[i], sum);
      deliver(y + row, sum, rows - row, TY_ADDS);
    }
  }
}

// False if the operands lie in neither of those ways.
static bool multiply_vector(T *y, ty_matrix matrix, ty_matrix x, int64_t rows, int64_t depth) {
  if (matrix.column_step == 1 && x.row_step == 1) dot_rows(y, matrix, x.data, rows, depth);
  else if (matrix.row_step == 1) add_columns(y, matrix, x, rows, depth);
  else return false;
  return true;
}

static void multiply(ty_matrix a, ty_matrix b, ty_matrix c, ty_product size, ty_product_mode mode) {
  T *y = (T *)c.data;
  if (mode == TY_SETS && size.n == 1 && c.row_step == 1 && multiply_vector(y, a, b, size.m, size.k))
    return;
  if (mode == TY_SETS && size.m == 1 &&
      multiply_vector(y, ty_matrix_transposed(b), ty_matrix_transposed(a), size.n, size.k))
    return;
  multiply_by_panels(a, b, c, size, mode);
}

// Up to STREAMS columns. The others repeat the last one, and write the same values again.
TY_INLINE void sweep_columns(const ty_sweep_f64 *w, int64_t left, int64_t count) {
  const int64_t top = w->is_symmetric ? left / 8 * 8 : w->top;
  T *columns[STREAMS];
  V s[STREAMS], t[STREAMS], x[STREAMS], dots[STREAMS] = {0};
  UNROLLED(i, STREAMS) {
    int64_t column = left + TY_MIN(i, count - 1);
    columns[i] = w->a + column * w->step;
    s[i] = K(-w->s[column]);
    t[i] = K(-w->t[column]);
  }
  for (int64_t row = top; row < w->bottom; row += LANES) {
    V p = F(load)(w->p + row), q = F(load)(w->q + row), u = F(load)(w->u + row);
    UNROLLED(i, STREAMS) x[i] = F(fma)(q, t[i], F(fma)(p, s[i], F(load)(columns[i] + row)));
    UNROLLED(i, STREAMS) F(store)(columns[i] + row, x[i]);
    UNROLLED(i, STREAMS) dots[i] = F(fma)(x[i], u, dots[i]);
  }
  UNROLLED(i, STREAMS) {
    if (i < count) w->dots[left + i] = F(total)(dots[i]);
    x[i] = K(i >= count ? 0 : w->is_symmetric ? w->u[left + i] : w->dots[left + i]);
  }
  for (int64_t row = w->is_symmetric ? top + 8 : top; row < w->bottom; row += LANES) {
    V sum = F(load)(w->sum + row);
    UNROLLED(i, STREAMS) sum = F(fma)(F(load)(columns[i] + row), x[i], sum);
    F(store)(w->sum + row, sum);
  }
}

static void sweep(const ty_sweep_f64 *given) {
  const ty_sweep_f64 w = *given; // no store can change a copy
  for (int64_t left = w.first, count; left < w.columns; left += count) {
    count = TY_MIN(STREAMS - left % STREAMS, w.columns - left);
    sweep_columns(&w, left, count);
  }
}

const ty_loops_f64 TY_SIMD_NAME(ty_gemm_f64) = {multiply, sweep};
