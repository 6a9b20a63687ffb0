// Running sums, counting up, and the positions of the elements that are not zero.
#include "kernels/cpu/scans.h"

static const ty_scan_loops *loops_of(const ty_call *call) {
  return TY_SIMD_PICK(ty_scan_loops, call->runtime->isa);
}

// The operand as [outer, size, inner]. A task is a strip of the columns.
typedef struct summing {
  const ty_call *call;
  int64_t size, inner, strips;
} summing;

static void sum_strips(void *arg, int64_t begin, int64_t end, int worker) {
  const summing *s = arg;
  const ty_tensor *x = s->call->in[0], *y = s->call->out[0];
  ty_cumsum_loop loop = loops_of(s->call)->cumsum[x->type.dtype];
  for (int64_t i = begin; i < end; i++) {
    int64_t left = i % s->strips * TY_SCANNED_COLUMNS,
            at = i / s->strips * s->size * s->inner + left;
    loop((char *)y->data + at * ty_dtype_size(y->type.dtype),
         (const char *)x->data + at * ty_dtype_size(x->type.dtype), s->size, s->inner,
         TY_MIN(TY_SCANNED_COLUMNS, s->inner - left));
  }
}

static ty_status run_cumsum(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, cumsum, axis).i;
  summing s = {call, type->shape[axis], ty_size_product(type, axis + 1, type->rank)};
  s.strips = TY_CEIL_DIV(s.inner, TY_SCANNED_COLUMNS);
  if (ty_numel(type))
    ty_parallel(call->runtime->threads, ty_size_product(type, 0, axis) * s.strips,
                ty_grain(s.size * TY_MIN(s.inner, TY_SCANNED_COLUMNS)), sum_strips, &s);
  return TY_OK;
}

static ty_status run_iota(ty_call *call) {
  ty_parallel(call->runtime->threads, call->out[0]->type.shape[0], ty_grain(1),
              loops_of(call)->iota, call->out[0]->data);
  return TY_OK;
}

enum { MOST_PARTS = 64, LISTED = 1024 };

// Each part of the mask is counted, which says where its positions go.
typedef struct search {
  const ty_call *call;
  int64_t count, part, starts[MOST_PARTS + 1];
} search;

static void count_parts(void *arg, int64_t begin, int64_t end, int worker) {
  search *s = arg;
  for (int64_t i = begin; i < end; i++)
    s->starts[i + 1] =
        loops_of(s->call)->count_true((const uint8_t *)s->call->in[0]->data + i * s->part,
                                      TY_MIN(s->part, s->count - i * s->part));
}

// Turns rising numbers of elements into positions. Only a new row needs divisions.
static void write_positions(int64_t *out, const int64_t *numbers, int64_t count,
                            const ty_type *type, int64_t base) {
  int last = type->rank - 1;
  for (int64_t i = 0; i < count;) {
    int64_t row[TY_MAX_RANK], start = numbers[i] - numbers[i] % type->shape[last], n = 0;
    for (int64_t axis = last - 1, rest = start / type->shape[last]; axis >= 0;
         rest /= type->shape[axis--])
      row[axis] = rest % type->shape[axis] + base;
    for (int64_t end = start + type->shape[last]; i + n < count && numbers[i + n] < end; n++)
      out[(i + n) * (last + 1) + last] = numbers[i + n] - start + base;
    for (int axis = 0; axis < last; axis++)
      for (int64_t k = i; k < i + n; k++) out[k * (last + 1) + axis] = row[axis];
    i += n;
  }
}

static void list_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const search *s = arg;
  const ty_type *type = &s->call->in[0]->type;
  int64_t *out = (int64_t *)s->call->out[0]->data + s->starts[begin] * type->rank;
  int64_t numbers[LISTED], base = TY_ATTR(s->call, nonzero, base).i,
                           last = TY_MIN(end * s->part, s->count);
  for (int64_t at = begin * s->part; at < last; at += LISTED) {
    int64_t found =
        loops_of(s->call)->list_true(numbers, (const uint8_t *)s->call->in[0]->data + at,
                                     TY_MIN(LISTED, last - at), type->rank == 1 ? at + base : at);
    if (type->rank == 1) memcpy(out, numbers, found * sizeof *out);
    else if (type->rank) write_positions(out, numbers, found, type, base);
    out += found * type->rank;
  }
}

static ty_status run_nonzero(ty_call *call) {
  search s = {call, ty_numel(&call->in[0]->type)};
  s.part = TY_MAX(TY_CEIL_DIV(s.count, MOST_PARTS), ty_grain(2));
  int64_t parts = TY_CEIL_DIV(s.count, s.part);
  ty_parallel(call->runtime->threads, parts, 1, count_parts, &s);
  for (int64_t i = 0; i < parts; i++) s.starts[i + 1] += s.starts[i];
  call->out[0]->type.shape[0] = s.starts[parts];
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  ty_parallel(call->runtime->threads, parts, 1, list_parts, &s);
  return TY_OK;
}

const ty_kernel ty_cpu_scan_kernels[] = {
    {TY_OP_cumsum, TY_FLOATS | TY_WHOLES, .run = run_cumsum},
    {TY_OP_iota, TY_ALL_DTYPES, .run = run_iota},
    {TY_OP_nonzero, TY_DTYPE_BIT(TY_BOOL), .run = run_nonzero},
    {0},
};
