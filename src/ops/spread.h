// What variances, norms and normalisations share: operands whose squares can be summed without
// overflow or underflow, and deviations that are exactly 0 for equal elements.
#pragma once

#include "src/build/compose.h"

// Whether the elements of `x` can be read now, so that an eager call may skip needless work.
static inline bool ty_is_at_hand(const ty_builder *b, const ty_value *x) {
  return x && !b->recording && !b->tracer && !ty_type_of(x)->place;
}

// `x` has been multiplied by `scale`, which has the reduced axes with size 1 and no gradient. The
// scale is exactly 1 for elements of ordinary size.
typedef struct ty_scaled {
  ty_value *x, *scale;
} ty_scaled;

// Magnitudes below `least` do not matter to the caller, and are not scaled up.
ty_scaled ty_scaled_for_squares(ty_builder *b, ty_value *x, int64_t axes, double least);
// The same for `x` less its mean. Integers give `f32`.
ty_scaled ty_scaled_deviations(ty_builder *b, ty_value *x, int64_t axes, double least);
// Undoes the scale in a reduction of the elements, with or without the reduced axes.
ty_value *ty_unscaled(ty_builder *b, ty_value *reduced, ty_scaled from);

// `x` in floats, less the number in its range that is nearest to 0. No element grows by that, and
// integers that f32 cannot tell apart keep their differences.
ty_value *ty_moved_to_zero(ty_builder *b, ty_value *x, int64_t axes);
