// The state of one user of the library, such as a Lua state. It is not shared between threads.
#pragma once

#include "kernels/kernel.h"
#include "src/tensor/variable.h"

typedef struct ty_context {
  ty_runtime runtime;
  ty_variable *random; // the state of random numbers: a variable, so that a failed run keeps it
  atomic_bool interrupt;
  bool check_nan, jit;
  int log;
  struct ty_native *native; // the runtime has it too, unless generated code is switched off

} ty_context;

// TYCHO_THREADS and TYCHO_ISA give the defaults. A context that failed to open must be closed too.
ty_status ty_context_open(ty_context *context);
void ty_context_close(ty_context *context);

ty_status ty_context_set_threads(ty_context *context, int64_t threads);
ty_status ty_context_set_isa(ty_context *context, const char *name);
ty_status ty_context_seed(ty_context *context, int64_t seed);
