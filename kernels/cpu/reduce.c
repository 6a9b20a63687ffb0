// Reductions, in the chunks that rows.h describes.
#include "kernels/cpu/rows.h"

enum { STRIP = TY_COLUMN_STRIP };

// Folds [outer, count, inner] into [outer, chunks, inner].
typedef struct pass {
  ty_row_fold rows;
  ty_column_fold columns;
  const char *in;
  char *out;
  int64_t in_size, out_size; // the bytes of an element
  int64_t outer, count, inner, chunk, chunks;
} pass;

static void run_pieces(void *arg, int64_t begin, int64_t end, int worker) {
  const pass *p = arg;
  if (p->inner == 1 && p->chunks == 1) {
    p->rows(p->out + begin * p->out_size, p->in + begin * p->count * p->in_size, end - begin,
            p->count, p->count);
    return;
  }
  int64_t strips = TY_CEIL_DIV(p->inner, STRIP);
  for (int64_t i = begin; i < end; i++) {
    int64_t result = i / strips, left = i % strips * STRIP, first = result % p->chunks * p->chunk;
    int64_t count = TY_MIN(p->chunk, p->count - first);
    char *out = p->out + (result * p->inner + left) * p->out_size;
    const char *in =
        p->in + ((result / p->chunks * p->count + first) * p->inner + left) * p->in_size;
    if (p->inner == 1) p->rows(out, in, 1, 0, count);
    else p->columns(out, in, count, p->inner, TY_MIN(STRIP, p->inner - left), false);
  }
}

// Plans a pass over the last run of neighbouring axes in `axes`, and leaves what remains to do.
// Without axes, each element is folded alone.
static void plan_pass(pass *p, ty_type *shape, uint64_t *axes) {
  if (!*axes) {
    p->inner = ty_numel(shape);
    p->outer = p->count = p->chunk = p->chunks = 1;
    return;
  }
  int last = 63 - __builtin_clzll(*axes), first = last;
  while (first > 0 && *axes >> (first - 1) & 1) first--;
  p->outer = ty_size_product(shape, 0, first);
  p->count = ty_size_product(shape, first, last + 1);
  p->inner = ty_size_product(shape, last + 1, shape->rank);
  p->chunk = p->inner == 1 ? TY_RUN_CHUNK : TY_ROW_CHUNK;
  p->chunks = TY_CEIL_DIV(p->count, p->chunk);
  for (int axis = first; axis <= last; axis++) {
    shape->shape[axis] = 1;
    *axes &= ~(1ULL << axis);
  }
  shape->shape[first] = p->chunks;
  if (p->chunks > 1) *axes |= 1ULL << first;
}

static void run_pass(const ty_runtime *runtime, pass *p) {
  ty_parallel(runtime->threads, p->outer * p->chunks * TY_CEIL_DIV(p->inner, STRIP),
              ty_grain(TY_MIN(p->count, p->chunk) * TY_MIN(p->inner, STRIP) + 16), run_pieces, p);
}

// The first pass gives the dtype of `out`, and later ones stay in it. It may square the elements.
static ty_status fold_axes(const ty_runtime *runtime, ty_fold fold, const ty_tensor *in,
                           uint64_t axes, const ty_tensor *out, bool squares) {
  ty_type shape = in->type;
  pass p = {.in = in->data, .out_size = ty_dtype_size(out->type.dtype)};
  if (!ty_numel(&shape)) {
    for (int64_t i = 0; i < ty_numel(&out->type); i++)
      ty_store_integer(out->type.dtype, (char *)out->data + i * p.out_size, fold == TY_FOLD_PROD);
    return TY_OK;
  }
  if (!axes && shape.dtype == out->type.dtype) {
    memcpy(out->data, p.in, ty_bytes(&shape));
    return TY_OK;
  }
  ty_status status = TY_OK;
  ty_buffer *read = NULL;
  do {
    const ty_row_loops *loops = ty_row_loops_for(runtime->isa, shape.dtype);
    p.rows = squares && !read ? loops->squares : loops->rows[fold];
    p.columns = loops->columns[fold];
    p.in_size = ty_dtype_size(shape.dtype);
    plan_pass(&p, &shape, &axes);
    shape.dtype = out->type.dtype;
    ty_buffer *written = NULL;
    if (axes) status = ty_buffer_new(runtime->heap, ty_bytes(&shape), &written);
    p.out = written ? written->data : out->data;
    if (!status) run_pass(runtime, &p);
    ty_buffer_release(read);
    read = written;
    p.in = p.out;
  } while (axes && !status);
  return status;
}

