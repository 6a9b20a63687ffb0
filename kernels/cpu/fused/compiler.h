// Running the system's C compiler: `cc`, or the program that TYCHO_CC names. There is no shell.
#pragma once

#include "src/runtime/kernel.h"

// A digest of the options that code for this instruction set is compiled with.
uint64_t ty_compiler_digest(ty_isa isa, uint64_t seed);
// Makes a shared library, with its files in the private `folder`. Gives up if `stopping` is set.
bool ty_compile(const ty_text *source, ty_isa isa, const char *folder, const char *library,
                const atomic_bool *stopping);
// Sleeps, but not long after `stopping` is set.
void ty_pause(int milliseconds, const atomic_bool *stopping);
