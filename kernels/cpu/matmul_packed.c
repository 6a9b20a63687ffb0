// The general f32 product: how it is cut into blocks for the caches and the threads.
#include "kernels/cpu/matmul.h"
#include "src/base/map.h"
#include "src/runtime/loops.h"
#include "src/runtime/paging.h"
#include "src/runtime/span.h"

enum {
  BLOCK_FLOATS = 48 << 10, // of packed panels, which stay in the second-level cache
  STACK_FLOATS = 8192,
  FINISHED_FLOATS = 4096, // of a strip that an epilogue finds in the first level
  WARM_FLOATS = 8192,     // of a right operand that is too small to be worth fetching ahead
  LARGEST_KEPT = 1 << 28, // floats
  ROWS_THAT_HIDE_FETCHING = 48,
  ROWS_THAT_HIDE_PACKING = 256,
  LARGEST_SPLIT_RESULT = 128 * 128,
  LARGEST_SPLIT_BLOCK = 64 << 10, // floats of its panels
  PARTIAL_FLOATS = 1 << 18,       // of all partial products together
};

typedef struct plan {
  const ty_gemm *gemm;
  ty_product size;
  int64_t rows, columns, depth; // of the largest block
  int64_t row_blocks, column_blocks, grain;
  int64_t splits; // with split-K, the number of blocks along the depth; else 0
  int add;        // the loop that adds them
  int threads;
  bool keeps_packed, has_run;
  // With few rows, every other run takes the blocks backwards, so that it begins with those that
  // are still in the cache.
  bool goes_back;
} plan;

typedef struct job {
  const ty_call *call;
  const plan *plan;
  float *packed;   // all of the right operand, or NULL
  float *scratch;  // a block for each worker
  float *partials; // with split-K, the product of each block of the depth
} job;

// The most groups of threads among which the panels divide evenly, or nearly so.
static int64_t count_column_groups(int64_t panels, int64_t threads) {
  int64_t groups = threads;
  while (threads % groups || (panels % groups && panels < 8 * groups)) groups--;
  return groups;
}

// Threads divide the columns, so that each reads only the panels that it uses. With many rows they
// divide the rows instead, as the kernels before and after do, so that each finds its rows in its
// cache.
static void cut_into_blocks(plan *p) {
  ty_product s = p->size;
  int64_t width = p->gemm->width, wanted = TY_CEIL_DIV(p->threads, s.batch);
  int64_t panels = TY_CEIL_DIV(s.n, width);
  int64_t least_rows = p->keeps_packed ? ROWS_THAT_HIDE_FETCHING : ROWS_THAT_HIDE_PACKING;
  bool by_rows = s.m >= wanted * least_rows || s.n * 4 < s.m;
  int64_t groups = by_rows                          ? 1
                   : s.m < wanted * p->gemm->height ? wanted
                                                    : count_column_groups(panels, wanted);
  p->depth = ty_even_part_up_to(s.k, s.k <= TY_GEMM_DEPTH ? TY_GEMM_DEPTH : 256, 8);
  int64_t widest = TY_MAX(TY_MIN(BLOCK_FLOATS / p->depth, 512) / width, 1);
  p->column_blocks = TY_MIN(TY_ROUND_UP(TY_CEIL_DIV(panels, widest), groups), panels);
  p->columns = TY_CEIL_DIV(panels, p->column_blocks) * width;
  wanted /= groups;
  p->rows = ty_even_part(s.m, wanted, s.m % (2 * wanted) ? p->gemm->height : 2);
  p->row_blocks = TY_CEIL_DIV(s.m, p->rows);
  p->grain = s.batch > 1 ? ty_grain(p->rows * p->columns * s.k / 8) : 1;
}

