// Kernels that only move elements.
#include "kernels/cpu/walk.h"
#include "kernels/gpu/device.h"

enum { CHUNK_BYTES = 4096 };

typedef struct job {
  ty_walk to, from;
  char *to_data;
  const char *from_data;
} job;

static bool is_flat(const ty_walk *walk) { return walk->rank == 1 && walk->strides[0] == 1; }

static void copy_range(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t item = j->to.item;
  if (is_flat(&j->to)) {
    ty_walk_read(&j->from, j->from_data, begin, end - begin, j->to_data + begin * item);
  } else if (is_flat(&j->from)) {
    ty_walk_write(&j->to, j->to_data, begin, end - begin, j->from_data + begin * item);
  } else {
    char chunk[CHUNK_BYTES];
    for (int64_t count; (count = TY_MIN(end - begin, CHUNK_BYTES / item)) > 0; begin += count) {
      ty_walk_read(&j->from, j->from_data, begin, count, chunk);
      ty_walk_write(&j->to, j->to_data, begin, count, chunk);
    }
  }
}

void ty_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from) {
  if (to->type.place) {
    ty_gpu_copy(ty_device_of(runtime, to), to, from);
    return;
  }
  job j = {ty_walk_over(to, &to->type), ty_walk_over(from, &to->type), to->data, from->data};
  ty_parallel(runtime->threads, ty_numel(&to->type), ty_grain(1), copy_range, &j);
}

ty_status ty_make_contiguous(const ty_runtime *runtime, const ty_tensor *tensor,
                             ty_tensor *result) {
  bool owned = tensor->buffer != NULL;
  if (owned && ty_tensor_is_contiguous(tensor)) {
    *result = ty_tensor_share(tensor);
    if (tensor->type.kind == TY_DENSE) ty_tensor_set_contiguous_strides(result);
    return TY_OK;
  }
  *result = (ty_tensor){.type = tensor->type};
  if (tensor->type.place) TY_TRY(ty_check_not_forked());
  TY_TRY(ty_tensor_allocate(runtime->heap, result));
  ty_copy(runtime, result, tensor);
  ty_status status = tensor->type.place ? ty_device_failure(ty_device_of(runtime, tensor)) : TY_OK;
  if (status) ty_tensor_release(result);
  return status;
}

// For a reshape that cannot be a view.
static ty_status run_reshape(ty_call *call) {
  ty_tensor to = {.type = call->in[0]->type, .data = call->out[0]->data};
  ty_tensor_set_contiguous_strides(&to);
  ty_copy(call->runtime, &to, call->in[0]);
  return TY_OK;
}

static ty_status run_concat(ty_call *call) {
  int64_t axis = call->attrs[0].i;
  ty_tensor to = *call->out[0];
  for (int i = 0; i < call->n_in; i++) {
    to.type = call->in[i]->type;
    if (!ty_numel(&to.type)) continue;
    ty_copy(call->runtime, &to, call->in[i]);
    to.data =
        (char *)to.data + to.type.shape[axis] * to.strides[axis] * ty_dtype_size(to.type.dtype);
  }
  return TY_OK;
}

// Operands: the whole, the new part, and the ends of its range. Attributes: axis, step.
static ty_status run_put_slice(ty_call *call) {
  int64_t axis = call->attrs[0].i, start = *(const int64_t *)call->in[2]->data;
  ty_tensor part = *call->out[0];
  ty_copy(call->runtime, &part, call->in[0]);
  if (!ty_numel(&call->in[1]->type)) return TY_OK;
  start += start < 0 ? part.type.shape[axis] : -1;
  part.data = (char *)part.data + start * part.strides[axis] * ty_dtype_size(part.type.dtype);
  part.type = call->in[1]->type;
  if (part.type.shape[axis] > 1) part.strides[axis] *= call->attrs[1].i;
  ty_copy(call->runtime, &part, call->in[1]);
  return TY_OK;
}

static ty_status run_size(ty_call *call) {
  *(int64_t *)call->out[0]->data = call->in[0]->type.shape[call->attrs[0].i];
  return TY_OK;
}

enum { ANYWHERE = TY_KERNEL_STRIDED | TY_KERNEL_PORTABLE };

const ty_kernel ty_cpu_copy_kernels[] = {
    {"reshape", "cpu", TY_ALL_DTYPES, ANYWHERE, .run = run_reshape,
     .host_operands = TY_FROM_OPERAND(1)},
    {"concat", "cpu", TY_ALL_DTYPES, ANYWHERE, .run = run_concat},
    {"put_slice", "cpu", TY_ALL_DTYPES, ANYWHERE, .run = run_put_slice,
     .host_operands = TY_FROM_OPERAND(2)},
    {"size", "cpu", TY_ALL_DTYPES, ANYWHERE, .run = run_size, .host_results = 1},
    {0},
};
