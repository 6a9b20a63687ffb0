// Matrix products on a device: by the driver's library, or by Tycho's kernel if they are small.
#include "kernels/gpu/product.h"

#include "kernels/gpu/tiles.h"

// A library takes seconds to load or to compile, which small or narrow products do not repay.
enum { LEAST_LIBRARY_WORK = 1 << 21, LEAST_LIBRARY_SIZE = 8 };
enum { MOST_TERMS_ALONE = 32, NEIGHBOURS = 8 };

static int64_t size_from_end(const ty_tensor *x, int axis) {
  return x->type.shape[x->type.rank - axis];
}
static int64_t stride_from_end(const ty_tensor *x, int axis) {
  return x->strides[x->type.rank - axis];
}

// From the number of a matrix of `c` to the first element of the matrix of `x` that goes into it.
static ty_walk batch_walk(const ty_tensor *x, const ty_tensor *c) {
  ty_tensor corners = *x;
  ty_type batch = c->type;
  corners.type.rank -= 2;
  batch.rank -= 2;
  return ty_walk_over(&corners, &batch);
}

static bool describe(const ty_tensor *x, const ty_tensor *c, ty_gpu_matrix *matrix) {
  ty_walk batch = batch_walk(x, c);
  bool by_columns = stride_from_end(x, 1) != 1;
  *matrix = (ty_gpu_matrix){x->data, by_columns, stride_from_end(x, by_columns ? 1 : 2),
                            batch.strides[0]};
  return batch.rank == 1 && matrix->batch_step >= 0 && matrix->batch_step <= INT32_MAX &&
         stride_from_end(x, by_columns ? 2 : 1) == 1 && matrix->step <= INT32_MAX &&
         matrix->step >= size_from_end(x, by_columns ? 2 : 1);
}

// What a library cannot read where it lies is copied.
static bool take_operand(ty_device *device, const ty_tensor *x, const ty_tensor *c,
                         ty_gpu_matrix *matrix) {
  if (describe(x, c, matrix)) return true;
  ty_type whole = c->type;
  whole.shape[whole.rank - 2] = size_from_end(x, 2);
  whole.shape[whole.rank - 1] = size_from_end(x, 1);
  ty_tensor copy = ty_gpu_expanded(device, x, whole);
  return describe(&copy, c, matrix);
}

static bool by_library(ty_device *device, const ty_tensor *a, const ty_tensor *b,
                       const ty_tensor *c) {
  ty_gpu_product p = {c->type.dtype,       ty_size_product(&c->type, 0, c->type.rank - 2),
                      size_from_end(c, 2), size_from_end(c, 1),
                      size_from_end(a, 1), .c = c->data};
  if (TY_MIN(TY_MIN(p.m, p.n), p.k) < LEAST_LIBRARY_SIZE || ty_numel(&c->type) > INT32_MAX ||
      p.k > INT32_MAX || ty_numel(&c->type) * p.k < LEAST_LIBRARY_WORK ||
      !device->driver->can_multiply(device->session) || !take_operand(device, a, c, &p.a) ||
      !take_operand(device, b, c, &p.b))
    return false;
  ty_gpu_type(device, p.dtype);
  device->counts.launches++;
  if (!device->failure) ty_device_fail(device, device->driver->multiply(device->session, &p));
  return true;
}

static void add_operand(ty_gpu_launch *launch, const ty_tensor *x, const ty_tensor *c) {
  ty_walk batch = batch_walk(x, c);
  ty_gpu_add_tensor(launch, x);
  ty_gpu_add_walk(launch, &batch);
  TY_GPU_ADD(launch, stride_from_end(x, 2), stride_from_end(x, 1));
}

// Split-K: threads divide a sum to fill the device, or so that neighbours read neighbouring memory,
// for which a few are enough.
static ty_gpu_lines split_sums(const ty_device *device, int64_t count, int64_t depth,
                               bool are_columns) {
  if (depth <= MOST_TERMS_ALONE) return (ty_gpu_lines){count, depth, 1, 1};
  ty_gpu_lines sums = ty_gpu_divide_lines(device, count, depth, are_columns, true);
  while (sums.lanes > (are_columns ? 1 : NEIGHBOURS) &&
         count * sums.lanes > device->facts.threads / 4)
    sums.lanes /= 2;
  return sums;
}

void ty_gpu_multiply(ty_device *device, const ty_tensor *a, const ty_tensor *b,
                     const ty_tensor *c) {
  if (device->failure || by_library(device, a, b, c)) return;
  int64_t m = size_from_end(c, 2), n = size_from_end(c, 1), threads = ty_numel(&c->type);
  bool are_columns = (n > 1 ? stride_from_end(b, 2) : stride_from_end(a, 1)) != 1;
  ty_gpu_lines lines = split_sums(device, threads, size_from_end(a, 1), are_columns);
  bool is_shared = lines.lanes * lines.parts > 1;
  ty_tensor sums = lines.parts > 1 ? ty_gpu_scratch_for_parts(device, c->type.dtype, lines) : *c;
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, device);
  if (is_shared) {
    threads = ty_gpu_add_lines(&launch, lines);
    TY_GPU_ADD(&launch, are_columns);
  } else {
    TY_GPU_ADD(&launch, lines.lines, lines.length);
  }
  ty_gpu_add_tensor(&launch, &sums);
  TY_GPU_ADD(&launch, m, n);
  add_operand(&launch, a, c);
  add_operand(&launch, b, c);
  ty_gpu_run(&launch, ty_gpu_product_source, c->type.dtype,
             is_shared ? "multiply_together" : "multiply", threads);
  if (lines.parts > 1) ty_gpu_fold(device, TY_FOLD_SUM, &sums, 1 << 1, c);
}

void ty_gpu_multiply_seen(ty_device *device, const ty_tensor *a, const ty_tensor *b,
                          const ty_tensor *c) {
  ty_gpu_multiply(device, a, b, c);
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, device);
  TY_GPU_ADD(&launch, ty_numel(&c->type), size_from_end(a, 1));
  ty_gpu_add_tensor(&launch, c);
  TY_GPU_ADD(&launch, size_from_end(c, 2), size_from_end(c, 1));
  add_operand(&launch, a, c);
  add_operand(&launch, b, c);
  ty_gpu_run(&launch, ty_gpu_product_source, c->type.dtype, "leave_out_hidden", ty_numel(&c->type));
}

static ty_status run_matmul(ty_call *call) {
  ty_gpu_multiply(ty_gpu_device(call), call->in[0], call->in[1], call->out[0]);
  return ty_gpu_finish(ty_gpu_device(call));
}

const ty_kernel ty_gpu_product_kernels[] = {
    {TY_OP_matmul, TY_FLOATS, TY_KERNEL_STRIDED, .run = run_matmul},
    {0},
};
