// The inner loops of the general f32 product: packing panels, and multiplying by them.
#include "kernels/cpu/gemm.h"

#include "kernels/cpu/simd/widen.h"

enum {
  HEIGHT = 6,
  WIDTH = TY_PANEL_WIDTH(VECTOR_BYTES),
  VECTORS = WIDTH / LANES_f32,
  MOST_VECTORS = 8,
  PANELS_WORTH_A_COPY = 3,
  COLD_ROWS = 8 * HEIGHT,          // whose work hides the fetching of a panel
  STRIP_STEP = TY_GEMM_DEPTH + 16, // its rows fall on different sets of the cache
};

// Columns of b are contiguous, as in the weight of a linear layer.
TY_INLINE void pack_transposed(float *to, const void *from, int64_t step, int64_t k, int64_t n,
                               ty_dtype dtype) {
  for (int64_t at = 0; at < k; at += LANES_f32) {
    vf32 square[LANES_f32];
    int depth = (int)TY_MIN(k - at, LANES_f32);
    if (n == LANES_f32 && depth == LANES_f32) {
      UNROLLED(i, LANES_f32) square[i] = load_as_f32(advanced(from, i * step + at, dtype), dtype);
      transpose_f32(square);
      UNROLLED(i, LANES_f32) store_f32(to + (at + i) * WIDTH, square[i]);
      continue;
    }
    UNROLLED(i, LANES_f32) {
      const void *column = advanced(from, i < n ? i * step + at : 0, dtype);
      square[i] = i >= n               ? (vf32){0}
                  : depth == LANES_f32 ? load_as_f32(column, dtype)
                                       : load_part_as_f32(column, depth, dtype);
    }
    transpose_f32(square);
    for (int i = 0; i < depth; i++) store_f32(to + (at + i) * WIDTH, square[i]);
  }
}

// A few rows at a time, so that reads and writes are both runs of several cache lines.
TY_INLINE void pack_rows(float *panels, ty_matrix b, int64_t k, int64_t n, ty_dtype dtype) {
  int64_t whole = n / WIDTH * WIDTH;
  for (int64_t top = 0; top < k; top += 8)
    for (int64_t j = 0; j < whole; j += WIDTH)
      for (int64_t at = top; at < TY_MIN(top + 8, k); at++) {
        __builtin_prefetch(advanced(b.data, (at + 8) * b.row_step + j, dtype));
        UNROLLED(v, VECTORS)
        store_f32(panels + j * k + at * WIDTH + v * LANES_f32,
                  load_as_f32(advanced(b.data, at * b.row_step + j + v * LANES_f32, dtype), dtype));
      }
  for (int64_t at = 0; at < k && whole < n; at++)
    for (int64_t j = whole; j < n; j += LANES_f32) {
      const void *from = advanced(b.data, at * b.row_step + j, dtype);
      store_f32(panels + whole * (k - 1) + at * WIDTH + j,
                n - j >= LANES_f32 ? load_as_f32(from, dtype)
                                   : load_part_as_f32(from, (int)(n - j), dtype));
    }
}

TY_INLINE void pack_as(float *panels, ty_matrix b, int64_t k, int64_t n, ty_dtype dtype) {
  if (b.column_step == 1) {
    pack_rows(panels, b, k, n, dtype);
  } else if (b.row_step == 1) {
    for (int64_t j = 0; j < n; j += LANES_f32)
      pack_transposed(panels + j / WIDTH * WIDTH * k + j % WIDTH,
                      advanced(b.data, j * b.column_step, dtype), b.column_step, k,
                      TY_MIN(n - j, LANES_f32), dtype);
  } else {
    for (int64_t j = 0; j < n; j += WIDTH)
      for (int64_t at = 0; at < k; at++)
        for (int64_t i = j; i < j + WIDTH; i++)
          *panels++ =
              i < n ? element_as_f32(advanced(b.data, at * b.row_step + i * b.column_step, dtype),
                                     dtype)
                    : 0;
  }
}

static void pack(float *panels, ty_matrix b, int64_t k, int64_t n) {
  pack_as(panels, b, k, n, TY_F32);
}

static void pack_halves(float *panels, ty_matrix b, ty_dtype dtype, int64_t k, int64_t n) {
  if (dtype == TY_BF16) pack_as(panels, b, k, n, TY_BF16);
  else pack_as(panels, b, k, n, TY_F16);
}

// A lookahead under way: it goes `step` bytes further for each row of a panel.
typedef struct fetcher {
  uintptr_t at, end; // of the run
  int64_t step, length, pitch;
} fetcher;

TY_INLINE void fetch(fetcher *f) {
  __builtin_prefetch((const void *)f->at, 0, 2);
  f->at += f->step;
  if (f->at < f->end) return;
  f->end += f->pitch;
  f->at = f->end - f->length;
}