// Blocks differ by a panel at most.
static ty_span columns_of(const plan *p, int64_t block) {
  int64_t width = p->gemm->width, panels = TY_CEIL_DIV(p->size.n, width);
  if (p->column_blocks == 1) return (ty_span){block * p->size.n, p->size.n};
  return (ty_span){block * panels / p->column_blocks * width,
                   TY_MIN((block + 1) * panels / p->column_blocks * width, p->size.n)};
}

// Split-K: when the result is small beside the operands, threads divide the depth, and so read
// different parts of both. The partial products are added in the order in which one thread would
// add them, so the bits are the same.
static void plan_split_k(plan *p) {
  ty_product s = p->size;
  int64_t splits = TY_CEIL_DIV(s.k, p->depth), columns = TY_ROUND_UP(s.n, p->gemm->width);
  if (s.batch > 1 || p->threads == 1 || p->keeps_packed || splits < 2 * (int64_t)p->threads ||
      s.m * s.n > LARGEST_SPLIT_RESULT || splits * s.m * s.n > PARTIAL_FLOATS ||
      p->depth * columns > LARGEST_SPLIT_BLOCK)
    return;
  p->splits = splits;
  p->add = ty_loop_find(TY_OP_add, TY_F32, TY_F32);
  p->rows = s.m;
  p->columns = columns;
}

ty_status ty_plan_packed_product(const ty_call *call, void **result) {
  plan *p = *result = TY_NEW(call->arena, plan, 1);
  if (!p) return ty_out_of_memory();
  ty_product s = p->size = ty_product_of(call);
  const ty_type *b = &call->in[1]->type;
  p->gemm = TY_SIMD_PICK(ty_gemm, call->runtime->isa);
  // Few rows cost as much as several: the time goes to reading the right operand.
  double work = (double)s.batch * (double)TY_MAX(s.m, 4) * (double)s.n * (double)s.k;
  p->threads = (int)TY_MIN(work / TY_SERIAL_WORK + 1, call->runtime->threads);
  p->keeps_packed = call->lasting & 2 && b->rank == 2 && b->dtype == TY_F32 &&
                    s.k <= LARGEST_KEPT / TY_ROUND_UP(s.n, p->gemm->width);
  p->has_run = call->is_repeated;
  cut_into_blocks(p);
  plan_split_k(p);
  return TY_OK;
}

static ty_matrix corner(ty_matrix x, int64_t item, int64_t row, int64_t column) {
  x.data = (const char *)x.data + (row * x.row_step + column * x.column_step) * item;
  return x;
}

static void pack(const job *j, float *panels, ty_matrix b, ty_area area) {
  ty_dtype dtype = j->call->in[1]->type.dtype;
  b = corner(b, ty_dtype_size(dtype), area.top, area.left);
  if (dtype == TY_F32) j->plan->gemm->pack(panels, b, area.rows, area.columns);
  else j->plan->gemm->pack_halves(panels, b, dtype, area.rows, area.columns);
}

static void multiply_and_finish(const job *j, ty_gemm_block block, ty_area area) {
  const ty_gemm *gemm = j->plan->gemm;
  int64_t strip = TY_ROUND_UP(TY_CEIL_DIV(FINISHED_FLOATS, block.n), gemm->height);
  for (int64_t left = block.m; left; left -= block.m, area.top += block.m) {
    area.rows = block.m = left < strip + gemm->height ? left : strip;
    gemm->multiply(&block);
    ty_finish_area(j->call, area);
    block.is_cold = false;
    block.next.runs = 0;
    block.a = corner(block.a, sizeof(float), block.m, 0);
    block.c += block.m * block.c_step;
  }
}

// Each kept panel has the whole depth, so that the form serves any blocks.
static float *kept_at(const job *j, int64_t at, int64_t left) {
  return j->packed + left * j->plan->size.k + at * j->plan->gemm->width;
}

