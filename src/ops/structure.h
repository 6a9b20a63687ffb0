// The ops that give a program its structure: inputs, constants, variables and results.
// recording.c makes them.
#pragma once

#include "src/tensor/type.h"

ty_status ty_check_assignment(const ty_type *variable, const ty_type *value);
