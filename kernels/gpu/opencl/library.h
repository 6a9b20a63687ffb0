// The functions of OpenCL, once it has been loaded, and a session on one device.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "src/base/optional.h"
#include "src/base/room.h"
#include "src/runtime/driver.h"

// A driver's compiler aborts if it runs out of address space, so it is started only with this much.
enum { TY_OPENCL_COMPILER_BYTES = 256 << 20 };
#include "src/base/vec.h"

// clang-format off
#define TY_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) X(clReleaseContext) \
  X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clFinish) X(clFlush) \
  X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) \
  X(clEnqueueMigrateMemObjects) \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo) \
  X(clGetProgramBuildInfo) X(clReleaseProgram) X(clCreateKernel) X(clReleaseKernel) \
  X(clSetKernelArg) X(clEnqueueNDRangeKernel)
// clang-format on

extern struct ty_opencl_functions { TY_OPENCL_FUNCTIONS(TY_OPTIONAL_FIELD) } ty_opencl;

struct ty_session {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_ulong largest;    // allocation
  const char *options; // of the compiler
  bool is_processor, has_multiplied;
  int queued; // commands since the last wait
  TY_VEC(cl_mem) buffers;
  TY_VEC(size_t) vacant; // among them
  TY_VEC(cl_program) programs;
  TY_VEC(cl_kernel) kernels;
};

// OpenCL has handles and no addresses. So an address is the number of a buffer, from 1, above an
// offset; the top bit keeps it from being one of the host's.
enum { TY_OFFSET_BITS = 40 };

static inline size_t ty_opencl_number(const void *address) {
  return ((uintptr_t)address << 1 >> (TY_OFFSET_BITS + 1)) - 1;
}
static inline cl_mem ty_opencl_buffer(const ty_session *session, const void *address) {
  return session->buffers.items[ty_opencl_number(address)];
}
static inline size_t ty_opencl_offset(const void *address) {
  return (uintptr_t)address & (((uintptr_t)1 << TY_OFFSET_BITS) - 1);
}

// TY_OK for CL_SUCCESS.
ty_status ty_opencl_status(int code, const char *action);

// choose.c. The best device of all platforms.
ty_status ty_opencl_choose(ty_session *session, ty_device_facts *facts);

// clblast.c
bool ty_clblast_open(ty_session *session);
ty_status ty_clblast_multiply(ty_session *session, const ty_gpu_product *product);
// Lets go of what CLBlast holds of a session.
void ty_clblast_leave(const ty_session *session);
