// Convolution and its two gradients. A tile is some images of the batch and, if those are few, some
// channels of the result.
#include "kernels/onednn/tiles.h"
#include "src/runtime/window.h"

enum {
  TILE_WORK = 1 << 20, // multiply-adds that make a call of oneDNN worth its cost
  ENOUGH_TILES = 16,
  TILE_BLOCKS = 4,        // of channels: as many as oneDNN holds in registers
  TYPICAL_POSITIONS = 16, // along an axis whose size is not known yet
  LONGEST_STEP = 64,      // a stride, padding or dilation; oneDNN unrolls its code over them
};

// The one of the three that is computed.
typedef enum goal { IMAGE, WEIGHT, OUTPUT } goal;

typedef struct problem {
  goal goal;
  ty_type types[3]; // by goal
  const ty_call *call;
  int64_t groups;
} problem;

static ty_tensor *tensor_of(const ty_call *call, goal wanted, goal part) {
  static const int operands[3][3] = {[IMAGE] = {[OUTPUT] = 0, [WEIGHT] = 1},
                                     [WEIGHT] = {[IMAGE] = 0, [OUTPUT] = 1},
                                     [OUTPUT] = {[IMAGE] = 0, [WEIGHT] = 1}};
  return part == wanted ? call->out[0] : call->in[operands[wanted][part]];
}

static problem problem_of(const ty_call *call, goal wanted) {
  problem p = {wanted, .call = call, .groups = TY_ATTR(call, convolve, groups).i};
  for (goal part = IMAGE; part <= OUTPUT; part++)
    p.types[part] = tensor_of(call, wanted, part)->type;
  return p;
}

static ty_window window_of(const problem *p) {
  return ty_convolution_window(p->call, &p->types[IMAGE], &p->types[WEIGHT], NULL);
}

// The multiply-adds for one image.
static double work_of(const problem *p) {
  const ty_type *output = &p->types[OUTPUT];
  return (double)ty_numel(&p->types[WEIGHT]) * (double)ty_size_product(output, 2, output->rank);
}

// With the `strides` of its axes, or in whatever form oneDNN likes for NULL.
static dnnl_memory_desc_t describe_weight(const problem *p, const int64_t *strides) {
  const ty_type *weight = &p->types[WEIGHT];
  int64_t sizes[DNNL_MAX_NDIMS + 1] = {p->groups};
  memcpy(sizes + 1, weight->shape, weight->rank * sizeof *sizes);
  sizes[1] /= p->groups;
  int64_t steps[DNNL_MAX_NDIMS + 1] = {strides ? sizes[1] * strides[0] : 0};
  int skipped = p->groups == 1; // oneDNN has an axis for the groups only if there are several
  int rank = weight->rank + 1 - skipped;
  dnnl_memory_desc_t memory = {0};
  if (strides) {
    memcpy(steps + 1, strides, weight->rank * sizeof *steps);
    ty_dnnl.memory_desc_init_by_strides(&memory, rank, sizes + skipped, dnnl_f32, steps + skipped);
  } else {
    ty_dnnl.memory_desc_init_by_tag(&memory, rank, sizes + skipped, dnnl_f32, dnnl_format_tag_any);
  }
  return memory;
}

static dnnl_primitive_desc_t plan(const problem *p) {
  dnnl_memory_desc_t image = ty_onednn_images(&p->types[IMAGE]),
                     output = ty_onednn_images(&p->types[OUTPUT]),
                     weight = describe_weight(p, NULL);
  dnnl_dims_t strides, gaps, padding;
  ty_window window = window_of(p);
  for (int axis = 0; axis < window.count; axis++) {
    ty_window_axis w = *ty_window_at(&window, axis);
    // oneDNN's fast kernels assume that each window meets the image, and each tap some window.
    if (TY_MAX(w.stride, TY_MAX(w.padding, w.dilation)) > LONGEST_STEP ||
        w.padding > (w.taps - 1) * w.dilation || (w.taps - 1) * w.dilation >= w.size + w.padding ||
        (w.taps > 1 && w.dilation > w.size))
      return NULL;
    strides[axis] = w.stride;
    gaps[axis] = w.dilation - 1;
    padding[axis] = w.padding;
  }
  dnnl_convolution_desc_t d;
  dnnl_status_t status =
      p->goal == OUTPUT ? ty_dnnl.dilated_convolution_forward_desc_init(
                              &d, dnnl_forward_inference, dnnl_convolution_direct, &image, &weight,
                              NULL, &output, strides, gaps, padding, padding)
      : p->goal == IMAGE
          ? ty_dnnl.dilated_convolution_backward_data_desc_init(&d, dnnl_convolution_direct, &image,
                                                                &weight, &output, strides, gaps,
                                                                padding, padding)
          : ty_dnnl.dilated_convolution_backward_weights_desc_init(&d, dnnl_convolution_direct,
                                                                   &image, &weight, NULL, &output,
                                                                   strides, gaps, padding, padding);
  return status ? NULL : ty_onednn_plan(&d);
}

