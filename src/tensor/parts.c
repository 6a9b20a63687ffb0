// Values made of other values: sparse tensors, arrays and tuples.
#include "src/base/alloc.h"
#include "src/tensor/tensor.h"

// Arrays share a store: each sees its first `length` items, so a push on the longest is an append.
typedef struct store {
  _Atomic int64_t count; // loops that run side by side may push on one array
  int64_t capacity;
  ty_tensor items[];
} store;

static void release_items(ty_buffer *buffer) {
  store *parts = buffer->data;
  for (int64_t i = 0; i < parts->count; i++) ty_tensor_release(&parts->items[i]);
}

static ty_status new_store(ty_heap *heap, ty_tensor *whole, int64_t capacity, size_t extra) {
  if (capacity > INT64_MAX / 1024) return ty_out_of_memory();
  TY_TRY(ty_buffer_new(heap, sizeof(store) + capacity * sizeof(ty_tensor) + extra, &whole->buffer));
  store *parts = whole->data = whole->buffer->data;
  whole->length = 0;
  atomic_init(&parts->count, 0);
  parts->capacity = capacity;
  whole->buffer->finalize = release_items;
  return TY_OK;
}

// For a store that nobody else has seen yet.
static void append(ty_tensor *whole, const ty_tensor *part) {
  store *parts = whole->data;
  assert(whole->length < parts->capacity);
  parts->items[whole->length++] = ty_tensor_share(part);
  atomic_store_explicit(&parts->count, whole->length, memory_order_relaxed);
}

ty_tensor *ty_tensor_part(const ty_tensor *whole, int64_t index) {
  assert(whole->type.kind != TY_DENSE && index >= 0 && index < whole->length);
  return &((store *)whole->data)->items[index];
}

ty_status ty_tensor_compose(ty_heap *heap, ty_tensor *whole, ty_tensor *const *parts,
                            int64_t count) {
  bool is_tuple = whole->type.kind == TY_TUPLE;
  TY_TRY(new_store(heap, whole, count, is_tuple ? count * sizeof(ty_type) : 0));
  for (int64_t i = 0; i < count; i++) append(whole, parts[i]);
  if (is_tuple) { // its type points into its own buffer, so the two live equally long
    ty_type *types = (ty_type *)(((store *)whole->data)->items + count);
    for (int64_t i = 0; i < count; i++) types[i] = parts[i]->type;
    whole->type.tuple.types = types;
  }
  return TY_OK;
}

ty_status ty_array_copy(ty_heap *heap, const ty_tensor *array, int64_t capacity,
                        ty_tensor *result) {
  TY_TRY(new_store(heap, result, TY_MAX(capacity, array->length), 0));
  for (int64_t i = 0; i < array->length; i++) append(result, ty_tensor_part(array, i));
  return TY_OK;
}

ty_status ty_array_append(ty_heap *heap, ty_tensor *array, ty_tensor *element) {
  store *parts = array->data;
  int64_t length = array->length;
  if (length < parts->capacity &&
      atomic_compare_exchange_strong(&parts->count, &length, length + 1)) {
    parts->items[array->length++] = *element;
    return TY_OK;
  }
  ty_tensor longer = {.type = array->type};
  ty_status status = ty_array_copy(heap, array, TY_MAX(2 * array->length, 4), &longer);
  if (!status) {
    append(&longer, element);
    ty_tensor_release(array);
    *array = longer;
  }
  ty_tensor_release(element);
  return status;
}
