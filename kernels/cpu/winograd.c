// Winograd convolution. The image is cut into tiles. A task takes a run of rows of tiles,
// transforms them, and makes one matrix product at each point: [tiles, channels] × [channels,
// filters].
#include "kernels/cpu/winograd.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/planes.h"
#include "src/base/map.h"
#include "src/runtime/epilogue.h"
#include "src/runtime/finite.h"
#include "src/runtime/loops.h"
#include "src/runtime/paging.h"

enum {
  CACHED_FLOATS = 1 << 17, // of weights that stay in the second-level cache
  FEWEST_CHANNELS = 16,
  TILES_IN_A_TASK = 24, // enough to repay reading the weights; few enough to stay in the cache
  TILES_IN_A_SUM = 48,
  ENOUGH_TASKS = 8,
  PANELS_AT_ONCE = 4,
  SPLITS = 8,        // partial sums of the weight's gradient (split-K)
  SPARE_FLOATS = 16, // between points, so that they fall on different sets of the cache
  TAPS = 9,
  LARGEST_POINTS = 1 << 26, // floats of a transformed weight
};

typedef struct side {
  const ty_tensor *tensor;
  int64_t channels, padded, height, width; // `padded` is a whole number of panels or of vectors
  int64_t batch, spacing;                  // the latter as in `ty_planes`
} side;

typedef struct job {
  const ty_call *call;
  const ty_gemm *gemm;
  const ty_plane_loops *planes;
  const ty_winograd *transforms;
  int64_t lanes, tile, points;
  side in, out;      // for the gradient with respect to an image, `in` is the output's side
  int64_t top, left; // padding
  int64_t down, across, bands; // tiles of an image; a band is a row of them, in any image
  int64_t bands_in_task, band_tasks, filters_in_task, filter_tasks;
  const ty_tensor *weight;
  bool is_flipped;
  int add; // the number of that loop
  // [points, panels, channels, width], or their sums for each split
  float *weights;
  int64_t weight_step;
  float *scratch;
  int64_t scratch_floats, pixel_floats, in_step, out_step;
} job;

static side side_of(const ty_tensor *x, bool has_channels_last, int64_t unit) {
  ty_type type = ty_with_channels_second(&x->type, has_channels_last);
  const int64_t *shape = type.shape;
  return (side){x,        shape[1], TY_ROUND_UP(shape[1], unit),     shape[2],
                shape[3], shape[0], has_channels_last ? shape[1] : 0};
}

// The rest of the last panel is neither written nor read.
static int64_t used_filters(const job *j) { return TY_ROUND_UP(j->out.channels, j->lanes); }

static float *plane_at(const side *s, int64_t image, int64_t channel, int64_t row) {
  if (s->spacing)
    return (float *)s->tensor->data + (image * s->height + row) * s->width * s->spacing + channel;
  return (float *)s->tensor->data + ((image * s->channels + channel) * s->height + row) * s->width;
}

// The bands from `first` on that lie in one image.
typedef struct run {
  int64_t image, first, count, tile; // `first` within the image; `tile` within the task
} run;

static bool next_run(const job *j, run *r, int64_t begin, int64_t end) {
  r->tile += r->count * j->across;
  int64_t band = begin + r->tile / j->across;
  *r = (run){band / j->down, band % j->down, TY_MIN(end - band, j->down - band % j->down), r->tile};
  return band < end;
}

// Gathers one vector of channels into `pixels`, which has zeros wherever the planes do not reach.
// With a border, that is the window of an input; without, the tiles of an output.
static int64_t gather_run(const job *j, const side *s, run r, int64_t channel, bool has_border,
                          float *pixels) {
  int64_t border = has_border ? 2 : 0, row_step = (j->across * j->tile + border) * j->lanes;
  int64_t top = r.first * j->tile - (has_border ? j->top : 0), height = r.count * j->tile + border;
  int64_t begin = TY_MAX(top, 0), end = TY_MIN(top + height, s->height);
  if (!channel) memset(pixels, 0, height * row_step * sizeof *pixels);
  ty_planes shape = {TY_MIN(j->lanes, s->channels - channel),
                     s->height * s->width,
                     end - begin,
                     s->width,
                     row_step,
                     j->lanes,
                     s->spacing};
  if (begin < end)
    j->planes->gather(pixels + (begin - top) * row_step + (has_border ? j->left * j->lanes : 0),
                      plane_at(s, r.image, channel, begin), &shape);
  return row_step;
}

