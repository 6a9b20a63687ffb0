// Kernels that read or write at positions given by a tensor.
// Operands: the tensor, i64 indices and, for writes, values. Attributes: axis, base.
#include "kernels/cpu/indexed.h"
#include "kernels/cpu/moves.h"
#include "src/base/map.h"
#include "src/runtime/faults.h"
#include "src/runtime/loops.h"
#include "src/runtime/sums.h"

enum {
  FEW_INDICES = 64,          // which are checked one by one
  WIDE_SLICE = 1024,         // bytes, for which it pays that every thread looks at every index
  STRIP = 64,                // columns of elements that one task writes
  MOST_TOTALS = 16,          // that are summed side by side
  LARGEST_TOTAL = 256 << 10, // bytes
  TERMS_FOR_TOTAL = 4        // for each of its elements, at least
};

// The part is `outer` times `length` times `inner` items: elements for `gather`, slices for `take`.
typedef struct job {
  const ty_call *call;
  ty_tensor in[3];     // the operands, in the forms that the loops need
  ty_buffer *owned[5]; // copies of operands, and scratch memory
  int n_owned;
  bool by_slices;
  int64_t size, count; // along the axis, and of the indices
  int64_t outer, length, inner;
  ty_walk starts; // where in the whole each item would be, if its index were the first
  ty_walk slice;  // the elements of an item
  ty_indexed items;
  ty_indexed_loop loop;
  int64_t shares; // the tasks of a write, for each of `outer`
  atomic_bool has_bad_index;
} job;

static const ty_indexed_loops *loops_of(const job *j) {
  return TY_SIMD_PICK(ty_indexed_loops, j->call->runtime->isa);
}

static ty_status finish(const job *j, ty_status status) {
  for (int i = 0; i < j->n_owned; i++) ty_buffer_release(j->owned[i]);
  return status;
}

static ty_status make_contiguous(job *j, int operand) {
  if (ty_tensor_is_contiguous(&j->in[operand])) return TY_OK;
  TY_TRY(ty_duplicate(j->call->runtime, j->call->in[operand], &j->in[operand]));
  j->owned[j->n_owned++] = j->in[operand].buffer;
  return TY_OK;
}

static ty_status new_zeros(job *j, int64_t bytes, void **zeros) {
  TY_TRY(ty_buffer_new(j->call->runtime->heap, bytes, &j->owned[j->n_owned]));
  *zeros = memset(j->owned[j->n_owned++]->data, 0, bytes);
  return TY_OK;
}

static void check_some(void *arg, int64_t begin, int64_t end, int worker) {
  job *j = arg;
  if (!loops_of(j)->are_inside(j->items.indices + begin, end - begin, j->items.base, j->size))
    j->has_bad_index = true;
}

// All indices are checked before anything is written.
static ty_status start(job *j, const ty_call *call, bool by_slices) {
  j->call = call;
  j->n_owned = 0;
  j->by_slices = by_slices;
  for (int i = 0; i < 3; i++) j->in[i] = *call->in[TY_MIN(i, call->n_in - 1)];
  for (int i = 1; i < call->n_in; i++) TY_TRY(make_contiguous(j, i));
  j->size = j->in[0].type.shape[TY_ATTR(call, take, axis).i];
  j->count = ty_numel(&j->in[1].type);
  j->items = (ty_indexed){
      .indices = j->in[1].data, .base = TY_ATTR(call, take, base).i, .owned = {0, j->size}};
  atomic_init(&j->has_bad_index, false);
  if (j->count > FEW_INDICES)
    ty_parallel(call->runtime->threads, j->count, ty_grain(1), check_some, j);
  if (j->count > FEW_INDICES && !j->has_bad_index) return TY_OK;
  return ty_check_indices(&(ty_call){(ty_tensor *[]){j->in, j->in + 1}, .attrs = call->attrs});
}

static ty_walk walk_of_axes(const ty_tensor *x, int first, int end) {
  ty_tensor some = *x;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (axis < first || axis >= end) some.type.shape[axis] = 1;
  return ty_walk_over(&some, &some.type);
}

