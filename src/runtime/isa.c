// The instruction sets that kernels may use.
#include "src/runtime/kernel.h"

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
