// Kernels that only move elements.
#include "kernels/cpu/services.h"
#include "src/runtime/ranges.h"
#include "src/runtime/walk.h"

enum { CHUNK_BYTES = 4096, CROWDING_BYTES = 1024, TILE = 64, STRIP = 8 };

typedef struct job {
  ty_walk to, from;
  char *to_data;
  const char *from_data;
} job;

static bool is_flat(const ty_walk *walk) { return walk->rank == 1 && walk->strides[0] == 1; }

static void copy_range(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t item = j->to.item;
  if (is_flat(&j->to)) {
    ty_walk_read(&j->from, j->from_data, begin, end - begin, j->to_data + begin * item);
  } else if (is_flat(&j->from)) {
    ty_walk_write(&j->to, j->to_data, begin, end - begin, j->from_data + begin * item);
  } else {
    char chunk[CHUNK_BYTES];
    for (int64_t count; (count = TY_MIN(end - begin, CHUNK_BYTES / item)) > 0; begin += count) {
      ty_walk_read(&j->from, j->from_data, begin, count, chunk);
      ty_walk_write(&j->to, j->to_data, begin, count, chunk);
    }
  }
}

// Whether this is a transposed matrix whose stride maps the lines of a row to few sets of the
// cache. Read row by row, each line would be evicted after one element; at other strides rows are
// faster.
static bool crowds_cache(const ty_walk *walk) {
  int last = walk->rank - 1;
  int64_t stride = walk->strides[last] * walk->item;
  return last && walk->strides[last - 1] == 1 && stride && stride % CROWDING_BYTES == 0 &&
         walk->item >= 4 && walk->shape[last - 1] >= STRIP && walk->shape[last] >= TILE / 2;
}

// A strip has few enough columns that their lines stay in the cache at any stride.
static inline void copy_tile(char *restrict to, int64_t width, const char *restrict from,
                             int64_t stride, int64_t rows, int64_t columns, int64_t item) {
  for (int64_t first = 0; first < columns; first += STRIP) {
    int64_t count = TY_MIN(STRIP, columns - first);
    for (int64_t row = 0; row < rows; row++)
#pragma GCC unroll 8
      for (int64_t column = first; column < first + count; column++)
        memcpy(to + (row * width + column) * item, from + (row + column * stride) * item, item);
  }
}

static int64_t count_tiles(const ty_walk *walk, int axis) {
  return TY_CEIL_DIV(walk->shape[axis], TILE);
}

static void copy_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int last = j->from.rank - 1;
  int64_t height = j->from.shape[last - 1], width = j->from.shape[last];
  int64_t down = count_tiles(&j->from, last - 1), across = count_tiles(&j->from, last);
  for (int64_t i = begin; i < end; i++) {
    int64_t row = i / across % down * TILE, column = i % across * TILE;
    int64_t first = (i / across / down * height + row) * width + column;
    int64_t rows = TY_MIN(TILE, height - row), columns = TY_MIN(TILE, width - column);
    char *to = j->to_data + first * j->from.item;
    const char *from = j->from_data + ty_walk_offset(&j->from, first);
    if (j->from.item == 4) copy_tile(to, width, from, j->from.strides[last], rows, columns, 4);
    else copy_tile(to, width, from, j->from.strides[last], rows, columns, 8);
  }
}

static void copy_transposed(int threads, job *j, int64_t count) {
  int last = j->from.rank - 1;
  int64_t area = j->from.shape[last - 1] * j->from.shape[last];
  int64_t tiles = count_tiles(&j->from, last - 1) * count_tiles(&j->from, last);
  ty_parallel(threads, count / area * tiles, ty_grain(area / tiles), copy_tiles, j);
}

void ty_cpu_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  assert(!to->type.place && !from->type.place);
  job j = {ty_walk_over(to, &to->type), ty_walk_over(from, &to->type), to->data, from->data};
  int64_t count = ty_numel(&to->type);
  if (is_flat(&j.to) && crowds_cache(&j.from)) copy_transposed(runtime->threads, &j, count);
  else ty_parallel(runtime->threads, count, ty_grain(1), copy_range, &j);
}

// For a reshape that cannot be a view.
static ty_status run_reshape(ty_call *call) {
  ty_tensor to = {.type = call->in[0]->type, .data = call->out[0]->data};
  ty_tensor_set_contiguous_strides(&to);
  ty_copy(call->runtime, &to, call->in[0]);
  return TY_OK;
}

static ty_status run_concat(ty_call *call) {
  int64_t axis = TY_ATTR(call, concat, axis).i;
  ty_tensor to = *call->out[0];
  for (int i = 0; i < call->n_in; i++) {
    to.type = call->in[i]->type;
    if (!ty_numel(&to.type)) continue;
    if (i == 0) ty_copy_unwritten(call, &to);
    else ty_copy(call->runtime, &to, call->in[i]);
    to.data =
        (char *)to.data + to.type.shape[axis] * to.strides[axis] * ty_dtype_size(to.type.dtype);
  }
  return TY_OK;
}

static ty_status run_put_slice(ty_call *call) {
  ty_copy_unwritten(call, call->out[0]);
  ty_tensor part = ty_ranges_of(call, call->out[0]);
  ty_copy(call->runtime, &part, call->in[1]);
  return TY_OK;
}

static ty_status run_size(ty_call *call) {
  *(int64_t *)call->out[0]->data = call->in[0]->type.shape[TY_ATTR(call, size, axis).i];
  return TY_OK;
}

static ty_status run_transfer(ty_call *call) {
  return ty_transfer(call->runtime, call->out[0], call->in[0]);
}

enum { ANYWHERE = TY_KERNEL_STRIDED | TY_KERNEL_PORTABLE };

const ty_kernel ty_cpu_copy_kernels[] = {
    {TY_OP_reshape, TY_ALL_DTYPES, ANYWHERE, .run = run_reshape,
     .host_operands = TY_FROM_OPERAND(1)},
    {TY_OP_concat, TY_ALL_DTYPES, ANYWHERE, .run = run_concat, .writes = TY_WRITES_TAIL},
    {TY_OP_put_slice, TY_ALL_DTYPES, ANYWHERE, .run = run_put_slice,
     .host_operands = TY_FROM_OPERAND(TY_FIRST_RANGE), .writes = TY_WRITES_RANGES},
    {TY_OP_size, TY_ALL_DTYPES, ANYWHERE, .run = run_size, .host_results = 1},
    {TY_OP_move, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {TY_OP_transfer_to, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {0},
};