// What is read of the right operand after the block at this depth, among these columns: the next
// kept panel, or the elements to pack unless they lie apart.
static ty_lookahead next_source(const job *j, ty_matrix b, int64_t at, int64_t column_block) {
  const plan *p = j->plan;
  if (p->size.k * p->size.n <= WARM_FLOATS) return (ty_lookahead){0};
  at += p->depth;
  if (at >= p->size.k) {
    at = 0;
    if (++column_block == p->column_blocks) return (ty_lookahead){0};
  }
  ty_span span = columns_of(p, column_block);
  int64_t item = ty_dtype_size(j->call->in[1]->type.dtype);
  int64_t depth = TY_MIN(p->depth, p->size.k - at), columns = span.end - span.begin;
  if (j->packed)
    return (ty_lookahead){(uintptr_t)kept_at(j, at, span.begin), 1, depth * p->gemm->width * item};
  uintptr_t start = (uintptr_t)corner(b, item, at, span.begin).data;
  if (b.column_step == 1) return (ty_lookahead){start, depth, columns * item, b.row_step * item};
  return (ty_lookahead){start, b.row_step == 1 ? columns : 0, depth * item, b.column_step * item};
}

static void run_block(const job *j, int64_t index, int64_t top, int64_t column_block,
                      float *scratch) {
  const plan *p = j->plan;
  const ty_tensor *out = j->call->out[0];
  ty_product s = p->size;
  ty_span span = columns_of(p, column_block);
  int64_t left = span.begin;
  ty_matrix a = ty_matrix_at(j->call->in[0], &out->type, index);
  ty_matrix b = ty_matrix_at(j->call->in[1], &out->type, index);
  ty_gemm_block block = {.c = (float *)out->data + (index * s.m + top) * s.n + left,
                         .c_step = s.n,
                         .m = TY_MIN(p->rows, s.m - top),
                         .n = span.end - left,
                         .is_cold = j->packed && s.k * s.n > WARM_FLOATS};
  for (int64_t at = 0; at < s.k; at += block.k) {
    block.k = TY_MIN(p->depth, s.k - at);
    block.a = corner(a, sizeof(float), top, at);
    block.accumulate = at > 0;
    block.panels = j->packed ? kept_at(j, at, left) : scratch;
    block.panel_step = (j->packed ? s.k : block.k) * p->gemm->width;
    block.next = next_source(j, b, at, column_block);
    if (!j->packed) pack(j, scratch, b, (ty_area){at, left, block.k, block.n});
    if (at + block.k < s.k || !j->call->epilogue) p->gemm->multiply(&block);
    else multiply_and_finish(j, block, (ty_area){index * s.m + top, left, block.m, block.n});
  }
}

static void run_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->plan;
  _Alignas(TY_ALIGNMENT) float small[STACK_FLOATS];
  float *scratch = j->scratch ? j->scratch + worker * p->depth * p->columns : small;
  for (int64_t done = 0; done < end - begin; done++) {
    int64_t i = p->goes_back ? end - 1 - done : begin + done, strip = i / p->column_blocks;
    run_block(j, strip / p->row_blocks, strip % p->row_blocks * p->rows, i % p->column_blocks,
              scratch);
  }
}

static void run_splits(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->plan;
  const ty_type *type = &j->call->out[0]->type;
  ty_product s = p->size;
  float *panels = j->scratch + worker * p->depth * p->columns;
  for (int64_t i = begin; i < end; i++) {
    int64_t at = i * p->depth, depth = TY_MIN(p->depth, s.k - at);
    pack(j, panels, ty_matrix_at(j->call->in[1], type, 0), (ty_area){at, 0, depth, s.n});
    p->gemm->multiply(
        &(ty_gemm_block){.a = corner(ty_matrix_at(j->call->in[0], type, 0), sizeof(float), 0, at),
                         .panels = panels,
                         .panel_step = depth * p->gemm->width,
                         .c = i ? j->partials + (i - 1) * s.m * s.n : j->call->out[0]->data,
                         .c_step = s.n,
                         .m = s.m,
                         .n = s.n,
                         .k = depth});
  }
}

