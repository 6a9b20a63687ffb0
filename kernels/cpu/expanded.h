// An expanded matrix takes no memory, so a cap on memory does not bound the time of a kernel that
// reads it in place, and nothing interrupts a kernel.
#pragma once

#include "src/runtime/kernel.h"

// Refuses such a matrix, among the first `count` operands, if the heap could never hold its copy.
ty_status ty_check_expanded(const ty_call *call, int count);
