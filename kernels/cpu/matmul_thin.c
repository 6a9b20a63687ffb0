// Products that pack nothing: those with few rows, those with few columns, which are the same
// transposed, and batches of small matrices.
#include "kernels/cpu/matmul.h"
#include "src/runtime/loops.h"
#include "src/runtime/paging.h"
#include "src/runtime/span.h"

enum {
  LEAST_WORTH_PACKING = 4096,   // elements of a weight that is small enough to stay in the caches,
  MOST_WORTH_PACKING = 1 << 19, // where panels lie better than parts of rows do
  GATHERED_FLOATS = 4096,
  LONGEST_STRIP = 4096, // its sums stay in the first-level cache
  UNIT = 64,
  SPLITS = 4,      // for split-K, when the right operand has short rows,
  DOT_SPLITS = 16, // and when it has so few columns
  FEW_COLUMNS = 64,
  LARGEST_SMALL = 16,              // size of matrices of which a batch is one loop
  LEAST_WORTH_SPLITTING = 1 << 19, // elements of the right operand
  MOST_PLAIN_TERMS = 1 << 15,      // of a sum, beyond which its rounding errors would pile up
  HALVED_COLUMNS = 256,
};

typedef struct plan {
  ty_thin_product product; // it has addresses only when it is run whole
  void (*multiply)(const ty_thin_product *p);
  bool is_swapped; // whether it computes the transpose, so that `b` is the left operand
  bool gathers;    // whether it copies `a`, to make the rows contiguous
  int splits;      // for split-K; else 0
  int add;         // the loop that adds them
  void (*small)(const ty_thin_product *first, int64_t count, int64_t a_step, int64_t b_step);
  int64_t batch, strip, strips, grain;
  int threads;
} plan;

static ty_matrix steps_of(const ty_tensor *x) {
  return (ty_matrix){NULL, x->strides[x->type.rank - 2], x->strides[x->type.rank - 1]};
}

static bool choose_loop(plan *p, const ty_thin_gemm *loops) {
  const ty_thin_product *t = &p->product;
  if (t->m > TY_THIN_ROWS) return false;
  p->gathers = t->a.column_step != 1 && t->k > 1;
  if (t->b.row_step == 1 && t->k >= 8 && (!p->gathers || t->m * t->k <= GATHERED_FLOATS)) {
    p->multiply = t->n < TY_THIN_ROWS && t->dtype == TY_F32 ? loops->dot_each : loops->dot;
    return true;
  }
  p->gathers = false;
  if ((t->b.column_step == 1 || t->n == 1) && t->c_column_step == 1) p->multiply = loops->stream;
  return p->multiply != NULL;
}

bool ty_is_thin_by_dots(int64_t rows, int64_t depth) {
  return rows > 0 && rows <= TY_THIN_ROWS && depth >= 8 &&
         (rows == 1 || rows * depth <= GATHERED_FLOATS);
}

static bool is_worth_packing(const ty_call *call, ty_product s) {
  return call->lasting & 2 && call->in[1]->type.dtype == TY_F32 && call->in[1]->type.rank == 2 &&
         s.n * s.k >= LEAST_WORTH_PACKING && s.n * s.k <= MOST_WORTH_PACKING && s.n >= UNIT;
}

static bool is_batch_of_small(const ty_call *call, ty_product s) {
  return s.batch > 1 && TY_MAX(s.m, TY_MAX(s.n, s.k)) <= LARGEST_SMALL &&
         call->in[0]->type.dtype == TY_F32 && call->in[1]->type.dtype == TY_F32 &&
         (s.n == 1 || steps_of(call->in[1]).column_step == 1);
}

// It depends on the shape alone, so the bits do not depend on the number of threads.
static int count_splits(const plan *p, bool streams) {
  const ty_thin_product *t = &p->product;
  if (p->batch > 1 || p->gathers || t->n * t->k < LEAST_WORTH_SPLITTING / (streams ? 1 : SPLITS))
    return 0;
  if (streams) return !p->is_swapped && t->n * t->m <= LONGEST_STRIP ? SPLITS : 0;
  return t->n <= FEW_COLUMNS ? DOT_SPLITS : 0;
}

