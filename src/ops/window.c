#include "src/ops/window.h"

static ty_status check_positive(const char *name, int64_t value) {
  return value > 0 ? TY_OK : TY_INVALID("%s must be at least 1, not %" PRId64, name, value);
}

ty_status ty_count_places(ty_window *w, bool ceil_mode) {
  TY_TRY(w->taps ? TY_OK : check_positive("the size of the window", w->taps));
  TY_TRY(check_positive("stride", w->stride));
  TY_TRY(check_positive("dilation", w->dilation));
  w->places = TY_UNKNOWN;
  if (w->size < 0 || w->taps < 0) return TY_OK;
  int64_t padded = w->size + 2 * w->padding, last;
  if (__builtin_mul_overflow(w->taps - 1, w->dilation, &last)) last = INT64_MAX;
  int64_t room = padded - 1 - last + (ceil_mode ? w->stride - 1 : 0);
  if (room < 0)
    return TY_INVALID("a window of size %" PRId64 " with dilation %" PRId64
                      " does not fit in an axis of size %" PRId64 " with padding %" PRId64,
                      w->taps, w->dilation, w->size, w->padding);
  w->places = room / w->stride + 1;
  // The extra place must not begin in the padding at the end.
  if (ceil_mode && (w->places - 1) * w->stride >= w->size + w->padding) w->places--;
  return TY_OK;
}

ty_status ty_infer_plane(ty_call *call, ty_type *type) {
  for (int axis = 0; axis < 2; axis++) {
    int operand = call->n_in - 2 + axis;
    const ty_type *given = &call->in[operand]->type;
    int64_t size = given->holds ? given->holds : TY_UNKNOWN;
    if (given->rank || given->dtype != TY_I64)
      return TY_INVALID("a size must be an integer, not %s", TY_SHOW(given));
    if (ty_known_integer(call, operand, &size) && size < 0)
      return TY_INVALID("the %s of the result would be %" PRId64, axis ? "width" : "height", size);
    type->shape[type->rank - 2 + axis] = size;
  }
  return ty_check_extent(type);
}
