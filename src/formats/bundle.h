// What a file of several tensors holds: tensors by name, and strings by name. A zeroed bundle is
// empty and ready. Readers add to one, and the caller frees it, also after a failure.
#pragma once

#include "src/base/vec.h"
#include "src/tensor/tensor.h"

typedef struct ty_named_tensor {
  const char *name;
  ty_tensor tensor; // dense, and contiguous if it is to be written
  ty_status fault;  // why the file's entry has no tensor, which is then zeroed; else TY_OK
} ty_named_tensor;

typedef struct ty_metadatum {
  const char *key, *value;
} ty_metadatum;

typedef struct ty_bundle {
  TY_VEC(ty_named_tensor) tensors;
  TY_VEC(ty_metadatum) metadata;
  ty_arena strings;
} ty_bundle;

// A zeroed tensor under this name, for the caller to fill before it adds another. NULL when memory
// runs out.
ty_tensor *ty_bundle_add(ty_bundle *bundle, const char *name);
// Replaces the last tensor with `fault`, so that the rest of the file can be read. Returns the
// fault only if it is a lack of memory.
ty_status ty_bundle_set_aside(ty_bundle *bundle, ty_status fault);
ty_status ty_bundle_annotate(ty_bundle *bundle, const char *key, const char *value);
// Puts both lists in the order of their names, and refuses two tensors with one name.
ty_status ty_bundle_sort(ty_bundle *bundle);
void ty_bundle_free(ty_bundle *bundle);
