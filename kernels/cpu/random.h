// The vector parts of the random kernels, which work on blocks of counters.
#pragma once

#include "kernels/cpu/dispatch.h"

enum { TY_RANDOM_BLOCK = 256 };

// The 128 bits of each counter. Beyond those that were asked for, a block may hold more.
typedef struct ty_random_bits {
  _Alignas(TY_ALIGNMENT) uint64_t low[TY_RANDOM_BLOCK], high[TY_RANDOM_BLOCK];
} ty_random_bits;

// Gives two numbers for each counter, to be rounded to a float with this precision.
typedef void (*ty_random_transform)(double *out, const ty_random_bits *bits, int count,
                                    int precision);

typedef struct ty_random_loops {
  void (*draw)(ty_random_bits *bits, const int64_t *state, uint64_t first, int count);
  ty_random_transform uniform, normal;
} ty_random_loops;

TY_SIMD_DECLARE(ty_random_loops, ty_random_loops);
