// Dense tensors.
#include "src/tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "src/base/alloc.h"

void ty_tensor_set_contiguous_strides(ty_tensor *tensor) {
  assert(tensor->type.rank >= 0 && tensor->type.rank <= TY_MAX_RANK);
  int64_t stride = 1;
  for (int i = tensor->type.rank - 1; i >= 0; i--) {
    tensor->strides[i] = stride;
    stride *= TY_MAX(tensor->type.shape[i], 1);
  }
}

bool ty_tensor_is_contiguous(const ty_tensor *tensor) {
  if (tensor->type.kind != TY_DENSE) return true;
  int64_t stride = 1;
  bool in_order = true;
  for (int i = tensor->type.rank - 1; i >= 0; i--) {
    in_order &= tensor->type.shape[i] == 1 || tensor->strides[i] == stride;
    stride *= tensor->type.shape[i];
  }
  return in_order || stride == 0;
}

ty_status ty_tensor_allocate(ty_heap *heap, ty_tensor *tensor) {
  assert(tensor->type.kind == TY_DENSE);
  TY_TRY(ty_check_extent(&tensor->type));
  heap = ty_heap_at(heap, tensor->type.place);
  if (!heap)
    return ty_fail(TY_INTERNAL, "the place '%s' is not open", ty_place_name(tensor->type.place));
  ty_status status = ty_buffer_new(heap, ty_bytes(&tensor->type), &tensor->buffer);
  if (status) return ty_prefix(status, "%s: ", TY_SHOW(&tensor->type));
  tensor->data = tensor->buffer->data;
  ty_tensor_set_contiguous_strides(tensor);
  return TY_OK;
}

ty_status ty_tensor_zeros(ty_heap *heap, ty_tensor *tensor) {
  assert(tensor->type.place == TY_CPU);
  TY_TRY(ty_tensor_allocate(heap, tensor));
  memset(tensor->data, 0, ty_bytes(&tensor->type));
  return TY_OK;
}

const void *ty_tensor_element(const ty_tensor *tensor, int64_t number) {
  assert(tensor->type.kind == TY_DENSE && number >= 0);
  int64_t offset = 0;
  for (int i = tensor->type.rank - 1; i >= 0 && number; number /= tensor->type.shape[i--])
    offset += number % tensor->type.shape[i] * tensor->strides[i];
  return (const char *)tensor->data + offset * ty_dtype_size(tensor->type.dtype);
}

ty_phrase ty_show_position(const ty_type *type, int64_t number) {
  ty_phrase shown = {"["};
  size_t length = 1;
  for (int i = 0; i < type->rank; i++) {
    int64_t position = number / ty_size_product(type, i + 1, type->rank) % type->shape[i];
    length += snprintf(shown.text + length, sizeof shown.text - length, "%s%" PRId64, i ? ", " : "",
                       position + 1);
  }
  shown.text[length] = ']';
  return shown;
}

typedef struct loan {
  void (*release)(void *owner);
  void *owner;
} loan;

static void give_back(ty_buffer *buffer) {
  const loan *lent = buffer->data;
  if (lent->release) lent->release(lent->owner);
}

ty_status ty_tensor_lend(ty_heap *heap, ty_tensor *tensor, void (*release)(void *owner),
                         void *owner) {
  TY_TRY(ty_buffer_new(heap, sizeof(loan), &tensor->buffer));
  *(loan *)tensor->buffer->data = (loan){release, owner};
  tensor->buffer->finalize = give_back;
  return TY_OK;
}

bool ty_tensor_is_lent(const ty_tensor *tensor) {
  return tensor->buffer && tensor->buffer->finalize == give_back;
}
