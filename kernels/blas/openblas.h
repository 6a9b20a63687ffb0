// OpenBLAS, loaded on first use, since loading it takes longer than all the rest of start-up.
#pragma once

#include "src/base/status.h"

enum { TY_BLAS_ROW_MAJOR = 101, TY_BLAS_AS_IS = 111, TY_BLAS_TRANSPOSED = 112 };

typedef void ty_dgemm(int order, int a_form, int b_form, int m, int n, int k, double alpha,
                      const double *a, int a_step, const double *b, int b_step, double beta,
                      double *c, int c_step);

typedef void ty_dgemv(int order, int form, int rows, int columns, double alpha, const double *a,
                      int a_step, const double *x, int x_step, double beta, double *y, int y_step);

// Finds a function of BLAS or LAPACK, and sees that OpenBLAS has the memory to run it. `function`
// is the address of a function pointer.
ty_status ty_openblas_find(const char *name, void *function);

// Every call of such a function is bracketed by these two. Between them OpenBLAS uses only the
// calling thread; outside them it has the host's settings. Callers are serialized if OpenBLAS was
// built without threads, and so without locks, or if it lacks the memory for one more caller.
void ty_openblas_enter(void);
void ty_openblas_leave(void);