// Into [points, tiles, channels].
static void transform_inputs(const job *j, int64_t begin, int64_t end, float *points,
                             float *pixels) {
  for (run r = {0}; next_run(j, &r, begin, end);)
    for (int64_t channel = 0; channel < j->in.channels; channel += j->lanes) {
      int64_t row_step = gather_run(j, &j->in, r, channel, true, pixels);
      float *to = points + r.tile * j->in.padded + channel;
      for (int64_t y = 0; y < r.count; y++)
        for (int64_t x = 0; x < j->across; x++, to += j->in.padded)
          j->transforms->image_to_points(
              to, j->in_step, pixels + (y * row_step + x * j->lanes) * j->tile, row_step, j->lanes);
    }
}

// From [points, tiles, columns], for the filters from `first` on.
static void finish_outputs(const job *j, run r, int64_t first, int64_t columns, const float *points,
                           float *pixels) {
  int64_t row_step = j->across * j->tile * j->lanes, top = r.first * j->tile;
  int64_t rows = TY_MIN(r.count * j->tile, j->out.height - top), width = j->out.width;
  for (int64_t filter = first; filter < TY_MIN(first + columns, j->out.channels);
       filter += j->lanes) {
    const float *from = points + r.tile * columns + filter - first;
    for (int64_t y = 0; y < r.count; y++)
      for (int64_t x = 0; x < j->across; x++, from += columns)
        j->transforms->points_to_output(pixels + (y * row_step + x * j->lanes) * j->tile, row_step,
                                        j->lanes, from, j->out_step);
    ty_planes shape = {TY_MIN(j->lanes, j->out.channels - filter),
                       j->out.height * width,
                       rows,
                       width,
                       row_step,
                       j->lanes,
                       j->out.spacing};
    j->planes->scatter(plane_at(&j->out, r.image, filter, top), pixels, &shape);
    if (!j->out.spacing)
      ty_finish_area(j->call, (ty_area){r.image * j->out.channels + filter, top * width,
                                        shape.count, rows * width});
  }
  if (j->out.spacing)
    ty_finish_area(j->call, (ty_area){(r.image * j->out.height + top) * width, first, rows * width,
                                      TY_MIN(columns, j->out.channels - first)});
}

static void find_outputs(void *arg, int64_t first_task, int64_t end_task, int worker) {
  const job *j = arg;
  float *pixels = j->scratch + worker * j->scratch_floats, *in = pixels + j->pixel_floats;
  float *out = in + j->points * j->in_step;
  int64_t width = j->gemm->width, depth = j->in.channels;
  for (int64_t task = first_task; task < end_task; task++) {
    int64_t begin = task / j->filter_tasks * j->bands_in_task,
            end = TY_MIN(begin + j->bands_in_task, j->bands);
    int64_t first = task % j->filter_tasks * j->filters_in_task,
            last = TY_MIN(first + j->filters_in_task, j->out.padded);
    transform_inputs(j, begin, end, in, pixels);
    for (int64_t columns; first < last; first += columns) {
      columns = TY_MIN(PANELS_AT_ONCE * width, last - first);
      for (int64_t point = 0; point < j->points; point++)
        j->gemm->multiply(&(ty_gemm_block){{in + point * j->in_step, j->in.padded, 1},
                                           j->weights + point * j->weight_step + first * depth,
                                           depth * width,
                                           out + point * j->out_step,
                                           columns,
                                           (end - begin) * j->across,
                                           TY_MIN(columns, used_filters(j) - first),
                                           depth,
                                           .is_cold = j->points * j->weight_step > CACHED_FLOATS});
      for (run r = {0}; next_run(j, &r, begin, end);)
        finish_outputs(j, r, first, columns, out, pixels);
    }
  }
}

// Where a vector of filters lies for one channel, at the first point.
static int64_t weight_offset(const job *j, int64_t filter, int64_t channel) {
  int64_t width = j->gemm->width;
  return (filter / width * j->in.channels + channel) * width + filter % width;
}

