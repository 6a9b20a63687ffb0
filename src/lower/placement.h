// Placement: which values of a program lie on a device, and the transfers between places.
#pragma once

#include "src/build/builder.h"

// For a specialized program with closed blocks. Afterwards each dense value has the place at which
// its op makes it, every operand is where its op takes it, and the devices are open.
ty_status ty_place_values(ty_context *context, ty_program *program);

static inline ty_place ty_place_of(const ty_value *value) { return ty_type_of(value)->place; }
