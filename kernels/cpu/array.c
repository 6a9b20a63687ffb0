// Kernels on arrays and tuples. They share elements instead of copying them, and make their own
// results.
#include "src/runtime/backend.h"
#include "src/runtime/loops.h"

static ty_status start_array(ty_heap *heap, ty_tensor *array, int64_t capacity) {
  return ty_array_copy(heap, &(ty_tensor){0}, capacity, array);
}

static ty_status run_push(ty_call *call) {
  ty_tensor element;
  TY_TRY(ty_make_contiguous(call->runtime, call->in[1], &element));
  *call->out[0] = ty_tensor_share(call->in[0]);
  return ty_array_append(call->runtime->heap, call->out[0], &element);
}

static ty_status run_pop(ty_call *call) {
  *call->out[0] = ty_tensor_share(call->in[0]);
  *call->out[1] = ty_tensor_share(ty_tensor_part(call->in[0], --call->out[0]->length));
  return TY_OK;
}

// Inference has checked the index.
static int64_t position(const ty_call *call) {
  int64_t index = *(const int64_t *)call->in[1]->data;
  return index < 0 ? index + call->in[0]->length : index - 1;
}

static ty_status run_get(ty_call *call) {
  *call->out[0] = ty_tensor_share(ty_tensor_part(call->in[0], position(call)));
  return TY_OK;
}

static ty_status run_put(ty_call *call) {
  TY_TRY(ty_array_copy(call->runtime->heap, call->in[0], 0, call->out[0]));
  ty_tensor *element = ty_tensor_part(call->out[0], position(call));
  ty_tensor_release(element);
  return ty_make_contiguous(call->runtime, call->in[2], element);
}

static ty_status run_length(ty_call *call) {
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  *(int64_t *)call->out[0]->data = call->in[0]->length;
  return TY_OK;
}

static ty_status move_into(const ty_runtime *runtime, void *to, ty_place place,
                           const ty_tensor *from) {
  ty_tensor moved;
  TY_TRY(ty_move(runtime, from, place, &moved));
  ty_tensor row = moved;
  row.data = to;
  ty_copy(runtime, &row, &moved);
  ty_tensor_release(&moved);
  return TY_OK;
}

static void stack_parts(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  for (int64_t i = begin; i < end; i++) {
    const ty_tensor *part = ty_tensor_part(call->in[0], i);
    size_t bytes = ty_bytes(&part->type);
    memcpy((char *)call->out[0]->data + i * bytes, part->data, bytes);
  }
}

static ty_status run_stack(ty_call *call) {
  const ty_tensor *array = call->in[0], *whole = call->out[0];
  TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[0]));
  int64_t bytes = ty_bytes(&whole->type) / TY_MAX(array->length, 1);
  bool is_plain = !whole->type.place;
  for (int64_t i = 0; i < array->length && is_plain; i++)
    is_plain =
        !ty_tensor_part(array, i)->type.place && ty_tensor_is_contiguous(ty_tensor_part(array, i));
  if (is_plain)
    ty_parallel(call->runtime->threads, array->length, ty_grain(bytes / 4), stack_parts, call);
  for (int64_t i = 0; i < array->length && !is_plain; i++)
    TY_TRY(move_into(call->runtime, (char *)whole->data + i * bytes, whole->type.place,
                     ty_tensor_part(array, i)));
  return TY_OK;
}

static ty_status run_unstack(ty_call *call) {
  const ty_tensor *whole = call->in[0];
  ty_tensor row = {.type = ty_element_type(&call->out[0]->type), .buffer = whole->buffer}, element;
  memcpy(row.strides, whole->strides + 1, row.type.rank * sizeof(int64_t));
  TY_TRY(start_array(call->runtime->heap, call->out[0], whole->type.shape[0]));
  for (int64_t i = 0; i < whole->type.shape[0]; i++) {
    row.data = (char *)whole->data +
               (ty_numel(&row.type) ? i * whole->strides[0] * ty_dtype_size(row.type.dtype) : 0);
    TY_TRY(ty_make_contiguous(call->runtime, &row, &element));
    TY_TRY(ty_array_append(call->runtime->heap, call->out[0], &element));
  }
  return TY_OK;
}

