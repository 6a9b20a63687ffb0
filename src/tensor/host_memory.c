#include "src/tensor/host_memory.h"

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
