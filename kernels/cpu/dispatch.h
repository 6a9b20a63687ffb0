// Files under simd/ are compiled once for each instruction set. Each defines a table of its
// functions as TY_SIMD_NAME(table), and common code picks one at run time.
#pragma once

#include "src/runtime/kernel.h"

#define TY_PASTE_(a, b) a##b
#define TY_PASTE(a, b) TY_PASTE_(a, b)
#define TY_SIMD_NAME(table) TY_PASTE(table##_, TY_ISA)

#if defined(__x86_64__) && !defined(TY_ONLY_PLAIN)
#define TY_SIMD_DECLARE(type, table) extern const type table##_plain, table##_avx2, table##_avx512
#define TY_SIMD_PICK(table, isa)                                                                   \
  ((isa) == TY_ISA_AVX512 ? &table##_avx512 : (isa) == TY_ISA_AVX2 ? &table##_avx2 : &table##_plain)
#elif defined(__aarch64__) && !defined(TY_ONLY_PLAIN)
#define TY_SIMD_DECLARE(type, table) extern const type table##_plain, table##_neon
#define TY_SIMD_PICK(table, isa) ((isa) == TY_ISA_NEON ? &table##_neon : &table##_plain)
#else
#define TY_SIMD_DECLARE(type, table) extern const type table##_plain
#define TY_SIMD_PICK(table, isa) (&table##_plain)
#endif