static void lay_out(job *j, const ty_tensor *whole, void *part) {
  int axis = (int)TY_ATTR(j->call, take, axis).i, rank = whole->type.rank;
  const ty_type *shape = j->by_slices ? &whole->type : &j->in[1].type;
  int64_t element = ty_dtype_size(whole->type.dtype),
          after = ty_size_product(shape, axis + 1, rank);
  j->outer = ty_size_product(shape, 0, axis);
  j->length = j->by_slices ? j->count : shape->shape[axis];
  j->inner = j->by_slices ? 1 : after;
  j->items.whole = whole->data;
  j->items.part = part;
  j->items.item = j->by_slices ? after * element : element;
  j->items.step = j->size > 1 ? whole->strides[axis] * element : 0;
  if (j->by_slices) {
    j->slice = walk_of_axes(whole, axis + 1, rank);
    j->starts = walk_of_axes(whole, 0, axis);
    j->starts.shape[j->starts.rank] = j->count;
    j->starts.strides[j->starts.rank++] = 0;
    return;
  }
  ty_tensor lines = *whole;
  memcpy(lines.type.shape, shape->shape, sizeof shape->shape);
  lines.strides[axis] = 0;
  j->starts = ty_walk_over(&lines, &lines.type);
}

// Runs the loop on `count` items of the part, from number `first` on.
static void visit(const job *j, const ty_indexed *all, int64_t first, int64_t count) {
  ty_indexed some = *all;
  for (int64_t at = first; at < first + count; at += some.rows * some.columns) {
    ty_walk_piece piece = ty_walk_piece_at(&j->starts, at, first + count - at);
    some.whole = all->whole + piece.offset * (j->loop == loops_of(j)->add_widened ? 2 : 1);
    some.part = all->part + at * all->item;
    some.indices = all->indices + (j->by_slices ? at % j->count : at);
    some.rows = piece.rows;
    some.columns = piece.columns;
    some.indices_down = j->by_slices ? 0 : piece.columns;
    some.down = piece.down;
    some.across = piece.across;
    if (all->excesses)
      some.excesses = all->excesses + (all->firsts ? at * all->item : piece.offset);
    j->loop(&some);
  }
}

// Reading.

static void read_items(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  visit(j, &j->items, begin, end - begin);
}

static void read_strided_slices(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_indexed *all = &j->items;
  for (int64_t i = begin; i < end; i++)
    ty_walk_read(j->call->runtime->isa, &j->slice,
                 all->whole + ty_walk_offset(&j->starts, i) +
                     (all->indices[i % j->count] - all->base) * all->step,
                 0, all->item / j->slice.item, all->part + i * all->item);
}

static bool has_strided_slices(const job *j) {
  return j->by_slices && j->items.item > j->slice.item &&
         (j->slice.rank > 1 || j->slice.strides[0] != 1);
}

// A view is read where it lies, unless so many of its slices are scattered that a copy is faster.
static ty_status read_all(job *j, const ty_tensor *result) {
  enum { COST_OF_SCATTERED = 8 };
  if (!ty_numel(&result->type)) return TY_OK;
  lay_out(j, j->in, result->data);
  if (has_strided_slices(j) && j->count > FEW_INDICES && j->count > j->size / COST_OF_SCATTERED) {
    TY_TRY(make_contiguous(j, 0));
    lay_out(j, j->in, result->data);
  }
  j->loop = loops_of(j)->read;
  ty_parallel(j->call->runtime->threads, j->outer * j->length * j->inner,
              ty_grain(j->items.item / 4 + 2),
              has_strided_slices(j) ? read_strided_slices : read_items, j);
  return TY_OK;
}

static ty_status read_indexed(const ty_call *call, bool by_slices) {
  job j;
  ty_status status = start(&j, call, by_slices);
  return finish(&j, status ? status : read_all(&j, call->out[0]));
}

// Writing. Each item of the whole is written by one task, in the order of the indices.

