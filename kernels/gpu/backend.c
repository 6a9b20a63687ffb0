// The kernels that all devices share.
#include "src/runtime/backend.h"
#include "kernels/gpu/tiles.h"

extern const ty_kernel ty_gpu_reduce_kernels[], ty_gpu_index_kernels[], ty_gpu_product_kernels[],
    ty_gpu_row_kernels[], ty_gpu_attention_kernels[], ty_gpu_window_kernels[],
    ty_gpu_generate_kernels[];

static const ty_kernel *const families[] = {
    ty_gpu_reduce_kernels,    ty_gpu_index_kernels,  ty_gpu_product_kernels,  ty_gpu_row_kernels,
    ty_gpu_attention_kernels, ty_gpu_window_kernels, ty_gpu_generate_kernels, NULL};

const ty_backend ty_gpu_backend = {"gpu", families, .runs_on_devices = true,
                                   .fused = &ty_gpu_tile_kernel, .run_loop = ty_gpu_run_loop};
