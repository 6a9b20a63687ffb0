// Loading OpenCL, and choosing among its devices.
#ifdef TY_HAS_OPENCL

#include <pthread.h>
#include <stdio.h>

#include "kernels/gpu/opencl/library.h"
#include "src/base/optional.h"
#include "src/base/processors.h"
#include "src/base/thread.h"

enum { MOST_FOUND = 16, THREADS_OF_UNIT = 1024, DRIVER_BYTES = 400 << 20 };

struct ty_opencl_functions ty_opencl;

static ty_optional library = {"OpenCL", "ocl-icd-libopencl1", "libOpenCL.so.1",
                              (const char *const[]){TY_OPENCL_FUNCTIONS(TY_OPTIONAL_NAME) NULL},
                              &ty_opencl};

static cl_ulong number_of(cl_device_id device, cl_device_info what) {
  cl_ulong number = 0; // some are narrower
  ty_opencl.clGetDeviceInfo(device, what, sizeof number, &number, NULL);
  return number;
}

static ty_phrase text_of(cl_device_id device, cl_device_info what) {
  ty_phrase phrase = {""};
  ty_opencl.clGetDeviceInfo(device, what, sizeof phrase.text - 1, phrase.text, NULL);
  return phrase;
}

// 0 for one that cannot run Tycho's kernels. Any GPU is better than a processor, and one with
// memory of its own than one that shares the host's.
static double merit_of(cl_device_id device) {
  if (!number_of(device, CL_DEVICE_AVAILABLE) || !number_of(device, CL_DEVICE_COMPILER_AVAILABLE) ||
      number_of(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < TY_GPU_GROUP)
    return 0;
  int rank = number_of(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU ? 1
             : number_of(device, CL_DEVICE_HOST_UNIFIED_MEMORY)     ? 2
                                                                    : 3;
  return rank * 1e15 + (double)number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE);
}

static cl_device_id find_best(void) {
  cl_platform_id platforms[MOST_FOUND];
  cl_device_id devices[MOST_FOUND], best = NULL;
  cl_uint n_platforms = 0, n_devices;
  if (ty_opencl.clGetPlatformIDs(MOST_FOUND, platforms, &n_platforms)) return NULL;
  for (cl_uint i = 0; i < TY_MIN(n_platforms, MOST_FOUND); i++) {
    if (ty_opencl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_FOUND, devices, &n_devices))
      continue;
    for (cl_uint k = 0; k < TY_MIN(n_devices, MOST_FOUND); k++)
      if (merit_of(devices[k]) > (best ? merit_of(best) : 0)) best = devices[k];
  }
  return best;
}

static void describe(cl_device_id device, ty_device_facts *facts) {
  *facts = (ty_device_facts){.memory = number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE),
                             .threads = (int64_t)number_of(device, CL_DEVICE_MAX_COMPUTE_UNITS) *
                                        THREADS_OF_UNIT,
                             .is_processor = number_of(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU,
                             .has_f64 = number_of(device, CL_DEVICE_DOUBLE_FP_CONFIG)};
  snprintf(facts->name, sizeof facts->name, "%.127s", text_of(device, CL_DEVICE_NAME).text);
  snprintf(facts->version, sizeof facts->version, "%.80s, %.110s, %.60s", facts->name,
           text_of(device, CL_DEVICE_VERSION).text, text_of(device, CL_DRIVER_VERSION).text);
}

// Some implementations cannot start on two threads at once. PoCL takes most signals as it starts.
ty_status ty_opencl_choose(ty_session *session, ty_device_facts *facts) {
  static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
  size_t threads = (size_t)ty_available_cpus();
  size_t bytes = DRIVER_BYTES + TY_OPENCL_COMPILER_BYTES + threads * TY_THREAD_BYTES;
  TY_TRY(ty_need_room("OpenCL", bytes));
  TY_TRY(ty_optional_open(&library));
  pthread_mutex_lock(&starting);
  ty_settings hosts;
  ty_settings_save(&hosts);
  cl_device_id device = session->device = find_best();
  ty_settings_restore(&hosts);
  pthread_mutex_unlock(&starting);
  if (!device)
    return ty_hint(
        ty_fail(TY_UNIMPLEMENTED, "OpenCL has no device"),
        "install the OpenCL driver of your GPU, or pocl-opencl-icd to try it on the CPU");
  describe(device, facts);
  session->is_processor = facts->is_processor;
  session->largest =
      TY_MIN(number_of(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), 1ULL << (TY_OFFSET_BITS - 1));
  session->options =
      number_of(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
          ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
          : "-w";
  return TY_OK;
}

#endif
