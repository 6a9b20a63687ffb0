// The f64 matrix product. The thread pool divides the result into tiles, which depend on the shape
// alone, so the bits do not depend on the number of threads.
#include "kernels/cpu/matmul_f64.h"

#include "kernels/cpu/matmul.h"
#include "src/runtime/epilogue.h"
#include "src/runtime/span.h"

enum {
  TILE_ROWS = 120,
  TILE_COLUMNS = 256,
  ROW_UNIT = 6,
  COLUMN_UNIT = 32,
  ENOUGH_TILES = 16,
  LEAST_WORK = 1 << 18
};

typedef struct job {
  const ty_call *call;
  ty_tensor a;
  ty_product size;
  int64_t rows, columns; // of a tile
} job;

static void run_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *result = j->call->out[0];
  ty_multiply_f64 multiply = ty_f64_loops(j->call->runtime->isa)->multiply;
  ty_product s = j->size;
  int64_t across = TY_CEIL_DIV(s.n, j->columns), down = TY_CEIL_DIV(s.m, j->rows);
  int64_t index = begin / across / down, top = begin / across % down * j->rows;
  int64_t left = begin % across * j->columns;
  for (int64_t i = begin; i < end; i++) {
    ty_product tile = {1, TY_MIN(j->rows, s.m - top), TY_MIN(j->columns, s.n - left), s.k};
    ty_matrix a = ty_matrix_at(&j->a, &result->type, index);
    ty_matrix b = ty_matrix_at(j->call->in[1], &result->type, index);
    a.data = (const double *)a.data + top * a.row_step;
    b.data = (const double *)b.data + left * b.column_step;
    multiply(a, b, (ty_matrix){(double *)result->data + (index * s.m + top) * s.n + left, s.n, 1},
             tile, TY_SETS);
    ty_finish_area(j->call, (ty_area){index * s.m + top, left, tile.m, tile.n});
    left += j->columns;
    if (left < s.n) continue;
    left = 0;
    top += j->rows;
    if (top < s.m) continue;
    top = 0;
    index++;
  }
}

static int64_t count_tiles(const job *j) {
  return j->size.batch * TY_CEIL_DIV(j->size.m, j->rows) * TY_CEIL_DIV(j->size.n, j->columns);
}

// Tiles are halved while they are few and the work repays it. Narrowing one costs no more packing.
static void cut_into_tiles(job *j) {
  j->rows = ty_even_part_up_to(j->size.m, TILE_ROWS, ROW_UNIT);
  j->columns =
      ty_even_part_up_to(j->size.n, j->size.m == 1 ? 2 * TILE_COLUMNS : TILE_COLUMNS, COLUMN_UNIT);
  while (count_tiles(j) < ENOUGH_TILES &&
         TY_MIN(j->rows, j->size.m) * TY_MIN(j->columns, j->size.n) >= 2 * LEAST_WORK / j->size.k) {
    if (j->columns > COLUMN_UNIT && j->size.m > 1)
      j->columns = ty_even_part(j->columns, 2, COLUMN_UNIT);
    else if (j->rows > 4 * ROW_UNIT) j->rows = ty_even_part(j->rows, 2, ROW_UNIT);
    else break;
  }
}

// The left operand is read where it lies. If many columns read it, its rows are made contiguous.
static ty_status run(ty_call *call) {
  job j = {call, .size = ty_product_of(call)};
  ty_product s = j.size;
  if (!s.k || !ty_numel(&call->out[0]->type)) {
    memset(call->out[0]->data, 0, ty_bytes(&call->out[0]->type));
    ty_finish_area(call, (ty_area){0, 0, s.batch * s.m, s.n});
    return TY_OK;
  }
  TY_TRY(ty_check_expanded(call, 2));
  const ty_tensor *a = call->in[0];
  if (a->strides[a->type.rank - 1] > 1 && s.n >= TILE_COLUMNS)
    TY_TRY(ty_make_contiguous(call->runtime, a, &j.a));
  else j.a = ty_tensor_share(a);
  cut_into_tiles(&j);
  ty_parallel(call->runtime->threads, count_tiles(&j),
              ty_grain(TY_MIN(s.m, j.rows) * TY_MIN(s.n, j.columns) * s.k / 4 + 128), run_tiles,
              &j);
  ty_tensor_release(&j.a);
  return TY_OK;
}

const ty_kernel ty_cpu_f64_matmul_kernels[] = {
    {TY_OP_matmul, TY_DTYPE_BIT(TY_F64), TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, .run = run},
    {0},
};
