// From source to functions on a device. Code is compiled when it is first launched, together with
// all the generated code that is waiting by then, and is kept in the cache on disk.
#pragma once

#include "src/runtime/device.h"

typedef struct ty_gpu_library ty_gpu_library;
typedef struct ty_gpu_code ty_gpu_code;

// NULL when memory runs out.
ty_gpu_library *ty_gpu_library_new(void);
void ty_gpu_library_free(ty_gpu_library *library);

// These give NULL if the device has failed.

// For the source of one kernel, which is called NAME. It lasts as long as the device.
ty_gpu_code *ty_gpu_request(ty_device *device, const char *source);
void *ty_gpu_function_of(ty_device *device, ty_gpu_code *code);
// A kernel in a file of kernels/gpu/source, with T for this dtype.
void *ty_gpu_function_in(ty_device *device, const char *file, ty_dtype dtype, const char *name);

// The type that holds a dtype in kernels. A device that has none fails.
const char *ty_gpu_type(ty_device *device, ty_dtype dtype);
