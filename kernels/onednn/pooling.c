// Pooling, in the layout that the images come in. Channels do not meet, so those of the whole batch
// are taken for one image's, and a tile is some of them.
#include "kernels/onednn/tiles.h"
#include "src/runtime/window.h"

enum { TILE_ELEMENTS = 1 << 15, LARGEST_WINDOW = 64 };

static bool counts_padding(const ty_call *call, const ty_window *window) {
  return TY_ATTR(call, avg_pool, count_include_pad).i &&
         (window->depth.padding || window->height.padding || window->width.padding);
}

// A window that hangs over the padding has a smaller divisor, which oneDNN does not know of.
static bool accept(ty_call *call, ty_op_id pool) {
  const ty_type *image = &call->in[0]->type;
  ty_window window = ty_pool_window(call, pool, image, NULL);
  if (image->rank != window.count + 2) return false;
  for (int axis = 0; axis < window.count; axis++) {
    ty_window_axis w = *ty_window_at(&window, axis);
    if (w.dilation > 1 || TY_MAX(w.taps, w.stride) > LARGEST_WINDOW) return false;
  }
  call->out[0]->type.layout = image->layout;
  return pool == TY_OP_max_pool ||
         !(TY_ATTR(call, avg_pool, ceil_mode).i && counts_padding(call, &window));
}

static dnnl_primitive_desc_t plan(const ty_call *call, ty_op_id pool, const ty_type *image,
                                  const ty_type *pooled) {
  dnnl_dims_t strides, taps, gaps = {0}, before, after;
  ty_window window = ty_pool_window(call, pool, image, pooled);
  for (int axis = 0; axis < window.count; axis++) {
    ty_window_axis w = *ty_window_at(&window, axis);
    int64_t end = (w.positions - 1) * w.stride + w.taps - w.padding;
    if (w.taps > w.size) return NULL; // oneDNN assumes that a window is cut at one end only
    strides[axis] = w.stride;
    taps[axis] = w.taps;
    before[axis] = w.padding;
    after[axis] = TY_MAX(end - w.size, 0);
  }
  dnnl_alg_kind_t kind = pool == TY_OP_max_pool          ? dnnl_pooling_max
                         : counts_padding(call, &window) ? dnnl_pooling_avg_include_padding
                                                         : dnnl_pooling_avg_exclude_padding;
  dnnl_memory_desc_t from = ty_onednn_images(image), to = ty_onednn_images(pooled);
  dnnl_pooling_v2_desc_t d;
  if (ty_dnnl.pooling_v2_forward_desc_init(&d, dnnl_forward_inference, kind, &from, &to, strides,
                                           taps, gaps, before, after))
    return NULL;
  return ty_onednn_plan(&d);
}

static void compute(ty_onednn_run *run, ty_op_id pool) {
  const ty_call *call = run->call;
  ty_type image = call->in[0]->type, pooled = call->out[0]->type;
  int64_t area = ty_size_product(&image, 2, image.rank), planes = ty_padded_numel(&image) / area;
  image.shape[0] = pooled.shape[0] = 1;
  image.shape[1] = pooled.shape[1] =
      ty_onednn_exact_part(planes, ty_layout_block(image.layout),
                           TY_MAX(TILE_ELEMENTS / area, ty_layout_block(TY_NCHW16C)));
  ty_onednn_run_tiles(
      run, &(ty_onednn_tiles){plan(call, pool, &image, &pooled),
                              planes / image.shape[1],
                              1,
                              {{DNNL_ARG_SRC, call->in[0]->data, {ty_bytes(&image)}, true},
                               {DNNL_ARG_DST, call->out[0]->data, {ty_bytes(&pooled)}}}});
}

static bool accept_max(ty_call *call) { return accept(call, TY_OP_max_pool); }
static bool accept_mean(ty_call *call) { return accept(call, TY_OP_avg_pool); }
static void compute_max(ty_onednn_run *run) { compute(run, TY_OP_max_pool); }
static void compute_mean(ty_onednn_run *run) { compute(run, TY_OP_avg_pool); }
static ty_status run_max(ty_call *call) {
  return ty_onednn_compute(call, TY_OP_max_pool, compute_max);
}
static ty_status run_mean(ty_call *call) {
  return ty_onednn_compute(call, TY_OP_avg_pool, compute_mean);
}

const ty_kernel ty_onednn_pooling_kernels[] = {
    {TY_OP_max_pool, TY_DTYPE_BIT(TY_F32), 0, NULL, run_max, TY_ANY_LAYOUT, accept_max},
    {TY_OP_avg_pool, TY_DTYPE_BIT(TY_F32), 0, NULL, run_mean, TY_ANY_LAYOUT, accept_mean},
    {0},
};