static void cut_into_strips(plan *p, bool streams) {
  const ty_thin_product *t = &p->product;
  p->splits = count_splits(p, streams);
  if (p->splits) p->add = ty_loop_find(TY_OP_add, TY_F32, TY_F32);
  int64_t parts = TY_ROUND_UP(TY_CEIL_DIV(t->n * t->m, LONGEST_STRIP),
                              TY_CEIL_DIV(p->threads, p->splits ? p->splits : p->batch));
  p->strip = ty_even_part(t->n, parts, streams ? UNIT : UNIT / 4);
  p->strips = TY_CEIL_DIV(t->n, p->strip);
  p->grain = ty_grain(TY_MIN(p->strip, t->n) * t->k / 2 + 16);
}

ty_status ty_plan_thin_product(const ty_call *call, void **result) {
  const ty_thin_gemm *loops = TY_SIMD_PICK(ty_thin_gemm, call->runtime->isa);
  ty_product s = ty_product_of(call);
  ty_matrix a = steps_of(call->in[0]), b = steps_of(call->in[1]);
  ty_dtype dtype = call->in[1]->type.dtype, left = call->in[0]->type.dtype;
  plan p = {{a, b, dtype, NULL, s.n, 1, s.m, s.n, s.k}, .batch = s.batch};
  *result = NULL;
  if (is_batch_of_small(call, s)) {
    p.small = loops->small;
  } else if ((s.n < s.m && dtype == TY_F32) || left != TY_F32) {
    p.product = (ty_thin_product){
        ty_matrix_transposed(b), ty_matrix_transposed(a), left, NULL, 1, s.n, s.n, s.m, s.k};
    p.is_swapped = true;
  }
  if (!p.small && !choose_loop(&p, loops)) return TY_OK;
  bool streams = p.multiply == loops->stream;
  if (!p.is_swapped && !p.small && is_worth_packing(call, s)) return TY_OK;
  double work = (double)s.batch * 4 * (double)p.product.n * (double)s.k;
  p.threads = (int)TY_MIN(work / TY_SERIAL_WORK + 1, call->runtime->threads);
  if (!p.small) cut_into_strips(&p, streams);
  *result = ty_arena_copy(call->arena, &p, sizeof p);
  return *result ? TY_OK : ty_out_of_memory();
}

typedef struct job {
  const ty_call *call;
  const plan *plan;
  float *sums; // the partial sums of the splits after the first
} job;

static ty_matrix gathered(const ty_thin_product *t, float *rows) {
  for (int64_t i = 0; i < t->m; i++)
    for (int64_t at = 0; at < t->k; at++)
      rows[i * t->k + at] = ((const float *)t->a.data)[i * t->a.row_step + at * t->a.column_step];
  return (ty_matrix){rows, t->k, 1};
}

static ty_thin_product part_of(ty_thin_product t, ty_span terms, ty_span columns) {
  t.a.data = (const float *)t.a.data + terms.begin * t.a.column_step;
  t.b.data =
      (const char *)t.b.data +
      (terms.begin * t.b.row_step + columns.begin * t.b.column_step) * ty_dtype_size(t.dtype);
  t.c += columns.begin * t.c_column_step;
  t.n = columns.end - columns.begin;
  t.k = terms.end - terms.begin;
  return t;
}

static void multiply_by_halves(const plan *p, const ty_thin_product *t);

static inline void multiply(const plan *p, const ty_thin_product *t) {
  if (t->k <= MOST_PLAIN_TERMS) p->multiply(t);
  else multiply_by_halves(p, t);
}

static void multiply_by_halves(const plan *p, const ty_thin_product *t) {
  float sums[TY_THIN_ROWS][HALVED_COLUMNS];
  for (int64_t left = 0; left < t->n; left += HALVED_COLUMNS) {
    ty_span columns = {left, TY_MIN(left + HALVED_COLUMNS, t->n)};
    ty_thin_product first = part_of(*t, (ty_span){0, t->k / 2}, columns);
    ty_thin_product second = part_of(*t, (ty_span){t->k / 2, t->k}, columns);
    second.c = sums[0];
    second.c_row_step = HALVED_COLUMNS;
    second.c_column_step = 1;
    multiply(p, &first);
    multiply(p, &second);
    for (int64_t i = 0; i < first.m; i++)
      for (int64_t k = 0; k < first.n; k++)
        first.c[i * t->c_row_step + k * t->c_column_step] += sums[i][k];
  }
}