ty_status ty_fold_axes(const ty_runtime *runtime, ty_fold fold, const ty_tensor *in, uint64_t axes,
                       const ty_tensor *out) {
  return fold_axes(runtime, fold, in, axes, out, false);
}

static ty_status run_sum_of_squares(ty_call *call) {
  return fold_axes(call->runtime, TY_FOLD_SUM, call->in[0], TY_ATTR(call, sum, axes).i,
                   call->out[0], true);
}

static ty_status reduce(const ty_call *call, ty_fold fold, uint64_t axes) {
  return ty_fold_axes(call->runtime, fold, call->in[0], axes, call->out[0]);
}

static ty_status run_sum(ty_call *call) {
  return reduce(call, TY_FOLD_SUM, TY_ATTR(call, sum, axes).i);
}
static ty_status run_prod(ty_call *call) {
  return reduce(call, TY_FOLD_PROD, TY_ATTR(call, prod, axes).i);
}
static ty_status run_max(ty_call *call) {
  return reduce(call, TY_FOLD_MAX, TY_ATTR(call, max, axes).i);
}
static ty_status run_min(ty_call *call) {
  return reduce(call, TY_FOLD_MIN, TY_ATTR(call, min, axes).i);
}

static ty_status run_sum_to(ty_call *call) {
  return reduce(call, TY_FOLD_SUM, ty_broadcast_axes(&call->out[0]->type, &call->in[0]->type));
}

// Finds the positions of the extremes along the middle axis of [outer, count, inner].
typedef struct search {
  pass lines;
  const ty_searches *loops;
  int64_t *found;
  bool largest;
} search;

// A long row has the number of its best chunk in `found` already.
static void search_rows(void *arg, int64_t begin, int64_t end, int worker) {
  enum { MOST = 64 };
  const search *s = arg;
  const pass *p = &s->lines;
  int64_t extremes[MOST], together = TY_MIN(TY_CEIL_DIV(TY_RUN_CHUNK, p->count), MOST);
  for (int64_t row = begin; row < end; row += together) {
    int64_t rows = TY_MIN(together, end - row), *found = s->found + row;
    if (p->chunks > 1) *found *= TY_RUN_CHUNK;
    else memset(found, 0, rows * sizeof *found);
    int64_t width = TY_MIN(TY_RUN_CHUNK, p->count - *found);
    const char *in = p->in + (row * p->count + *found) * p->in_size;
    p->rows(extremes, in, rows, width, width);
    s->loops->in_rows(found, in, rows, width, extremes);
  }
}

static void search_columns(void *arg, int64_t begin, int64_t end, int worker) {
  const search *s = arg;
  const pass *p = &s->lines;
  int64_t strip = ty_strip_for(p->outer, p->inner), strips = TY_CEIL_DIV(p->inner, strip);
  for (int64_t i = begin; i < end; i++) {
    int64_t set = i / strips, left = i % strips * strip;
    s->loops->in_columns(s->found + set * p->inner + left,
                         p->in + (set * p->count * p->inner + left) * p->in_size, p->count,
                         p->inner, TY_MIN(strip, p->inner - left), s->largest);
  }
}

