// Carrying values from a forward block to its gradient.
#pragma once

#include "src/build/control.h"

// Gradient rules are written as if `backward` could see the values of `forward`. This makes it so:
// the forward block pushes each on an array, and the backward block pops it. Both ops are complete.
void ty_carry_residuals(ty_builder *b, ty_block *forward, ty_block *backward);
