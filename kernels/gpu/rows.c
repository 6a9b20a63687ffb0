// Softmax, layer norm and attention, whose kernels in source/rows.cl work along one axis.
#include "kernels/gpu/launch.h"
#include "kernels/gpu/product.h"
#include "src/runtime/sums.h"

// Begins with the lines along this axis. Gives the number of threads.
static int64_t begin_lines(ty_gpu_launch *launch, ty_device *device, const ty_type *type,
                           int axis) {
  int64_t inner = ty_size_product(type, axis + 1, type->rank);
  ty_gpu_begin(launch, device);
  return ty_gpu_add_lines(launch,
                          ty_gpu_divide_lines(device, ty_size_product(type, 0, axis) * inner,
                                              type->shape[axis], inner > 1, false));
}

static int64_t begin_rows(ty_gpu_launch *launch, ty_device *device, const ty_type *type) {
  return begin_lines(launch, device, type, type->rank - 1);
}

static int64_t begin(ty_gpu_launch *launch, const ty_call *call, int axis) {
  int64_t threads = begin_lines(launch, ty_gpu_device(call), &call->in[0]->type, axis);
  ty_gpu_add_tensor(launch, call->in[0]);
  ty_gpu_add_tensor(launch, call->out[0]);
  return threads;
}

static ty_status softmax(const ty_call *call, bool logarithm) {
  ty_gpu_launch launch;
  const ty_type *type = &call->in[0]->type;
  int axis = (int)TY_ATTR(call, softmax, axis).i;
  int64_t threads = begin(&launch, call, axis);
  TY_GPU_ADD(&launch, ty_size_product(type, axis + 1, type->rank), logarithm,
             !logarithm && TY_ATTR(call, softmax, empty_is_nan).i);
  ty_gpu_run(&launch, ty_gpu_rows_source, call->in[0]->type.dtype, "softmax", threads);
  return ty_gpu_finish(launch.device);
}

static ty_status run_softmax(ty_call *call) { return softmax(call, false); }
static ty_status run_log_softmax(ty_call *call) { return softmax(call, true); }

static ty_status run_layer_norm(ty_call *call) {
  ty_dtype dtype = call->in[0]->type.dtype;
  ty_gpu_launch launch;
  int64_t threads = begin(&launch, call, call->in[0]->type.rank - 1);
  ty_gpu_add_number(&launch, call->n_in);
  for (int i = 1; i <= 2; i++) ty_gpu_add_tensor(&launch, call->in[i < call->n_in ? i : 0]);
  ty_gpu_add_real(&launch, dtype, TY_ATTR(call, layer_norm, eps).f);
  TY_GPU_ADD(&launch, TY_ATTR(call, layer_norm, formula).i == TY_NORM_CAREFULLY,
             TY_ATTR(call, layer_norm, formula).i == TY_NORM_BY_MEANS);
  ty_gpu_run(&launch, ty_gpu_rows_source, dtype, "layer_norm", threads);
  return ty_gpu_finish(launch.device);
}

const ty_kernel ty_gpu_row_kernels[] = {
    {TY_OP_softmax, TY_FLOATS, .run = run_softmax},
    {TY_OP_log_softmax, TY_FLOATS, .run = run_log_softmax},
    {TY_OP_layer_norm, TY_FLOATS, .run = run_layer_norm},
    {0},
};

// Attention as two products around a masked softmax. The weights of all heads are held at once, and
// the gradient computes them again.

enum { Q, K, V, SCALE, MASK, Y, NORMS, DY }; // the operands

static int64_t time_of(const ty_tensor *x) { return x->type.shape[x->type.rank - 2]; }

// [batch, heads, queries, columns]
static ty_type by_query(const ty_call *call, int64_t columns) {
  ty_type type = call->out[0]->type;
  type.shape[type.rank - 1] = columns;
  return type;
}

static ty_tensor times_transposed(const ty_call *call, const ty_tensor *x, const ty_tensor *y) {
  ty_tensor product = ty_gpu_scratch(ty_gpu_device(call), by_query(call, time_of(y))),
            across = ty_gpu_transposed(y);
  ty_gpu_multiply(ty_gpu_device(call), x, &across, &product);
  return product;
}

static void add_scale(ty_gpu_launch *launch, const ty_call *call) {
  ty_gpu_add_real(launch, call->in[Q]->type.dtype, ty_load_double(TY_F64, call->in[SCALE]->data));
}

