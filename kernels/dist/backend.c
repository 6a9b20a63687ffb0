// The collectives, on MPI.
#include "src/runtime/backend.h"

extern const ty_kernel ty_collective_kernels[];

static const ty_kernel *const families[] = {ty_collective_kernels, NULL};

const ty_backend ty_mpi_backend = {"mpi", families};
