// Spare capacity for a value that keeps growing along one axis, such as a cache of keys.
//
// Such a tensor is stored as contiguous runs, one for each position on the axes before the one that
// grows, and its buffer has spare bytes after each run. The first call that appends to the value
// claims those bytes and copies only the new part. Older values are views that never see them.
//
// Every call passed to these functions has its result types inferred, and a kernel whose `writes`
// is TY_WRITES_TAIL.
#pragma once

#include "src/runtime/kernel.h"

// Whether `x` is strided only because it has such spare capacity.
bool ty_has_spare_capacity(const ty_tensor *x);
// Whether the first operand was itself made by appending on this axis.
bool ty_has_grown(const ty_call *call);
// Sets the strides of the result. They include spare capacity only if `keeps_growing` is set and
// the appended part is small.
void ty_lay_out_appended(const ty_call *call, bool keeps_growing);
// Allocates the result, whose strides are set. It shares the buffer of the first operand if the new
// part fits there.
ty_status ty_allocate_appended(const ty_call *call);
