// Reductions, in the chunks that rows.h describes.
#include <math.h>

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

// The first pass gives the dtype of `out`, and later ones stay in it.
ty_status ty_fold_axes(const ty_runtime *runtime, ty_fold fold, const ty_tensor *in, uint64_t axes,
                       const ty_tensor *out) {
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
    p.rows = loops->rows[fold];
    p.columns = loops->columns[fold];
    p.in_size = ty_dtype_size(shape.dtype);
    plan_pass(&p, &shape, &axes);
    shape.dtype = out->type.dtype;
    ty_buffer *written = NULL;
    if (axes) status = ty_buffer_new(runtime->heap, ty_bytes(&shape), &written);
    p.out = written ? written->data : out->data;
    if (!status)
      ty_parallel(runtime->threads, p.outer * p.chunks * TY_CEIL_DIV(p.inner, STRIP),
                  ty_grain(TY_MIN(p.count, p.chunk) * TY_MIN(p.inner, STRIP) + 16), run_pieces, &p);
    ty_buffer_release(read);
    read = written;
    p.in = p.out;
  } while (axes && !status);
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
  ty_row_fold extreme; // for long rows of integers, or NULL
} search;

enum { SEARCH_CHUNK = 512, SHORTEST_CHUNKED_SEARCH = 64 };

// Each function gives the position of the extreme in one line. The first of equals wins, and the
// first NaN wins over all.
#define DEFINE_SEARCH(_, ID, number, name, kind, T, ...)                                           \
  static inline int64_t scan_##ID(const search *s, const T *in) {                                  \
    int64_t best = 0;                                                                              \
    T held = *in;                                                                                  \
    for (int64_t at = 1, count = isnan((double)held) ? 0 : s->count; at < count; at++) {           \
      T next = in[at * s->inner];                                                                  \
      if (__builtin_expect(s->largest ? next <= held : next >= held, 1)) continue;                 \
      best = at;                                                                                   \
      held = next;                                                                                 \
      if (isnan((double)held)) break;                                                              \
    }                                                                                              \
    return best;                                                                                   \
  }                                                                                                \
  /* Vectors find the first chunk that holds the extreme, and only that is scanned. */             \
  static int64_t scan_chunks_##ID(const search *s, const T *in) {                                  \
    int64_t best = 0;                                                                              \
    T held = *in, next;                                                                            \
    for (int64_t at = 0; at < s->count; at += SEARCH_CHUNK) {                                      \
      s->extreme(&next, in + at, 1, 0, TY_MIN(SEARCH_CHUNK, s->count - at));                       \
      if (s->largest ? next <= held : next >= held) continue;                                      \
      best = at;                                                                                   \
      held = next;                                                                                 \
    }                                                                                              \
    while (in[best] != held) best++;                                                               \
    return best;                                                                                   \
  }                                                                                                \
  static void search_##ID(void *arg, int64_t begin, int64_t end, int worker) {                     \
    const search *s = arg;                                                                         \
    const T *x = s->call->in[0]->data;                                                             \
    int64_t *found = s->call->out[0]->data, base = TY_ATTR(s->call, argmax, base).i;               \
    for (int64_t i = begin; i < end; i++) {                                                        \
      const T *line = x + i / s->inner * s->count * s->inner + i % s->inner;                       \
      found[i] = base + (s->extreme ? scan_chunks_##ID(s, line) : scan_##ID(s, line));             \
    }                                                                                              \
  }
TY_EACH_WHOLE_DTYPE(DEFINE_SEARCH, )
TY_EACH_FLOAT_DTYPE(DEFINE_SEARCH, )

#define SEARCH_ENTRY(_, ID, ...) [TY_##ID] = search_##ID,
static const ty_task searches[TY_DTYPE_COUNT] = {TY_EACH_WHOLE_DTYPE(SEARCH_ENTRY, )
                                                     TY_EACH_FLOAT_DTYPE(SEARCH_ENTRY, )};

// Attributes: axis, keepdims, base.
static ty_status find_extreme(const ty_call *call, bool largest) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, argmax, axis).i;
  search s = {call, type->shape[axis], ty_size_product(type, axis + 1, type->rank), largest};
  if (!ty_is_float(type->dtype) && s.inner == 1 && s.count >= SHORTEST_CHUNKED_SEARCH)
    s.extreme = ty_row_loops_for(call->runtime->isa, type->dtype)
                    ->rows[largest ? TY_FOLD_MAX : TY_FOLD_MIN];
  ty_parallel(call->runtime->threads, ty_numel(&call->out[0]->type), ty_grain(4 * s.count),
              searches[type->dtype], &s);
  return TY_OK;
}

static ty_status run_argmax(ty_call *call) { return find_extreme(call, true); }
static ty_status run_argmin(ty_call *call) { return find_extreme(call, false); }

enum { NUMBERS = TY_FLOATS | TY_WHOLES };

const ty_kernel ty_cpu_reduce_kernels[] = {
    {TY_OP_sum, NUMBERS, .run = run_sum},       {TY_OP_prod, NUMBERS, .run = run_prod},
    {TY_OP_max, NUMBERS, .run = run_max},       {TY_OP_min, NUMBERS, .run = run_min},
    {TY_OP_argmax, NUMBERS, .run = run_argmax}, {TY_OP_argmin, NUMBERS, .run = run_argmin},
    {TY_OP_sum_to, NUMBERS, .run = run_sum_to}, {0},
};
