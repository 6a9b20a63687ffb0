// Building the ops of one program into another, for a program that is called like a function.
#pragma once

#include "src/build/builder.h"

// Records the ops of `program` anew, with `inputs` in the order of its own, and gives its results
// as `ty_give` does. Types are inferred again, and each op keeps its line, below the builder's.
ty_value *ty_include(ty_builder *b, const ty_program *program, ty_value *const *inputs);