// `rows` and `vectors` are constants, so that the sums live in registers. With `part`, the last
// vector has only that many lanes.
TY_INLINE void multiply_registers(const ty_gemm_block *block, const float *a, const float *b,
                                  float *c, int rows, int vectors, int part, fetcher *next) {
  const int64_t down = block->a.row_step, along = block->a.column_step, panel = block->panel_step,
                c_step = block->c_step;
  vf32 sums[HEIGHT][MOST_VECTORS], column[MOST_VECTORS];
  UNROLLED(i, rows) {
    UNROLLED(v, vectors) sums[i][v] = (vf32){0};
    __builtin_prefetch(c + i * c_step, 1);
    __builtin_prefetch(c + i * c_step + vectors * LANES_f32 - 1, 1);
  }
#pragma GCC unroll 4
  for (int64_t left = block->k; left > 0; left--, a += along, b += WIDTH) {
    if (next) fetch(next);
    UNROLLED(v, vectors) column[v] = load_f32(b + v / VECTORS * panel + v % VECTORS * LANES_f32);
    UNROLLED(i, rows) {
      vf32 x = splat_f32(a[i * down]);
      UNROLLED(v, vectors) sums[i][v] = fma_f32(x, column[v], sums[i][v]);
    }
  }
  if (block->accumulate) UNROLLED(i, rows) UNROLLED(v, vectors) {
      const float *from = c + i * c_step + v * LANES_f32;
      sums[i][v] += part && v == vectors - 1 ? load_part_f32(from, part) : load_f32(from);
    }
  UNROLLED(i, rows) UNROLLED(v, vectors) {
    float *to = c + i * c_step + v * LANES_f32;
    if (part && v == vectors - 1) store_part_f32(to, sums[i][v], part);
    else store_f32(to, sums[i][v]);
  }
}

typedef void micro_kernel(const ty_gemm_block *block, const float *a, const float *b, float *c);
typedef void edge_kernel(const ty_gemm_block *block, const float *a, const float *b, float *c,
                         int columns);

#define MICRO_KERNEL(name, rows, vectors)                                                          \
  __attribute__((noinline)) static void name(const ty_gemm_block *block, const float *a,           \
                                             const float *b, float *c) {                           \
    multiply_registers(block, a, b, c, rows, vectors, 0, NULL);                                    \
  }

// The last columns, which do not fill a panel, take only the vectors that they reach.
TY_INLINE void multiply_edge(const ty_gemm_block *block, const float *a, const float *b, float *c,
                             int rows, int columns) {
  int vectors = TY_CEIL_DIV(columns, LANES_f32), part = columns % LANES_f32;
  if (vectors == 1) multiply_registers(block, a, b, c, rows, 1, part, NULL);
  else if (VECTORS == 2 || vectors == 2) multiply_registers(block, a, b, c, rows, 2, part, NULL);
  else if (vectors == 3) multiply_registers(block, a, b, c, rows, 3, part, NULL);
  else multiply_registers(block, a, b, c, rows, 4, part, NULL);
}

#define MICRO_KERNELS(rows)                                                                        \
  MICRO_KERNEL(panel_##rows, rows, VECTORS)                                                        \
  static void edge_##rows(const ty_gemm_block *block, const float *a, const float *b, float *c,    \
                          int columns) {                                                           \
    multiply_edge(block, a, b, c, rows, columns);                                                  \
  }

// clang-format off
MICRO_KERNELS(1) MICRO_KERNELS(2) MICRO_KERNELS(3) MICRO_KERNELS(4) MICRO_KERNELS(5) MICRO_KERNELS(6)
// One or two rows need several panels at once to keep the multipliers busy.
MICRO_KERNEL(wide_1, 1, MOST_VECTORS) MICRO_KERNEL(wide_2, 2, 2 * VECTORS)

static micro_kernel *const by_panel[] = {NULL, panel_1, panel_2, panel_3, panel_4, panel_5, panel_6};
// clang-format on
static edge_kernel *const by_edge[] = {NULL, edge_1, edge_2, edge_3, edge_4, edge_5, edge_6};

static void multiply_strip(const ty_gemm_block *block, const float *a, float *c, int64_t rows) {
  int64_t wide = (rows == 1 ? MOST_VECTORS : 2 * VECTORS) * LANES_f32, j = 0;
#define PANEL (block->panels + j / WIDTH * block->panel_step)
  for (; rows <= 2 && j + wide <= block->n; j += wide)
    (rows == 1 ? wide_1 : wide_2)(block, a, PANEL, c + j);
  for (; j + WIDTH <= block->n; j += WIDTH) by_panel[rows](block, a, PANEL, c + j);
  if (j < block->n) by_edge[rows](block, a, PANEL, c + j, (int)(block->n - j));
#undef PANEL
}

// A strip of the left operand is read once for each panel. If its elements are far apart, or a
// multiple of a page, they push each other out of the cache; so it is copied first.
static bool is_awkward(const ty_gemm_block *block) {
  ty_matrix a = block->a;
  return block->k <= TY_GEMM_DEPTH && block->k >= 32 && block->n >= PANELS_WORTH_A_COPY * WIDTH &&
         (a.column_step == 1 ? a.row_step % 512 == 0 : a.row_step == 1 && a.column_step >= 64);
}