// Long rows are searched among the extremes of their chunks first.
static ty_status find_in_rows(const ty_runtime *runtime, search s) {
  pass *p = &s.lines;
  p->chunks = TY_CEIL_DIV(p->count, TY_RUN_CHUNK);
  if (p->chunks > 1) {
    ty_buffer *extremes;
    TY_TRY(ty_buffer_new(runtime->heap, p->outer * p->chunks * p->in_size, &extremes));
    search coarse = s;
    coarse.lines.in = p->out = extremes->data;
    coarse.lines.count = p->chunks;
    run_pass(runtime, p);
    ty_status status = find_in_rows(runtime, coarse);
    ty_buffer_release(extremes);
    TY_TRY(status);
  }
  ty_parallel(runtime->threads, p->outer, ty_grain(2 * TY_MIN(p->count, TY_RUN_CHUNK) + 32),
              search_rows, &s);
  return TY_OK;
}

// A few long columns would leave the vectors empty, so they are copied into rows.
static ty_status find_in_few_columns(const ty_runtime *runtime, search s, ty_tensor x) {
  pass *p = &s.lines;
  ty_tensor rows;
  x.type = ty_dense_type(x.type.dtype, 3, (int64_t[]){p->outer, p->inner, p->count});
  memcpy(x.strides, (int64_t[]){p->count * p->inner, 1, p->inner}, 3 * sizeof *x.strides);
  TY_TRY(ty_duplicate(runtime, &x, &rows));
  p->in = rows.data;
  p->outer *= p->inner;
  p->inner = 1;
  p->chunk = TY_RUN_CHUNK;
  ty_status status = find_in_rows(runtime, s);
  ty_tensor_release(&rows);
  return status;
}

// Attributes: axis, keepdims, base.
static ty_status find_extreme(const ty_call *call, bool largest) {
  const ty_runtime *runtime = call->runtime;
  ty_type type = call->in[0]->type;
  int64_t count = ty_numel(&call->out[0]->type), item = ty_dtype_size(type.dtype);
  if (!count) return TY_OK;
  search s = {
      {ty_row_loops_for(runtime->isa, type.dtype)->rows[largest ? TY_FOLD_MAX : TY_FOLD_MIN],
       .in = call->in[0]->data, .in_size = item, .out_size = item},
      &TY_SIMD_PICK(ty_search_table, runtime->isa)->by_dtype[type.dtype],
      call->out[0]->data,
      largest};
  const pass *p = &s.lines;
  plan_pass(&s.lines, &type, &(uint64_t){1ULL << TY_ATTR(call, argmax, axis).i});
  int64_t strip = TY_MIN(ty_strip_for(p->outer, p->inner), p->inner),
          base = TY_ATTR(call, argmax, base).i;
  if (p->inner == 1) TY_TRY(find_in_rows(runtime, s));
  else if (p->inner < 32 && p->count >= 256) TY_TRY(find_in_few_columns(runtime, s, *call->in[0]));
  else
    ty_parallel(runtime->threads, p->outer * TY_CEIL_DIV(p->inner, strip),
                ty_grain(2 * p->count * strip), search_columns, &s);
  for (int64_t i = 0; i < count && base; i++) s.found[i] += base;
  return TY_OK;
}

static ty_status run_argmax(ty_call *call) { return find_extreme(call, true); }
static ty_status run_argmin(ty_call *call) { return find_extreme(call, false); }

enum { NUMBERS = TY_FLOATS | TY_WHOLES };

const ty_kernel ty_cpu_reduce_kernels[] = {
    {TY_OP_sum, NUMBERS, .run = run_sum},
    {TY_OP_prod, NUMBERS, .run = run_prod},
    {TY_OP_max, NUMBERS, .run = run_max},
    {TY_OP_min, NUMBERS, .run = run_min},
    {TY_OP_argmax, NUMBERS, .run = run_argmax},
    {TY_OP_argmin, NUMBERS, .run = run_argmin},
    {TY_OP_sum_to, NUMBERS, .run = run_sum_to},
    {TY_OP_sum_of_squares, TY_FLOATS, .run = run_sum_of_squares},
    {0},
};
