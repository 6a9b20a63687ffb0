// The backends, which hold all kernels, and the one choice among those. Eager calls and lowering
// ask the same function.
#pragma once

#include "src/runtime/kernel.h"

typedef struct ty_backend {
  const char *name;
  // Lists that end with a zeroed kernel, up to a NULL. Of two kernels for one op, the first wins.
  const ty_kernel *const *families;
  bool runs_on_devices;
  // Only a program that is lowered to it by name gets its kernels. This loads what they need.
  ty_status (*load_on_request)(void);

  // One backend has these for the CPU, and one for all devices. The attribute of the fused kernel
  // points to a ty_tile_program.
  const ty_kernel *fused;
  bool (*fused_fits)(const ty_call *call);        // NULL if every program does
  ty_status (*run_loop)(ty_call *call, int loop); // one element-wise op, with no planning
  void (*copy)(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);

  // Services, each of which exactly one backend offers. Each is described in its own header.
  const struct ty_loop_service *loop;
  const struct ty_native_service *native;
  const struct ty_product_service *product;
  const struct ty_device_service *device;
  const struct ty_rank_service *rank;
} ty_backend;

// In order of preference, up to a NULL. kernels/registry.c has the list.
extern const ty_backend *const ty_backends[];

// Defines `ty_get_NAME_service()`, which finds the backend's.
#define TY_DEFINE_SERVICE(name)                                                                    \
  static inline const struct ty_##name##_service *ty_get_##name##_service(void) {                  \
    const ty_backend *const *backend = ty_backends;                                                \
    while (!(*backend)->name) backend++;                                                           \
    return (*backend)->name;                                                                       \
  }

// Ranks the kernels of each op. It must come once before any choice.
void ty_rank_kernels(void);

// NULL if there is none of that name.
const ty_backend *ty_backend_named(const char *name);
// The backend that computes element-wise ops and copies at a place.
const ty_backend *ty_fusing_backend(ty_place place);
static inline bool ty_is_fused_kernel(const ty_kernel *kernel) {
  return kernel && kernel->op == TY_OP_fused;
}

typedef struct ty_kernel_request {
  ty_op_id op;
  ty_dtype dtype; // of the first operand
  ty_place place;
  // For the kernels that have `accept`. Without it, the kernel is one that takes every call.
  ty_call *offer;
  // From lowering alone: the layout in which operands arrive, and the backend that was asked for.
  ty_layout layout;
  const char *backend;
} ty_kernel_request;

// The first kernel in the op's list that takes the request. Failing that, the first that would take
// it in f32, for f16 and bf16. NULL if there is none.
const ty_kernel *ty_choose_kernel(const ty_kernel_request *request);

// For assertions: whether a call has the data and the strides that its kernel is promised.
bool ty_operands_are_ready(const ty_kernel *kernel, const ty_call *call);
bool ty_results_are_allocated(const ty_call *call);

// Prepares and runs a kernel whose results have their memory, on contiguous copies of the operands
// if it needs those.
ty_status ty_run_kernel(const ty_kernel *kernel, ty_call *call);
// Calls `work` with the same call, but on contiguous operands.
ty_status ty_on_contiguous(ty_status (*work)(const void *what, ty_call *call), const void *what,
                           const ty_call *call);
