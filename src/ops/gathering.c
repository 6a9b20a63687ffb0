// Gathering the rows of a batch, on the calling thread or ahead of time on another.
#include "src/ops/gathering.h"

#include <unistd.h>

#include "src/base/thread.h"

enum { ROWS_AHEAD = 32 }; // that are prefetched, as each lies in another part of memory

ty_gathering *ty_gathering_new(const ty_runtime *runtime, int n_columns, const ty_tensor *order,
                               int64_t first, int64_t rows) {
  ty_gathering *g = ty_alloc_zeroed(1, sizeof *g + sizeof(ty_tensor[2]) * n_columns);
  if (!g) return NULL;
  *g = (ty_gathering){*runtime, ty_tensor_share(order), first, rows, .n_columns = n_columns};
  g->from = (ty_tensor *)(g + 1);
  g->to = g->from + n_columns;
  return g;
}

ty_status ty_gathering_set(ty_gathering *g, int index, const ty_tensor *column) {
  g->from[index] = ty_tensor_share(column);
  g->to[index].type = column->type;
  g->to[index].type.shape[0] = g->rows;
  return ty_tensor_allocate(g->runtime.heap, &g->to[index]);
}

static void copy_column(const ty_gathering *g, int column, int64_t begin, int64_t end) {
  const int64_t *rows = (const int64_t *)g->order.data + g->first;
  ty_runtime alone = g->runtime;
  ty_tensor from = g->from[column], to = g->to[column];
  alone.threads = 1;
  from.type.shape[0] = to.type.shape[0] = 1;
  int64_t bytes = ty_bytes(&to.type), step = from.strides[0] * ty_dtype_size(from.type.dtype);
  bool is_plain = ty_tensor_is_contiguous(&from);
  for (int64_t i = begin; i < end && i < begin + ROWS_AHEAD; i++)
    __builtin_prefetch((const char *)from.data + rows[i] * step);
  for (int64_t i = begin; i < end && bytes; i++) {
    if (i + ROWS_AHEAD < end)
      __builtin_prefetch((const char *)g->from[column].data + rows[i + ROWS_AHEAD] * step);
    from.data = (char *)g->from[column].data + rows[i] * step;
    to.data = (char *)g->to[column].data + i * bytes;
    if (is_plain) memcpy(to.data, from.data, bytes);
    else ty_copy(&alone, &to, &from);
  }
}

static void copy_rows(void *gathering, int64_t begin, int64_t end, int worker) {
  const ty_gathering *g = gathering;
  for (int i = 0; i < g->n_columns; i++) copy_column(g, i, begin, end);
}

void ty_gathering_run(ty_gathering *g) {
  int64_t cost = 0;
  for (int i = 0; i < g->n_columns; i++) cost += ty_numel(&g->to[i].type) / g->rows;
  ty_parallel(g->runtime.threads, g->rows, ty_grain(cost), copy_rows, g);
  g->is_complete = true;
}

static void *copy_all(void *gathering) {
  copy_rows(gathering, 0, ((const ty_gathering *)gathering)->rows, 0);
  return NULL;
}

void ty_gathering_start(ty_gathering *g) {
  if (ty_thread_start(&g->thread, copy_all, g)) g->process = getpid();
}

void ty_gathering_wait(ty_gathering *g) {
  if (!g || !g->process) return;
  g->is_complete = g->process == getpid() && pthread_join(g->thread, NULL) == 0;
  g->process = 0;
}

void ty_gathering_free(ty_gathering *g) {
  if (!g) return;
  ty_gathering_wait(g);
  for (int i = 0; i < g->n_columns; i++) {
    ty_tensor_release(&g->from[i]);
    ty_tensor_release(&g->to[i]);
  }
  ty_tensor_release(&g->order);
  ty_free(g);
}
