// Launching kernels, and the scratch memory between launches. All of it does nothing on a device
// that has failed, until `ty_gpu_finish` gives the failure.
#pragma once

#include "kernels/gpu/code.h"
#include "src/runtime/walk.h"

typedef struct ty_gpu_launch {
  ty_device *device;
  int count;
  ty_gpu_argument arguments[TY_GPU_ARGUMENTS];
} ty_gpu_launch;

// How lines of elements are divided among threads; see LINES in source/prelude.cl.
typedef struct ty_gpu_lines {
  int64_t lines, length, lanes, parts;
} ty_gpu_lines;

// The source of a short kernel, beside the code that launches it. It can hold no directives.
#define TY_GPU_SOURCE(...) #__VA_ARGS__ "\n"
// Longer ones are the files of kernels/gpu/source, which the build puts here.
extern const char ty_gpu_bounds_source[], ty_gpu_index_source[], ty_gpu_product_source[],
    ty_gpu_rows_source[], ty_gpu_search_source[], ty_gpu_windows_source[], ty_gpu_random_source[];

// The device of a call's first result.
static inline ty_device *ty_gpu_device(const ty_call *call) {
  return ty_device_of(call->runtime, call->out[0]);
}

static inline void ty_gpu_begin(ty_gpu_launch *launch, ty_device *device) {
  launch->device = device;
  launch->count = 0;
}

static inline void ty_gpu_add_address(ty_gpu_launch *launch, const void *address) {
  assert(launch->count < TY_GPU_ARGUMENTS);
  launch->arguments[launch->count++] = (ty_gpu_argument){true, .address = address};
}

static inline void ty_gpu_add_number(ty_gpu_launch *launch, int64_t number) {
  assert(launch->count < TY_GPU_ARGUMENTS);
  launch->arguments[launch->count++] = (ty_gpu_argument){false, .number = number};
}

void ty_gpu_add_numbers(ty_gpu_launch *launch, const int64_t *numbers, size_t count);
#define TY_GPU_ADD(launch, ...)                                                                    \
  ty_gpu_add_numbers(launch, (int64_t[]){__VA_ARGS__},                                             \
                     sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
// An empty tensor may point anywhere, so it is given as some other memory.
void ty_gpu_add_tensor(ty_gpu_launch *launch, const ty_tensor *x);
// The bits of the one element of a tensor on the CPU, or of a number in this dtype.
void ty_gpu_add_element(ty_gpu_launch *launch, const ty_tensor *x);
void ty_gpu_add_real(ty_gpu_launch *launch, ty_dtype dtype, double number);
void ty_gpu_add_walk(ty_gpu_launch *launch, const ty_walk *walk);

// Divides lines among threads. With `may_cut`, a line may be cut into several parts.
ty_gpu_lines ty_gpu_divide_lines(const ty_device *device, int64_t lines, int64_t length,
                                 bool are_columns, bool may_cut);
// Adds the arguments LINES, and returns the number of threads that they need.
int64_t ty_gpu_add_lines(ty_gpu_launch *launch, ty_gpu_lines lines);

// Nothing is compiled for no threads.
void ty_gpu_run_code(const ty_gpu_launch *launch, ty_gpu_code *code, int64_t threads);
void ty_gpu_run(const ty_gpu_launch *launch, const char *file, ty_dtype dtype, const char *name,
                int64_t threads);

// Contiguous and uninitialised. It lasts until `ty_gpu_finish`.
ty_tensor ty_gpu_scratch(ty_device *device, ty_type type);
// Scratch of [lines, parts].
ty_tensor ty_gpu_scratch_for_parts(ty_device *device, ty_dtype dtype, ty_gpu_lines lines);
// A copy in scratch of `x`, broadcast to this shape.
ty_tensor ty_gpu_expanded(ty_device *device, const ty_tensor *x, ty_type shape);
// `ty_copy` for a device.
void ty_gpu_copy(ty_device *device, const ty_tensor *to, const ty_tensor *from);
void ty_gpu_fill(ty_device *device, const ty_tensor *to, int64_t integer);
ty_status ty_gpu_finish(ty_device *device);
