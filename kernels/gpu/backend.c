// The kernels that all devices share.
#include "kernels/gpu/faults.h"
#include "kernels/gpu/tiles.h"

extern const ty_kernel ty_gpu_reduce_kernels[], ty_gpu_index_kernels[], ty_gpu_resample_kernels[],
    ty_gpu_product_kernels[], ty_gpu_row_kernels[], ty_gpu_attention_kernels[],
    ty_gpu_window_kernels[], ty_gpu_generate_kernels[];

static const ty_kernel *const families[] = {
    ty_gpu_reduce_kernels,  ty_gpu_index_kernels,    ty_gpu_resample_kernels,
    ty_gpu_product_kernels, ty_gpu_row_kernels,      ty_gpu_attention_kernels,
    ty_gpu_window_kernels,  ty_gpu_generate_kernels, NULL};

static ty_status start(ty_device *device) {
  device->library = ty_gpu_library_new();
  return device->library ? ty_gpu_open_record(device) : ty_out_of_memory();
}

static void stop(ty_device *device) {
  if (device->record) device->allocator.release(&device->allocator, device->record);
  ty_gpu_library_free(device->library);
}

extern const ty_driver ty_opencl_driver, ty_cuda_driver;

static const ty_device_service devices = {
    {[TY_OPENCL] = &ty_opencl_driver, [TY_CUDA] = &ty_cuda_driver},
    start,
    stop,
    ty_gpu_read_record};

static void copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  ty_gpu_copy(ty_device_of(runtime, to), to, from);
}

const ty_backend ty_gpu_backend = {"gpu",
                                   families,
                                   .runs_on_devices = true,
                                   .fused = &ty_gpu_tile_kernel,
                                   .fused_fits = ty_gpu_tiles_fit,
                                   .run_loop = ty_gpu_run_loop,
                                   .copy = copy,
                                   .device = &devices};
