// Tensors that hosts make and read.
#include <inttypes.h>

#include "src/api/objects.h"
#include "src/tensor/tensor.h"

#define CHECK_NUMBER(_, ID, ...)                                                                   \
  _Static_assert((int)TYCHO_##ID == TY_##ID, "tycho.h and the table give a dtype one number");
TY_EACH_DTYPE(CHECK_NUMBER, )
_Static_assert((int)TYCHO_MAX_RANK == TY_MAX_RANK, "the public rank is the core's");

ty_status ty_api_read_type(const tycho_type *given, bool may_be_unknown, ty_type *type) {
  if (!given) return TY_INVALID("`type` is NULL");
  if ((unsigned)given->dtype >= TY_DTYPE_COUNT)
    return TY_INVALID("%d is no tycho_dtype", (int)given->dtype);
  if (given->rank < 0 || given->rank > TY_MAX_RANK)
    return TY_INVALID("the rank must be from 0 to %d, not %d", TY_MAX_RANK, given->rank);
  for (int i = 0; i < given->rank; i++)
    if (given->shape[i] < (may_be_unknown ? TY_UNKNOWN : 0))
      return TY_INVALID("the size of axis %d must be %s0 or more, not %" PRId64, i + 1,
                        may_be_unknown ? "-1, " : "", given->shape[i]);
  *type = ty_dense_type((ty_dtype)given->dtype, given->rank, given->shape);
  return ty_check_extent(type);
}

tycho_type ty_api_type(const ty_type *type) {
  tycho_type shown = {(tycho_dtype)type->dtype, type->kind == TY_TUPLE ? 0 : type->rank};
  for (int i = 0; i < shown.rank; i++) shown.shape[i] = TY_MAX(type->shape[i], TY_UNKNOWN);
  return shown;
}

ty_status ty_api_tensor(const ty_runtime *runtime, const ty_tensor *from, tycho_tensor **tensor) {
  *tensor = NULL;
  if (from->type.kind != TY_DENSE)
    return ty_fail(TY_UNIMPLEMENTED, "the C interface has only dense tensors, not %s",
                   TY_SHOW(&from->type));
  *tensor = ty_alloc(sizeof **tensor);
  if (!*tensor) return ty_out_of_memory();
  ty_status status = ty_move(runtime, from, TY_CPU, &(*tensor)->tensor);
  if (status) {
    ty_free(*tensor);
    *tensor = NULL;
  } else {
    (*tensor)->tensor.type.holds = 0;
  }
  return status;
}

ty_status ty_api_keep(const ty_runtime *runtime, const tycho_tensor *tensor, ty_tensor *kept) {
  TY_API_NEED(tensor);
  TY_TRY(ty_api_check_bools(&tensor->tensor));
  ty_tensor window = ty_tensor_to_keep(&tensor->tensor);
  return ty_make_contiguous(runtime, &window, kept);
}

ty_status ty_api_check_bools(const ty_tensor *tensor) {
  if (tensor->type.dtype != TY_BOOL || !ty_tensor_is_lent(tensor)) return TY_OK;
  const uint8_t *bytes = tensor->data;
  for (int64_t i = 0, count = ty_numel(&tensor->type); i < count; i++)
    if (bytes[i] > 1)
      return TY_INVALID("a borrowed bool must be 0 or 1, but the one at %s is %d",
                        ty_show_position(&tensor->type, i).text, bytes[i]);
  return TY_OK;
}

// Checks the arguments, and gives an object that has only its type.
static ty_status begin(tycho_context *context, const tycho_type *given, const void *data,
                       tycho_tensor **tensor) {
  ty_context *core;
  ty_type type;
  TY_API_NEED(tensor);
  *tensor = NULL;
  TY_TRY(ty_api_core(context, &core));
  TY_TRY(ty_api_read_type(given, false, &type));
  if (ty_numel(&type)) TY_API_NEED(data);
  *tensor = ty_alloc_zeroed(1, sizeof **tensor);
  if (!*tensor) return ty_out_of_memory();
  (*tensor)->tensor.type = type;
  return TY_OK;
}

static tycho_error *end(const char *function, ty_status status, tycho_tensor **tensor) {
  if (status && tensor) {
    tycho_tensor_free(*tensor);
    *tensor = NULL;
  }
  return ty_api_error_in(function, status);
}

static ty_status copy(ty_heap *heap, const uint8_t *data, ty_tensor *to) {
  TY_TRY(ty_tensor_allocate(heap, to));
  int64_t bytes = ty_bytes(&to->type);
  if (to->type.dtype == TY_BOOL)
    for (int64_t i = 0; i < bytes; i++) ((uint8_t *)to->data)[i] = data[i] != 0;
  else if (bytes) memcpy(to->data, data, bytes);
  return TY_OK;
}

tycho_error *tycho_tensor_copy(tycho_context *context, const tycho_type *type, const void *data,
                               tycho_tensor **tensor) {
  ty_status status = begin(context, type, data, tensor);
  if (!status) status = copy(context->core->runtime.heap, data, &(*tensor)->tensor);
  return end(__func__, status, tensor);
}

static ty_status borrow(ty_heap *heap, const void *data, void (*release)(void *owner), void *owner,
                        ty_tensor *to) {
  static const double nothing; // a tensor without data would be taken for a mere type
  int size = (int)ty_dtype_size(to->type.dtype);
  if ((uintptr_t)data % size)
    return ty_hint(TY_INVALID("the data of %s must lie at a multiple of %d bytes, not at %p",
                              TY_SHOW(&to->type), size, data),
                   "tycho_tensor_copy takes it from anywhere");
  to->data = (void *)(data ? data : &nothing);
  ty_tensor_set_contiguous_strides(to);
  return ty_tensor_lend(heap, to, release, owner);
}

tycho_error *tycho_tensor_borrow(tycho_context *context, const tycho_type *type, const void *data,
                                 void (*release)(void *owner), void *owner, tycho_tensor **tensor) {
  ty_status status = begin(context, type, data, tensor);
  if (!status)
    status = borrow(context->core->runtime.heap, data, release, owner, &(*tensor)->tensor);
  return end(__func__, status, tensor);
}

tycho_type tycho_tensor_type(const tycho_tensor *tensor) {
  return tensor ? ty_api_type(&tensor->tensor.type) : (tycho_type){.rank = -1};
}

const void *tycho_tensor_data(const tycho_tensor *tensor) {
  return tensor ? tensor->tensor.data : NULL;
}

void tycho_tensor_free(tycho_tensor *tensor) {
  if (tensor) ty_tensor_release(&tensor->tensor);
  ty_free(tensor);
}