// Cuts the batch of a problem down to that of a tile, and gives the number of tiles.
static int64_t cut_batch(problem *p, int64_t most_tiles) {
  int64_t batch = p->types[IMAGE].shape[0];
  double worthwhile = work_of(p) * (double)batch / TILE_WORK;
  int64_t tiles =
      ty_onednn_exact_part(batch, 1, (int64_t)TY_MAX(TY_MIN(worthwhile, (double)most_tiles), 1));
  p->types[IMAGE].shape[0] = p->types[OUTPUT].shape[0] = batch / tiles;
  return tiles;
}

// Likewise for the channels of the result, which lie together only within one image.
static int64_t cut_channels(problem *p) {
  ty_type *result = &p->types[p->goal];
  int64_t channels = result->shape[1], block = ty_layout_block(result->layout);
  if (result->shape[0] > 1 || p->groups > 1 || work_of(p) < 2 * TILE_WORK) return 1;
  result->shape[1] = p->types[WEIGHT].shape[p->goal == IMAGE] =
      ty_onednn_exact_part(channels, block, TILE_BLOCKS * block);
  return channels / result->shape[1];
}

static void compute_images(ty_onednn_run *run, goal wanted) {
  const ty_call *call = run->call;
  problem p = problem_of(call, wanted);
  bool forward = wanted == OUTPUT;
  int64_t down = cut_batch(&p, INT32_MAX), across = down < ENOUGH_TILES ? cut_channels(&p) : 1;
  int64_t tile_bytes = ty_bytes(&p.types[wanted]);
  ty_tensor weight = *call->in[1];
  ty_tensor_set_contiguous_strides(&weight); // an axis of one element may have had any
  int64_t weight_step =
      p.types[WEIGHT].shape[!forward] * weight.strides[!forward] * (int64_t)sizeof(float);
  ty_onednn_tiles tiles = {plan(&p),
                           down,
                           across,
                           {{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST,
                             call->in[0]->data,
                             {ty_bytes(&call->in[0]->type) / down},
                             true},
                            {DNNL_ARG_WEIGHTS, weight.data, {0, weight_step}, true},
                            {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC,
                             call->out[0]->data,
                             {tile_bytes * across, tile_bytes}}}};
  dnnl_memory_desc_t given = describe_weight(&p, weight.strides);
  ty_buffer *packed = ty_onednn_pack(run, &tiles, &given);
  ty_onednn_run_tiles(run, &tiles);
  ty_buffer_release(packed);
}

typedef struct partial_sums {
  float *data;
  int64_t count, length;
} partial_sums;

static void add_partial_sums(void *arg, int64_t begin, int64_t end, int worker) {
  const partial_sums *s = arg;
  for (int64_t split = 1; split < s->count; split++)
    for (int64_t i = begin; i < end; i++) s->data[i] += s->data[split * s->length + i];
}