// A share is a range of the indices' values for slices, and a strip of the columns for elements.
static void write_shares(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t each = j->length * j->inner;
  if (j->shares == 1) {
    visit(j, &j->items, begin * each, (end - begin) * each);
    return;
  }
  for (ty_indexed own = j->items; begin < end; begin++) {
    int64_t first = begin / j->shares * each, share = begin % j->shares;
    if (j->by_slices) {
      own.owned = (ty_span){j->size * share / j->shares, j->size * (share + 1) / j->shares};
      visit(j, &own, first, each);
    }
    for (int64_t row = 0, left = share * STRIP; row < j->length && !j->by_slices; row++)
      visit(j, &own, first + row * j->inner + left, TY_MIN(STRIP, j->inner - left));
  }
}

static void write_all(job *j) {
  int threads = j->call->runtime->threads;
  int64_t cost = j->length * j->inner * (j->items.item / 4 + 2);
  j->shares = 1;
  if (j->outer < threads && ty_grain(cost) == 1)
    j->shares = !j->by_slices                 ? TY_CEIL_DIV(j->inner, STRIP)
                : j->items.item >= WIDE_SLICE ? threads
                                              : 1;
  ty_copy_unwritten(j->call, j->call->out[0]);
  ty_parallel(threads, j->outer * j->shares, ty_grain(cost / j->shares), write_shares, j);
}

// Whether some index may come so often that a plain sum would drift. On a long axis several share a
// counter, so that the time goes by the number of indices.
static ty_status find_long_sums(job *j, bool *has_some) {
  int64_t counters = 1;
  while (counters < TY_MIN(j->size, 4 * j->count)) counters *= 2;
  uint8_t *times;
  TY_TRY(new_zeros(j, counters, (void **)&times));
  *has_some = false;
  for (int64_t i = 0; i < j->count && !*has_some; i++)
    *has_some = times[j->items.indices[i] & (counters - 1)]++ == TY_MOST_PLAIN_TERMS;
  return TY_OK;
}

static ty_status find_firsts(job *j) {
  int64_t *firsts;
  TY_TRY(new_zeros(j, j->count * (int64_t)sizeof *firsts, (void **)&firsts));
  ty_map seen = {0};
  bool is_noted = true;
  for (int64_t i = 0; i < j->count && is_noted; i++) {
    const int64_t *first = ty_map_get(&seen, j->items.indices[i] + 1);
    firsts[i] = first ? *first : i;
    is_noted = first || ty_map_set(&seen, j->items.indices[i] + 1, &firsts[i]);
  }
  ty_map_free(&seen);
  j->items.firsts = firsts;
  return is_noted ? TY_OK : ty_out_of_memory();
}

// Each share of the indices has a total of its own. Those of f32 are in f64, and those of f64 are
// followed by their excesses.
static void add_to_totals(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t bytes = ty_bytes(&j->in[0].type);
  for (ty_indexed own = j->items; begin < end; begin++) {
    own.whole = memset(j->items.whole + 2 * begin * bytes, 0, 2 * bytes);
    if (j->in[0].type.dtype == TY_F64) own.excesses = own.whole + bytes;
    int64_t first = j->length * begin / j->shares;
    visit(j, &own, first * j->inner, (j->length * (begin + 1) / j->shares - first) * j->inner);
  }
}

static void apply_loop(const job *j, ty_op_id op, ty_dtype from, ty_dtype to, void *out,
                       const void *a, const void *b) {
  ty_loop_at(j->call->runtime->isa, ty_loop_find(op, from, to))
      ->run(out, (const void *[]){a, b}, 0, ty_numel(&j->in[0].type));
}

