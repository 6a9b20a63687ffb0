#include "src/runtime/faults.h"

#include <inttypes.h>

ty_status ty_bad_index(const ty_type *type, int64_t number, int64_t index, int64_t base,
                       int64_t size) {
  ty_status error =
      ty_fail(TY_OUT_OF_RANGE, "index %" PRId64 "%s%s is outside %" PRId64 "..%" PRId64, index,
              type->rank ? " at " : "", type->rank ? ty_show_position(type, number).text : "", base,
              size - 1 + base);
  return index == 0 && base == 1
             ? ty_hint(error,
                       "indices count from 1; for data that counts from 0, pass { base = 0 }")
             : error;
}

ty_status ty_check_indices(const ty_call *call) {
  const ty_type *type = &call->in[1]->type;
  const int64_t *indices = call->in[1]->data, count = ty_numel(type);
  int64_t base = TY_ATTR(call, take, base).i;
  int64_t size = call->in[0]->type.shape[TY_ATTR(call, take, axis).i];
  for (int64_t i = 0; i < count; i++)
    if (indices[i] < base || indices[i] - base >= size)
      return ty_bad_index(type, i, indices[i], base, size);
  return TY_OK;
}

ty_status ty_division_by_zero(void) { return TY_INVALID("integer division by zero"); }
