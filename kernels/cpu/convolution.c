// Convolution and its two gradients: the choice of a method, and the one that serves every case.
// That makes products with blocks of the matrix of patches. For each image and group, with a row of
// the weight for each filter:
//
//   output = weight × patches,  patches = weightᵀ × output,  weight = Σ output × patchesᵀ
//
// Sums are cut by the shapes alone, so the bits do not depend on the number of threads.
#include <limits.h>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/matmul_f64.h"
#include "kernels/cpu/patches.h"
#include "kernels/cpu/planes.h"
#include "kernels/cpu/winograd.h"
#include "src/runtime/epilogue.h"

enum {
  SIDE =
      TY_MOST_PATCHES, // the most rows or columns of a block; a whole number of panels of any width
  BLOCK = SIDE * SIDE,
  ENOUGH_TASKS = 32,
  FEWEST_DEPTHWISE = 8,     // channels, for which gathering them into vectors is worth while
  STRIPS_THAT_EVEN_OUT = 8, // for each thread, to balance the load
  FEWEST_COLUMNS = 100,     // of a product, which then fill most of its panels
  FEWEST_ROWS = 48,         // of a product, for which reading and packing a block is worth while
};

// An axis of a matrix, cut into even parts.
typedef struct cut {
  int64_t size, step, parts;
} cut;

typedef struct job {
  const ty_call *call;
  ty_patches patches;
  char *image, *weight, *output;
  int64_t bytes; // of an element
  int64_t batch, groups;
  int64_t channels; // in a group, as are the filters
  cut filters, rows, positions;
  int64_t splits; // the number of partial sums of the weight's gradient (split-K)
  const ty_gemm *gemm;
  ty_multiply_f64 of_f64; // NULL for f32
  char *scratch;          // for each worker, a block of patches and a block of panels
} job;

static cut cut_up(int64_t size, int64_t longest, int64_t unit) {
  int64_t step = ty_even_part_up_to(size, longest, unit);
  return (cut){size, step, TY_CEIL_DIV(size, step)};
}

// Cuts into smaller parts if there would otherwise be too few `tasks`.
static cut cut_for_threads(int64_t size, int64_t longest, int64_t tasks, int64_t unit) {
  int64_t wanted = TY_CEIL_DIV(size, TY_CEIL_DIV(ENOUGH_TASKS, tasks));
  return cut_up(size, TY_MIN(longest, TY_MAX(wanted, FEWEST_ROWS)), unit);
}

static ty_span part(cut c, int64_t index) {
  return (ty_span){index * c.step, TY_MIN((index + 1) * c.step, c.size)};
}

static int64_t length(ty_span span) { return span.end - span.begin; }

// A `slab` is one group of one image. There are `batch * groups` of them.
static char *image_at(const job *j, int64_t slab, int64_t channel) {
  return j->image +
         (slab * j->channels + channel) * ty_window_elements(&j->patches.window) * j->bytes;
}

static ty_matrix weight_at(const job *j, int64_t group, int64_t filter, int64_t row) {
  int64_t at = (group * j->filters.size + filter) * j->rows.size + row;
  return (ty_matrix){j->weight + at * j->bytes, j->rows.size, 1};
}

static ty_matrix output_at(const job *j, int64_t slab, int64_t filter, int64_t position) {
  int64_t at = (slab * j->filters.size + filter) * j->positions.size + position;
  return (ty_matrix){j->output + at * j->bytes, j->positions.size, 1};
}

static char *block_of(const job *j, int worker) {
  return j->scratch + j->bytes * worker * 2 * BLOCK;
}

static bool is_pointwise(const ty_window *window) {
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++) {
    const ty_window_axis *w = &window->axes[axis];
    if (w->taps != 1 || w->stride != 1 || w->padding) return false;
  }
  return true;
}