static ty_tensor masked_softmax(const ty_call *call, const ty_tensor *norms, bool empty_is_nan,
                                bool reads_hidden) {
  ty_device *device = ty_gpu_device(call);
  int64_t queries = time_of(call->in[Q]), keys = time_of(call->in[K]);
  ty_tensor scores = times_transposed(call, call->in[Q], call->in[K]);
  ty_tensor weights = ty_gpu_scratch(device, scores.type);
  bool varies = ty_numel(&call->in[MASK]->type) != 1;
  ty_tensor mask = varies ? ty_gpu_expanded(device, call->in[MASK], scores.type) : *call->in[MASK];
  ty_gpu_launch launch;
  int64_t threads = begin_rows(&launch, device, &scores.type);
  ty_gpu_add_tensor(&launch, &scores);
  ty_gpu_add_tensor(&launch, &weights);
  ty_gpu_add_tensor(&launch, norms);
  ty_gpu_add_tensor(&launch, &mask);
  TY_GPU_ADD(&launch, varies, mask.type.dtype != TY_BOOL);
  add_scale(&launch, call);
  TY_GPU_ADD(&launch, queries, TY_ATTR(call, attention, causal).i ? keys - queries + 1 : keys,
             empty_is_nan, reads_hidden);
  ty_gpu_run(&launch, ty_gpu_rows_source, scores.type.dtype, "masked_softmax", threads);
  return weights;
}

static ty_status run_forward(ty_call *call) {
  bool reads_hidden = TY_ATTR(call, attention, reads_hidden).i;
  ty_tensor weights =
      masked_softmax(call, call->out[1], TY_ATTR(call, attention, empty_is_nan).i, reads_hidden);
  (reads_hidden ? ty_gpu_multiply : ty_gpu_multiply_seen)(ty_gpu_device(call), &weights,
                                                          call->in[V], call->out[0]);
  return ty_gpu_finish(ty_gpu_device(call));
}

static ty_tensor masked_softmax_backward(const ty_call *call, const ty_tensor *weights) {
  ty_tensor d_weights = times_transposed(call, call->in[DY], call->in[V]);
  ty_tensor d_scores = ty_gpu_scratch(ty_gpu_device(call), weights->type);
  ty_gpu_launch launch;
  int64_t threads = begin_rows(&launch, ty_gpu_device(call), &weights->type);
  ty_gpu_add_tensor(&launch, weights);
  ty_gpu_add_tensor(&launch, &d_weights);
  ty_gpu_add_tensor(&launch, &d_scores);
  add_scale(&launch, call);
  ty_tensor rows = *call->in[DY];
  int last = --rows.type.rank;
  ty_walk walk = ty_walk_over(&rows, &rows.type);
  ty_gpu_add_tensor(&launch, call->in[DY]);
  ty_gpu_add_walk(&launch, &walk);
  TY_GPU_ADD(&launch, rows.strides[last], rows.type.shape[last]);
  ty_gpu_run(&launch, ty_gpu_rows_source, weights->type.dtype, "masked_softmax_backward", threads);
  return d_scores;
}

static ty_status run_backward(ty_call *call) {
  ty_device *device = ty_gpu_device(call);
  ty_tensor norms = ty_gpu_scratch(device, by_query(call, 2));
  ty_tensor weights = masked_softmax(call, &norms, false, false),
            d_scores = masked_softmax_backward(call, &weights);
  ty_tensor weights_across = ty_gpu_transposed(&weights),
            d_scores_transposed = ty_gpu_transposed(&d_scores);
  ty_gpu_multiply_seen(device, &d_scores, call->in[K], call->out[Q]);
  ty_gpu_multiply_seen(device, &d_scores_transposed, call->in[Q], call->out[K]);
  ty_gpu_multiply_seen(device, &weights_across, call->in[DY], call->out[V]);
  return ty_gpu_finish(device);
}

const ty_kernel ty_gpu_attention_kernels[] = {
    {TY_OP_attention, TY_FLOATS, TY_KERNEL_STRIDED, .run = run_forward,
     .host_operands = 1 << SCALE},
    {TY_OP_attention_backward, TY_FLOATS, TY_KERNEL_STRIDED, .run = run_backward,
     .host_operands = 1 << SCALE},
    {0},
};
