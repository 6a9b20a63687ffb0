// Room to grow, for a value that keeps getting longer on one axis, such as a cache of keys.
//
// Such a tensor lies in runs: one for each position on the axes before the one that grows. Its
// buffer has spare bytes after each run. The first call that appends to the value claims them, and
// copies only what is new; older values are windows that never see those bytes.
//
// The calls here have been inferred, and are of a kernel that writes a tail.
#pragma once

#include "src/runtime/kernel.h"

// Whether `x` has gaps because it has such room.
bool ty_has_spare_room(const ty_tensor *x);
// Whether the first operand was itself made by appending on this axis.
bool ty_has_grown(const ty_call *call);
// Sets the strides of the result. They leave room only if `keeps_growing`, and little is added.
void ty_lay_out_appended(const ty_call *call, bool keeps_growing);
// Gives the result, whose strides are set, the buffer of the first operand or else a new one.
ty_status ty_place_appended(const ty_call *call);
