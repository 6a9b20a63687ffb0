// Tycho's own kernels for the CPU.
#include "kernels/cpu/fused/native.h"
#include "kernels/cpu/fused/tiles.h"
#include "kernels/cpu/matmul_f64.h"
#include "kernels/cpu/services.h"

extern const ty_kernel ty_cpu_blocked_kernels[], ty_cpu_copy_kernels[], ty_cpu_index_kernels[],
    ty_cpu_matmul_kernels[], ty_cpu_f64_matmul_kernels[], ty_cpu_generate_kernels[],
    ty_cpu_reduce_kernels[], ty_cpu_normalise_kernels[], ty_cpu_array_kernels[],
    ty_cpu_scan_kernels[], ty_cpu_sorting_kernels[], ty_cpu_resample_kernels[],
    ty_cpu_box_kernels[], ty_cpu_choose_kernels[], ty_cpu_convolution_kernels[],
    ty_cpu_pooling_kernels[], ty_cpu_attention_kernels[], ty_cpu_sparse_kernels[],
    ty_cpu_sparse_product_kernels[];

static const ty_kernel *const families[] = {ty_cpu_blocked_kernels,
                                            ty_cpu_copy_kernels,
                                            ty_cpu_index_kernels,
                                            ty_cpu_matmul_kernels,
                                            ty_cpu_f64_matmul_kernels,
                                            ty_cpu_generate_kernels,
                                            ty_cpu_reduce_kernels,
                                            ty_cpu_normalise_kernels,
                                            ty_cpu_array_kernels,
                                            ty_cpu_scan_kernels,
                                            ty_cpu_sorting_kernels,
                                            ty_cpu_resample_kernels,
                                            ty_cpu_box_kernels,
                                            ty_cpu_choose_kernels,
                                            ty_cpu_convolution_kernels,
                                            ty_cpu_pooling_kernels,
                                            ty_cpu_attention_kernels,
                                            ty_cpu_sparse_kernels,
                                            ty_cpu_sparse_product_kernels,
                                            NULL};

TY_SIMD_DECLARE(ty_loop_table, ty_loops);

static const ty_loop_table *loop_table(ty_isa isa) { return TY_SIMD_PICK(ty_loops, isa); }

static const ty_loop_service loops = {loop_table, ty_cpu_holds};
static const ty_product_service products = {ty_f64_loops};

const ty_backend ty_cpu_backend = {"cpu",
                                   families,
                                   .fused = &ty_tile_kernel,
                                   .run_loop = ty_tile_run_loop,
                                   .copy = ty_cpu_copy,
                                   .loop = &loops,
                                   .product = &products,
                                   .native = &ty_cpu_native};
