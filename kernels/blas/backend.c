// Products of f64 and linear algebra, on OpenBLAS.
#include "kernels/blas/openblas.h"
#include "src/runtime/matrix.h"

extern const ty_kernel ty_blas_kernels[], ty_lapack_kernels[];

static const ty_kernel *const families[] = {ty_blas_kernels, ty_lapack_kernels, NULL};

static ty_dgemm *_Atomic loaded_dgemm;

static ty_status load(void) {
  ty_dgemm *found;
  TY_TRY(ty_openblas_find("cblas_dgemm", &found));
  atomic_store(&loaded_dgemm, found);
  return TY_OK;
}

static void multiply(ty_matrix a, ty_matrix b, ty_matrix c, ty_product size, bool accumulates) {
  ty_dgemm *dgemm = atomic_load(&loaded_dgemm);
  assert(dgemm && size.batch == 1);
  bool a_as_is = a.column_step == 1 && a.row_step >= size.k;
  bool b_as_is = b.column_step == 1 && b.row_step >= size.n;
  ty_openblas_enter();
  dgemm(TY_BLAS_ROW_MAJOR, a_as_is ? TY_BLAS_AS_IS : TY_BLAS_TRANSPOSED,
        b_as_is ? TY_BLAS_AS_IS : TY_BLAS_TRANSPOSED, (int)size.m, (int)size.n, (int)size.k, 1,
        a.data, (int)(a_as_is ? a.row_step : a.column_step), b.data,
        (int)(b_as_is ? b.row_step : b.column_step), accumulates, (double *)c.data,
        (int)c.row_step);
  ty_openblas_leave();
}

static const ty_blas_service service = {load, multiply};

const ty_backend ty_blas_backend = {"blas", families, .blas = &service};
