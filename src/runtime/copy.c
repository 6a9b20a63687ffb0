// Copies within a place, and between places.
#include "src/runtime/device.h"
#include "src/runtime/walk.h"

void ty_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  assert(to->type.kind == TY_DENSE && (!from->type.place || from->type.place == to->type.place));
  ty_fusing_backend(to->type.place)->copy(runtime, to, from);
}

ty_status ty_duplicate(const ty_runtime *runtime, const ty_tensor *tensor, ty_tensor *result) {
  *result = (ty_tensor){.type = tensor->type};
  if (tensor->type.place) TY_TRY(ty_check_not_forked());
  TY_TRY(ty_tensor_allocate(runtime->heap, result));
  ty_copy(runtime, result, tensor);
  ty_status status = tensor->type.place ? ty_device_failure(ty_device_of(runtime, tensor)) : TY_OK;
  if (status) ty_tensor_release(result);
  return status;
}

ty_status ty_make_contiguous(const ty_runtime *runtime, const ty_tensor *tensor,
                             ty_tensor *result) {
  if (!tensor->buffer || !ty_tensor_is_contiguous(tensor))
    return ty_duplicate(runtime, tensor, result);
  *result = ty_tensor_share(tensor);
  if (tensor->type.kind == TY_DENSE) ty_tensor_set_contiguous_strides(result);
  return TY_OK;
}

static bool is_one_element(const ty_tensor *x) {
  ty_walk walk = ty_walk_over(x, &x->type);
  return walk.rank == 1 && (walk.shape[0] == 1 || walk.strides[0] == 0);
}

// One element travels as an argument of a launch, which does not wait for the device.
static ty_status upload(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  ty_device *device = ty_device_of(runtime, to);
  if (is_one_element(from)) {
    ty_copy(runtime, to, from);
    return ty_device_failure(device);
  }
  TY_TRY(ty_device_failure(device));
  device->counts.uploaded += ty_bytes(&to->type);
  return device->driver->upload(device->session, to->data, from->data, ty_bytes(&to->type));
}

// The host must never see what a kernel computed after a fault.
static ty_status download(ty_device *device, const ty_tensor *to, const ty_tensor *from) {
  TY_TRY(ty_device_check(device));
  device->counts.downloaded += ty_bytes(&to->type);
  device->counts.waits++;
  return device->driver->download(device->session, to->data, from->data, ty_bytes(&to->type));
}

ty_status ty_transfer(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  assert(to->type.dtype == from->type.dtype);
  ty_place target = to->type.place, source = from->type.place;
  if (!ty_numel(&to->type)) return TY_OK;
  if (target == source) {
    ty_copy(runtime, to, from);
    return TY_OK;
  }
  if (!source && (is_one_element(from) || ty_tensor_is_contiguous(from)))
    return upload(runtime, to, from);
  if (!target && ty_tensor_is_contiguous(from))
    return download(ty_device_of(runtime, from), to, from);
  ty_tensor between;
  TY_TRY(ty_move(runtime, from, target ? TY_CPU : source, &between));
  ty_status status = ty_transfer(runtime, to, &between);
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
  ty_status status = ty_transfer(runtime, result, tensor);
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
