// The inference that convolution and pooling share.
#pragma once

#include "src/build/compose.h"
#include "src/runtime/window.h"

#define PAIR_OPTION(name, both) OPTION(name, PAIR, TY_PAIR(both, both))

// Checks a window and counts its places, which are TY_UNKNOWN if its size or its taps are.
// `ceil_mode` adds a last place that hangs over the end.
ty_status ty_count_places(ty_window *window, bool ceil_mode);
// Sets the last two sizes of `type` from the last two operands, which are i64 scalars.
ty_status ty_infer_plane(ty_call *call, ty_type *type);
