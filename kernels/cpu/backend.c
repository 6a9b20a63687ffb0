// Tycho's own kernels for the CPU.
#include "src/runtime/backend.h"
#include "kernels/fused/tiles.h"

extern const ty_kernel ty_cpu_blocked_kernels[], ty_cpu_copy_kernels[], ty_cpu_index_kernels[],
    ty_cpu_matmul_kernels[], ty_cpu_generate_kernels[], ty_cpu_reduce_kernels[],
    ty_cpu_normalise_kernels[], ty_cpu_array_kernels[], ty_cpu_order_kernels[],
    ty_cpu_choose_kernels[], ty_cpu_convolution_kernels[], ty_cpu_pooling_kernels[],
    ty_cpu_attention_kernels[], ty_cpu_sparse_kernels[], ty_cpu_sparse_product_kernels[],
    ty_transfer_kernels[];

static const ty_kernel *const families[] = {ty_cpu_blocked_kernels,
                                            ty_cpu_copy_kernels,
                                            ty_cpu_index_kernels,
                                            ty_cpu_matmul_kernels,
                                            ty_cpu_generate_kernels,
                                            ty_cpu_reduce_kernels,
                                            ty_cpu_normalise_kernels,
                                            ty_cpu_array_kernels,
                                            ty_cpu_order_kernels,
                                            ty_cpu_choose_kernels,
                                            ty_cpu_convolution_kernels,
                                            ty_cpu_pooling_kernels,
                                            ty_cpu_attention_kernels,
                                            ty_cpu_sparse_kernels,
                                            ty_cpu_sparse_product_kernels,
                                            ty_transfer_kernels,
                                            NULL};

const ty_backend ty_cpu_backend = {"cpu", families, .fused = &ty_tile_kernel,
                                   .run_loop = ty_tile_run_loop};
