#include "src/runtime/device.h"

#include <unistd.h>

#include "src/base/permission.h"

// A driver's threads and locks do not survive a fork, so the child must never call it.
static _Atomic pid_t driving_process;

static bool is_forked(void) { return driving_process && driving_process != getpid(); }

ty_status ty_check_not_forked(void) {
  return is_forked() ? ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                                       "a fork of a process that has used a device cannot use one"),
                               "fork first, or start a new program")
                     : TY_OK;
}

static void *allocate(ty_allocator *allocator, size_t bytes) {
  const ty_device *device = (ty_device *)allocator;
  return is_forked() ? NULL : device->driver->allocate(device->session, bytes);
}

static void release(ty_allocator *allocator, void *memory) {
  const ty_device *device = (ty_device *)allocator;
  if (!is_forked()) device->driver->release(device->session, memory);
}

static void close_device(ty_allocator *allocator) {
  ty_device *device = (ty_device *)allocator;
  ty_get_device_service()->stop(device);
  if (device->session && !is_forked()) device->driver->close(device->session);
  ty_error_free(device->failure);
  TY_VEC_FREE(&device->scratch);
  TY_VEC_FREE(&device->suspects);
  ty_free(device);
}

static ty_status start(ty_device *device) {
  TY_TRY(device->driver->open(&device->session, &device->facts));
  driving_process = getpid();
  TY_TRY(ty_get_device_service()->start(device));
  return ty_heap_add_place(device->heap, device->place, &device->allocator, device->facts.memory)
             ? TY_OK
             : ty_out_of_memory();
}

ty_status ty_device_open(const ty_runtime *runtime, ty_place place) {
  ty_devices *devices = runtime->devices;
  if (!place) return TY_OK;
  TY_TRY(ty_check_not_forked());
  TY_TRY(ty_permit(runtime->denied, TYCHO_ALLOW_COMPILER)); // which a host may have withdrawn
  if (devices->at[place]) return TY_OK;
  ty_device *device = ty_alloc(sizeof *device);
  if (!device) return ty_out_of_memory();
  *device = (ty_device){{allocate, release, close_device},
                        ty_get_device_service()->drivers[place],
                        .place = place,
                        .heap = runtime->heap,
                        .culprit = &devices->culprit};
  ty_status status = start(device);
  if (status) {
    close_device(&device->allocator);
    return status;
  }
  devices->at[place] = device;
  devices->is_used = true;
  if (devices->runs && device->driver->begin_run) device->driver->begin_run(device->session);
  return TY_OK;
}

// CUDA is preferred to OpenCL, whose driver picks its own best device. A script may ask with every
// batch, so CUDA is not tried again once it was missing and OpenCL is open.
static ty_status find_best(const ty_runtime *runtime, ty_place *place) {
  static atomic_bool lacks_cuda;
  ty_device *const *open = runtime->devices->at;
  if (lacks_cuda && open[TY_OPENCL] && !open[TY_CUDA]) {
    *place = TY_OPENCL;
    return ty_device_open(runtime, TY_OPENCL);
  }
  *place = TY_CUDA;
  ty_status cuda = ty_device_open(runtime, TY_CUDA);
  if (!cuda) return TY_OK;
  if (cuda->kind == TY_UNIMPLEMENTED) lacks_cuda = true;
  *place = TY_OPENCL;
  ty_status opencl = ty_device_open(runtime, TY_OPENCL);
  if (!opencl || opencl->kind != TY_UNIMPLEMENTED) {
    ty_error_free(cuda);
    return opencl;
  }
  ty_status error =
      ty_fail(TY_UNIMPLEMENTED, "there is no GPU: %s; %s", cuda->message, opencl->message);
  if (opencl->hint) ty_hint(error, "%s", opencl->hint);
  ty_error_free(cuda);
  ty_error_free(opencl);
  return error;
}

ty_status ty_place_find(const ty_runtime *runtime, const char *name, ty_place *place) {
  if (strcmp(name, "gpu") == 0) return find_best(runtime, place);
  if (ty_place_parse(name, strlen(name), place)) return ty_device_open(runtime, *place);
  return ty_hint(TY_INVALID("there is no place '%s'", name),
                 "the places are 'cpu', 'gpu', 'opencl' and 'cuda'");
}

void ty_device_fail(ty_device *device, ty_status status) {
  if (device->failure) ty_error_free(status);
  else device->failure = status;
}

ty_status ty_device_failure(ty_device *device) {
  ty_status failure = device->failure;
  device->failure = TY_OK;
  return failure;
}

// A fault comes before a failure, since nothing is launched after that.
ty_status ty_device_check(ty_device *device) {
  size_t suspects = device->suspects.count;
  device->suspects.count = 0;
  ty_status fault = suspects ? ty_get_device_service()->find_fault(device, suspects) : TY_OK;
  ty_status failure = ty_device_failure(device);
  if (fault) ty_error_free(failure);
  return fault ? fault : failure;
}

#define EACH_DEVICE(device, devices)                                                               \
  for (ty_device **at = (devices)->at, *(device); at < (devices)->at + TY_PLACE_COUNT; at++)       \
    if (((device) = *at))

void ty_devices_begin_run(ty_devices *devices) {
  if (devices->runs++) return;
  EACH_DEVICE(device, devices)
  if (device->driver->begin_run) device->driver->begin_run(device->session);
}

ty_status ty_devices_end_run(ty_devices *devices) {
  assert(devices->runs > 0);
  devices->runs--;
  EACH_DEVICE(device, devices)
  if (!devices->runs && device->driver->end_run)
    ty_device_fail(device, device->driver->end_run(device->session));
  return ty_devices_check(devices);
}

void ty_devices_wait(ty_devices *devices) {
  if (!devices->is_used || is_forked()) return;
  EACH_DEVICE(device, devices) ty_device_fail(device, device->driver->wait(device->session));
}

ty_status ty_devices_check(ty_devices *devices) {
  ty_status first = TY_OK;
  EACH_DEVICE(device, devices) {
    ty_status status = ty_device_check(device);
    if (first) ty_error_free(status);
    else first = status;
  }
  return first;
}
