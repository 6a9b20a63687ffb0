#include "kernels/cpu/gemm.h"

#include "kernels/cpu/simd/simd.h"

enum {
  HEIGHT = 6,
  VECTORS = VECTOR_BYTES == 64 ? 4 : 2, // across a panel; AVX-512 has twice the registers
  WIDTH = VECTORS * LANES_f32,
  MOST_VECTORS = 8,
};

// Columns of b are contiguous, as in the weight of a linear layer.
static void pack_transposed(float *to, const float *from, int64_t step, int64_t k, int64_t n) {
  int64_t at = 0;
  for (; n == LANES_f32 && at + LANES_f32 <= k; at += LANES_f32) {
    vf32 square[LANES_f32];
#pragma GCC unroll 16
    for (int i = 0; i < LANES_f32; i++) square[i] = load_f32(from + i * step + at);
    transpose_f32(square);
#pragma GCC unroll 16
    for (int i = 0; i < LANES_f32; i++) store_f32(to + (at + i) * WIDTH, square[i]);
  }
  for (; at < k; at++)
    for (int i = 0; i < LANES_f32; i++) to[at * WIDTH + i] = i < n ? from[i * step + at] : 0;
}

static void pack(float *panels, ty_matrix b, int64_t k, int64_t n) {
  const float *from = b.data;
  int64_t padded = TY_ROUND_UP(n, WIDTH), whole = b.column_step == 1 ? n / WIDTH * WIDTH : 0;
  if (b.row_step == 1 && b.column_step != 1) {
    for (int64_t j = 0; j < padded; j += LANES_f32)
      pack_transposed(panels + j / WIDTH * WIDTH * k + j % WIDTH,
                      from + TY_MIN(j, n - 1) * b.column_step, b.column_step, k,
                      TY_MIN(n - j, LANES_f32));
    return;
  }
  // A few rows at a time, so that reads and writes are both runs of several cache lines.
  for (int64_t top = 0; top < k; top += 8)
    for (int64_t j = 0; j < whole; j += WIDTH)
      for (int64_t at = top; at < TY_MIN(top + 8, k); at++)
#pragma GCC unroll 4
        for (int v = 0; v < WIDTH; v += LANES_f32)
          store_f32(panels + j * k + at * WIDTH + v, load_f32(from + at * b.row_step + j + v));
  for (int64_t j = whole; j < padded; j += WIDTH)
    for (int64_t at = 0; at < k; at++)
      for (int i = 0; i < WIDTH; i++)
        panels[j * k + at * WIDTH + i] =
            j + i < n ? from[at * b.row_step + (j + i) * b.column_step] : 0;
}

// `rows` and `vectors` are constants, so that the sums live in registers.
TY_INLINE void multiply_registers(const ty_gemm_block *block, const float *a, const float *b,
                                  float *c, int64_t c_step, int rows, int vectors) {
  const int64_t down = block->a.row_step, along = block->a.column_step, panel = block->panel_step;
  vf32 sums[HEIGHT][MOST_VECTORS], column[MOST_VECTORS];
#define EACH(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < (count); index++)
  EACH(i, rows)
  EACH(v, vectors)
  sums[i][v] = block->accumulate ? load_f32(c + i * c_step + v * LANES_f32) : (vf32){0};
#pragma GCC unroll 4
  for (int64_t left = block->k; left > 0; left--, a += along, b += WIDTH) {
    EACH(v, vectors) column[v] = load_f32(b + v / VECTORS * panel + v % VECTORS * LANES_f32);
    EACH(i, rows) {
      vf32 x = splat_f32(a[i * down]);
      EACH(v, vectors) sums[i][v] = fma_f32(x, column[v], sums[i][v]);
    }
  }
  EACH(i, rows) EACH(v, vectors) store_f32(c + i * c_step + v * LANES_f32, sums[i][v]);
#undef EACH
}

typedef void micro_kernel(const ty_gemm_block *block, const float *a, const float *b, float *c,
                          int64_t c_step);

#define MICRO_KERNEL(name, rows, vectors)                                                          \
  __attribute__((noinline)) static void name(const ty_gemm_block *block, const float *a,           \
                                             const float *b, float *c, int64_t c_step) {           \
    multiply_registers(block, a, b, c, c_step, rows, vectors);                                     \
  }
#define MICRO_KERNELS(rows)                                                                        \
  MICRO_KERNEL(panel_##rows, rows, VECTORS) MICRO_KERNEL(vector_##rows, rows, 1)

// clang-format off
MICRO_KERNELS(1) MICRO_KERNELS(2) MICRO_KERNELS(3) MICRO_KERNELS(4) MICRO_KERNELS(5) MICRO_KERNELS(6)
// One or two rows need several panels at once to keep the multipliers busy.
MICRO_KERNEL(wide_1, 1, MOST_VECTORS) MICRO_KERNEL(wide_2, 2, 2 * VECTORS)

static micro_kernel *const by_panel[] = {NULL, panel_1, panel_2, panel_3, panel_4, panel_5, panel_6};
// clang-format on
static micro_kernel *const by_vector[] = {NULL,     vector_1, vector_2, vector_3,
                                          vector_4, vector_5, vector_6};

// The last columns, which do not fill a panel, go through a block of full width.
static void multiply_edge(const ty_gemm_block *block, const float *a, const float *b, float *c,
                          int64_t rows, int64_t columns) {
  float edge[HEIGHT][WIDTH];
  if (block->accumulate) memset(edge, 0, sizeof edge);
  for (int64_t i = 0; i < rows && block->accumulate; i++)
    memcpy(edge[i], c + i * block->c_step, columns * sizeof *c);
  (columns <= LANES_f32 ? by_vector : by_panel)[rows](block, a, b, edge[0], WIDTH);
  for (int64_t i = 0; i < rows; i++) memcpy(c + i * block->c_step, edge[i], columns * sizeof *c);
}

static void multiply(const ty_gemm_block *block) {
  for (int64_t top = 0, rows; top < block->m; top += rows) {
    int64_t left = block->m - top, j = 0;
    rows = left > HEIGHT && left < HEIGHT + 3 ? 4 : TY_MIN(left, HEIGHT);
    const float *a = (const float *)block->a.data + top * block->a.row_step;
    float *c = block->c + top * block->c_step;
    int64_t wide = (rows == 1 ? MOST_VECTORS : 2 * VECTORS) * LANES_f32;
#define PANEL (block->panels + j / WIDTH * block->panel_step)
    for (; rows <= 2 && j + wide <= block->n; j += wide)
      (rows == 1 ? wide_1 : wide_2)(block, a, PANEL, c + j, block->c_step);
    for (; j + WIDTH <= block->n; j += WIDTH) by_panel[rows](block, a, PANEL, c + j, block->c_step);
    if (j < block->n) multiply_edge(block, a, PANEL, c + j, rows, block->n - j);
#undef PANEL
  }
}

const ty_gemm TY_SIMD_NAME(ty_gemm) = {HEIGHT, WIDTH, pack, multiply};
