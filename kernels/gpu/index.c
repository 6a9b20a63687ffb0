// Kernels that read or write at positions given by a tensor.
// Operands: the tensor, i64 indices and, for writes, values. Attributes: axis, base.
#include "kernels/gpu/faults.h"
#include "src/runtime/sums.h"

enum { MOST_FOR_ONE_GROUP = 16 * TY_GPU_GROUP }; // indices to check

static void check_indices(ty_device *device, const ty_tensor *indices, int64_t base, int64_t size) {
  int64_t count = ty_numel(&indices->type);
  if (!count) return;
  bool sifts = count > MOST_FOR_ONE_GROUP;
  ty_gpu_launch launch, sifting;
  ty_gpu_begin(&launch, device); // first, since adding faults may clear the record
  ty_gpu_add_faults(&launch, (ty_suspect){.checks_indices = true, indices->type, base, size});
  ty_gpu_add_tensor(&launch, indices);
  TY_GPU_ADD(&launch, count, base, size, sifts);
  if (sifts) {
    ty_gpu_begin(&sifting, device);
    ty_gpu_add_address(&sifting, device->record);
    ty_gpu_add_tensor(&sifting, indices);
    TY_GPU_ADD(&sifting, count, base, size);
    ty_gpu_run(&sifting, ty_gpu_bounds_source, TY_I64, "sift_indices", count);
  }
  ty_gpu_run(&launch, ty_gpu_bounds_source, TY_I64, "check_indices", TY_GPU_GROUP);
}

// Adds the arguments INDEXING, and gives the number of columns. There is an index for each element
// of the part, or else for each slice.
static int64_t add_indexing(ty_gpu_launch *launch, const ty_call *call, const ty_tensor *whole,
                            const ty_tensor *part, bool per_element) {
  const ty_tensor *indices = call->in[1];
  int axis = (int)TY_ATTR(call, take, axis).i;
  int64_t base = TY_ATTR(call, take, base).i, size = whole->type.shape[axis];
  ty_tensor columns = *whole;
  if (per_element) columns.type = indices->type;
  columns.type.shape[axis] = 1;
  ty_walk walk = ty_walk_over(&columns, &columns.type);
  check_indices(launch->device, indices, base, size);
  ty_gpu_add_tensor(launch, whole);
  ty_gpu_add_walk(launch, &walk);
  TY_GPU_ADD(launch, size, whole->strides[axis]);
  ty_gpu_add_tensor(launch, indices);
  TY_GPU_ADD(launch, base, per_element);
  ty_gpu_add_tensor(launch, part);
  TY_GPU_ADD(launch, ty_numel(&columns.type),
             per_element ? indices->type.shape[axis] : ty_numel(&indices->type),
             ty_size_product(&columns.type, axis + 1, columns.type.rank));
  return ty_numel(&columns.type);
}

static ty_status read_indexed(const ty_call *call, bool per_element) {
  const ty_type *type = &call->out[0]->type;
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, ty_gpu_device(call));
  add_indexing(&launch, call, call->in[0], call->out[0], per_element);
  ty_gpu_run(&launch, ty_gpu_index_source, type->dtype, "read_indexed", ty_numel(type));
  return ty_gpu_finish(launch.device);
}

static ty_status write_indexed(const ty_call *call, bool per_element, bool adds) {
  const ty_tensor *whole = call->out[0];
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, ty_gpu_device(call));
  ty_copy_unwritten(call, whole);
  const ty_type *indices = &call->in[1]->type;
  bool compensates = adds && ty_is_float(whole->type.dtype) &&
                     (per_element ? indices->shape[TY_ATTR(call, take, axis).i]
                                  : ty_numel(indices)) > TY_MOST_PLAIN_TERMS;
  ty_tensor excesses = compensates ? ty_gpu_scratch(launch.device, whole->type) : *whole;
  if (compensates) ty_gpu_fill(launch.device, &excesses, 0);
  int64_t columns = add_indexing(&launch, call, whole, call->in[2], per_element), owners = 1;
  while (2 * owners * columns <= launch.device->facts.threads &&
         2 * owners <= whole->type.shape[TY_ATTR(call, take, axis).i])
    owners *= 2;
  TY_GPU_ADD(&launch, owners, adds, compensates ? TY_MOST_PLAIN_TERMS : INT64_MAX);
  ty_gpu_add_tensor(&launch, &excesses);
  ty_gpu_run(&launch, ty_gpu_index_source, whole->type.dtype, "write_indexed", columns * owners);
  return ty_gpu_finish(launch.device);
}

static ty_status run_take(ty_call *call) { return read_indexed(call, false); }
static ty_status run_gather(ty_call *call) { return read_indexed(call, true); }
static ty_status run_scatter(ty_call *call) { return write_indexed(call, true, false); }
static ty_status run_scatter_add(ty_call *call) { return write_indexed(call, true, true); }
static ty_status run_index_copy(ty_call *call) { return write_indexed(call, false, false); }
static ty_status run_index_add(ty_call *call) { return write_indexed(call, false, true); }

const ty_kernel ty_gpu_index_kernels[] = {
    {TY_OP_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_sparse_take, TY_ALL_DTYPES, .run = run_take},
    {TY_OP_gather, TY_ALL_DTYPES, .run = run_gather},
    {TY_OP_scatter, TY_ALL_DTYPES, .run = run_scatter, .writes = TY_WRITES_ELEMENTS},
    {TY_OP_index_copy, TY_ALL_DTYPES, .run = run_index_copy, .writes = TY_WRITES_SLICES},
    {TY_OP_index_add, TY_FLOATS | TY_INTEGERS, .run = run_index_add, .writes = TY_WRITES_SLICES},
    {TY_OP_scatter_add, TY_FLOATS | TY_INTEGERS, .run = run_scatter_add,
     .writes = TY_WRITES_ELEMENTS},
    {0},
};
