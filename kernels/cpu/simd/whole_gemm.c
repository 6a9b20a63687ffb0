// Products of 64-bit integers, which wrap round.
#include "kernels/cpu/whole_gemm.h"
#include "kernels/cpu/simd/simd.h"

typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

enum { VECTORS = 2, WIDTH = VECTORS * LANES_f64, HEIGHT = 4, DEPTH = 256 };

TY_INLINE void add_block(uint64_t *c, int64_t c_step, ty_matrix a, const words *panel, int64_t k,
                         int64_t columns, int rows) {
  words sums[HEIGHT][VECTORS] = {{{0}}};
  for (int64_t at = 0; at < k; at++) UNROLLED(row, rows) {
      uint64_t x = ((const uint64_t *)a.data)[row * a.row_step + at * a.column_step];
      UNROLLED(v, VECTORS) sums[row][v] += x * panel[at * VECTORS + v];
    }
  UNROLLED(row, rows) {
    uint64_t line[WIDTH];
    memcpy(line, sums[row], sizeof line);
    for (int64_t i = 0; i < columns; i++) c[row * c_step + i] += line[i];
  }
}

static ty_matrix from(ty_matrix x, int64_t row, int64_t column) {
  x.data = (const uint64_t *)x.data + row * x.row_step + column * x.column_step;
  return x;
}

static void multiply_by_dots(uint64_t *c, int64_t c_step, ty_matrix a, ty_matrix b, ty_product s) {
  for (int64_t row = 0; row < s.m; row++)
    for (int64_t column = 0; column < s.n; column++) {
      const uint64_t *x = from(a, row, 0).data, *y = from(b, 0, column).data;
      uint64_t sum = 0;
      for (int64_t at = 0; at < s.k; at++) sum += x[at * a.column_step] * y[at * b.row_step];
      c[row * c_step + column] = sum;
    }
}

static void multiply(uint64_t *c, int64_t c_step, ty_matrix a, ty_matrix b, ty_product s) {
  if (s.n < HEIGHT || (s.m < HEIGHT && b.row_step == 1)) {
    multiply_by_dots(c, c_step, a, b, s);
    return;
  }
  words panel[DEPTH * VECTORS];
  for (int64_t row = 0; row < s.m; row++) memset(c + row * c_step, 0, s.n * sizeof *c);
  for (int64_t first = 0; first < s.k; first += DEPTH)
    for (int64_t left = 0; left < s.n; left += WIDTH) {
      int64_t k = TY_MIN(DEPTH, s.k - first), columns = TY_MIN(WIDTH, s.n - left), row = 0;
      if (columns < WIDTH) memset(panel, 0, k * sizeof(words[VECTORS]));
      for (int64_t at = 0; at < k; at++) {
        const uint64_t *line = from(b, first + at, left).data;
        if (columns == WIDTH && b.column_step == 1)
          memcpy(&panel[at * VECTORS], line, sizeof(words[VECTORS]));
        else
          for (int64_t i = 0; i < columns; i++)
            panel[at * VECTORS + i / LANES_f64][i % LANES_f64] = line[i * b.column_step];
      }
      for (; row + HEIGHT <= s.m; row += HEIGHT)
        add_block(c + row * c_step + left, c_step, from(a, row, first), panel, k, columns, HEIGHT);
      for (; row < s.m; row++)
        add_block(c + row * c_step + left, c_step, from(a, row, first), panel, k, columns, 1);
    }
}

const ty_whole_gemm TY_SIMD_NAME(ty_whole_gemm) = {multiply};
