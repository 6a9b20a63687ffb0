// The CPU's kernels for blocked layouts: the transfer, and the cheap ops that stand between
// convolutions, for which leaving the layout would cost more than the op. Each keeps the zeros that
// fill the last block, and gives the bits of its plain kernel.
#include "kernels/cpu/fused/tiles.h"

enum { WIDEST_BLOCK = 16, STRIP = 128 };

typedef struct job {
  const ty_tensor *to, *from;
  const float *bias;
} job;

// The elements in one channel of one image.
static int64_t area_of(const ty_type *type) { return ty_size_product(type, 2, type->rank); }

// Of an element, in elements.
static int64_t offset_of(const ty_type *type, int64_t image, int64_t channel, int64_t pixel) {
  int64_t block = ty_layout_block(type->layout), area = area_of(type);
  int64_t first = image * TY_ROUND_UP(type->shape[1], block) + channel - channel % block;
  return first * area + pixel * block + channel % block;
}

// Inlined with a constant size.
static inline __attribute__((always_inline)) void
move_channel(const job *j, int64_t image, int64_t channel, int64_t pixel, int64_t size) {
  const ty_type *type = &j->to->type;
  int64_t count = TY_MIN(STRIP, area_of(type) - pixel);
  int64_t step = ty_layout_block(type->layout) * size,
          from_step = ty_layout_block(j->from->type.layout) * size;
  char *to = (char *)j->to->data + offset_of(type, image, channel, pixel) * size;
  if (channel >= type->shape[1]) {
    for (int64_t i = 0; i < count; i++) memset(to + i * step, 0, size);
    return;
  }
  const char *from =
      (const char *)j->from->data + offset_of(&j->from->type, image, channel, pixel) * size;
  for (int64_t i = 0; i < count; i++) memcpy(to + i * step, from + i * from_step, size);
}

// A task is a group of channels. It goes by strips, whose blocked side stays in the cache.
static void move_groups(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_type *type = &j->to->type;
  int64_t channels = TY_ROUND_UP(type->shape[1], ty_layout_block(type->layout)),
          groups = TY_CEIL_DIV(channels, WIDEST_BLOCK);
  for (int64_t task = begin; task < end; task++) {
    int64_t image = task / groups, first = task % groups * WIDEST_BLOCK;
    for (int64_t pixel = 0; pixel < area_of(type); pixel += STRIP)
      for (int64_t channel = first; channel < TY_MIN(first + WIDEST_BLOCK, channels); channel++)
        if (type->dtype == TY_F32) move_channel(j, image, channel, pixel, sizeof(float));
        else move_channel(j, image, channel, pixel, sizeof(uint16_t));
  }
}

static ty_status run_transfer(ty_call *call) {
  const ty_tensor *to = call->out[0];
  const int64_t *shape = to->type.shape;
  if (!ty_numel(&to->type)) return TY_OK;
  ty_parallel(call->runtime->threads, shape[0] * TY_CEIL_DIV(shape[1], WIDEST_BLOCK),
              ty_grain(WIDEST_BLOCK * area_of(&to->type)), move_groups, &(job){to, call->in[0]});
  return TY_OK;
}

// Runs an element-wise loop over all the memory of operands that have one shape and layout.
static ty_status run_flat(const ty_call *call, ty_op_id op) {
  ty_tensor flat[3] = {0}, *tensors[] = {&flat[0], &flat[1], &flat[2]};
  int64_t count = ty_padded_numel(&call->out[0]->type);
  for (int i = 0; i <= call->n_in; i++) {
    const ty_tensor *whole = i < call->n_in ? call->in[i] : call->out[0];
    flat[i] = (ty_tensor){ty_dense_type(whole->type.dtype, 1, &count), whole->data, .strides = {1}};
  }
  _Alignas(16) char storage[2048];
  ty_arena scratch = ty_arena_over(storage, sizeof storage);
  ty_call plain = {tensors, tensors + call->n_in, call->n_in, 1, NULL, call->runtime, &scratch};
  ty_status status =
      ty_tile_run_loop(&plain, ty_loop_find(op, flat[0].type.dtype, flat[call->n_in].type.dtype));
  ty_arena_free(&scratch);
  return status;
}

