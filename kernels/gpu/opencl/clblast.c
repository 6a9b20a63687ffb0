// Matrix products through CLBlast.
#ifdef TY_HAS_OPENCL

#include "kernels/gpu/opencl/library.h"

#ifdef TY_HAS_CLBLAST

#include <clblast_c.h>
#include <pthread.h>

#define FUNCTIONS(X)                                                                               \
  X(CLBlastSgemmStridedBatched) X(CLBlastDgemmStridedBatched) X(CLBlastClearCache)

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } clblast;

static ty_optional library = {"CLBlast", "libclblast1", "libclblast.so.1",
                              (const char *const[]){FUNCTIONS(TY_OPTIONAL_NAME) NULL}, &clblast};

// Its caches are shared by all sessions.
static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;

bool ty_clblast_open(ty_session *session) {
  ty_status status = ty_optional_open(&library);
  ty_error_free(status);
  return !status;
}

#define TRANSPOSED(matrix) ((matrix).is_transposed ? CLBlastTransposeYes : CLBlastTransposeNo)
#define AT(address) ty_opencl_buffer(session, address), ty_opencl_offset(address) / item
#define OPERAND(matrix) AT((matrix).data), (matrix).step, (matrix).batch_step
#define MULTIPLY(function)                                                                         \
  clblast.function(CLBlastLayoutRowMajor, TRANSPOSED(p->a), TRANSPOSED(p->b), p->m, p->n, p->k, 1, \
                   OPERAND(p->a), OPERAND(p->b), 0, AT(p->c), p->n, p->m * p->n, p->batch,         \
                   &session->queue, NULL)

ty_status ty_clblast_multiply(ty_session *session, const ty_gpu_product *p) {
  TY_TRY(ty_need_room("CLBlast", TY_OPENCL_COMPILER_BYTES));
  size_t item = ty_dtype_size(p->dtype);
  pthread_mutex_lock(&in_use);
  int code = p->dtype == TY_F32 ? MULTIPLY(CLBlastSgemmStridedBatched)
                                : MULTIPLY(CLBlastDgemmStridedBatched);
  pthread_mutex_unlock(&in_use);
  session->has_multiplied = true;
  return ty_opencl_status(code == CLBlastTempBufferAllocFailure ? CL_MEM_OBJECT_ALLOCATION_FAILURE
                                                                : code,
                          "multiply with CLBlast");
}

void ty_clblast_leave(const ty_session *session) {
  pthread_mutex_lock(&in_use);
  if (session->has_multiplied) clblast.CLBlastClearCache();
  pthread_mutex_unlock(&in_use);
}

#else

bool ty_clblast_open(ty_session *session) { return false; }
ty_status ty_clblast_multiply(ty_session *session, const ty_gpu_product *product) {
  return ty_fail(TY_UNIMPLEMENTED, "Tycho was built without CLBlast");
}
void ty_clblast_leave(const ty_session *session) {}

#endif
#endif
