// Every kernel, in order of preference, and the instruction sets that they may use.
#include "kernels/kernel.h"

// Each list ends with an entry that has no name.
extern const ty_kernel ty_cpu_copy_kernels[], ty_cpu_index_kernels[], ty_cpu_matmul_kernels[],
    ty_cpu_generate_kernels[], ty_cpu_reduce_kernels[], ty_cpu_softmax_kernels[], ty_blas_kernels[],
    ty_cpu_array_kernels[], ty_cpu_order_kernels[], ty_lapack_kernels[],
    ty_cpu_convolution_kernels[], ty_cpu_pooling_kernels[], ty_cpu_attention_kernels[],
    ty_cpu_sparse_kernels[], ty_cpu_sparse_product_kernels[];

static const ty_kernel *const families[] = {
    ty_cpu_copy_kernels,      ty_cpu_index_kernels,       ty_cpu_matmul_kernels,
    ty_cpu_generate_kernels,  ty_cpu_reduce_kernels,      ty_cpu_softmax_kernels,
    ty_blas_kernels,          ty_cpu_array_kernels,       ty_cpu_order_kernels,
    ty_lapack_kernels,        ty_cpu_convolution_kernels, ty_cpu_pooling_kernels,
    ty_cpu_attention_kernels, ty_cpu_sparse_kernels,      ty_cpu_sparse_product_kernels,
};

const ty_kernel *ty_kernel_find(const char *name, ty_dtype dtype) {
  for (size_t i = 0; i < TY_COUNT(families); i++)
    for (const ty_kernel *kernel = families[i]; kernel->name; kernel++)
      if (kernel->dtypes & TY_DTYPE_BIT(dtype) && strcmp(kernel->name, name) == 0) return kernel;
  return NULL;
}

const char *ty_isa_name(ty_isa isa) {
  static const char *const names[TY_ISA_COUNT] = {"plain", "avx2", "avx512"};
  return names[isa];
}

bool ty_isa_supported(ty_isa isa) {
#ifdef __x86_64__
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == TY_ISA_AVX2) return avx2;
  if (isa == TY_ISA_AVX512)
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
  return isa == TY_ISA_PLAIN;
}