static ty_status zeros(const ty_runtime *runtime, ty_tensor *result) {
  if (!result->type.place) return ty_tensor_zeros(runtime->heap, result);
  TY_TRY(ty_tensor_allocate(runtime->heap, result));
  ty_copy(runtime, result, &(ty_tensor){ty_scalar_type(result->type.dtype), &(int64_t){0}});
  return TY_OK;
}

static ty_status add_on_device(const ty_runtime *runtime, const ty_tensor *a, const ty_tensor *b,
                               int add, ty_tensor *result) {
  ty_tensor x = {0}, y = {0};
  ty_arena arena = {0};
  result->type.place = TY_MAX(a->type.place, b->type.place);
  ty_status status = ty_move(runtime, a, result->type.place, &x);
  if (!status) status = ty_move(runtime, b, result->type.place, &y);
  if (!status) status = ty_tensor_allocate(runtime->heap, result);
  ty_call call = {(ty_tensor *[]){&x, &y}, &result, 2, 1, NULL, runtime, &arena};
  if (!status) status = ty_fusing_backend(result->type.place)->run_loop(&call, add);
  if (status) ty_tensor_release(result);
  ty_tensor_release(&x);
  ty_tensor_release(&y);
  ty_arena_free(&arena);
  return status;
}

// What is not a float has no gradient, and stays as it is: the indices of a sparse value, say.
static ty_status combine_dense(const ty_runtime *runtime, const ty_tensor *a, const ty_tensor *b,
                               ty_tensor *result) {
  if (!ty_is_float(a->type.dtype)) return ty_make_contiguous(runtime, a, result);
  if (!b) return zeros(runtime, result);
  int add = ty_loop_find(TY_OP_add, a->type.dtype, a->type.dtype);
  if (add < 0) return ty_no_kernel(a->type.dtype);
  if (!ty_same_shape(&a->type, &b->type))
    return ty_fail(TY_INTERNAL, "the elements of two gradients differ");
  if (a->type.place || b->type.place) return add_on_device(runtime, a, b, add, result);
  TY_TRY(ty_tensor_allocate(runtime->heap, result));
  if (ty_numel(&a->type))
    ty_loop_at(runtime->isa, add)
        ->run(result->data, (const void *[]){a->data, b->data}, 0, ty_numel(&a->type));
  return TY_OK;
}

// Makes a value of the type of `whole` from the elements of `list`, which it releases.
static ty_status compose_from(ty_heap *heap, ty_tensor list, ty_tensor *whole) {
  ty_tensor **parts = ty_alloc(list.length * sizeof(ty_tensor *));
  for (int64_t i = 0; i < list.length && parts; i++) parts[i] = ty_tensor_part(&list, i);
  *whole = (ty_tensor){.type = whole->type};
  ty_status status =
      parts ? ty_tensor_compose(heap, whole, parts, list.length) : ty_out_of_memory();
  ty_free(parts);
  ty_tensor_release(&list);
  return status;
}

// The sum of `a` and `b`, which have the same structure. If `b` is NULL, zeros in the structure of
// `a`.
static ty_status combine(const ty_runtime *runtime, const ty_tensor *a, const ty_tensor *b,
                         ty_tensor *result) {
  *result = (ty_tensor){.type = a->type};
  if (a->type.kind == TY_DENSE) return combine_dense(runtime, a, b, result);
  if (b && a->length != b->length)
    return ty_fail(TY_INTERNAL, "the lengths of two gradients differ");
  ty_status status = start_array(runtime->heap, result, a->length);
  for (int64_t i = 0; i < a->length && !status; i++) {
    const ty_tensor *part = ty_tensor_part(a, i),
                    *previous = i ? ty_tensor_part(result, i - 1) : NULL;
    bool same_zeros = !b && previous && part->type.kind == TY_DENSE &&
                      ty_is_float(part->type.dtype) && ty_same_type(&part->type, &previous->type);
    ty_tensor element;
    if (same_zeros) element = ty_tensor_share(previous);
    else status = combine(runtime, part, b ? ty_tensor_part(b, i) : NULL, &element);
    if (!status) status = ty_array_append(runtime->heap, result, &element);
  }
  if (status) ty_tensor_release(result);
  return status || a->type.kind == TY_ARRAY ? status : compose_from(runtime->heap, *result, result);
}

