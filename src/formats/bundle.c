#include "src/formats/bundle.h"

#include <stdlib.h>

ty_tensor *ty_bundle_add(ty_bundle *bundle, const char *name) {
  const char *kept = ty_arena_string(&bundle->strings, name);
  if (!kept || !TY_VEC_PUSH(&bundle->tensors, (ty_named_tensor){.name = kept})) return NULL;
  return &bundle->tensors.items[bundle->tensors.count - 1].tensor;
}

ty_status ty_bundle_set_aside(ty_bundle *bundle, ty_status fault) {
  if (!ty_error_is_open(fault)) return fault;
  ty_named_tensor *last = &bundle->tensors.items[bundle->tensors.count - 1];
  ty_tensor_release(&last->tensor);
  *last = (ty_named_tensor){.name = last->name, .fault = fault};
  return TY_OK;
}

ty_status ty_bundle_annotate(ty_bundle *bundle, const char *key, const char *value) {
  ty_metadatum kept = {ty_arena_string(&bundle->strings, key),
                       ty_arena_string(&bundle->strings, value)};
  return kept.key && kept.value && TY_VEC_PUSH(&bundle->metadata, kept) ? TY_OK
                                                                        : ty_out_of_memory();
}

// Both kinds of entry begin with their name.
static int by_name(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ty_status ty_bundle_sort(ty_bundle *bundle) {
  ty_named_tensor *tensors = bundle->tensors.items;
  if (tensors) qsort(tensors, bundle->tensors.count, sizeof *tensors, by_name);
  if (bundle->metadata.items)
    qsort(bundle->metadata.items, bundle->metadata.count, sizeof(ty_metadatum), by_name);
  for (size_t i = 1; tensors && i < bundle->tensors.count; i++)
    if (by_name(&tensors[i - 1], &tensors[i]) == 0)
      return TY_INVALID("two tensors have the name '%s'", tensors[i].name);
  return TY_OK;
}

void ty_bundle_free(ty_bundle *bundle) {
  for (size_t i = 0; i < bundle->tensors.count; i++) {
    ty_tensor_release(&bundle->tensors.items[i].tensor);
    ty_error_free(bundle->tensors.items[i].fault);
  }
  TY_VEC_FREE(&bundle->tensors);
  TY_VEC_FREE(&bundle->metadata);
  ty_arena_free(&bundle->strings);
}
