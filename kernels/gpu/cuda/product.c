// Matrix products through cuBLAS. A new handle keeps the full precision of f32; TF32 is used only
// on request.
#include <string.h>

#include "kernels/gpu/cuda/session.h"

// Without a workspace of ours, cuBLAS would put allocations into graphs, and a graph that has them
// cannot be part of another. The sizes are those that its manual advises.
static ty_cuda_result make_handle(ty_session *s) {
  size_t bytes = (size_t)(s->architecture >= 90 ? 32 : 4) << 20;
  ty_cuda_address workspace;
  ty_cublas_handle handle;
  if (s->cuda.cuMemAlloc_v2(&workspace, bytes)) return TY_CUBLAS_STATUS_ALLOC_FAILED;
  s->workspace = workspace;
  ty_cuda_result result = s->cublas.cublasCreate_v2(&handle);
  if (result) return result;
  s->handle = handle;
  result = s->cublas.cublasSetStream_v2(handle, s->stream); // first, since it resets the workspace
  return result ? result : s->cublas.cublasSetWorkspace_v2(handle, (void *)workspace, bytes);
}

void ty_cublas_start(ty_session *s) {
  s->lacks_cublas = !ty_cublas_load(&s->cublas, s->newest);
  if (s->lacks_cublas) return;
  ty_cuda_result result = make_handle(s);
  if (!result) return;
  ty_cublas_stop(s);
  s->lacks_cublas = result != TY_CUBLAS_STATUS_ALLOC_FAILED; // there may be room later
}

void ty_cublas_stop(ty_session *s) {
  if (s->handle) s->cublas.cublasDestroy_v2(s->handle);
  if (s->workspace) s->cuda.cuMemFree_v2(s->workspace);
  s->handle = NULL;
  s->workspace = 0;
}

// cuBLAS refuses a step that is shorter than a line, even where there is no second line.
static int64_t step_of(const ty_gpu_matrix *x, int64_t rows, int64_t columns) {
  if (x->is_transposed) return columns == 1 ? rows : x->step;
  return rows == 1 ? columns : x->step;
}

// A matrix that lies by rows is its transpose by columns, so cuBLAS is asked for c' = b' a'.
void ty_cublas_describe(const ty_gpu_product *p, uint64_t *words) {
  ty_cuda_product swapped = {
      .a = (uintptr_t)p->b.data,
      .b = (uintptr_t)p->a.data,
      .c = (uintptr_t)p->c,
      .is_f64 = p->dtype == TY_F64,
      .batch = p->batch,
      .m = p->n,
      .n = p->m,
      .k = p->k,
      .a_form = p->b.is_transposed ? TY_CUBLAS_OP_T : TY_CUBLAS_OP_N,
      .a_step = step_of(&p->b, p->k, p->n),
      .a_batch_step = p->b.batch_step,
      .b_form = p->a.is_transposed ? TY_CUBLAS_OP_T : TY_CUBLAS_OP_N,
      .b_step = step_of(&p->a, p->m, p->k),
      .b_batch_step = p->a.batch_step,
  };
  memcpy(words, &swapped, sizeof swapped);
}

// The two factors are read during the call, under capture too.
#define MULTIPLY(T, function)                                                                      \
  s->cublas.function(s->handle, p.a_form, p.b_form, p.m, p.n, p.k, &(T){1}, (const T *)p.a,        \
                     p.a_step, p.a_batch_step, (const T *)p.b, p.b_step, p.b_batch_step, &(T){0},  \
                     (T *)p.c, p.m, p.m *p.n, p.batch)

ty_status ty_cublas_issue(ty_session *s, const uint64_t *words) {
  ty_cuda_product p;
  memcpy(&p, words, sizeof p);
  ty_cuda_result result = p.is_f64 ? MULTIPLY(double, cublasDgemmStridedBatched)
                                   : MULTIPLY(float, cublasSgemmStridedBatched);
  if (!result) return TY_OK;
  ty_error_kind kind =
      result == TY_CUBLAS_STATUS_ALLOC_FAILED ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL;
  if (!s->cublas.cublasGetStatusName)
    return ty_fail(kind, "cuBLAS cannot multiply matrices: status %u", result);
  return ty_fail(kind, "cuBLAS cannot multiply matrices: %s",
                 s->cublas.cublasGetStatusName(result));
}