static ty_matrix patches_at(const job *j, int64_t slab, ty_span rows, ty_span positions,
                            int worker) {
  if (is_pointwise(&j->patches.window))
    return (ty_matrix){image_at(j, slab, rows.begin) + positions.begin * j->bytes,
                       j->positions.size, 1};
  ty_patches_read(&j->patches, image_at(j, slab, 0), rows, positions, block_of(j, worker));
  return (ty_matrix){block_of(j, worker), length(positions), 1};
}

typedef struct product {
  ty_matrix a, b, c; // the rows of `c` are contiguous, and `b` is at most a block
  int64_t m, n, k;
  bool accumulate;
} product;

static void multiply_f32(const job *j, product p, float *panels) {
  j->gemm->pack(panels, p.b, p.k, p.n);
  j->gemm->multiply(&(ty_gemm_block){p.a, panels, p.k * j->gemm->width, (float *)p.c.data,
                                     p.c.row_step, p.m, p.n, p.k, p.accumulate});
}

static void multiply(const job *j, int worker, product p) {
  if (j->of_f64)
    j->of_f64(p.a, p.b, p.c, (ty_product){1, p.m, p.n, p.k}, p.accumulate ? TY_ADDS : TY_SETS);
  else multiply_f32(j, p, (float *)block_of(j, worker) + BLOCK);
}

// A task is some filters at some positions of a slab.
static void find_outputs(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t task = begin; task < end; task++) {
    int64_t strip = task / j->filters.parts, slab = strip / j->positions.parts;
    ty_span filters = part(j->filters, task % j->filters.parts),
            positions = part(j->positions, strip % j->positions.parts);
    for (int64_t i = 0; i < j->rows.parts; i++) {
      ty_span rows = part(j->rows, i);
      multiply(j, worker,
               (product){weight_at(j, slab % j->groups, filters.begin, rows.begin),
                         patches_at(j, slab, rows, positions, worker),
                         output_at(j, slab, filters.begin, positions.begin), length(filters),
                         length(positions), length(rows), i > 0});
    }
    ty_finish_area(j->call, (ty_area){slab * j->filters.size + filters.begin, positions.begin,
                                      length(filters), length(positions)});
  }
}

static void add_to_image(const job *j, int64_t slab, ty_span rows, ty_span positions, int worker) {
  ty_matrix block = {block_of(j, worker), length(positions), 1};
  for (int64_t i = 0; i < j->filters.parts; i++) {
    ty_span filters = part(j->filters, i);
    multiply(
        j, worker,
        (product){ty_matrix_transposed(weight_at(j, slab % j->groups, filters.begin, rows.begin)),
                  output_at(j, slab, filters.begin, positions.begin), block, length(rows),
                  length(positions), length(filters), i > 0});
  }
  ty_patches_add(&j->patches, image_at(j, slab, 0), rows, positions, block_of(j, worker));
}

// A task is some whole channels of a slab, so that no two add to the same element.
static void find_images(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t taps = j->rows.size / j->channels;
  for (int64_t task = begin; task < end; task++) {
    int64_t slab = task / j->rows.parts;
    ty_span rows = part(j->rows, task % j->rows.parts);
    char *first = image_at(j, slab, rows.begin / taps);
    memset(first, 0, image_at(j, slab, rows.end / taps) - first);
    for (int64_t i = 0; i < j->positions.parts; i++)
      for (int64_t top = rows.begin; top < rows.end; top += SIDE)
        add_to_image(j, slab, (ty_span){top, TY_MIN(top + SIDE, rows.end)}, part(j->positions, i),
                     worker);
  }
}

// A task is one partial sum for a block of the weight. Each split has its own copy of the weight.
static void find_weights(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t terms = j->batch * j->positions.parts;
  for (int64_t task = begin; task < end; task++) {
    int64_t strip = task / j->filters.parts, copy = strip / j->rows.parts, split = copy / j->groups;
    ty_span filters = part(j->filters, task % j->filters.parts),
            rows = part(j->rows, strip % j->rows.parts);
    for (int64_t term = split; term < terms; term += j->splits) {
      int64_t slab = term / j->positions.parts * j->groups + copy % j->groups;
      ty_span positions = part(j->positions, term % j->positions.parts);
      multiply(j, worker,
               (product){output_at(j, slab, filters.begin, positions.begin),
                         ty_matrix_transposed(patches_at(j, slab, rows, positions, worker)),
                         weight_at(j, copy, filters.begin, rows.begin), length(filters),
                         length(rows), length(positions), term > split});
    }
  }
}

