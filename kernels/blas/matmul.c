// The f64 matrix product: OpenBLAS on tiles of the result, which the thread pool shares out.
#include <limits.h>

#include "kernels/blas/openblas.h"
#include "kernels/epilogue.h"
#include "kernels/matrix.h"

// The tiles depend on the shape alone, so the bits do not depend on the number of threads.
enum { TILE = 256 };

typedef struct operand {
  ty_tensor tensor;
  int form, step;
} operand;

typedef struct job {
  ty_dgemm *multiply;
  operand a, b;
  const ty_tensor *c;
  ty_product size;
  const ty_call *call;
} job;

// BLAS needs one of the two axes to be contiguous.
static ty_status adapt(const ty_runtime *runtime, const ty_tensor *x, operand *result) {
  const int64_t *size = x->type.shape + x->type.rank - 2, *step = x->strides + x->type.rank - 2;
  for (int inner = 1; inner >= 0; inner--) {
    int64_t outer_step = size[!inner] == 1 ? size[inner] : step[!inner];
    if ((step[inner] == 1 || size[inner] == 1) && outer_step >= size[inner] &&
        outer_step <= INT_MAX) {
      *result = (operand){ty_tensor_share(x), inner ? TY_BLAS_AS_IS : TY_BLAS_TRANSPOSED,
                          (int)outer_step};
      return TY_OK;
    }
  }
  *result = (operand){.form = TY_BLAS_AS_IS, .step = (int)size[1]};
  return ty_make_contiguous(runtime, x, &result->tensor);
}

static void run_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  ty_product s = j->size;
  int64_t across = TY_CEIL_DIV(s.n, TILE), down = TY_CEIL_DIV(s.m, TILE);
  for (int64_t i = begin; i < end; i++) {
    int64_t index = i / across / down, top = i / across % down * TILE, left = i % across * TILE;
    ty_matrix a = ty_matrix_at(&j->a.tensor, &j->c->type, index);
    ty_matrix b = ty_matrix_at(&j->b.tensor, &j->c->type, index);
    j->multiply(TY_BLAS_ROW_MAJOR, j->a.form, j->b.form, (int)TY_MIN(TILE, s.m - top),
                (int)TY_MIN(TILE, s.n - left), (int)s.k, 1,
                (const double *)a.data + top * a.row_step, j->a.step,
                (const double *)b.data + left * b.column_step, j->b.step, 0,
                (double *)j->c->data + (index * s.m + top) * s.n + left, (int)s.n);
    ty_finish_area(j->call, (ty_area){index * s.m + top, left, TY_MIN(TILE, s.m - top),
                                      TY_MIN(TILE, s.n - left)});
  }
}

static ty_status prepare(ty_call *call) {
  ty_product s = ty_product_of(call);
  if (s.n > INT_MAX || s.k > INT_MAX)
    return ty_fail(TY_UNIMPLEMENTED, "OpenBLAS takes at most %d columns", INT_MAX);
  if (!(call->state = TY_NEW(call->arena, ty_dgemm *, 1))) return ty_out_of_memory();
  return ty_openblas_find("cblas_dgemm", call->state);
}

static ty_status run(ty_call *call) {
  job j = {.multiply = *(ty_dgemm **)call->state,
           .c = call->out[0],
           .size = ty_product_of(call),
           .call = call};
  ty_product s = j.size;
  if (!s.k || !ty_numel(&j.c->type)) {
    memset(j.c->data, 0, ty_bytes(&j.c->type));
    ty_finish_area(call, (ty_area){0, 0, s.batch * s.m, s.n});
    return TY_OK;
  }
  ty_status status = adapt(call->runtime, call->in[0], &j.a);
  if (!status) status = adapt(call->runtime, call->in[1], &j.b);
  if (!status)
    ty_parallel(call->runtime->threads, s.batch * TY_CEIL_DIV(s.m, TILE) * TY_CEIL_DIV(s.n, TILE),
                ty_grain(TY_MIN(s.m, TILE) * TY_MIN(s.n, TILE) * s.k / 4), run_tiles, &j);
  ty_tensor_release(&j.a.tensor);
  ty_tensor_release(&j.b.tensor);
  return status;
}

const ty_kernel ty_blas_kernels[] = {
    {"matmul", "blas", TY_DTYPE_BIT(TY_F64), TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, prepare, run},
    {0},
};
