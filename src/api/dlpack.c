// DLPack in and out. Its structs are a stable ABI, and are declared here so that no package is
// needed; the specs use the real header.
#include "src/api/objects.h"
#include "src/tensor/tensor.h"

enum { CPU_DEVICE = 1 };

struct DLManagedTensor {
  void *data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides; // the second in elements, or NULL for row-major order
  uint64_t byte_offset;
  void *manager;
  void (*deleter)(struct DLManagedTensor *managed);
};

typedef struct DLManagedTensor managed_tensor;

static ty_status read_type(const managed_tensor *managed, ty_type *type) {
  if (managed->device_type != CPU_DEVICE)
    return ty_fail(TY_UNIMPLEMENTED, "the tensor must be on the CPU, not on a device of type %d",
                   (int)managed->device_type);
  int dtype = 0;
  while (dtype < TY_DTYPE_COUNT &&
         (ty_dtypes[dtype].dlpack != managed->code || 8 * ty_dtype_size(dtype) != managed->bits))
    dtype++;
  if (dtype == TY_DTYPE_COUNT || managed->lanes != 1)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Tycho has no dtype of code %d, bits %d and lanes %d",
                           managed->code, managed->bits, managed->lanes),
                   "the dtypes are%s", ty_dtype_names);
  tycho_type given = {(tycho_dtype)dtype, managed->rank};
  if (given.rank > 0) TY_API_NEED(managed->shape);
  for (int i = 0; i < TY_MIN(given.rank, TY_MAX_RANK); i++) given.shape[i] = managed->shape[i];
  return ty_api_read_type(&given, false, type);
}

static ty_status read_window(const managed_tensor *managed, ty_tensor *window) {
  TY_TRY(read_type(managed, &window->type));
  ty_tensor_set_contiguous_strides(window);
  if (!ty_numel(&window->type)) return TY_OK;
  TY_API_NEED(managed->data);
  window->data = (char *)managed->data + managed->byte_offset;
  if (managed->strides)
    memcpy(window->strides, managed->strides, window->type.rank * sizeof(int64_t));
  return TY_OK;
}

static void call_deleter(void *owner) {
  managed_tensor *managed = owner;
  if (managed->deleter) managed->deleter(managed);
}

static ty_status copy(const ty_runtime *runtime, const ty_tensor *from, bool is_aligned,
                      ty_tensor *to) {
  TY_TRY(ty_tensor_allocate(runtime->heap, to));
  int64_t size = ty_dtype_size(to->type.dtype), count = ty_numel(&to->type);
  uint8_t *bytes = to->data;
  if (is_aligned && count) ty_copy(runtime, to, from);
  for (int64_t i = 0; !is_aligned && i < count; i++)
    memcpy(bytes + i * size, ty_tensor_element(from, i), size);
  for (int64_t i = 0; to->type.dtype == TY_BOOL && i < count; i++) bytes[i] = bytes[i] != 0;
  return TY_OK;
}

static ty_status import(const ty_runtime *runtime, managed_tensor *managed, ty_tensor *tensor) {
  ty_tensor window = {0};
  TY_TRY(read_window(managed, &window));
  *tensor = (ty_tensor){.type = window.type, .data = window.data};
  ty_tensor_set_contiguous_strides(tensor);
  bool is_aligned = (uintptr_t)window.data % ty_dtype_size(window.type.dtype) == 0;
  if (window.data && is_aligned && ty_tensor_is_contiguous(&window))
    return ty_tensor_lend(runtime->heap, tensor, call_deleter, managed);
  TY_TRY(copy(runtime, &window, is_aligned, tensor));
  call_deleter(managed);
  return TY_OK;
}

static ty_status from_dlpack(tycho_context *context, managed_tensor *managed,
                             tycho_tensor **tensor) {
  ty_context *core;
  TY_API_NEED(tensor);
  *tensor = NULL;
  TY_TRY(ty_api_core(context, &core));
  TY_API_NEED(managed);
  *tensor = ty_alloc(sizeof **tensor);
  if (!*tensor) return ty_out_of_memory();
  ty_status status = import(&core->runtime, managed, &(*tensor)->tensor);
  if (status) {
    ty_free(*tensor);
    *tensor = NULL;
  }
  return status;
}

tycho_error *tycho_tensor_from_dlpack(tycho_context *context, struct DLManagedTensor *managed,
                                      tycho_tensor **tensor) {
  return ty_api_error_in(__func__, from_dlpack(context, managed, tensor));
}

typedef struct exported {
  managed_tensor managed;
  ty_tensor tensor;
} exported;

static void delete_exported(managed_tensor *managed) {
  if (!managed) return;
  ty_tensor_release(&((exported *)managed)->tensor);
  ty_free(managed);
}

static ty_status to_dlpack(const tycho_tensor *tensor, managed_tensor **managed) {
  TY_API_NEED(managed);
  *managed = NULL;
  TY_API_NEED(tensor);
  exported *made = ty_alloc(sizeof *made);
  if (!made) return ty_out_of_memory();
  ty_tensor *own = &made->tensor;
  *own = ty_tensor_share(&tensor->tensor);
  made->managed = (managed_tensor){.data = own->data,
                                   .device_type = CPU_DEVICE,
                                   .rank = own->type.rank,
                                   .code = ty_dtypes[own->type.dtype].dlpack,
                                   .bits = 8 * ty_dtype_size(own->type.dtype),
                                   .lanes = 1,
                                   .shape = own->type.shape,
                                   .strides = own->strides,
                                   .manager = made,
                                   .deleter = delete_exported};
  *managed = &made->managed;
  return TY_OK;
}

tycho_error *tycho_tensor_to_dlpack(const tycho_tensor *tensor, struct DLManagedTensor **managed) {
  return ty_api_error_in(__func__, to_dlpack(tensor, managed));
}
