#include "kernels/gpu/launch.h"

// Copies between two walks, and fills. T is an integer of the size of the elements.
// clang-format off
static const char copy_source[] = TY_GPU_SOURCE(
  KERNEL(copy)(i64 count, ARRAY(to), WALK(to), ARRAY(from), WALK(from)) {
    if (THREAD >= count) return;
    FIND(target, to, THREAD)
    FIND(source, from, THREAD)
    AT(T, to)[target] = AT(T, from)[source];
  }

  KERNEL(fill)(i64 count, ARRAY(to), WALK(to), i64 bits) {
    if (THREAD >= count) return;
    FIND(target, to, THREAD)
    AT(T, to)[target] = (T)bits;
  }
);
// clang-format on

// The elements that a thread is worth starting for.
enum { LEAST_IN_LANE = 4, LEAST_IN_PART = 16, COLUMNS_SIDE_BY_SIDE = 32 };

void ty_gpu_add_numbers(ty_gpu_launch *launch, const int64_t *numbers, size_t count) {
  for (size_t i = 0; i < count; i++) ty_gpu_add_number(launch, numbers[i]);
}

void ty_gpu_add_tensor(ty_gpu_launch *launch, const ty_tensor *x) {
  ty_gpu_add_address(launch, ty_numel(&x->type) ? x->data : launch->device->record);
}

void ty_gpu_add_element(ty_gpu_launch *launch, const ty_tensor *x) {
  int64_t bits = 0;
  memcpy(&bits, x->data, ty_dtype_size(x->type.dtype));
  ty_gpu_add_number(launch, bits);
}

void ty_gpu_add_real(ty_gpu_launch *launch, ty_dtype dtype, double number) {
  int64_t bits = 0;
  ty_store_double(dtype, &bits, number);
  ty_gpu_add_number(launch, bits);
}

void ty_gpu_add_walk(ty_gpu_launch *launch, const ty_walk *walk) {
  ty_gpu_add_number(launch, walk->rank);
  for (int axis = 0; axis < TY_MAX_RANK; axis++)
    TY_GPU_ADD(launch, axis < walk->rank ? walk->shape[axis] : 1,
               axis < walk->rank ? walk->strides[axis] : 0);
}

ty_gpu_lines ty_gpu_divide_lines(const ty_device *device, int64_t lines, int64_t length,
                                 bool are_columns, bool may_cut) {
  int64_t beside = are_columns ? TY_MIN(lines, COLUMNS_SIDE_BY_SIDE) : 1, lanes = 1;
  while (2 * lanes * beside <= TY_GPU_GROUP && 2 * lanes * LEAST_IN_LANE <= length) lanes *= 2;
  int64_t parts =
      TY_MIN(device->facts.threads / TY_MAX(lines * lanes, 1), length / (lanes * LEAST_IN_PART));
  return (ty_gpu_lines){lines, length, lanes, may_cut ? TY_MAX(parts, 1) : 1};
}

int64_t ty_gpu_add_lines(ty_gpu_launch *launch, ty_gpu_lines l) {
  TY_GPU_ADD(launch, l.lines, l.length, l.lanes, l.parts);
  return l.lines * l.parts * l.lanes;
}

static void start(const ty_gpu_launch *launch, void *function, int64_t threads) {
  ty_device *device = launch->device;
  int64_t groups = TY_CEIL_DIV(threads, TY_GPU_GROUP);
  if (!function) return;
  device->counts.launches++;
  ty_device_fail(device,
                 groups > INT32_MAX
                     ? ty_fail(TY_RESOURCE_EXHAUSTED, "it needs too many threads for the device")
                     : device->driver->launch(device->session, function, groups, launch->arguments,
                                              launch->count));
}

void ty_gpu_run_code(const ty_gpu_launch *launch, ty_gpu_code *code, int64_t threads) {
  if (threads) start(launch, ty_gpu_function_of(launch->device, code), threads);
}

void ty_gpu_run(const ty_gpu_launch *launch, const char *file, ty_dtype dtype, const char *name,
                int64_t threads) {
  if (threads) start(launch, ty_gpu_function_in(launch->device, file, dtype, name), threads);
}

ty_tensor ty_gpu_scratch(ty_device *device, ty_type type) {
  ty_tensor x = {type};
  x.type.place = device->place;
  if (!device->failure)
    ty_device_fail(device, TY_VEC_RESERVE(&device->scratch, device->scratch.count + 1)
                               ? ty_tensor_allocate(device->heap, &x)
                               : ty_out_of_memory());
  if (x.buffer) device->scratch.items[device->scratch.count++] = x.buffer;
  return x;
}

ty_tensor ty_gpu_scratch_for_parts(ty_device *device, ty_dtype dtype, ty_gpu_lines lines) {
  return ty_gpu_scratch(device, ty_dense_type(dtype, 2, (int64_t[]){lines.lines, lines.parts}));
}

ty_tensor ty_gpu_expanded(ty_device *device, const ty_tensor *x, ty_type shape) {
  shape.dtype = x->type.dtype;
  ty_tensor copy = ty_gpu_scratch(device, shape);
  ty_gpu_copy(device, &copy, x);
  return copy;
}

void ty_gpu_fill(ty_device *device, const ty_tensor *to, int64_t integer) {
  int64_t element;
  ty_store_integer(to->type.dtype, &element, integer);
  ty_gpu_copy(device, to, &(ty_tensor){ty_scalar_type(to->type.dtype), &element});
}

// Commands run in order, so the next user of the memory comes after the last launch on it.
ty_status ty_gpu_finish(ty_device *device) {
  while (device->scratch.count) ty_buffer_release(TY_VEC_POP(&device->scratch));
  return ty_device_failure(device);
}

static ty_dtype bits_of(ty_dtype dtype) {
  int64_t size = ty_dtype_size(dtype);
  return size == 1 ? TY_U8 : size == 2 ? TY_U16 : size == 4 ? TY_I32 : TY_I64;
}

void ty_gpu_copy(ty_device *device, const ty_tensor *to, const ty_tensor *from) {
  int64_t count = ty_numel(&to->type);
  if (!count || device->failure) return;
  ty_walk target = ty_walk_over(to, &to->type), source = ty_walk_over(from, &to->type);
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, device);
  ty_gpu_add_number(&launch, count);
  ty_gpu_add_address(&launch, to->data);
  ty_gpu_add_walk(&launch, &target);
  if (from->type.place) {
    ty_gpu_add_address(&launch, from->data);
    ty_gpu_add_walk(&launch, &source);
  } else {
    ty_gpu_add_element(&launch, from);
  }
  ty_gpu_run(&launch, copy_source, bits_of(to->type.dtype), from->type.place ? "copy" : "fill",
             count);
}
