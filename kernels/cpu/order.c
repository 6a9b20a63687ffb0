// Cumulative sums and sorting.
#include <math.h>

#include "src/runtime/kernel.h"

// The first operand as [outer, size, inner], around the axis that is the first attribute.
typedef struct job {
  const ty_call *call;
  int64_t outer, size, inner;
  void *scratch;
} job;

static job job_of(const ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, cumsum, axis).i;
  return (job){call, ty_size_product(type, 0, axis), type->shape[axis],
               ty_size_product(type, axis + 1, type->rank), NULL};
}

// Neighbouring columns are summed together, so that a cache line is read once. The sum of each run
// of rows starts afresh, so that the rounding errors of a long axis do not pile up.
enum { STRIP = 64, RUN = 1024 };

#define DEFINE_CUMSUM(name, element, total)                                                        \
  static void name(void *arg, int64_t begin, int64_t end, int worker) {                            \
    const job *j = arg;                                                                            \
    for (int64_t i = begin, across = TY_CEIL_DIV(j->inner, STRIP); i < end; i++) {                 \
      int64_t left = i % across * STRIP, width = TY_MIN(STRIP, j->inner - left);                   \
      int64_t at = i / across * j->size * j->inner + left;                                         \
      total earlier[STRIP], sums[STRIP];                                                           \
      memset(earlier, 0, width * sizeof *earlier);                                                 \
      for (int64_t top = 0; top < j->size; top += RUN) {                                           \
        memset(sums, 0, width * sizeof *sums);                                                     \
        for (int64_t row = top; row < TY_MIN(top + RUN, j->size); row++, at += j->inner)           \
          for (int64_t k = 0; k < width; k++) {                                                    \
            sums[k] += ((const element *)j->call->in[0]->data)[at + k];                            \
            ((element *)j->call->out[0]->data)[at + k] = (element)(earlier[k] + sums[k]);          \
          }                                                                                        \
        for (int64_t k = 0; k < width; k++) earlier[k] += sums[k];                                 \
      }                                                                                            \
    }                                                                                              \
  }
#define FLOAT_CUMSUM(_, ID, number, name, kind, type, ...) DEFINE_CUMSUM(cumsum_##ID, type, double)
TY_EACH_FLOAT_DTYPE(FLOAT_CUMSUM, )

// Integers have no rounding errors. Their sums are unsigned, so that they wrap round.
#define WHOLE_CUMSUM(_, ID, number, name, kind, type, ...)                                         \
  static void cumsum_##ID(void *arg, int64_t begin, int64_t end, int worker) {                     \
    const job j = *(const job *)arg;                                                               \
    for (int64_t i = begin, across = TY_CEIL_DIV(j.inner, STRIP); i < end; i++) {                  \
      int64_t left = i % across * STRIP, width = TY_MIN(STRIP, j.inner - left);                    \
      int64_t first = i / across * j.size * j.inner + left;                                        \
      const type *x = (const type *)j.call->in[0]->data + first;                                   \
      uint64_t *y = (uint64_t *)j.call->out[0]->data + first, sum = 0;                             \
      if (j.inner == 1) {                                                                          \
        for (int64_t at = 0; at < j.size; at++) y[at] = sum += (uint64_t)x[at];                    \
        continue;                                                                                  \
      }                                                                                            \
      for (int64_t k = 0; k < width; k++) y[k] = (uint64_t)x[k];                                   \
      for (int64_t at = j.inner; at < j.size * j.inner; at += j.inner)                             \
        for (int64_t k = at; k < at + width; k++) y[k] = y[k - j.inner] + (uint64_t)x[k];          \
    }                                                                                              \
  }
TY_EACH_WHOLE_DTYPE(WHOLE_CUMSUM, )

#define CUMSUM_ENTRY(_, ID, ...) [TY_##ID] = cumsum_##ID,
static const ty_task cumsums[TY_DTYPE_COUNT] = {TY_EACH_WHOLE_DTYPE(CUMSUM_ENTRY, )
                                                    TY_EACH_FLOAT_DTYPE(CUMSUM_ENTRY, )};

static ty_status run_cumsum(ty_call *call) {
  job j = job_of(call);
  ty_task task = cumsums[call->in[0]->type.dtype];
  if (ty_numel(&call->out[0]->type))
    ty_parallel(call->runtime->threads, j.outer * TY_CEIL_DIV(j.inner, STRIP),
                ty_grain(j.size * TY_MIN(j.inner, STRIP)), task, &j);
  return TY_OK;
}