static ty_status run_relu(ty_call *call) { return run_flat(call, TY_OP_relu); }
static ty_status run_cast(ty_call *call) { return run_flat(call, TY_OP_cast); }

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

// A task is a block of channels of one image.
static void add_to_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  const ty_type *type = &j->to->type;
  int64_t block = ty_layout_block(type->layout), blocks = TY_CEIL_DIV(type->shape[1], block);
  int64_t quads = block / 4, length = area_of(type) * quads;
  for (int64_t task = begin; task < end; task++) {
    int64_t first = task % blocks * block;
    quad bias[WIDEST_BLOCK / 4] = {0}, *to = (quad *)j->to->data + task * length;
    const quad *from = (const quad *)j->from->data + task * length;
    memcpy(bias, j->bias + first, TY_MIN(block, type->shape[1] - first) * sizeof(float));
    for (int64_t i = 0; i < length; i++) to[i] = from[i] + bias[i & (quads - 1)];
  }
}

static ty_status run_add(ty_call *call) {
  const ty_tensor *out = call->out[0], *a = call->in[0], *b = call->in[1];
  if (a->type.layout && b->type.layout) return run_flat(call, TY_OP_add);
  if (!ty_numel(&out->type)) return TY_OK;
  const int64_t *shape = out->type.shape, block = ty_layout_block(out->type.layout);
  ty_parallel(call->runtime->threads, shape[0] * TY_CEIL_DIV(shape[1], block),
              ty_grain(block * area_of(&out->type) / 4), add_to_blocks,
              &(job){out, a->type.layout ? a : b, a->type.layout ? b->data : a->data});
  return TY_OK;
}

// Sizes that only have the same symbol are checked by binding against the result, which would not
// notice an operand that broadcasts.
static ty_status prepare_add(ty_call *call) {
  for (int i = 0; i < 2; i++)
    if (call->in[i]->type.layout && !ty_same_shape(&call->in[i]->type, &call->out[0]->type))
      return TY_INVALID("%s and %s must have one shape", TY_SHOW(&call->in[0]->type),
                        TY_SHOW(&call->in[1]->type));
  return TY_OK;
}

static bool is_one_for_each_channel(const ty_type *bias, const ty_type *image) {
  int axis = bias->rank - image->rank + 1;
  return !bias->layout && axis >= 0 && axis <= 1 && image->shape[1] >= 0 &&
         bias->shape[axis] == image->shape[1] && ty_numel(bias) == image->shape[1];
}

static bool accept_add(ty_call *call) {
  int blocked = !call->in[0]->type.layout;
  const ty_type *image = &call->in[blocked]->type, *other = &call->in[!blocked]->type;
  call->out[0]->type.layout = image->layout;
  return is_one_for_each_channel(other, image) ||
         (other->layout == image->layout && ty_same_shape(other, image));
}

#define NARROW (TY_DTYPE_BIT(TY_F32) | TY_DTYPE_BIT(TY_F16) | TY_DTYPE_BIT(TY_BF16))
#define BLOCKED (TY_ANY_LAYOUT & ~TY_LAYOUT_BIT(TY_PLAIN))

static bool accept_unary(ty_call *call) {
  call->out[0]->type.layout = call->in[0]->type.layout;
  return NARROW & TY_DTYPE_BIT(call->out[0]->type.dtype);
}

static bool accept_transfer(ty_call *call) { return true; }

const ty_kernel ty_cpu_blocked_kernels[] = {
    {TY_OP_transfer, NARROW, 0, NULL, run_transfer, TY_ANY_LAYOUT, accept_transfer},
    {TY_OP_cast, NARROW, 0, NULL, run_cast, BLOCKED, accept_unary},
    {TY_OP_relu, TY_DTYPE_BIT(TY_F32), 0, NULL, run_relu, BLOCKED, accept_unary},
    {TY_OP_add, TY_DTYPE_BIT(TY_F32), 0, prepare_add, run_add, BLOCKED, accept_add},
    {0},
};
