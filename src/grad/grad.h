// Reverse-mode differentiation, as a transform that appends ops to a recording.
#pragma once

#include "src/build/builder.h"

// Gives the gradient of `y`, which has one element, with respect to each value in `wrt`, or NULL
// for one that no gradient reaches. Each new op has the origin of the op that it differentiates.
void ty_gradients(ty_builder *b, ty_value *y, ty_value *const *wrt, int count,
                  ty_value **gradients);

// The value that stands for a variable in `wrt`: its first version.
ty_value *ty_first_version(ty_builder *b, ty_variable *variable);
