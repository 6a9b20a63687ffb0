#include "kernels/cpu/expanded.h"

#include "src/tensor/tensor.h"

ty_status ty_check_expanded(const ty_call *call, int count) {
  for (int i = 0; i < count; i++) {
    const ty_type *type = &call->in[i]->type;
    const int64_t *size = type->shape + type->rank - 2;
    const int64_t *step = call->in[i]->strides + type->rank - 2;
    if ((step[0] || size[0] <= 1) && (step[1] || size[1] <= 1)) continue;
    double bytes = (double)size[0] * (double)size[1] * (double)ty_dtype_size(type->dtype);
    double limit = (double)ty_heap_limit(call->runtime->heap);
    if (bytes > limit)
      return ty_fail(TY_RESOURCE_EXHAUSTED,
                     "a matrix of the expanded %s stands for %s, and tensors may take %s",
                     TY_SHOW(type), ty_show_bytes(bytes).text, ty_show_bytes(limit).text);
  }
  return TY_OK;
}
