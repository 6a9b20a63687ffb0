// softmax and log_softmax along the last axis.
#include "kernels/cpu/rows.h"

typedef struct job {
  const ty_call *call;
  int64_t width;
  bool logarithm;
} job;

static void run_rows(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_tensor *in = j->call->in[0];
  const ty_row_loops *loops = ty_row_loops_for(j->call->runtime->isa, in->type.dtype);
  int64_t bytes = j->width * ty_dtype_size(in->type.dtype);
  for (int64_t row = begin; row < end; row++)
    loops->softmax((char *)j->call->out[0]->data + row * bytes,
                   (const char *)in->data + row * bytes, j->width, j->logarithm);
}

static ty_status run(const ty_call *call, bool logarithm) {
  const ty_type *type = &call->in[0]->type;
  job j = {call, type->shape[type->rank - 1], logarithm};
  if (j.width)
    ty_parallel(call->runtime->threads, ty_numel(type) / j.width, ty_grain(4 * j.width + 32),
                run_rows, &j);
  return TY_OK;
}

static ty_status run_softmax(ty_call *call) { return run(call, false); }
static ty_status run_log_softmax(ty_call *call) { return run(call, true); }

const ty_kernel ty_cpu_softmax_kernels[] = {
    {"softmax", "cpu", TY_FLOATS, .run = run_softmax},
    {"log_softmax", "cpu", TY_FLOATS, .run = run_log_softmax},
    {0},
};
