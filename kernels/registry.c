// Every kernel, in order of preference, and the instruction sets that they may use.
#include "kernels/kernel.h"

// Each list ends with an entry that has no name.
extern const ty_kernel ty_cpu_copy_kernels[], ty_cpu_index_kernels[], ty_cpu_matmul_kernels[],
    ty_cpu_generate_kernels[], ty_cpu_reduce_kernels[], ty_cpu_normalise_kernels[],
    ty_blas_kernels[], ty_cpu_array_kernels[], ty_cpu_order_kernels[], ty_cpu_choose_kernels[],
    ty_lapack_kernels[], ty_cpu_convolution_kernels[], ty_cpu_pooling_kernels[],
    ty_cpu_attention_kernels[], ty_cpu_sparse_kernels[], ty_cpu_sparse_product_kernels[];
extern const ty_kernel ty_collective_kernels[], ty_transfer_kernels[];

static const ty_kernel *const families[] = {
    ty_cpu_copy_kernels,    ty_cpu_index_kernels,
    ty_cpu_matmul_kernels,  ty_cpu_generate_kernels,
    ty_cpu_reduce_kernels,  ty_cpu_normalise_kernels,
    ty_blas_kernels,        ty_cpu_array_kernels,
    ty_cpu_order_kernels,   ty_cpu_choose_kernels,
    ty_lapack_kernels,      ty_cpu_convolution_kernels,
    ty_cpu_pooling_kernels, ty_cpu_attention_kernels,
    ty_cpu_sparse_kernels,  ty_cpu_sparse_product_kernels,
    ty_collective_kernels,  ty_transfer_kernels,
};

extern const ty_kernel ty_gpu_reduce_kernels[], ty_gpu_index_kernels[], ty_gpu_product_kernels[],
    ty_gpu_row_kernels[], ty_gpu_attention_kernels[], ty_gpu_window_kernels[],
    ty_gpu_generate_kernels[];

static const ty_kernel *const device_families[] = {
    ty_gpu_reduce_kernels,    ty_gpu_index_kernels,  ty_gpu_product_kernels,  ty_gpu_row_kernels,
    ty_gpu_attention_kernels, ty_gpu_window_kernels, ty_gpu_generate_kernels,
};

static const ty_kernel *find_among(const ty_kernel *const *lists, size_t count, const char *name,
                                   ty_dtype dtype) {
  for (size_t i = 0; i < count; i++)
    for (const ty_kernel *kernel = lists[i]; kernel->name; kernel++)
      if (kernel->dtypes & TY_DTYPE_BIT(dtype) && strcmp(kernel->name, name) == 0) return kernel;
  return NULL;
}

const ty_kernel *ty_kernel_find(const char *name, ty_dtype dtype) {
  return find_among(families, TY_COUNT(families), name, dtype);
}

const ty_kernel *ty_device_kernel_find(const char *name, ty_dtype dtype) {
  return find_among(device_families, TY_COUNT(device_families), name, dtype);
}

extern const ty_kernel ty_cpu_blocked_kernels[], ty_onednn_convolution_kernels[],
    ty_onednn_pooling_kernels[], ty_onednn_matmul_kernels[];

static const ty_kernel *const keyed_families[] = {
    ty_cpu_blocked_kernels,
#ifdef TY_HAS_ONEDNN
    ty_onednn_convolution_kernels,
    ty_onednn_pooling_kernels,
    ty_onednn_matmul_kernels,
#endif
};

static bool has_key(const ty_kernel *kernel, ty_kernel_key key) {
  unsigned layouts = kernel->layouts ? kernel->layouts : TY_LAYOUT_BIT(TY_PLAIN);
  return kernel->dtypes & TY_DTYPE_BIT(key.dtype) && layouts & TY_LAYOUT_BIT(key.layout) &&
         strcmp(kernel->backend, key.backend) == 0 &&
         strcmp(kernel->place ? kernel->place : "cpu", key.place) == 0;
}

const ty_kernel *ty_kernel_for_key(const char *name, ty_kernel_key key) {
  for (size_t i = 0; i < TY_COUNT(keyed_families); i++)
    for (const ty_kernel *kernel = keyed_families[i]; kernel->name; kernel++)
      if (strcmp(kernel->name, name) == 0 && has_key(kernel, key)) return kernel;
  return NULL;
}

const char *ty_isa_name(ty_isa isa) {
  static const char *const names[TY_ISA_COUNT] = {"plain", "avx2", "avx512", "neon"};
  return names[isa];
}

bool ty_isa_supported(ty_isa isa) {
#ifdef __x86_64__
  // F16C is older than both, and so comes with them.
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == TY_ISA_AVX2) return avx2;
  if (isa == TY_ISA_AVX512)
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
  if (isa == TY_ISA_NEON) return true;
#endif
  return isa == TY_ISA_PLAIN;
}