// The gradient with respect to an image is a convolution with the taps reversed, and with filters
// and channels exchanged.
static void transform_weights(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  float *taps = j->scratch + worker * j->scratch_floats;
  const float *weight = j->weight->data;
  int64_t channels = j->in.channels, lanes = j->lanes, way = j->is_flipped ? -1 : 1;
  for (int64_t filter = begin * lanes; filter < end * lanes; filter += lanes) {
    int64_t count = TY_MIN(lanes, j->out.channels - filter);
    ty_planes whole = {count, channels * TAPS, 1, channels * TAPS, 0, lanes},
              one = {count, TAPS, 1, TAPS, 0, lanes};
    if (!j->is_flipped) j->planes->gather(taps, weight + filter * channels * TAPS, &whole);
    for (int64_t channel = 0; channel < channels; channel++) {
      float *own = taps + channel * TAPS * lanes;
      if (j->is_flipped)
        j->planes->gather(own, weight + (channel * j->out.channels + filter) * TAPS, &one);
      j->transforms->weight_to_points(
          j->weights + weight_offset(j, filter, channel), j->weight_step,
          own + (j->is_flipped ? (TAPS - 1) * lanes : 0), way * 3 * lanes, way * lanes);
    }
  }
}

// Into [points, panels, tiles, width], which is the packed form of a right operand.
static void transform_gradients(const job *j, int64_t begin, int64_t end, float *points,
                                float *pixels) {
  int64_t width = j->gemm->width, tiles = (end - begin) * j->across;
  for (run r = {0}; next_run(j, &r, begin, end);)
    for (int64_t filter = 0; filter < j->out.channels; filter += j->lanes) {
      int64_t row_step = gather_run(j, &j->out, r, filter, false, pixels);
      float *to = points + (filter / width * tiles + r.tile) * width + filter % width;
      for (int64_t y = 0; y < r.count; y++)
        for (int64_t x = 0; x < j->across; x++, to += width)
          j->transforms->output_to_points(to, j->out_step,
                                          pixels + (y * row_step + x * j->lanes) * j->tile,
                                          row_step, j->lanes);
    }
}

static int64_t splits_of(const job *j) { return TY_MIN(SPLITS, j->band_tasks); }

// Each split has sums of its own, [points, channels, filters].
static void sum_splits(void *arg, int64_t first_split, int64_t end_split, int worker) {
  const job *j = arg;
  float *pixels = j->scratch + worker * j->scratch_floats, *in = pixels + j->pixel_floats;
  float *out = in + j->points * j->in_step;
  for (int64_t split = first_split; split < end_split; split++) {
    int64_t first = split * j->band_tasks / splits_of(j),
            last = (split + 1) * j->band_tasks / splits_of(j);
    for (int64_t task = first; task < last; task++) {
      int64_t begin = task * j->bands_in_task, end = TY_MIN(begin + j->bands_in_task, j->bands);
      int64_t tiles = (end - begin) * j->across;
      transform_inputs(j, begin, end, in, pixels);
      transform_gradients(j, begin, end, out, pixels);
      for (int64_t point = 0; point < j->points; point++)
        j->gemm->multiply(
            &(ty_gemm_block){{in + point * j->in_step, 1, j->in.padded},
                             out + point * j->out_step,
                             tiles * j->gemm->width,
                             j->weights + (split * j->points + point) * j->weight_step,
                             j->out.padded,
                             j->in.channels,
                             used_filters(j),
                             tiles,
                             task > first});
    }
  }
}

static void finish_weights(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t channels = j->in.channels, lanes = j->lanes, count = channels * TAPS * lanes;
  float *sums = j->scratch + worker * j->scratch_floats, *part = sums + count;
  for (int64_t filter = begin * lanes; filter < end * lanes; filter += lanes) {
    for (int64_t split = 0; split < splits_of(j); split++) {
      for (int64_t channel = 0; channel < channels; channel++)
        j->transforms->points_to_weight(
            (split ? part : sums) + channel * TAPS * lanes, 3 * lanes, lanes,
            j->weights + split * j->points * j->weight_step + channel * j->out.padded + filter,
            j->weight_step);
      if (split)
        ty_loop_at(j->call->runtime->isa, j->add)
            ->run(sums, (const void *[]){sums, part}, 0, count);
    }
    ty_planes shape = {
        TY_MIN(lanes, j->out.channels - filter), channels * TAPS, 1, channels * TAPS, 0, lanes};
    j->planes->scatter((float *)j->call->out[0]->data + filter * channels * TAPS, sums, &shape);
  }
}

