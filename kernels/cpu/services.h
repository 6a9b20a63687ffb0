// What the CPU's backend offers beside its kernels; src/runtime/backend.h says what each does.
#pragma once

#include "src/runtime/kernel.h"

void ty_cpu_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);
bool ty_cpu_holds(const ty_runtime *runtime, const ty_tensor *x, unsigned sought);
