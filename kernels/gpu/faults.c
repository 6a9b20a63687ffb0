// Recording which launches may fail, and turning the device's record into an error.
#include "kernels/gpu/faults.h"

#include <limits.h>

#include "src/runtime/faults.h"
#include "src/runtime/tile_program.h"

// A key is the number of a suspect, times TY_TILE_STEPS, and the step that failed.
typedef struct record {
  int32_t key;
  int32_t group; // see sift_indices in source/bounds.cl
  int64_t position, index;
} record;

enum { NO_FAULT = INT_MAX, MOST_SUSPECTS = 4096 };

static ty_status clear(const ty_device *device) {
  return device->driver->upload(device->session, device->record, &(record){NO_FAULT, NO_FAULT},
                                sizeof(record));
}

ty_status ty_gpu_open_record(ty_device *device) {
  device->record = device->driver->allocate(device->session, sizeof(record));
  return device->record ? clear(device)
                        : ty_fail(TY_RESOURCE_EXHAUSTED, "the device has no memory left");
}

void ty_gpu_add_faults(ty_gpu_launch *launch, ty_suspect suspect) {
  ty_device *device = launch->device;
  if (device->suspects.count == MOST_SUSPECTS) ty_device_fail(device, ty_device_check(device));
  suspect.culprit = *device->culprit;
  ty_gpu_add_address(launch, device->record);
  ty_gpu_add_number(launch, (int64_t)device->suspects.count * TY_TILE_STEPS);
  if (!TY_VEC_PUSH(&device->suspects, suspect)) ty_device_fail(device, ty_out_of_memory());
}

static ty_status describe(const ty_suspect *suspect, const record *fault) {
  ty_status error = suspect->checks_indices
                        ? ty_bad_index(&suspect->indices, fault->position, fault->index,
                                       suspect->base, suspect->size)
                        : ty_division_by_zero();
  const ty_culprit *culprit = &suspect->culprit;
  return culprit->locate ? culprit->locate(error, culprit, fault->key % TY_TILE_STEPS) : error;
}

ty_status ty_gpu_read_record(ty_device *device, size_t suspects) {
  record fault;
  device->counts.waits++;
  TY_TRY(device->driver->download(device->session, &fault, device->record, sizeof fault));
  if (fault.key != NO_FAULT || fault.group != NO_FAULT) TY_TRY(clear(device));
  if (fault.key == NO_FAULT) return TY_OK;
  size_t number = (uint32_t)fault.key / TY_TILE_STEPS;
  return number < suspects ? describe(&device->suspects.items[number], &fault)
                           : ty_fail(TY_EXTERNAL, "the device has reported a fault of no kernel");
}