// Many terms for few sums, as in a histogram. The shares depend on the shapes alone.
static ty_status add_by_totals(job *j) {
  const ty_tensor *sum = j->call->out[0];
  ty_dtype dtype = sum->type.dtype, wide = dtype == TY_F32 ? TY_F64 : dtype;
  int64_t step = 2 * ty_bytes(&sum->type);
  TY_TRY(ty_buffer_new(j->call->runtime->heap, j->shares * step, &j->owned[j->n_owned]));
  char *totals = j->items.whole = j->owned[j->n_owned++]->data, *total = totals;
  if (ty_is_float(dtype))
    j->loop = dtype == TY_F32 ? loops_of(j)->add_widened : loops_of(j)->compensate[dtype];
  ty_parallel(j->call->runtime->threads, j->shares, 1, add_to_totals, j);
  for (int64_t i = 1; i < j->shares; i++)
    apply_loop(j, TY_OP_add, wide, wide, totals, totals, totals + i * step);
  if (wide != dtype) apply_loop(j, TY_OP_cast, wide, dtype, total += step, totals, NULL);
  ty_copy_unwritten(j->call, sum);
  apply_loop(j, TY_OP_add, dtype, dtype, sum->data, sum->data, total);
  return TY_OK;
}

static ty_status add_all(job *j) {
  const ty_type *type = &j->in[0].type, *terms = &j->in[2].type;
  j->loop = loops_of(j)->add[type->dtype];
  j->shares = TY_MIN(MOST_TOTALS, TY_MIN(ty_numel(terms) / ty_numel(type) / TERMS_FOR_TOTAL,
                                         ty_numel(terms) / ty_grain(1)));
  if (j->outer == 1 && ty_bytes(type) <= LARGEST_TOTAL && j->items.item < WIDE_SLICE &&
      j->shares > 1)
    return add_by_totals(j);
  bool has_long_sums = false;
  if (j->length > TY_MOST_PLAIN_TERMS && ty_is_float(type->dtype))
    TY_TRY(find_long_sums(j, &has_long_sums));
  if (has_long_sums) {
    if (j->by_slices && j->count < j->size) TY_TRY(find_firsts(j));
    TY_TRY(new_zeros(j, ty_bytes(j->items.firsts ? terms : type), (void **)&j->items.excesses));
    j->loop = loops_of(j)->compensate[type->dtype];
  }
  write_all(j);
  return TY_OK;
}

static ty_status write_indexed(const ty_call *call, bool by_slices, bool adds) {
  job j;
  ty_status status = start(&j, call, by_slices);
  if (status) return finish(&j, status);
  lay_out(&j, call->out[0], j.in[2].data);
  j.loop = loops_of(&j)->write;
  if (!ty_numel(&j.in[2].type)) ty_copy_unwritten(call, call->out[0]);
  else if (adds) status = add_all(&j);
  else write_all(&j);
  return finish(&j, status);
}

static ty_status run_take(ty_call *call) { return read_indexed(call, true); }
static ty_status run_gather(ty_call *call) { return read_indexed(call, false); }
static ty_status run_scatter(ty_call *call) { return write_indexed(call, false, false); }
static ty_status run_scatter_add(ty_call *call) { return write_indexed(call, false, true); }
static ty_status run_index_copy(ty_call *call) { return write_indexed(call, true, false); }
static ty_status run_index_add(ty_call *call) { return write_indexed(call, true, true); }

enum { STRIDED = TY_KERNEL_STRIDED, NUMBERS = TY_FLOATS | TY_INTEGERS };

const ty_kernel ty_cpu_index_kernels[] = {
    {TY_OP_take, TY_ALL_DTYPES, STRIDED, .run = run_take},
    {TY_OP_sparse_take, TY_ALL_DTYPES, STRIDED, .run = run_take},
    {TY_OP_gather, TY_ALL_DTYPES, STRIDED, .run = run_gather},
    {TY_OP_scatter, TY_ALL_DTYPES, STRIDED, .run = run_scatter, .writes = TY_WRITES_ELEMENTS},
    {TY_OP_index_copy, TY_ALL_DTYPES, STRIDED, .run = run_index_copy, .writes = TY_WRITES_SLICES},
    {TY_OP_index_add, NUMBERS, STRIDED, .run = run_index_add, .writes = TY_WRITES_SLICES},
    {TY_OP_scatter_add, NUMBERS, STRIDED, .run = run_scatter_add, .writes = TY_WRITES_ELEMENTS},
    {0},
};