// In multiplications, with the transformed weight counted as if it came from memory.
static double cost_of(const job *j, int64_t tile, bool transforms_weight) {
  int64_t tiles = j->out.batch * TY_CEIL_DIV(j->out.height, tile) * TY_CEIL_DIV(j->out.width, tile);
  double per_tile = 1 + 8.0 / (double)j->in.channels + 8.0 / (double)j->out.channels;
  return (double)((tile + 2) * (tile + 2)) *
         ((double)tiles * per_tile + (transforms_weight ? 24 : 8));
}

static bool has_usual_window(const ty_call *call, const ty_type *weight) {
  if (weight->rank != 4) return false;
  for (int axis = 0; axis < 2; axis++)
    if (weight->shape[2 + axis] != 3 || TY_ATTR(call, convolve, stride).ints.at[axis] != 1 ||
        TY_ATTR(call, convolve, dilation).ints.at[axis] != 1 ||
        TY_ATTR(call, convolve, padding).ints.at[axis] > 2)
      return false;
  return weight->dtype == TY_F32 && TY_MIN(weight->shape[0], weight->shape[1]) >= FEWEST_CHANNELS &&
         ty_numel(weight) <= LARGEST_POINTS / 4 && TY_ATTR(call, convolve, groups).i == 1;
}

// By shapes alone, so that the bits depend neither on the threads nor on what is kept.
static bool choose_tiles(job *j, ty_unknown unknown) {
  const ty_winograds *all = TY_SIMD_PICK(ty_winograds, j->call->runtime->isa);
  bool transforms = unknown != TY_FIND_OUTPUT;
  j->transforms =
      cost_of(j, 4, transforms) < cost_of(j, 2, transforms) ? &all->by_four : &all->by_two;
  j->tile = j->transforms->side;
  j->points = (j->tile + 2) * (j->tile + 2);
  j->down = TY_CEIL_DIV(j->out.height, j->tile);
  j->across = TY_CEIL_DIV(j->out.width, j->tile);
  j->bands = j->out.batch * j->down;
  double places = (double)ty_numel(&j->out.tensor->type) / (double)j->out.channels;
  return cost_of(j, j->tile, transforms) < TAPS * places;
}

static void cut_into_tasks(job *j, ty_unknown unknown) {
  bool sums = unknown == TY_FIND_WEIGHT;
  // A large weight does not stay in the cache, and is worth reading for more tiles at a time.
  int64_t wanted =
      sums || j->in.channels * j->out.channels > 64 * 64 ? TILES_IN_A_SUM : TILES_IN_A_TASK;
  int64_t parts = TY_MAX(j->bands * j->across / wanted, 1), width = j->gemm->width;
  j->bands_in_task = TY_CEIL_DIV(j->bands, TY_MIN(parts, j->bands));
  j->band_tasks = TY_CEIL_DIV(j->bands, j->bands_in_task);
  int threads = j->call->runtime->threads;
  bool is_even = j->band_tasks % threads == 0 || j->band_tasks >= (int64_t)ENOUGH_TASKS * threads;
  j->filters_in_task = ty_even_part(j->out.padded, is_even ? 1 : threads, width);
  j->filter_tasks = TY_CEIL_DIV(j->out.padded, j->filters_in_task);
  int64_t tiles = j->bands_in_task * j->across;
  j->in_step = tiles * j->in.padded + SPARE_FLOATS;
  j->out_step =
      tiles * (sums ? j->out.padded : TY_MIN(PANELS_AT_ONCE * width, j->out.padded)) + SPARE_FLOATS;
  j->weight_step = j->in.channels * j->out.padded + SPARE_FLOATS;
  j->pixel_floats = TY_ROUND_UP((TY_MIN(j->bands_in_task, j->down) * j->tile + 2) *
                                    (j->across * j->tile + 2) * j->lanes,
                                SPARE_FLOATS);
  j->scratch_floats = TY_MAX(j->pixel_floats + j->points * (j->in_step + j->out_step),
                             TY_ROUND_UP(j->in.channels * 2 * TAPS * j->lanes, SPARE_FLOATS));
}

