// 3×3 convolutions of f32 with stride 1, and their gradients, by Winograd's minimal filtering. It
// takes up to four times fewer multiplications, for an error of some 1e-5 of the largest result.
#pragma once

#include "kernels/cpu/direct.h"

// Computes the call's result and sets `done`, if the precision is "fast" and the shapes repay the
// transforms. It declines an operand with a NaN or an infinity, which would spread over whole
// tiles.
ty_status ty_convolve_by_winograd(const ty_convolution *c, bool *done);