// The copy of a transposed strip takes two, as they share cache lines.
static int64_t copy_strip(float *strip, const ty_gemm_block *block, int64_t top, ty_matrix *copy) {
  ty_matrix a = block->a;
  const float *from = (const float *)a.data + top * a.row_step;
  int64_t left = block->m - top, most = a.column_step == 1 ? HEIGHT : 2 * HEIGHT;
  int64_t rows = left > most && left < most + 3 ? most - 2 : TY_MIN(left, most);
  *copy =
      a.column_step == 1 ? (ty_matrix){strip, STRIP_STEP, 1} : (ty_matrix){strip, 1, 2 * HEIGHT};
  for (int64_t i = 0; i < rows && a.column_step == 1; i++)
    memcpy(strip + i * STRIP_STEP, from + i * a.row_step, block->k * sizeof *strip);
  for (int64_t at = 0; at < block->k && a.column_step != 1; at++, from += a.column_step)
    if (left >= 2 * HEIGHT) memcpy(strip + at * 2 * HEIGHT, from, sizeof *strip * 2 * HEIGHT);
    else
      for (int64_t i = 0; i < rows; i++) strip[at * 2 * HEIGHT + i] = from[i];
  return rows;
}

// No strip is left with one or two rows.
static int64_t strip_height(int64_t left) {
  return left > HEIGHT && left < HEIGHT + 3 ? 4 : TY_MIN(left, HEIGHT);
}

static void multiply_as_it_lies(const ty_gemm_block *block) {
  for (int64_t top = 0, rows; top < block->m; top += rows) {
    rows = strip_height(block->m - top);
    multiply_strip(block, (const float *)block->a.data + top * block->a.row_step,
                   block->c + top * block->c_step, rows);
  }
}

__attribute__((noinline)) static void multiply_by_copies(const ty_gemm_block *block) {
  _Alignas(TY_ALIGNMENT) float strip[2 * HEIGHT * STRIP_STEP];
  ty_gemm_block part = *block;
  for (int64_t top = 0; top < block->m; top += part.m) {
    part.m = copy_strip(strip, block, top, &part.a);
    part.c = block->c + top * block->c_step;
    multiply_as_it_lies(&part);
  }
}

// Spreads a lookahead over this many rows of panels.
static fetcher fetcher_of(ty_lookahead ahead, int64_t steps) {
  // A run that starts inside a cache line reaches into one more.
  int64_t length = ahead.length + ((ahead.at | ahead.pitch) % TY_ALIGNMENT ? TY_ALIGNMENT : 0);
  int64_t step = TY_MIN(TY_CEIL_DIV(ahead.runs * length, steps), 2 * TY_ALIGNMENT);
  return (fetcher){ahead.at, ahead.at + length, step, length, ahead.pitch};
}

// Each panel is multiplied by all strips, which meanwhile fetch what comes next. Otherwise that
// would stall its first reader, and leave memory idle during the rest.
__attribute__((noinline)) static void multiply_and_fetch(const ty_gemm_block *block) {
  const float *b = block->panels;
  const int64_t panels = block->n / WIDTH, steps = block->k * TY_CEIL_DIV(block->m, HEIGHT);
  fetcher next = fetcher_of(block->next, block->is_cold ? steps : steps * panels);
  const fetcher last = next;
  for (int64_t left = 0; left < panels * WIDTH; left += WIDTH, b += block->panel_step) {
    ty_lookahead panel = {(uintptr_t)(b + block->panel_step), 1, block->k * WIDTH * sizeof *b};
    if (block->is_cold) next = left + WIDTH < block->n ? fetcher_of(panel, steps) : last;
    for (int64_t top = 0, rows; top < block->m; top += rows) {
      const float *a = (const float *)block->a.data + top * block->a.row_step;
      float *c = block->c + top * block->c_step + left;
      rows = strip_height(block->m - top);
      if (rows == HEIGHT) multiply_registers(block, a, b, c, HEIGHT, VECTORS, 0, &next);
      else if (rows == 4) multiply_registers(block, a, b, c, 4, VECTORS, 0, &next);
      else by_panel[rows](block, a, b, c);
    }
  }
  ty_gemm_block rest = *block;
  rest.panels = b;
  rest.c += panels * WIDTH;
  rest.n -= panels * WIDTH;
  if (rest.n) multiply_as_it_lies(&rest);
}

static void multiply(const ty_gemm_block *block) {
  ty_gemm_block rest;
  bool fetches = block->is_cold || (block->next.runs && block->a.column_step == 1);
  if (fetches && block->m >= HEIGHT && block->n >= WIDTH) {
    rest = *block;
    rest.m = block->m < 2 * (int64_t)COLD_ROWS ? block->m : COLD_ROWS;
    multiply_and_fetch(&rest);
    if (rest.m == block->m) return;
    rest.a.data = (const float *)rest.a.data + rest.m * rest.a.row_step;
    rest.c += rest.m * rest.c_step;
    rest.m = block->m - rest.m;
    block = &rest;
  }
  if (is_awkward(block)) multiply_by_copies(block);
  else multiply_as_it_lies(block);
}

const ty_gemm TY_SIMD_NAME(ty_gemm) = {HEIGHT, WIDTH, pack, pack_halves, multiply};