typedef struct entry {
  uint64_t key;
  int64_t index;
} entry;

// An unsigned number in the order of the element. NaN is the largest, and the zeros are equal.
static uint64_t key_of(ty_dtype dtype, const void *element) {
  uint64_t sign = (uint64_t)1 << 63, bits;
  if (!ty_is_float(dtype))
    return (uint64_t)ty_load_integer(dtype, element) ^ (ty_is_unsigned(dtype) ? 0 : sign);
  double x = ty_load_double(dtype, element);
  if (isnan(x)) return UINT64_MAX;
  memcpy(&bits, &x, sizeof bits);
  return x < 0 ? ~bits : bits | sign;
}

static void insertion_sort(entry *entries, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    entry next = entries[i];
    int64_t at = i;
    for (; at && entries[at - 1].key > next.key; at--) entries[at] = entries[at - 1];
    entries[at] = next;
  }
}

// A stable partial sort that orders only the first `wanted`, so that a few of many take linear
// time.
static void merge_sort(entry *entries, entry *spare, int64_t count, int64_t wanted) {
  if (count <= 12) {
    insertion_sort(entries, count);
    return;
  }
  int64_t half = count / 2, merged = TY_MIN(count, wanted);
  merge_sort(entries, spare, half, wanted);
  merge_sort(entries + half, spare, count - half, wanted);
  for (int64_t i = 0, left = 0, right = half; i < merged; i++) {
    bool takes_right = left == half || (right < count && entries[right].key < entries[left].key);
    spare[i] = entries[takes_right ? right++ : left++];
  }
  memcpy(entries, spare, merged * sizeof *entries);
}

// Attributes: axis, count, descending, base.
static void rank_lanes(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_attrs_ranking *attrs = (const void *)j->call->attrs;
  const ty_tensor *x = j->call->in[0], *y = j->call->out[0];
  int64_t wanted = y->type.shape[attrs->axis.i], item = ty_dtype_size(x->type.dtype);
  uint64_t flip = attrs->descending.i ? UINT64_MAX : 0;
  entry *entries = (entry *)j->scratch + j->size * 2 * worker;
  for (int64_t lane = begin; lane < end; lane++) {
    int64_t outer = lane / j->inner, inner = lane % j->inner;
    const char *from = (const char *)x->data + (outer * j->size * j->inner + inner) * item;
    int64_t *to = (int64_t *)y->data + outer * wanted * j->inner + inner;
    for (int64_t i = 0; i < j->size; i++)
      entries[i] = (entry){key_of(x->type.dtype, from + i * j->inner * item) ^ flip, i};
    merge_sort(entries, entries + j->size, j->size, wanted);
    for (int64_t i = 0; i < wanted; i++) to[i * j->inner] = entries[i].index + attrs->base.i;
  }
}

static ty_status run_ranking(ty_call *call) {
  if (!ty_numel(&call->out[0]->type)) return TY_OK;
  job j = job_of(call);
  int64_t lanes = j.outer * j.inner, threads = TY_MIN(call->runtime->threads, lanes);
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(call->runtime->heap, sizeof(entry) * 2 * j.size * threads, &scratch));
  j.scratch = scratch->data;
  ty_parallel((int)threads, lanes, ty_grain(j.size * 32), rank_lanes, &j);
  ty_buffer_release(scratch);
  return TY_OK;
}

static ty_status run_nonzero(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  const uint8_t *mask = call->in[0]->data;
  int64_t numel = ty_numel(type), count = 0;
  for (int64_t i = 0; i < numel; i++) count += mask[i] != 0;
  call->out[0]->type.shape[0] = count;
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  int64_t *position = call->out[0]->data;
  for (int64_t i = 0; i < numel; i++) {
    if (!mask[i]) continue;
    for (int64_t axis = type->rank - 1, rest = i; axis >= 0; rest /= type->shape[axis--])
      position[axis] = rest % type->shape[axis] + TY_ATTR(call, nonzero, base).i;
    position += type->rank;
  }
  return TY_OK;
}

const ty_kernel ty_cpu_order_kernels[] = {
    {TY_OP_cumsum, TY_FLOATS | TY_WHOLES, .run = run_cumsum},
    {TY_OP_ranking, TY_ALL_DTYPES, .run = run_ranking},
    {TY_OP_nonzero, TY_DTYPE_BIT(TY_BOOL), .run = run_nonzero},
    {0},
};
