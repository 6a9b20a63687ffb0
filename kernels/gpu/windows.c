// Convolutions, as products of weights and patches, and pooling.
#include "kernels/gpu/product.h"
#include "kernels/gpu/tiles.h"
#include "src/runtime/window.h"

typedef struct sliding {
  ty_device *device;
  ty_dtype dtype;
  ty_window window;
} sliding;

// `last` is the kernel's argument after SLIDING, if it has one.
static void slide(const sliding *s, const char *name, const ty_tensor *from, const ty_tensor *to,
                  const ty_gpu_argument *last) {
  ty_gpu_launch launch;
  ty_gpu_begin(&launch, s->device);
  ty_gpu_add_number(&launch, ty_numel(&to->type));
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++) {
    const ty_window_axis *w = &s->window.axes[axis];
    TY_GPU_ADD(&launch, w->size, w->taps, w->stride, w->padding, w->dilation, w->positions);
  }
  ty_gpu_add_tensor(&launch, from);
  ty_gpu_add_tensor(&launch, to);
  if (last) launch.arguments[launch.count++] = *last;
  ty_gpu_run(&launch, ty_gpu_windows_source, s->dtype, name, ty_numel(&to->type));
}

// The three tensors of a convolution, as matrices for each image and group.
typedef struct convolution {
  sliding sliding;
  ty_tensor weight;  // [groups, outputs, depth]
  ty_tensor patches; // [batch, groups, depth, positions], in scratch
  ty_tensor output;  // [batch, groups, outputs, positions]
} convolution;

static ty_tensor reshaped(const ty_tensor *x, int rank, const int64_t *shape) {
  ty_tensor view = {ty_dense_type(x->type.dtype, rank, shape), x->data};
  view.type.place = x->type.place;
  ty_tensor_set_contiguous_strides(&view);
  return view;
}

static convolution arrange(const ty_call *call, const ty_tensor *image, const ty_tensor *weight,
                           const ty_tensor *output) {
  convolution c = {{ty_gpu_device(call), image->type.dtype,
                    ty_convolution_window(call, &image->type, &weight->type, &output->type)}};
  int64_t batch = image->type.shape[0], groups = TY_ATTR(call, convolve, groups).i;
  int64_t outputs = weight->type.shape[0] / groups;
  int64_t depth = ty_size_product(&weight->type, 1, weight->type.rank);
  int64_t positions = ty_window_positions(&c.sliding.window);
  c.weight = reshaped(weight, 3, (int64_t[]){groups, outputs, depth});
  c.output = reshaped(output, 4, (int64_t[]){batch, groups, outputs, positions});
  c.patches =
      ty_gpu_scratch(c.sliding.device, ty_dense_type(image->type.dtype, 4,
                                                     (int64_t[]){batch, groups, depth, positions}));
  return c;
}

static ty_status run_convolve(ty_call *call) {
  convolution c = arrange(call, call->in[0], call->in[1], call->out[0]);
  slide(&c.sliding, "cut_patches", call->in[0], &c.patches, NULL);
  ty_gpu_multiply(c.sliding.device, &c.weight, &c.patches, &c.output);
  return ty_gpu_finish(c.sliding.device);
}

static ty_status run_to_image(ty_call *call) {
  convolution c = arrange(call, call->out[0], call->in[1], call->in[0]);
  ty_tensor across = ty_gpu_transposed(&c.weight);
  ty_gpu_multiply(c.sliding.device, &across, &c.output, &c.patches);
  slide(&c.sliding, "add_patches", &c.patches, call->out[0], NULL);
  return ty_gpu_finish(c.sliding.device);
}

static ty_status run_to_weight(ty_call *call) {
  convolution c = arrange(call, call->in[0], call->out[0], call->in[1]);
  ty_device *device = c.sliding.device;
  ty_type each = c.output.type;
  each.shape[3] = c.weight.type.shape[2];
  ty_tensor by_image = ty_gpu_scratch(device, each), across = ty_gpu_transposed(&c.patches);
  slide(&c.sliding, "cut_patches", call->in[0], &c.patches, NULL);
  ty_gpu_multiply(device, &c.output, &across, &by_image);
  if (!device->failure) ty_gpu_fold(device, TY_FOLD_SUM, &by_image, 1, &c.weight);
  return ty_gpu_finish(device);
}

static sliding pooling(const ty_call *call, const ty_tensor *image, const ty_tensor *pooled,
                       ty_op_id pool) {
  return (sliding){ty_gpu_device(call), image->type.dtype,
                   ty_pool_window(call, pool, &image->type, &pooled->type)};
}

static ty_status run_largest(ty_call *call) {
  sliding s = pooling(call, call->in[0], call->out[0], TY_OP_max_pool);
  slide(&s, "find_largest", call->in[0], call->out[0],
        &(ty_gpu_argument){.number = call->out[0]->type.dtype == TY_I64});
  return ty_gpu_finish(s.device);
}

static ty_status run_route(ty_call *call) {
  const ty_tensor *pooled = call->in[0], *image = call->in[1];
  sliding s = pooling(call, image, pooled, TY_OP_max_pool);
  ty_tensor winners =
      ty_gpu_scratch(s.device, ty_dense_type(TY_I64, pooled->type.rank, pooled->type.shape));
  slide(&s, "find_largest", image, &winners, &(ty_gpu_argument){.number = true});
  slide(&s, "route", pooled, call->out[0], &(ty_gpu_argument){true, .address = winners.data});
  return ty_gpu_finish(s.device);
}

static ty_status average(const ty_call *call, const char *name, sliding s) {
  slide(&s, name, call->in[0], call->out[0],
        &(ty_gpu_argument){.number = TY_ATTR(call, avg_pool, count_include_pad).i});
  return ty_gpu_finish(s.device);
}

static ty_status run_mean(ty_call *call) {
  return average(call, "average", pooling(call, call->in[0], call->out[0], TY_OP_avg_pool));
}

static ty_status run_spread(ty_call *call) {
  return average(call, "spread", pooling(call, call->out[0], call->in[0], TY_OP_avg_pool));
}

const ty_kernel ty_gpu_window_kernels[] = {
    {TY_OP_convolve, TY_FLOATS, .run = run_convolve},
    {TY_OP_convolve_to_image, TY_FLOATS, .run = run_to_image, .host_operands = TY_FROM_OPERAND(2)},
    {TY_OP_convolve_to_weight, TY_FLOATS, .run = run_to_weight,
     .host_operands = TY_FROM_OPERAND(2)},
    {TY_OP_max_pool, TY_FLOATS, .run = run_largest},
    {TY_OP_argmax_pool, TY_FLOATS, .run = run_largest},
    {TY_OP_max_unpool, TY_FLOATS, .run = run_route},
    {TY_OP_avg_pool, TY_FLOATS, .run = run_mean},
    {TY_OP_avg_unpool, TY_FLOATS, .run = run_spread, .host_operands = TY_FROM_OPERAND(1)},
    {0},
};
