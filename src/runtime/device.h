// The devices of a context. Each is opened on first use, and lasts as long as any of its memory.
//
// A device remembers its first failure, and ignores all commands until that is taken. So a kernel
// reads as a list of launches, and checks once.
#pragma once

#include "src/base/map.h"
#include "src/base/vec.h"
#include "src/runtime/backend.h"
#include "src/runtime/driver.h"

// The op whose kernels are being launched. Their faults are found later, and are reported against
// it.
typedef struct ty_culprit {
  ty_status (*locate)(ty_status error, const struct ty_culprit *culprit, int step); // or NULL
  const void *op;
  int64_t iteration;
} ty_culprit;

typedef struct ty_device_counts {
  size_t uploaded, downloaded; // bytes of tensors
  size_t launches, waits;
  size_t built, cached; // pieces of code, from the compiler and from the disk
} ty_device_counts;

typedef struct ty_device {
  ty_allocator allocator; // first, so that the allocator can be cast to the device
  const ty_driver *driver;
  ty_session *session;
  ty_place place;
  ty_device_facts facts;
  ty_device_counts counts;
  ty_heap *heap; // the host's
  ty_status failure;
  TY_VEC(ty_buffer *) scratch;
  struct ty_gpu_library *library; // this and the next two belong to the backend
  void *record;                   // on the device: its first fault
  TY_VEC(struct ty_suspect) suspects;
  const ty_culprit *culprit;
} ty_device;

typedef struct ty_devices {
  ty_device *at[TY_PLACE_COUNT];
  bool is_used; // some device is open
  ty_culprit culprit;
  int runs;         // that are in progress
  size_t fallbacks; // ops that ran on the CPU, since the device had no kernel
} ty_devices;

typedef struct ty_device_service {
  const ty_driver *drivers[TY_PLACE_COUNT];
  // After the driver has opened the device, and before it closes it, even if `start` has failed.
  ty_status (*start)(ty_device *device);
  void (*stop)(ty_device *device);
  // Waits for the device, and gives the first fault that one of the first `suspects` has met.
  ty_status (*find_fault)(ty_device *device, size_t suspects);
} ty_device_service;

TY_DEFINE_SERVICE(device)

// Does nothing for the CPU, or if it is open.
ty_status ty_device_open(const ty_runtime *runtime, ty_place place);
ty_status ty_check_not_forked(void);
// "cpu", the name of a driver, or "gpu" for the best device. Opens it.
ty_status ty_place_find(const ty_runtime *runtime, const char *name, ty_place *place);
static inline bool ty_names_place(const char *name) {
  return strcmp(name, "gpu") == 0 || ty_place_parse(name, strlen(name), &(ty_place){0});
}

static inline ty_device *ty_device_of(const ty_runtime *runtime, const ty_tensor *x) {
  assert(runtime->devices->at[x->type.place]);
  return runtime->devices->at[x->type.place];
}

// Takes the status, which may be TY_OK.
void ty_device_fail(ty_device *device, ty_status status);
ty_status ty_device_failure(ty_device *device);

// These are called before and after a run, and may nest. The second ends with `ty_devices_check`.
void ty_devices_begin_run(ty_devices *devices);
ty_status ty_devices_end_run(ty_devices *devices);
// Returns when all devices are idle. A failure is kept.
void ty_devices_wait(ty_devices *devices);

// Gives the first fault that a kernel has met since the last check, or a failure that was
// kept. It waits for the device only if some kernel could have met one.
ty_status ty_device_check(ty_device *device);
ty_status ty_devices_check(ty_devices *devices);
