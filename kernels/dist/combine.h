// The arithmetic of an all-reduce. It is Tycho's own and goes in the order of the ranks, so the
// bits depend neither on the network nor on the buckets, and NaN passes through `max`.
#pragma once

#include "src/runtime/kernel.h"

typedef enum ty_reduction { TY_SUM, TY_MEAN, TY_LARGEST, TY_SMALLEST } ty_reduction;

ty_status ty_reduction_find(const char *name, ty_reduction *how);
const char *ty_reduction_name(ty_reduction how);
// That of `sum`, `mean`, `max` or `min`.
ty_dtype ty_reduced_dtype(ty_reduction how, ty_dtype dtype);

// Each of the parts has `count` elements of `dtype`.
void ty_combine(ty_isa isa, ty_reduction how, ty_dtype dtype, const char *const *parts, int n_parts,
                int64_t count, char *result);