static void run_strip(const ty_call *call, const plan *p, int64_t index, int64_t left) {
  const ty_tensor *a = call->in[p->is_swapped], *b = call->in[!p->is_swapped], *c = call->out[0];
  ty_thin_product t = p->product;
  float rows[GATHERED_FLOATS];
  t.a.data = index ? ty_matrix_at(a, &c->type, index).data : a->data;
  t.b.data = (const char *)(index ? ty_matrix_at(b, &c->type, index).data : b->data) +
             left * t.b.column_step * ty_dtype_size(t.dtype);
  t.c = (float *)c->data + index * t.m * t.n + left * t.c_column_step;
  t.n = TY_MIN(p->strip, t.n - left);
  if (p->gathers) t.a = gathered(&t, rows);
  multiply(p, &t);
  ty_finish_area(call, p->is_swapped ? (ty_area){index * p->product.n + left, 0, t.n, t.m}
                                     : (ty_area){index * t.m, left, t.m, t.n});
}

static void run_strips(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t i = begin; i < end; i++)
    run_strip(j->call, j->plan, i / j->plan->strips, i % j->plan->strips * j->plan->strip);
}

// The step from one matrix of an operand to the next, along the last axis of the batch.
static int64_t batch_step(const ty_tensor *x) {
  int axis = x->type.rank - 3;
  return axis < 0 || x->type.shape[axis] == 1 ? 0 : x->strides[axis];
}

static void run_small(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *a = j->call->in[0], *b = j->call->in[1], *c = j->call->out[0];
  ty_thin_product t = j->plan->product;
  int64_t length = c->type.shape[c->type.rank - 3];
  for (int64_t index = begin, count; index < end; index += count) {
    count = TY_MIN(end - index, length - index % length);
    t.a.data = ty_matrix_at(a, &c->type, index).data;
    t.b.data = ty_matrix_at(b, &c->type, index).data;
    t.c = (float *)c->data + index * t.m * t.n;
    j->plan->small(&t, count, batch_step(a), batch_step(b));
  }
  ty_finish_area(j->call, (ty_area){begin * t.m, 0, (end - begin) * t.m, t.n});
}

static void run_splits(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const plan *p = j->plan;
  ty_thin_product t = p->product;
  t.a.data = j->call->in[p->is_swapped]->data;
  t.b.data = j->call->in[!p->is_swapped]->data;
  for (int64_t i = begin; i < end; i++) {
    int64_t split = i / p->strips, left = i % p->strips * p->strip;
    t.c = split ? j->sums + (split - 1) * TY_ROUND_UP(t.m * t.n, UNIT) : j->call->out[0]->data;
    ty_span terms = {split * t.k / p->splits, (split + 1) * t.k / p->splits};
    ty_thin_product part = part_of(t, terms, (ty_span){left, TY_MIN(left + p->strip, t.n)});
    multiply(p, &part);
  }
}

static void finish_whole(const ty_call *call, const plan *p) {
  const ty_thin_product *t = &p->product;
  ty_finish_area(call, p->is_swapped ? (ty_area){0, 0, t->n, t->m} : (ty_area){0, 0, t->m, t->n});
}

// Split-K. Memory is read fastest in long runs, so threads take whole rows of the right operand,
// and their partial sums are added afterwards.
__attribute__((noinline)) static void run_split_k(const ty_call *call, const plan *p) {
  _Alignas(TY_ALIGNMENT) float sums[(SPLITS - 1) * LONGEST_STRIP];
  ty_parallel(p->threads, p->splits * p->strips, 1, run_splits, &(job){call, p, sums});
  float *c = call->out[0]->data;
  int64_t size = p->product.m * p->product.n;
  ty_loop add = ty_loop_at(call->runtime->isa, p->add)->run;
  for (int split = 0; split < p->splits - 1; split++)
    add(c, (const void *[]){c, sums + split * TY_ROUND_UP(size, UNIT)}, 0, size);
  finish_whole(call, p);
}

static void run_whole(const ty_call *call, plan *p) {
  ty_thin_product *t = &p->product;
  t->a.data = call->in[p->is_swapped]->data;
  t->b.data = call->in[!p->is_swapped]->data;
  t->c = call->out[0]->data;
  multiply(p, t);
  finish_whole(call, p);
}

void ty_run_thin_product(const ty_call *call, void *thin) {
  plan *p = thin;
  const ty_thin_product *t = &p->product;
  if (call->lasting & 2) ty_note_read_in_place(call->in[1]);
  if (p->small)
    ty_parallel(p->threads, p->batch, ty_grain(t->m * t->k), run_small, &(job){call, p});
  else if (p->splits) run_split_k(call, p);
  else if (p->batch * p->strips == 1 && !p->gathers) run_whole(call, p);
  else ty_parallel(p->threads, p->batch * p->strips, p->grain, run_strips, &(job){call, p});
}