static ty_status run_tuple(ty_call *call) {
  ty_tensor *list = call->out[0], element;
  TY_TRY(start_array(call->runtime->heap, list, call->n_in));
  for (int i = 0; i < call->n_in; i++) {
    TY_TRY(ty_make_contiguous(call->runtime, call->in[i], &element));
    TY_TRY(ty_array_append(call->runtime->heap, list, &element));
  }
  return compose_from(call->runtime->heap, *list, list);
}

static ty_status run_pick(ty_call *call) {
  *call->out[0] =
      ty_tensor_share(ty_tensor_part(call->in[0], TY_ATTR(call, tuple_pick, index).i - 1));
  return TY_OK;
}

static ty_status run_zeros(ty_call *call) {
  return combine(call->runtime, call->in[0], NULL, call->out[0]);
}
static ty_status run_add(ty_call *call) {
  return combine(call->runtime, call->in[0], call->in[1], call->out[0]);
}

// Attribute: the message.
static ty_status run_check(ty_call *call) {
  const ty_type *type = &call->in[0]->type;
  const char *failed = memchr(call->in[0]->data, 0, ty_numel(type));
  if (!failed) return TY_OK;
  ty_status error = ty_fail(TY_PRECONDITION_NOT_MET, "%s", TY_ATTR(call, check, message).string);
  return type->rank ? ty_hint(error, "it is first false at %s",
                              ty_show_position(type, failed - (const char *)call->in[0]->data).text)
                    : error;
}

// Attributes: the message and the name of the kind.
static ty_status run_fault(ty_call *call) {
  if (!memchr(call->in[0]->data, 0, ty_numel(&call->in[0]->type))) return TY_OK;
  return ty_fail(ty_error_kind_named(TY_ATTR(call, fault, kind).string), "%s",
                 TY_ATTR(call, fault, message).string);
}

enum {
  PORTABLE = TY_KERNEL_PORTABLE,
  KEEPS = TY_KERNEL_STRIDED | TY_KERNEL_PORTABLE,
  INDEX = 1 << 1
};

const ty_kernel ty_cpu_array_kernels[] = {
    {TY_OP_array_push, TY_ALL_DTYPES, KEEPS, .run = run_push},
    {TY_OP_array_pop, TY_ALL_DTYPES, PORTABLE, .run = run_pop},
    {TY_OP_array_get, TY_ALL_DTYPES, PORTABLE, .run = run_get, .host_operands = INDEX},
    {TY_OP_array_put, TY_ALL_DTYPES, KEEPS, .run = run_put, .host_operands = INDEX},
    {TY_OP_array_length, TY_ALL_DTYPES, PORTABLE, .run = run_length, .host_results = 1},
    {TY_OP_array_stack, TY_ALL_DTYPES, PORTABLE, .run = run_stack},
    {TY_OP_unstack, TY_ALL_DTYPES, KEEPS, .run = run_unstack},
    {TY_OP_array_zeros, TY_ALL_DTYPES, PORTABLE, .run = run_zeros},
    {TY_OP_array_add, TY_FLOATS, PORTABLE, .run = run_add},
    {TY_OP_tuple, TY_ALL_DTYPES, KEEPS, .run = run_tuple},
    {TY_OP_tuple_pick, TY_ALL_DTYPES, PORTABLE, .run = run_pick},
    {TY_OP_check, TY_DTYPE_BIT(TY_BOOL), .run = run_check},
    {TY_OP_fault, TY_DTYPE_BIT(TY_BOOL), .run = run_fault},
    {0},
};
