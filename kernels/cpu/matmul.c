// Matrix products: how the f32 one is cut into blocks for the caches and the threads, and a plain
// one for integers.
#include "kernels/cpu/gemm.h"

#include "kernels/epilogue.h"
#include "src/base/map.h"

enum {
  DEPTH = 256, // of a block along k: a strip of the left operand stays in the first level
  BLOCK_FLOATS = 48 << 10, // of packed panels, which stay in the second
  STACK_FLOATS = 4096,
  FINISHED_FLOATS = 4096, // of a strip that an epilogue finds in the first level
  SERIAL_WORK = 1 << 17,  // multiply-adds that are not worth waking a thread for
  LARGEST_KEPT = 1 << 28, // floats
};

typedef struct plan {
  const ty_gemm *gemm;
  ty_product size;
  int64_t rows, columns, depth; // of a block
  int64_t row_blocks, column_blocks;
  int threads;
  bool keeps_packed;
} plan;

typedef struct job {
  const ty_call *call;
  float *packed;  // all of the right operand, or NULL
  float *scratch; // a block for each worker
} job;

static int64_t even_part(int64_t size, int64_t parts, int64_t unit) {
  return TY_ROUND_UP(TY_CEIL_DIV(size, parts), unit);
}

// Threads take columns first, so that each packs only the panels that it uses.
static void cut_into_blocks(plan *p) {
  ty_product s = p->size;
  int64_t width = p->gemm->width, wanted = TY_CEIL_DIV(p->threads, s.batch);
  bool thin = p->keeps_packed && s.m <= p->gemm->height; // nothing is read twice
  p->depth = thin ? s.k : even_part(s.k, TY_CEIL_DIV(s.k, DEPTH), 8);
  int64_t widest = thin ? s.n : TY_MAX(TY_MIN(BLOCK_FLOATS / p->depth, 512) / width, 1) * width;
  int64_t across = TY_CEIL_DIV(s.n, widest);
  if (s.n >= wanted * width && (s.n * 4 >= s.m || across > 1)) across = TY_ROUND_UP(across, wanted);
  p->columns = even_part(s.n, across, width);
  p->column_blocks = TY_CEIL_DIV(s.n, p->columns);
  bool balanced = p->column_blocks % wanted == 0 || p->column_blocks >= 8 * wanted;
  p->rows = even_part(s.m, balanced ? 1 : wanted, p->gemm->height);
  p->row_blocks = TY_CEIL_DIV(s.m, p->rows);
}

static ty_status prepare_f32(ty_call *call) {
  plan *p = call->state = TY_NEW(call->arena, plan, 1);
  if (!p) return ty_out_of_memory();
  ty_product s = p->size = ty_product_of(call);
  if (!s.batch || !s.m || !s.n || !s.k) return TY_OK;
  p->gemm = TY_SIMD_PICK(ty_gemm, call->runtime->isa);
  // Few rows cost as much as several: the time goes to reading the right operand.
  double work = (double)s.batch * (double)TY_MAX(s.m, 4) * (double)s.n * (double)s.k;
  p->threads = work < SERIAL_WORK ? 1 : call->runtime->threads;
  p->keeps_packed = call->lasting & 2 && call->in[1]->type.rank == 2 &&
                    s.k <= LARGEST_KEPT / TY_ROUND_UP(s.n, p->gemm->width);
  cut_into_blocks(p);
  return TY_OK;
}

static ty_matrix corner(ty_matrix x, int64_t row, int64_t column) {
  x.data = (const float *)x.data + row * x.row_step + column * x.column_step;
  return x;
}

static void multiply_and_finish(const job *j, ty_gemm_block block, ty_area area) {
  const ty_gemm *gemm = ((const plan *)j->call->state)->gemm;
  int64_t strip = TY_ROUND_UP(TY_CEIL_DIV(FINISHED_FLOATS, block.n), gemm->height);
  for (int64_t left = block.m; left; left -= block.m, area.top += block.m) {
    area.rows = block.m = left < strip + gemm->height ? left : strip;
    gemm->multiply(&block);
    ty_finish_area(j->call, area);
    block.a = corner(block.a, block.m, 0);
    block.c += block.m * block.c_step;
  }
}

static void run_block(const job *j, int64_t index, int64_t top, int64_t left, float *scratch) {
  const plan *p = j->call->state;
  const ty_tensor *out = j->call->out[0];
  ty_product s = p->size;
  ty_matrix a = ty_matrix_at(j->call->in[0], &out->type, index);
  ty_matrix b = ty_matrix_at(j->call->in[1], &out->type, index);
  ty_gemm_block block = {.c = (float *)out->data + (index * s.m + top) * s.n + left,
                         .c_step = s.n,
                         .m = TY_MIN(p->rows, s.m - top),
                         .n = TY_MIN(p->columns, s.n - left)};
  for (int64_t at = 0, depth; at < s.k; at += depth) {
    depth = TY_MIN(p->depth, s.k - at);
    block.a = corner(a, top, at);
    block.k = depth;
    block.accumulate = at > 0;
    block.panels = j->packed ? j->packed + left * s.k + at * p->gemm->width : scratch;
    block.panel_step = (j->packed ? s.k : depth) * p->gemm->width;
    if (!j->packed) p->gemm->pack(scratch, corner(b, at, left), depth, block.n);
    if (at + depth < s.k || !j->call->epilogue) p->gemm->multiply(&block);
    else multiply_and_finish(j, block, (ty_area){index * s.m + top, left, block.m, block.n});
  }
}

