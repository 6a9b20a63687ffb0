// Appending in place: choosing how much spare capacity a growing tensor gets, and claiming it.
#include "src/build/append.h"

enum {
  // A result gets spare capacity if the new part is this many times smaller than the old one, and
  // the whole has at least this many bytes.
  LEAST_SIZE_RATIO = 4,
  LEAST_BYTES = 4 << 10
};

// Sizes are in bytes. The pitch is the distance from one run to the next.
typedef struct runs {
  int64_t count, size, pitch;
} runs;

static int axis_of(const ty_call *call) { return (int)TY_ATTR(call, concat, axis).i; }

// The pitch is 0 if `x` does not lie in runs.
static runs runs_of(const ty_tensor *x, int axis) {
  const ty_type *type = &x->type;
  int64_t item = ty_dtype_size(type->dtype), length = ty_size_product(type, axis, type->rank);
  runs found = {ty_size_product(type, 0, axis), length * item};
  int64_t stride = 1, pitch = 0;
  for (int i = type->rank - 1; i >= 0; stride *= type->shape[i--]) {
    if (type->shape[i] == 1) continue;
    if (i < axis && !pitch) stride = pitch = x->strides[i];
    if (x->strides[i] != stride || stride <= 0) return found;
  }
  found.pitch = (pitch ? pitch : length) * item;
  return found;
}

static bool fills_runs(const ty_tensor *x, runs own) {
  const ty_buffer *buffer = x->buffer;
  return buffer && x->data == buffer->data && own.pitch && buffer->runs == (size_t)own.count &&
         (own.count == 1 || buffer->pitch == (size_t)own.pitch);
}

bool ty_has_spare_capacity(const ty_tensor *x) {
  if (x->type.kind != TY_DENSE || !x->buffer || x->buffer->runs == 1) return false;
  for (int axis = 1; axis < x->type.rank; axis++)
    if (fills_runs(x, runs_of(x, axis))) return !ty_tensor_is_contiguous(x);
  return false;
}

bool ty_has_grown(const ty_call *call) {
  return fills_runs(call->in[0], runs_of(call->in[0], axis_of(call)));
}

void ty_lay_out_appended(const ty_call *call, bool keeps_growing) {
  ty_tensor *result = call->out[0];
  int axis = axis_of(call);
  ty_tensor_set_contiguous_strides(result);
  runs head = runs_of(call->in[0], axis), wanted = runs_of(result, axis);
  if (!keeps_growing || wanted.count < 2 || ty_bytes(&result->type) < LEAST_BYTES ||
      wanted.size - head.size > head.size / LEAST_SIZE_RATIO)
    return;
  int64_t pitch = head.pitch >= wanted.size
                      ? head.pitch
                      : TY_ROUND_UP(wanted.size + wanted.size / 2, TY_ALIGNMENT);
  int64_t stride = pitch / ty_dtype_size(result->type.dtype);
  for (int i = axis - 1; i >= 0; stride *= result->type.shape[i--]) result->strides[i] = stride;
}

// The claim is atomic, because another thread may append to the same value.
static bool claim_capacity(const ty_tensor *head, runs old, runs wanted) {
  ty_buffer *buffer = head->buffer;
  if (!fills_runs(head, old) || buffer->finalize) return false;
  bool fits = old.count == 1 ? (size_t)wanted.size <= buffer->capacity : old.pitch == wanted.pitch;
  size_t used = old.size;
  return fits && atomic_compare_exchange_strong(&buffer->used, &used, wanted.size);
}

ty_status ty_allocate_appended(const ty_call *call) {
  const ty_tensor *head = call->in[0];
  ty_tensor *result = call->out[0];
  if (!ty_numel(&result->type)) return ty_tensor_allocate(call->runtime->heap, result);
  runs wanted = runs_of(result, axis_of(call));
  if (claim_capacity(head, runs_of(head, axis_of(call)), wanted)) {
    result->buffer = ty_buffer_retain(head->buffer);
  } else {
    ty_heap *heap = ty_heap_at(call->runtime->heap, result->type.place);
    ty_status status = ty_buffer_new(heap, wanted.count * wanted.pitch, &result->buffer);
    if (status) return ty_prefix(status, "%s: ", TY_SHOW(&result->type));
    result->buffer->runs = wanted.count;
    result->buffer->pitch = wanted.pitch;
    result->buffer->used = wanted.size;
  }
  result->data = result->buffer->data;
  return TY_OK;
}
