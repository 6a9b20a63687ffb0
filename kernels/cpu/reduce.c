// Reductions, in the chunks that rows.h describes.
#include <math.h>

#include "kernels/cpu/rows.h"

enum { STRIP = 1024 };

// Folds [outer, count, inner] into [outer, chunks, inner].
typedef struct pass {
  ty_row_fold rows;
  ty_column_fold columns;
  const char *in;
  char *out;
  int64_t item, outer, count, inner, chunk, chunks;
} pass;

#define INTEGER_FOLD(name, value)                                                                  \
  static int64_t name##_run(const int64_t *in, int64_t count, int64_t step) {                      \
    int64_t a = *in;                                                                               \
    for (int64_t i = 1; i < count; i++) {                                                          \
      int64_t b = in[i * step];                                                                    \
      a = (value);                                                                                 \
    }                                                                                              \
    return a;                                                                                      \
  }                                                                                                \
  static void name##_rows(void *out, const void *in, int64_t rows, int64_t step, int64_t width) {  \
    for (int64_t i = 0; i < rows; i++)                                                             \
      ((int64_t *)out)[i] = name##_run((const int64_t *)in + i * step, width, 1);                  \
  }                                                                                                \
  static void name##_columns(void *out, const void *in, int64_t rows, int64_t step, int64_t width, \
                             bool goes_on) {                                                       \
    for (int64_t i = 0; i < width; i++)                                                            \
      ((int64_t *)out)[i] = name##_run((const int64_t *)in + i, rows, step);                       \
  }

INTEGER_FOLD(sum, (int64_t)((uint64_t)a + (uint64_t)b))
INTEGER_FOLD(prod, (int64_t)((uint64_t)a *(uint64_t)b))
INTEGER_FOLD(max, TY_MAX(a, b))
INTEGER_FOLD(min, TY_MIN(a, b))

static const ty_row_loops integer_loops = {
    .rows = {sum_rows, prod_rows, max_rows, min_rows},
    .columns = {sum_columns, prod_columns, max_columns, min_columns}};

static void run_pieces(void *arg, int64_t begin, int64_t end, int worker) {
  const pass *p = arg;
  if (p->inner == 1 && p->chunks == 1) {
    p->rows(p->out + begin * p->item, p->in + begin * p->count * p->item, end - begin, p->count,
            p->count);
    return;
  }
  int64_t strips = TY_CEIL_DIV(p->inner, STRIP);
  for (int64_t i = begin; i < end; i++) {
    int64_t result = i / strips, left = i % strips * STRIP, first = result % p->chunks * p->chunk;
    int64_t count = TY_MIN(p->chunk, p->count - first);
    char *out = p->out + (result * p->inner + left) * p->item;
    const char *in = p->in + ((result / p->chunks * p->count + first) * p->inner + left) * p->item;
    if (p->inner == 1) p->rows(out, in, 1, 0, count);
    else p->columns(out, in, count, p->inner, TY_MIN(STRIP, p->inner - left), false);
  }
}

// Plans a pass over the last run of neighbouring axes in `axes`, and leaves what remains to do.
static void plan_pass(pass *p, ty_type *shape, uint64_t *axes) {
  int last = 63 - __builtin_clzll(*axes), first = last;
  while (first > 0 && *axes >> (first - 1) & 1) first--;
  p->outer = ty_size_product(shape, 0, first);
  p->count = ty_size_product(shape, first, last + 1);
  p->inner = ty_size_product(shape, last + 1, shape->rank);
  p->chunk = p->inner == 1 ? TY_RUN_CHUNK : TY_ROW_CHUNK;
  p->chunks = TY_CEIL_DIV(p->count, p->chunk);
  for (int axis = first; axis <= last; axis++) shape->shape[axis] = 1, *axes &= ~(1ULL << axis);
  shape->shape[first] = p->chunks;
  if (p->chunks > 1) *axes |= 1ULL << first;
}

