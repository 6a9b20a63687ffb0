// Checking and grouping the indices of sparse values, with the results cached on their buffers.
#include "kernels/cpu/entry_lists.h"

#include "src/base/map.h"
#include "src/tensor/tensor.h"

typedef enum fact { IN_RANGE, GROUPS, ROWS } fact;

static uint64_t key_of(const ty_tensor *list, fact kind, int64_t size) {
  int64_t identity[] = {(intptr_t)list->data, list->type.shape[0], kind, size};
  return ty_hash_bytes(0, identity, sizeof identity);
}

// The caller releases it.
static ty_buffer *recall(const ty_tensor *list, uint64_t key) {
  return list->buffer ? ty_cache_find(&list->buffer->derived, key) : NULL;
}

static bool can_remember(const ty_tensor *list) { return list->buffer && !ty_tensor_is_lent(list); }

static void remember(const ty_tensor *list, uint64_t key, ty_buffer *form) {
  if (form && can_remember(list)) ty_cache_offer(&list->buffer->derived, key, form);
}

static ty_status misfit(void) {
  return ty_fail(TY_OUT_OF_RANGE, "the rows and columns do not fit the operands");
}

static bool is_in_range(const ty_tensor *list, int64_t size) {
  const int64_t *indices = list->data;
  uint64_t signs = 0; // of index - 1 and size - index; this form the compiler can vectorize
  for (int64_t i = 0; i < list->type.shape[0]; i++)
    signs |= ((uint64_t)indices[i] - 1) | ((uint64_t)size - (uint64_t)indices[i]);
  return !(signs >> 63);
}

ty_status ty_check_entry_list(ty_heap *heap, const ty_tensor *list, int64_t count, int64_t size) {
  if (list->type.shape[0] != count) return misfit();
  uint64_t key = key_of(list, IN_RANGE, size);
  ty_buffer *mark = recall(list, key);
  if (!mark) {
    if (!is_in_range(list, size)) return misfit();
    if (can_remember(list)) ty_error_free(ty_buffer_new(heap, 1, &mark));
    remember(list, key, mark);
  }
  ty_buffer_release(mark);
  return TY_OK;
}

static bool is_sorted(const int64_t *rows, int64_t count) {
  bool falls = false;
  for (int64_t i = 1; i < count; i++) falls |= rows[i] < rows[i - 1];
  return !falls;
}

typedef struct grouping {
  bool has_order;
  int64_t starts[]; // and then the order
} grouping;

// A counting sort.
static ty_status make_groups(ty_heap *heap, const ty_tensor *list, int64_t height,
                             ty_buffer **buffer) {
  const int64_t *rows = list->data, count = list->type.shape[0];
  bool has_order = !is_sorted(rows, count);
  size_t numbers = (size_t)height + 1 + (has_order ? count : 0);
  TY_TRY(ty_buffer_new(heap, sizeof(grouping) + numbers * sizeof(int64_t), buffer));
  grouping *made = (*buffer)->data;
  int64_t *starts = memset(made->starts, 0, (height + 1) * sizeof *starts);
  made->has_order = has_order;
  for (int64_t i = 0; i < count; i++) starts[rows[i] - has_order]++;
  for (int64_t row = 0; row < height; row++) starts[row + 1] += starts[row];
  for (int64_t i = count - 1; i >= 0 && has_order; i--)
    starts[height + 1 + --starts[rows[i] - 1]] = i;
  return TY_OK;
}

ty_status ty_group_entries(ty_heap *heap, const ty_tensor *rows, int64_t count, int64_t height,
                           ty_entry_groups *groups) {
  if (rows->type.shape[0] != count) return misfit();
  uint64_t key = key_of(rows, GROUPS, height);
  groups->buffer = recall(rows, key);
  if (!groups->buffer) {
    if (!is_in_range(rows, height)) return misfit();
    TY_TRY(make_groups(heap, rows, height, &groups->buffer));
    remember(rows, key, groups->buffer);
  }
  const grouping *found = groups->buffer->data;
  groups->starts = found->starts;
  groups->order = found->has_order ? found->starts + height + 1 : NULL;
  return TY_OK;
}

void ty_write_rows(const ty_tensor *offsets, int64_t *rows) {
  const int64_t *from = offsets->data;
  for (int64_t row = 1; row < offsets->type.shape[0]; row++)
    for (int64_t i = from[row - 1]; i < from[row]; i++) rows[i - 1] = row;
}

ty_status ty_expand_offsets(ty_heap *heap, const ty_tensor *offsets, ty_tensor *rows) {
  uint64_t key = key_of(offsets, ROWS, 0);
  rows->buffer = recall(offsets, key);
  if (!rows->buffer) {
    TY_TRY(ty_tensor_allocate(heap, rows));
    ty_write_rows(offsets, rows->data);
    remember(offsets, key, rows->buffer);
  }
  rows->data = rows->buffer->data;
  ty_tensor_set_contiguous_strides(rows);
  return TY_OK;
}