static uint64_t key_of_weights(const job *j) {
  int64_t identity[] = {(intptr_t)j->weight->data,
                        j->in.channels,
                        j->out.channels,
                        j->tile,
                        j->is_flipped,
                        j->gemm->width};
  return ty_hash_bytes(1, identity, sizeof identity);
}

// Gives NULL for a weight that is not finite. The transform of a long-lived weight is cached on its
// buffer.
static ty_status find_weights(job *j, ty_buffer **form) {
  const ty_runtime *runtime = j->call->runtime;
  ty_buffer *holder = j->call->lasting & 2 ? j->weight->buffer : NULL;
  *form = holder ? ty_cache_find(&holder->derived, key_of_weights(j)) : NULL;
  if (*form) return TY_OK;
  if (!ty_is_finite(runtime, j->weight)) return TY_OK;
  TY_TRY(ty_buffer_new(runtime->heap, j->points * j->weight_step * sizeof(float), form));
  j->weights = (*form)->data;
  ty_parallel(runtime->threads, used_filters(j) / j->lanes, j->gemm->width / j->lanes,
              transform_weights, j);
  if (holder && ty_cache_offer(&holder->derived, key_of_weights(j), *form))
    ty_page_out(runtime, j->weight);
  return TY_OK;
}

static ty_status convolve(job *j, ty_buffer **weights) {
  TY_TRY(find_weights(j, weights));
  if (!*weights) return TY_OK;
  j->weights = (*weights)->data;
  ty_parallel(j->call->runtime->threads, j->band_tasks * j->filter_tasks, 1, find_outputs, j);
  return TY_OK;
}

static ty_status correlate(job *j, ty_buffer **sums) {
  const ty_runtime *runtime = j->call->runtime;
  if (!ty_is_finite(runtime, j->out.tensor)) return TY_OK;
  TY_TRY(ty_buffer_new(runtime->heap, splits_of(j) * j->points * j->weight_step * sizeof(float),
                       sums));
  j->weights = (*sums)->data;
  j->add = ty_loop_find(TY_OP_add, TY_F32, TY_F32);
  ty_parallel(runtime->threads, splits_of(j), 1, sum_splits, j);
  ty_parallel(runtime->threads, TY_CEIL_DIV(j->out.channels, j->lanes), 1, finish_weights, j);
  return TY_OK;
}

ty_status ty_convolve_by_winograd(const ty_convolution *c, bool *done) {
  const ty_call *call = c->call;
  const ty_unknown unknown = c->unknown;
  const ty_runtime *runtime = call->runtime;
  bool sums = unknown == TY_FIND_WEIGHT;
  job j = {call, TY_SIMD_PICK(ty_gemm, runtime->isa), TY_SIMD_PICK(ty_plane_loops, runtime->isa),
           .weight = c->weight, .is_flipped = unknown == TY_FIND_IMAGE};
  *done = false;
  if (!runtime->is_fast || !has_usual_window(call, &j.weight->type)) return TY_OK;
  if (!ty_tensor_is_contiguous(call->in[0]) || !ty_tensor_is_contiguous(call->in[1])) return TY_OK;
  j.lanes = j.planes->lanes;
  j.in = side_of(call->in[0], c->has_channels_last, j.lanes);
  j.out = side_of(sums ? call->in[1] : call->out[0], c->has_channels_last, j.gemm->width);
  const int64_t *padding = TY_ATTR(call, convolve, padding).ints.at;
  j.top = j.is_flipped ? 2 - padding[0] : padding[0];
  j.left = j.is_flipped ? 2 - padding[1] : padding[1];
  if (!choose_tiles(&j, unknown) || !ty_is_finite(runtime, call->in[0])) return TY_OK;
  cut_into_tasks(&j, unknown);
  ty_buffer *scratch, *weights = NULL;
  TY_TRY(
      ty_buffer_new(runtime->heap, runtime->threads * j.scratch_floats * sizeof(float), &scratch));
  j.scratch = scratch->data;
  ty_status status = sums ? correlate(&j, &weights) : convolve(&j, &weights);
  *done = weights != NULL;
  ty_buffer_release(weights);
  ty_buffer_release(scratch);
  return status;
}