static void add_partial_sums(const job *j, const void *partial_sums, const ty_tensor *weight) {
  int64_t count = ty_numel(&weight->type);
  memcpy(weight->data, partial_sums, count * j->bytes);
  for (int64_t at = count; at < j->splits * count; at += count)
    if (j->of_f64)
      for (int64_t i = 0; i < count; i++)
        ((double *)weight->data)[i] += ((const double *)partial_sums)[at + i];
    else
      for (int64_t i = 0; i < count; i++)
        ((float *)weight->data)[i] += ((const float *)partial_sums)[at + i];
}

static ty_status describe(job *j, const ty_call *call, const ty_tensor *image,
                          const ty_tensor *weight, const ty_tensor *output) {
  int64_t groups = TY_ATTR(call, convolve, groups).i;
  int rank = weight->type.rank;
  *j = (job){.call = call,
             .patches = {ty_convolution_window(call, &image->type, &weight->type, &output->type),
                         image->type.dtype},
             .image = image->data,
             .weight = weight->data,
             .output = output->data,
             .bytes = ty_dtype_size(image->type.dtype),
             .batch = image->type.shape[0],
             .groups = groups,
             .channels = weight->type.shape[1],
             .filters = cut_up(weight->type.shape[0] / groups, SIDE, 1),
             .rows = cut_up(ty_size_product(&weight->type, 1, rank), SIDE, 1),
             .positions = cut_up(ty_size_product(&output->type, 2, rank), SIDE, 1),
             .gemm = TY_SIMD_PICK(ty_gemm, call->runtime->isa)};
  if (image->type.dtype == TY_F32) return TY_OK;
  j->of_f64 = ty_f64_loops(call->runtime->isa)->multiply;
  return TY_OK;
}

static ty_status run_tasks(job *j, const ty_runtime *runtime, int64_t count, ty_task task) {
  double work = (double)(j->batch * j->groups) * (double)TY_MAX(j->filters.size, 8) *
                (double)j->rows.size * (double)j->positions.size;
  int64_t grain = ty_grain((int64_t)TY_MIN(work / (double)count / 8, INT_MAX));
  int threads = (int)TY_MIN(runtime->threads, TY_CEIL_DIV(count, grain));
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(runtime->heap, j->bytes * threads * 2 * BLOCK, &scratch));
  j->scratch = scratch->data;
  ty_parallel(threads, count, grain, task, j);
  ty_buffer_release(scratch);
  return TY_OK;
}

// With an empty operand, every sum is empty or is over padding.
static bool clear_if_empty(const ty_call *call, bool has_channels_last) {
  const ty_type *type = &call->out[0]->type;
  if (ty_numel(&call->in[0]->type) && ty_numel(&call->in[1]->type) && ty_numel(type)) return false;
  int row = has_channels_last ? type->rank - 1 : 2;
  memset(call->out[0]->data, 0, ty_bytes(type));
  ty_finish_area(
      call, (ty_area){0, 0, ty_size_product(type, 0, row), ty_size_product(type, row, type->rank)});
  return true;
}

static ty_convolution convolution_of(const ty_call *call, ty_unknown unknown,
                                     bool has_channels_last) {
  ty_convolution c = {call,
                      unknown,
                      has_channels_last,
                      .image = unknown == TY_FIND_IMAGE ? call->out[0] : call->in[0],
                      .weight = unknown == TY_FIND_WEIGHT ? call->out[0] : call->in[1],
                      .output = unknown == TY_FIND_OUTPUT ? call->out[0]
                                                          : call->in[unknown == TY_FIND_WEIGHT],
                      .groups = TY_ATTR(call, convolve, groups).i};
  ty_type image = ty_with_channels_second(&c.image->type, has_channels_last);
  ty_type output = ty_with_channels_second(&c.output->type, has_channels_last);
  c.window = ty_convolution_window(call, &image, &c.weight->type, &output);
  c.batch = image.shape[0];
  c.channels = c.weight->type.shape[1];
  c.filters = c.weight->type.shape[0] / c.groups;
  return c;
}

