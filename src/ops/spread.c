// Scaling and centring operands, so that sums of their squares neither overflow nor cancel.
#include "src/ops/spread.h"

#include <float.h>
#include <math.h>

static bool is_known_to_be(const ty_builder *b, const ty_value *x, double number) {
  if (!ty_is_at_hand(b, x)) return false;
  for (int64_t i = 0, count = ty_numel(ty_type_of(x)); i < count; i++)
    if (ty_load_double(ty_dtype_of(x), ty_tensor_element(&x->tensor, i)) != number) return false;
  return true;
}

static ty_value *between(ty_builder *b, ty_value *x, double low, double high) {
  return OP2(minimum, OP2(maximum, x, NUM(low)), NUM(high));
}

// Brings `size`, the magnitude of the elements, to where even its cube is far from the limits of
// the dtype, since the gradient of `rsqrt` has that.
static ty_scaled scaled(ty_builder *b, ty_value *x, ty_value *size, double least) {
  bool is_wide = ty_dtype_of(x) == TY_F64;
  double high = is_wide ? 0x1p256 : 0x1p32, low = 1 / high, largest = is_wide ? DBL_MAX : FLT_MAX;
  ty_value *scale;
  if (least >= low) {
    scale = DIV(NUM(high), between(b, size, high, largest));
  } else {
    size = between(b, size, fmax(least, is_wide ? DBL_MIN : FLT_MIN), largest);
    scale = DIV(between(b, size, low, high), size);
  }
  return (ty_scaled){is_known_to_be(b, scale, 1) ? x : MUL(x, scale), scale};
}

// A sum is quicker to take than a maximum, and tells the magnitude well enough.
ty_scaled ty_scaled_for_squares(ty_builder *b, ty_value *x, int64_t axes, double least) {
  return scaled(b, x, ty_reduce(b, TY_OP_sum, OP1(abs, OP1(detach, x)), axes, true), least);
}

static ty_value *moved(ty_builder *b, ty_value *x, ty_value *top, ty_value *bottom) {
  ty_value *nearest = OP2(maximum, bottom, OP2(minimum, top, INT(0)));
  return ty_to_float(b, is_known_to_be(b, nearest, 0) ? x : SUB(x, nearest));
}

static ty_value *as_numbers(ty_builder *b, ty_value *x) {
  return x && (x->weak || ty_dtype_of(x) == TY_BOOL) ? ty_to_float(b, x) : x;
}

ty_value *ty_moved_to_zero(ty_builder *b, ty_value *x, int64_t axes) {
  x = as_numbers(b, x);
  ty_value *top = ty_bound_of(b, TY_OP_max, x, axes);
  return moved(b, x, top, ty_bound_of(b, TY_OP_min, x, axes));
}

ty_scaled ty_scaled_deviations(ty_builder *b, ty_value *x, int64_t axes, double least) {
  x = as_numbers(b, x);
  ty_value *top = ty_bound_of(b, TY_OP_max, x, axes), *bottom = ty_bound_of(b, TY_OP_min, x, axes);
  ty_value *range = SUB(ty_to_float(b, top), ty_to_float(b, bottom));
  if (!ty_is_float(ty_dtype_of(x))) least = 1;
  ty_scaled s = scaled(b, moved(b, x, top, bottom), range, least);
  return (ty_scaled){SUB(s.x, ty_plain_mean(b, s.x, axes, true)), s.scale};
}

ty_value *ty_unscaled(ty_builder *b, ty_value *reduced, ty_scaled from) {
  return DIV(reduced, ty_reshape(b, from.scale, ty_sizes_of(b, reduced)));
}