static void add_partials(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  ty_product s = j->plan->size;
  ty_loop add = ty_loop_at(j->call->runtime->isa, j->plan->add)->run;
  float *sum = (float *)j->call->out[0]->data + begin * s.n;
  for (int64_t i = 0; i < j->plan->splits - 1; i++)
    add(sum, (const void *[]){sum, j->partials + (i * s.m + begin) * s.n}, 0, (end - begin) * s.n);
  ty_finish_area(j->call, (ty_area){begin, 0, end - begin, s.n});
}

static ty_status multiply_split_k(job *j) {
  const plan *p = j->plan;
  const ty_runtime *runtime = j->call->runtime;
  int64_t panels = p->threads * p->depth * p->columns, partial_size = p->size.m * p->size.n;
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(runtime->heap, (panels + (p->splits - 1) * partial_size) * sizeof(float),
                       &scratch));
  j->scratch = scratch->data;
  j->partials = j->scratch + panels;
  ty_parallel(p->threads, p->splits, 1, run_splits, j);
  ty_parallel(p->threads, p->size.m, ty_grain(p->splits * p->size.n), add_partials, j);
  ty_buffer_release(scratch);
  return TY_OK;
}

static void pack_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->plan;
  ty_matrix b = ty_matrix_at(j->call->in[1], &j->call->out[0]->type, 0);
  for (int64_t i = begin; i < end; i++) {
    ty_span span = columns_of(p, i);
    pack(j, kept_at(j, 0, span.begin), b,
         (ty_area){0, span.begin, p->size.k, span.end - span.begin});
  }
}

// The packed form of a weight is cached. It is made in the second run, so that a program which runs
// once does not pay for it. If this gives NULL, blocks are packed as they are needed.
static ty_buffer *find_packed(job *j) {
  const plan *p = j->plan;
  const ty_tensor *b = j->call->in[1];
  int64_t identity[] = {(intptr_t)b->data, b->strides[0], b->strides[1],
                        p->size.k,         p->size.n,     p->gemm->width};
  uint64_t key = ty_hash_bytes(0, identity, sizeof identity);
  ty_derived *derived = &b->buffer->derived;
  ty_buffer *form = ty_cache_find(derived, key);
  if (form) j->packed = form->data;
  if (form || !p->has_run || !ty_is_worth_a_form(j->call->runtime, b)) return form;
  size_t bytes = TY_ROUND_UP(p->size.n, p->gemm->width) * p->size.k * sizeof(float);
  ty_heap *heap = j->call->runtime->heap;
  if (ty_cache_make_room(heap, derived, bytes)) ty_error_free(ty_buffer_new(heap, bytes, &form));
  if (!form) return NULL;
  j->packed = form->data;
  ty_parallel(p->threads, p->column_blocks, 1, pack_blocks, j);
  ty_cache_add(derived, key, form);
  ty_page_out(j->call->runtime, b);
  return form;
}

ty_status ty_run_packed_product(const ty_call *call, void *packed) {
  plan *p = packed;
  job j = {call, p};
  if (p->splits) return multiply_split_k(&j);
  ty_buffer *scratch = NULL;
  ty_buffer *form = p->keeps_packed && call->in[1]->buffer ? find_packed(&j) : NULL;
  p->has_run = true;
  p->goes_back = !p->goes_back && j.packed && p->size.m < p->gemm->height;
  if (!j.packed && p->depth * p->columns > STACK_FLOATS) {
    TY_TRY(ty_buffer_new(call->runtime->heap, p->threads * p->depth * p->columns * sizeof(float),
                         &scratch));
    j.scratch = scratch->data;
  }
  int64_t blocks = p->size.batch * p->row_blocks * p->column_blocks;
  if (blocks == 1) run_blocks(&j, 0, 1, 0);
  else ty_parallel(p->threads, blocks, p->grain, run_blocks, &j);
  ty_buffer_release(form);
  ty_buffer_release(scratch);
  return TY_OK;
}