static ty_status run_directly(const ty_convolution *c) {
  return c->unknown == TY_FIND_WEIGHT ? ty_find_weight_directly(c) : ty_convolve_directly(c);
}

// Each image gives one partial sum.
static ty_status find_depthwise_weight(job *j, ty_band *whole, ty_band_loop *loop, bool *done) {
  const ty_tensor *weight = j->call->out[0];
  ty_buffer *partial_sums;
  j->splits = j->batch;
  TY_TRY(ty_buffer_new(j->call->runtime->heap, j->splits * ty_bytes(&weight->type), &partial_sums));
  whole->weight_sums = partial_sums->data;
  ty_status status = ty_run_on_bands(j->call, whole, j->batch, j->groups, loop, done);
  if (!status && *done) add_partial_sums(j, partial_sums->data, weight);
  ty_buffer_release(partial_sums);
  return status;
}

// With one filter on each channel a product would have one row, so vectors of channels are faster.
static ty_status convolve_depthwise(job *j, ty_unknown unknown, bool *done) {
  const ty_depthwise_loops *loops = TY_SIMD_PICK(ty_depthwise_loops, j->call->runtime->isa);
  ty_band whole = {j->patches.window, .image = (float *)j->image, .weight = (float *)j->weight,
                   .output = (float *)j->output};
  if (unknown == TY_FIND_WEIGHT) return find_depthwise_weight(j, &whole, loops->find_weight, done);
  if (unknown == TY_FIND_IMAGE) whole.image_sums = whole.image;
  return ty_run_on_bands(j->call, &whole, j->batch, j->groups,
                         unknown == TY_FIND_IMAGE ? loops->find_image : loops->find_output, done);
}

// Direct convolution transposes the image and the output. The patches of a pointwise one are the
// image as it lies, and a few rows of them are cheaper than the output is.
static bool repays_transposing(const ty_convolution *c) {
  bool has_few_rows = c->groups == 1 && c->channels * ty_window_taps(&c->window) < FEWEST_ROWS;
  bool is_product = is_pointwise(&c->window) && ty_window_positions(&c->window) >= FEWEST_COLUMNS;
  return !is_product && !has_few_rows && ty_suits_direct(c);
}

// Describes the job, and sets `done` if a specialized method has already computed the result.
static ty_status begin_job(job *j, const ty_call *call, ty_unknown unknown, bool *done) {
  *done = clear_if_empty(call, false);
  if (*done) return TY_OK;
  ty_convolution c = convolution_of(call, unknown, false);
  TY_TRY(describe(j, call, c.image, c.weight, c.output));
  if (j->of_f64) return TY_OK;
  bool is_depthwise = j->channels == 1 && j->filters.size == 1 && j->groups >= FEWEST_DEPTHWISE;
  if (is_depthwise) return convolve_depthwise(j, unknown, done);
  TY_TRY(ty_convolve_by_winograd(&c, done));
  if (*done || !repays_transposing(&c)) return TY_OK;
  *done = true;
  return run_directly(&c);
}

// Each part reads and packs the same patches again, so there are no more than the threads need.
// That leaves the bits as they are, except in f64.
static cut cut_filters(const job *j, int64_t strips) {
  int64_t size = j->filters.size, threads = j->call->runtime->threads;
  if (j->of_f64) return cut_for_threads(size, size, strips, j->gemm->height);
  bool is_even = strips % threads == 0 || strips >= STRIPS_THAT_EVEN_OUT * threads;
  int64_t parts = is_even ? 1 : threads;
  return cut_up(size, TY_MAX(TY_CEIL_DIV(size, parts), FEWEST_ROWS), j->gemm->height);
}