static void run_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->call->state;
  _Alignas(TY_ALIGNMENT) float small[STACK_FLOATS];
  float *scratch = j->scratch ? j->scratch + worker * p->depth * p->columns : small;
  for (int64_t i = begin; i < end; i++) {
    int64_t strip = i / p->column_blocks;
    run_block(j, strip / p->row_blocks, strip % p->row_blocks * p->rows,
              i % p->column_blocks * p->columns, scratch);
  }
}

static void pack_columns(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->call->state;
  ty_matrix b = ty_matrix_at(j->call->in[1], &j->call->out[0]->type, 0);
  p->gemm->pack(j->packed + begin * p->size.k, corner(b, 0, begin), p->size.k, end - begin);
}

// The packed form of a weight hangs on its buffer. Without memory for it, blocks are packed as
// needed.
static void find_packed(job *j) {
  const plan *p = j->call->state;
  const ty_tensor *b = j->call->in[1];
  int64_t identity[] = {(intptr_t)b->data, b->strides[0], b->strides[1],
                        p->size.k,         p->size.n,     p->gemm->width};
  uint64_t key = ty_hash_bytes(0, identity, sizeof identity);
  ty_buffer *form = ty_buffer_derived(b->buffer, key);
  if (form) j->packed = form->data;
  if (form || !ty_buffer_has_room_for_derived(b->buffer)) return;
  size_t bytes = TY_ROUND_UP(p->size.n, p->gemm->width) * p->size.k * sizeof(float);
  ty_error_free(ty_buffer_new(j->call->runtime->heap, bytes, &form));
  if (!form) return;
  j->packed = form->data;
  ty_parallel(p->threads, p->size.n, p->columns, pack_columns, j);
  ty_buffer_attach(b->buffer, key, form);
}

static ty_status run_f32(ty_call *call) {
  const plan *p = call->state;
  if (!p->gemm) {
    memset(call->out[0]->data, 0, ty_bytes(&call->out[0]->type));
    ty_finish_area(call, (ty_area){0, 0, p->size.batch * p->size.m, p->size.n});
    return TY_OK;
  }
  job j = {.call = call};
  ty_buffer *scratch = NULL;
  if (p->keeps_packed && call->in[1]->buffer) find_packed(&j);
  if (!j.packed && p->depth * p->columns > STACK_FLOATS) {
    TY_TRY(ty_buffer_new(call->runtime->heap, p->threads * p->depth * p->columns * sizeof(float),
                         &scratch));
    j.scratch = scratch->data;
  }
  int64_t blocks = p->size.batch * p->row_blocks * p->column_blocks;
  int64_t grain = p->size.batch > 1 ? ty_grain(p->rows * p->columns * p->size.k / 8) : 1;
  ty_parallel(p->threads, blocks, grain, run_blocks, &j);
  ty_buffer_release(scratch);
  return TY_OK;
}

static void run_integer_rows(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  ty_product s = ty_product_of(call);
  for (int64_t row = begin; row < end; row++) {
    ty_matrix a = ty_matrix_at(call->in[0], &call->out[0]->type, row / s.m);
    ty_matrix b = ty_matrix_at(call->in[1], &call->out[0]->type, row / s.m);
    uint64_t *c = memset((uint64_t *)call->out[0]->data + row * s.n, 0, s.n * sizeof *c);
    for (int64_t at = 0; at < s.k; at++) {
      uint64_t x = ((const uint64_t *)a.data)[row % s.m * a.row_step + at * a.column_step];
      for (int64_t i = 0; i < s.n; i++)
        c[i] += x * ((const uint64_t *)b.data)[at * b.row_step + i * b.column_step];
    }
  }
}

static ty_status run_i64(ty_call *call) {
  ty_product s = ty_product_of(call);
  if (s.n)
    ty_parallel(call->runtime->threads, s.batch * s.m, ty_grain(s.n * s.k), run_integer_rows, call);
  return TY_OK;
}

const ty_kernel ty_cpu_matmul_kernels[] = {
    {"matmul", "cpu", TY_DTYPE_BIT(TY_F32), TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, prepare_f32,
     run_f32},
    {"matmul", "cpu", TY_DTYPE_BIT(TY_I64), TY_KERNEL_STRIDED, NULL, run_i64},
    {0},
};