ty_status ty_fold_axes(const ty_runtime *runtime, ty_fold fold, const ty_tensor *in, uint64_t axes,
                       const ty_tensor *out) {
  ty_type shape = in->type;
  const ty_row_loops *loops =
      shape.dtype == TY_I64 ? &integer_loops : ty_row_loops_for(runtime->isa, shape.dtype);
  pass p = {loops->rows[fold], loops->columns[fold], in->data, .item = ty_dtype_size(shape.dtype)};
  if (!ty_numel(&shape)) {
    for (int64_t i = 0; i < ty_numel(&out->type); i++)
      ty_store_integer(shape.dtype, (char *)out->data + i * p.item, fold == TY_FOLD_PROD);
    return TY_OK;
  }
  if (!axes) memcpy(out->data, p.in, ty_bytes(&shape));
  ty_status status = TY_OK;
  for (ty_buffer *read = NULL, *written; axes && !status; read = written, p.in = p.out) {
    plan_pass(&p, &shape, &axes);
    written = NULL;
    if (axes) status = ty_buffer_new(runtime->heap, ty_bytes(&shape), &written);
    p.out = written ? written->data : out->data;
    if (!status)
      ty_parallel(runtime->threads, p.outer * p.chunks * TY_CEIL_DIV(p.inner, STRIP),
                  ty_grain(TY_MIN(p.count, p.chunk) * TY_MIN(p.inner, STRIP) + 16), run_pieces, &p);
    ty_buffer_release(read);
  }
  return status;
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

typedef struct search {
  const ty_call *call;
  int64_t count, inner;
  bool largest;
} search;

// The first of equals wins, and the first NaN wins over all.
#define SEARCH(T)                                                                                  \
  for (int64_t i = begin; i < end; i++) {                                                          \
    const T *in =                                                                                  \
        (const T *)s->call->in[0]->data + i / s->inner * s->count * s->inner + i % s->inner;       \
    int64_t best = 0;                                                                              \
    T held = *in;                                                                                  \
    for (int64_t at = 1, count = isnan((double)held) ? 0 : s->count; at < count; at++) {           \
      T next = in[at * s->inner];                                                                  \
      if (__builtin_expect(s->largest ? next <= held : next >= held, 1)) continue;                 \
      best = at, held = next;                                                                      \
      if (isnan((double)held)) break;                                                              \
    }                                                                                              \
    ((int64_t *)s->call->out[0]->data)[i] = best + TY_ATTR(s->call, argmax, base).i;               \
  }

static void run_searches(void *arg, int64_t begin, int64_t end, int worker) {
  const search *s = arg;
  ty_dtype dtype = s->call->in[0]->type.dtype;
  if (dtype == TY_F32) {
    SEARCH(float)
  } else if (dtype == TY_F64) {
    SEARCH(double)
  } else {
    SEARCH(int64_t)
  }
}

// Attributes: axis, keepdims, base.
static ty_status find_extreme(const ty_call *call, bool largest) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, argmax, axis).i;
  search s = {call, type->shape[axis], ty_size_product(type, axis + 1, type->rank), largest};
  ty_parallel(call->runtime->threads, ty_numel(&call->out[0]->type), ty_grain(4 * s.count),
              run_searches, &s);
  return TY_OK;
}

static ty_status run_argmax(ty_call *call) { return find_extreme(call, true); }
static ty_status run_argmin(ty_call *call) { return find_extreme(call, false); }

enum { WIDE = TY_FLOATS | TY_DTYPE_BIT(TY_I64) };

const ty_kernel ty_cpu_reduce_kernels[] = {
    {TY_OP_sum, WIDE, .run = run_sum},       {TY_OP_prod, WIDE, .run = run_prod},
    {TY_OP_max, WIDE, .run = run_max},       {TY_OP_min, WIDE, .run = run_min},
    {TY_OP_argmax, WIDE, .run = run_argmax}, {TY_OP_argmin, WIDE, .run = run_argmin},
    {TY_OP_sum_to, WIDE, .run = run_sum_to}, {0},
};