static ty_status run_output(ty_call *call) {
  job j;
  bool done;
  TY_TRY(begin_job(&j, call, TY_FIND_OUTPUT, &done));
  if (done) return TY_OK;
  j.positions = cut_up(j.positions.size, SIDE, j.gemm->width);
  int64_t strips = j.batch * j.groups * j.positions.parts;
  j.filters = cut_filters(&j, strips);
  return run_tasks(&j, call->runtime, strips * j.filters.parts, find_outputs);
}

static ty_status run_image(ty_call *call) {
  job j;
  bool done;
  TY_TRY(begin_job(&j, call, TY_FIND_IMAGE, &done));
  if (done) return TY_OK;
  int64_t slabs = j.batch * j.groups, taps = j.rows.size / j.channels;
  j.positions = cut_up(j.positions.size, SIDE, j.gemm->width);
  j.rows = cut_for_threads(j.rows.size, TY_MAX(SIDE / taps, 1) * taps, slabs, taps);
  return run_tasks(&j, call->runtime, slabs * j.rows.parts, find_images);
}

static ty_status run_weight(ty_call *call) {
  job j;
  bool done;
  TY_TRY(begin_job(&j, call, TY_FIND_WEIGHT, &done));
  if (done) return TY_OK;
  j.rows = cut_up(j.rows.size, SIDE, j.gemm->width);
  int64_t blocks = j.groups * j.rows.parts * j.filters.parts;
  j.splits = TY_MIN(TY_CEIL_DIV(ENOUGH_TASKS, blocks), j.batch * j.positions.parts);
  if (j.splits == 1) return run_tasks(&j, call->runtime, blocks, find_weights);
  ty_buffer *partial_sums;
  TY_TRY(
      ty_buffer_new(call->runtime->heap, j.splits * ty_bytes(&call->out[0]->type), &partial_sums));
  j.weight = partial_sums->data;
  ty_status status = run_tasks(&j, call->runtime, j.splits * blocks, find_weights);
  if (!status) add_partial_sums(&j, partial_sums->data, call->out[0]);
  ty_buffer_release(partial_sums);
  return status;
}

static ty_status run_last(const ty_call *call, ty_unknown unknown) {
  if (clear_if_empty(call, true)) return TY_OK;
  ty_convolution c = convolution_of(call, unknown, true);
  if (unknown == TY_FIND_OUTPUT) {
    c.gate = call->n_in > 2 ? call->in[2] : NULL;
    for (int axis = 0; axis < c.window.count; axis++)
      ty_window_at(&c.window, axis)->padding_after =
          TY_ATTR(call, convolve_last, padding_after).ints.at[axis];
  }
  bool done;
  TY_TRY(ty_convolve_by_winograd(&c, &done));
  return done ? TY_OK : run_directly(&c);
}

static ty_status run_output_last(ty_call *call) { return run_last(call, TY_FIND_OUTPUT); }
static ty_status run_image_last(ty_call *call) { return run_last(call, TY_FIND_IMAGE); }
static ty_status run_weight_last(ty_call *call) { return run_last(call, TY_FIND_WEIGHT); }

#define ONLY_F32 TY_DTYPE_BIT(TY_F32)

const ty_kernel ty_cpu_convolution_kernels[] = {
    {TY_OP_convolve_last, ONLY_F32, TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, NULL, run_output_last},
    {TY_OP_convolve_to_image_last, ONLY_F32, TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, NULL,
     run_image_last},
    {TY_OP_convolve_to_weight_last, ONLY_F32, TY_KERNEL_STRIDED, NULL, run_weight_last},
    {TY_OP_convolve, TY_FLOATS, TY_KERNEL_EPILOGUE, NULL, run_output},
    {TY_OP_convolve_to_image, TY_FLOATS, 0, NULL, run_image},
    {TY_OP_convolve_to_weight, TY_FLOATS, 0, NULL, run_weight},
    {0},
};
