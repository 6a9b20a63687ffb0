// OpenBLAS, loaded on first use, since loading it takes longer than all the rest of start-up.
#pragma once

#include "src/base/status.h"

// Finds a function of BLAS or LAPACK, and sees that OpenBLAS has the memory to run it. `function`
// is the address of a function pointer.
ty_status ty_openblas_find(const char *name, void *function);

// Every call of such a function is bracketed by these two. Between them OpenBLAS uses only the
// calling thread; outside them it has the host's settings. Callers are serialized if OpenBLAS was
// built without threads, and so without locks, or if it lacks the memory for one more caller.
void ty_openblas_enter(void);
void ty_openblas_leave(void);
