// The methods of convolving that suit only some windows of f32. Each either computes the call's
// result and sets `done`, or leaves the call to the products of patches.
#pragma once

#include "src/runtime/kernel.h"

typedef enum ty_unknown { TY_FIND_OUTPUT, TY_FIND_IMAGE, TY_FIND_WEIGHT } ty_unknown;

// Winograd's minimal filtering, for 3×3 with stride 1, if the precision is "fast" and the shapes
// repay the transforms. It takes up to four times fewer multiplications, for an error of some 1e-5
// of the largest result. It declines a NaN or an infinity, which would spread over whole tiles.
ty_status ty_convolve_by_winograd(const ty_call *call, ty_unknown unknown, bool *done);

// For one filter on each channel, whose product of patches would have a single row.
ty_status ty_convolve_depthwise(const ty_call *call, ty_unknown unknown, bool *done);
