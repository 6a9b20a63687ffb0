// Eager calls of compositions. A call that keeps allocating large intermediate tensors is compiled
// to a small program, whose fused kernels give the same bits without those tensors.
#pragma once

#include "src/build/builder.h"

// The calls that a context has seen lately, and their programs.
typedef struct ty_compositions ty_compositions;

// Does what `ty_apply` does. `*cache` is NULL at first.
ty_value *ty_apply_cached(ty_builder *b, const ty_args *args, ty_compositions **cache);
void ty_compositions_free(ty_compositions *cache);
