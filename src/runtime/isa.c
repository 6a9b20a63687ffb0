// The features of the processor, and the instruction sets that kernels are compiled for.
#include "src/runtime/kernel.h"

enum { AVX2 = TY_FEATURE_AVX2 | TY_FEATURE_FMA };

static const struct {
  const char *name;
  unsigned features; // that it needs
} isas[TY_ISA_COUNT] = {[TY_ISA_PLAIN] = {"plain", 0},
                        [TY_ISA_AVX2] = {"avx2", AVX2},
                        [TY_ISA_AVX512] = {"avx512", AVX2 | TY_FEATURE_AVX512},
                        [TY_ISA_NEON] = {"neon", TY_FEATURE_NEON}};

unsigned ty_processor_features(void) {
  unsigned features = 0;
#ifdef __x86_64__
  // F16C is older than AVX2, and so comes with it.
  if (__builtin_cpu_supports("avx2")) features |= TY_FEATURE_AVX2;
  if (__builtin_cpu_supports("fma")) features |= TY_FEATURE_FMA;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    features |= TY_FEATURE_AVX512;
#elif defined(__aarch64__)
  features |= TY_FEATURE_NEON;
#endif
  return features;
}

const char *ty_isa_name(ty_isa isa) { return isas[isa].name; }

bool ty_isa_supported(ty_isa isa) { return !(isas[isa].features & ~ty_processor_features()); }

ty_isa ty_best_isa(void) {
  ty_isa best = TY_ISA_PLAIN;
  for (ty_isa isa = 0; isa < TY_ISA_COUNT; isa++)
    if (ty_isa_supported(isa) && !(isas[best].features & ~isas[isa].features)) best = isa;
  return best;
}
