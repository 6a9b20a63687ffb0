#include "src/runtime/finite.h"

#include "src/runtime/device.h"
#include "src/runtime/loops.h"

static bool has(const ty_runtime *runtime, const ty_tensor *x, unsigned sought);

// What cannot be looked at counts as clean: the device's failure comes back with its next use.
static bool copy_has(const ty_runtime *runtime, const ty_tensor *x, unsigned sought) {
  ty_tensor copy;
  ty_status status = ty_move(runtime, x, TY_CPU, &copy);
  bool found = !status && has(runtime, &copy, sought);
  if (status) ty_device_fail(ty_device_of(runtime, x), status);
  else ty_tensor_release(&copy);
  return found;
}

static bool has(const ty_runtime *runtime, const ty_tensor *x, unsigned sought) {
  if (x->type.kind != TY_DENSE) {
    for (int64_t i = 0; i < x->length; i++)
      if (has(runtime, ty_tensor_part(x, i), sought)) return true;
    return false;
  }
  if (!ty_is_float(x->type.dtype)) return false;
  if (x->type.place) return copy_has(runtime, x, sought);
  return ty_get_loop_service()->holds(runtime, x, sought);
}

bool ty_has_nan(const ty_runtime *runtime, const ty_tensor *x) { return has(runtime, x, TY_NANS); }
bool ty_has_infinity(const ty_runtime *runtime, const ty_tensor *x) {
  return has(runtime, x, TY_INFINITIES);
}

bool ty_is_finite(const ty_runtime *runtime, const ty_tensor *x) {
  return !has(runtime, x, TY_NANS | TY_INFINITIES);
}
