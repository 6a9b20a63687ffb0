// Running a bound program once. It computes, and only then commits: a run that fails has changed
// no variable, and leaves the binding ready for the next.
#pragma once

#include "src/lower/lower.h"

// `inputs` are contiguous. `*arena` is kept between runs and grows as needed. On success `results`
// has a tensor for each operand of the program's `yield`, and they belong to the caller.
ty_status ty_execute(ty_binding *binding, const ty_program *program, const ty_tensor *inputs,
                     ty_buffer **arena, ty_tensor *results);
