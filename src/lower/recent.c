// Remembering the bindings of a block for recent shapes.
#include "src/lower/binding.h"

// Only a tensor with spare capacity is passed with strides that are not contiguous.
static bool lies_as(const ty_tensor *input, const ty_slot *slot) {
  const ty_tensor *bound = &slot->tensor;
  if (!ty_same_shape(&bound->type, &input->type)) return false;
  for (int axis = 0; axis < input->type.rank; axis++)
    if (input->strides[axis] != bound->strides[axis])
      return ty_tensor_is_contiguous(input) && ty_tensor_is_contiguous(bound);
  return true;
}

static bool is_bound_to(const ty_binding *binding, const ty_runtime *runtime,
                        const ty_tensor *inputs) {
  if (!binding || binding->runtime.threads != runtime->threads ||
      binding->runtime.isa != runtime->isa || binding->runtime.native != runtime->native ||
      binding->runtime.is_fast != runtime->is_fast ||
      binding->cache_limit != ty_heap_cache_limit(runtime->heap))
    return false;
  for (size_t i = 0; i < binding->inputs.count; i++)
    if (inputs[i].type.kind == TY_DENSE && !lies_as(&inputs[i], binding->inputs.items[i]))
      return false;
  return true;
}

ty_status ty_bindings_find(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                           const ty_tensor *inputs) {
  ty_binding **recent = bindings->recent;
  size_t at = 0;
  while (at < TY_KEPT_BINDINGS && !is_bound_to(recent[at], runtime, inputs)) at++;
  if (at == TY_KEPT_BINDINGS) {
    ty_binding_free(recent[--at]);
    TY_TRY(ty_bind(runtime, block, inputs, &recent[at]));
  }
  ty_binding *found = recent[at];
  if (at && recent[0]) ty_binding_drop_kept(recent[0]); // so that there is one copy of them at most
  for (; at > 0; at--) recent[at] = recent[at - 1];
  recent[0] = found;
  return TY_OK;
}

void ty_bindings_free(ty_bindings *bindings) {
  for (size_t i = 0; i < TY_KEPT_BINDINGS; i++) ty_binding_free(bindings->recent[i]);
  for (int place = 0; place < TY_PLACE_COUNT; place++) ty_buffer_release(bindings->arenas[place]);
  *bindings = (ty_bindings){0};
}