// Each tile gives a partial sum over its part of the batch, and those are added in order.
static void compute_weight(ty_onednn_run *run) {
  const ty_call *call = run->call;
  problem p = problem_of(call, WEIGHT);
  int64_t count = cut_batch(&p, ENOUGH_TILES);
  dnnl_primitive_desc_t planned = plan(&p);
  run->is_declined = !planned;
  if (!planned) return;
  dnnl_memory_desc_t own = *ty_dnnl.primitive_desc_query_md(planned, dnnl_query_diff_weights_md, 0),
                     plain = describe_weight(&p, call->out[0]->strides);
  int64_t bytes = (int64_t)TY_ROUND_UP(ty_dnnl.memory_desc_get_size(&own), TY_ALIGNMENT);
  ty_buffer *memory = ty_onednn_allocate(run, count * bytes);
  char *data = memory ? memory->data : NULL;
  ty_onednn_run_tiles(
      run, &(ty_onednn_tiles){
               planned,
               count,
               1,
               {{DNNL_ARG_SRC, call->in[0]->data, {ty_bytes(&p.types[IMAGE])}, true},
                {DNNL_ARG_DIFF_DST, call->in[1]->data, {ty_bytes(&p.types[OUTPUT])}, true},
                {DNNL_ARG_DIFF_WEIGHTS, data, {bytes}}}});
  if (data && ty_onednn_goes_on(run)) {
    ty_parallel(call->runtime->threads,
                (int64_t)(ty_dnnl.memory_desc_get_size(&own) / sizeof(float)), ty_grain(count),
                add_partial_sums,
                &(partial_sums){memory->data, count, bytes / (int64_t)sizeof(float)});
    ty_onednn_reorder(run, &own, &plain, 1, (ty_onednn_arg[]){{0, data}, {0, call->out[0]->data}});
  }
  ty_buffer_release(memory);
}

// Gives numbers to the sizes that are not known yet, on which oneDNN's choice hardly depends.
static bool make_typical(problem *p) {
  ty_type *image = &p->types[IMAGE], *weight = &p->types[WEIGHT], *output = &p->types[OUTPUT];
  if (ty_numel(weight) <= 0 || ty_bytes(weight) > INT32_MAX) return false;
  image->shape[0] = output->shape[0] = 1;
  image->shape[1] = weight->shape[1] * p->groups;
  output->shape[1] = weight->shape[0];
  ty_window window = window_of(p);
  double elements = 1;
  for (int axis = 0; axis < window.count; axis++) {
    ty_window_axis w = *ty_window_at(&window, axis);
    int64_t reach = (w.taps - 1) * w.dilation + 1;
    if (w.size < 0) w.size = image->shape[2 + axis] = reach + TYPICAL_POSITIONS * w.stride;
    if (!w.size || w.size > INT32_MAX) return false;
    output->shape[2 + axis] = (w.size + 2 * w.padding - reach) / w.stride + 1;
    elements *= (double)w.size;
  }
  return elements < INT32_MAX;
}

// An image of few channels is read in the plain layout.
static bool accept(ty_call *call, goal wanted) {
  problem p = problem_of(call, wanted);
  if (!make_typical(&p) || !ty_has_room(TY_ONEDNN_WORKING_BYTES)) return false;
  p.types[WEIGHT].layout = TY_PLAIN;
  p.types[OUTPUT].layout = ty_dnnl.blocked;
  int entered = ty_onednn_enter();
  dnnl_primitive_desc_t planned = NULL;
  for (int tries = 0; tries < 2 && !planned; tries++) {
    p.types[IMAGE].layout = tries ? TY_PLAIN : ty_dnnl.blocked;
    planned = plan(&p);
  }
  ty_onednn_leave(entered);
  if (!planned) return false;
  ty_dnnl.primitive_desc_destroy(planned);
  for (goal part = IMAGE; part <= OUTPUT; part++)
    tensor_of(call, wanted, part)->type.layout = p.types[part].layout;
  return true;
}

static void compute_output(ty_onednn_run *run) { compute_images(run, OUTPUT); }
static void compute_image(ty_onednn_run *run) { compute_images(run, IMAGE); }

#define DEFINE(part, name, wanted)                                                                 \
  static bool accept_##part(ty_call *call) { return accept(call, wanted); }                        \
  static ty_status run_##part(ty_call *call) {                                                     \
    return ty_onednn_compute(call, TY_OP_##name, compute_##part);                                  \
  }

DEFINE(output, convolve, OUTPUT)
DEFINE(image, convolve_to_image, IMAGE)
DEFINE(weight, convolve_to_weight, WEIGHT)

#define KERNEL(name, part)                                                                         \
  { TY_OP_##name, TY_DTYPE_BIT(TY_F32), 0, NULL, run_##part, TY_ANY_LAYOUT, accept_##part }

const ty_kernel ty_onednn_convolution_kernels[] = {
    KERNEL(convolve, output),
    KERNEL(convolve_to_image, image),
    KERNEL(convolve_to_weight, weight),
    {0},
};
