// The arithmetic of an all-reduce. It is Tycho's own and goes in the order of the ranks, so the
// bits depend neither on the network nor on the buckets, and NaN passes through `max`.
#pragma once

#include "src/runtime/ranks.h"

// Each of the parts has `count` elements of `dtype`.
void ty_combine(ty_isa isa, ty_reduction how, ty_dtype dtype, const char *const *parts, int n_parts,
                int64_t count, char *result);
