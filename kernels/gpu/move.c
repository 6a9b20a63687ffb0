// Copies on a device, and between places.
#include "kernels/gpu/launch.h"

static ty_dtype bits_of(ty_dtype dtype) {
  int64_t size = ty_dtype_size(dtype);
  return size == 1 ? TY_U8 : size == 2 ? TY_F16 : size == 4 ? TY_I32 : TY_I64;
}

void ty_gpu_copy(ty_device *device, const ty_tensor *to, const ty_tensor *from) {
  int64_t count = ty_numel(&to->type);
  if (!count || device->failure) return;
  ty_walk target = ty_walk_over(to, &to->type), source = ty_walk_over(from, &to->type);
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, device);
  ty_gpu_add_number(&launch, count);
  ty_gpu_add_address(&launch, to->data);
  ty_gpu_add_walk(&launch, &target);
  if (from->type.place) ty_gpu_add_address(&launch, from->data), ty_gpu_add_walk(&launch, &source);
  else ty_gpu_add_element(&launch, from);
  ty_gpu_run(&launch, ty_gpu_copy_source, bits_of(to->type.dtype),
             from->type.place ? "copy" : "fill", count);
}

static bool is_one_element(const ty_tensor *x) {
  ty_walk walk = ty_walk_over(x, &x->type);
  return walk.rank == 1 && (walk.shape[0] == 1 || walk.strides[0] == 0);
}

// One element travels as an argument of a launch, which does not wait for the device.
static ty_status upload(ty_device *device, const ty_tensor *to, const ty_tensor *from) {
  if (is_one_element(from)) return ty_gpu_copy(device, to, from), ty_device_failure(device);
  TY_TRY(ty_device_failure(device));
  device->counts.uploaded += ty_bytes(&to->type);
  return device->driver->upload(device->session, to->data, from->data, ty_bytes(&to->type));
}

// The host must never see what a kernel computed after a fault.
static ty_status download(ty_device *device, const ty_tensor *to, const ty_tensor *from) {
  TY_TRY(ty_device_check(device));
  device->counts.downloaded += ty_bytes(&to->type), device->counts.waits++;
  return device->driver->download(device->session, to->data, from->data, ty_bytes(&to->type));
}

// `to` is contiguous.
static ty_status transfer(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  ty_place target = to->type.place, source = from->type.place;
  if (!ty_numel(&to->type)) return TY_OK;
  if (target == source) return ty_copy(runtime, to, from), TY_OK;
  if (!source && (is_one_element(from) || ty_tensor_is_contiguous(from)))
    return upload(ty_device_of(runtime, to), to, from);
  if (!target && ty_tensor_is_contiguous(from))
    return download(ty_device_of(runtime, from), to, from);
  ty_tensor between;
  TY_TRY(ty_move(runtime, from, target ? TY_CPU : source, &between));
  ty_status status = transfer(runtime, to, &between);
  ty_tensor_release(&between);
  return status;
}

ty_status ty_move(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                  ty_tensor *result) {
  if (tensor->type.place == place || tensor->type.kind != TY_DENSE)
    return ty_make_contiguous(runtime, tensor, result);
  *result = (ty_tensor){tensor->type};
  result->type.place = place;
  TY_TRY(place ? ty_device_open(runtime, place) : ty_check_not_forked());
  TY_TRY(ty_tensor_allocate(runtime->heap, result));
  ty_status status = transfer(runtime, result, tensor);
  if (status) ty_tensor_release(result);
  return status;
}

// Another context may hold the same buffer, and must find no memory of this one's device on it.
ty_status ty_move_lasting(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                          ty_tensor *result) {
  ty_buffer *own = tensor->buffer;
  if (!own || own->heap != ty_heap_at(runtime->heap, tensor->type.place) ||
      tensor->type.place == place || !ty_tensor_is_contiguous(tensor))
    return ty_move(runtime, tensor, place, result);
  uint64_t key = ty_hash_mix(ty_hash_mix(ty_hash_string(place, "place"), ty_key(tensor->data)),
                             ty_bytes(&tensor->type));
  ty_buffer *copy = ty_cache_find(&own->derived, key);
  if (!copy) {
    TY_TRY(ty_move(runtime, tensor, place, result));
    ty_cache_offer(&own->derived, key, result->buffer);
    return TY_OK;
  }
  *result = (ty_tensor){tensor->type, copy->data, copy};
  result->type.place = place;
  ty_tensor_set_contiguous_strides(result);
  return TY_OK;
}

static ty_status run_transfer(ty_call *call) {
  return transfer(call->runtime, call->out[0], call->in[0]);
}

const ty_kernel ty_transfer_kernels[] = {
    {TY_OP_move, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {TY_OP_transfer_to, TY_ALL_DTYPES, TY_KERNEL_STRIDED, .run = run_transfer},
    {0},
};
