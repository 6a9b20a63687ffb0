// Dividing the bands of planes among threads. Bands that add to the same sums are one task, and run
// in order.
#include "kernels/cpu/planes.h"

#include <string.h>

#include "src/runtime/epilogue.h"

enum { CACHED_PIXELS = 1 << 13, MOST_PIXELS = 1 << 17 }; // in a band, with its padding

typedef struct job {
  const ty_call *call;
  ty_band whole;
  ty_band_loop *loop;
  int64_t channels, lanes, vectors; // `vectors` of channels in an image
  int64_t band_length, bands;       // the length is in positions along the first axis
  int64_t bands_in_task;
  bool is_cut; // a band is less than the whole plane
  float *scratch;
  int64_t scratch_floats; // for each worker
} job;

static int64_t clamp(int64_t x, int64_t most) { return TY_MIN(TY_MAX(x, 0), most); }

// From the first tap of the first of `count` positions to the last tap of the last.
static int64_t extent_of(const ty_window_axis *w, int64_t count) {
  return (count - 1) * w->stride + (w->taps - 1) * w->dilation + 1;
}

// Narrows an axis to `count` positions from `first` on, and gives its first element.
static int64_t narrow(ty_window_axis *w, int64_t first, int64_t count) {
  int64_t start = first * w->stride - w->padding, extent = extent_of(w, count);
  int64_t begin = clamp(start, w->size);
  w->size = clamp(start + extent, w->size) - begin;
  w->padding = clamp(-start, extent);
  w->padding_after = TY_MIN(extent - w->padding - w->size, w->padding_after);
  w->positions = count;
  return begin;
}

static float *advanced(float *data, int64_t floats) { return data ? data + floats : NULL; }

static void run_band(const job *j, ty_band band, int64_t plane, int64_t index) {
  int64_t position = 0;
  if (j->is_cut) {
    ty_window_axis *cut = ty_window_at(&band.window, 0);
    int64_t first = index * j->band_length, pixels_in_slice = band.image_step / cut->size;
    position = first * (band.output_step / cut->positions);
    int64_t slice = narrow(cut, first, TY_MIN(j->band_length, cut->positions - first));
    band.image = advanced(band.image, slice * pixels_in_slice);
    band.image_sums = advanced(band.image_sums, slice * pixels_in_slice);
    band.output += position;
  }
  j->loop(&band);
  if (!band.image_sums && !band.weight_sums)
    ty_finish_area(j->call,
                   (ty_area){plane, position, band.count, ty_window_positions(&band.window)});
}

static void run_tasks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t taps = ty_window_taps(&j->whole.window), parts = j->bands / j->bands_in_task;
  for (int64_t task = begin; task < end; task++) {
    int64_t channel = task / parts % j->vectors * j->lanes;
    int64_t plane = task / parts / j->vectors * j->channels + channel;
    ty_band own = j->whole;
    own.count = TY_MIN(j->lanes, j->channels - channel);
    own.image = advanced(own.image, plane * own.image_step);
    own.image_sums = advanced(own.image_sums, plane * own.image_step);
    own.weight = advanced(own.weight, channel * taps);
    own.weight_sums = advanced(own.weight_sums, plane * taps);
    own.output += plane * own.output_step;
    own.scratch = j->scratch + worker * j->scratch_floats;
    if (own.accumulates && own.image_sums)
      memset(own.image_sums, 0, own.count * own.image_step * sizeof(float));
    if (own.accumulates && own.weight_sums)
      memset(own.weight_sums, 0, own.count * taps * sizeof(float));
    for (int64_t i = 0; i < j->bands_in_task; i++) run_band(j, own, plane, task % parts + i);
    if (own.image_sums) ty_finish_planes(j->call, &own.window, plane, own.count);
  }
}

// By shapes alone. A band is at least twice as long as the window if it can be, as neighbours
// gather again what they share. False if even the shortest is too large.
static bool cut_into_bands(job *j) {
  ty_window *w = &j->whole.window;
  const ty_window_axis *first = ty_window_at(w, 0);
  double slice = 1;
  for (int axis = 1; axis < w->count; axis++) {
    const ty_window_axis *other = ty_window_at(w, axis);
    slice *= (double)TY_MAX(ty_padded_size(other), other->taps);
  }
  int64_t reach = extent_of(first, 1), slices = TY_MAX(ty_padded_size(first), reach);
  if (slice * (double)reach > MOST_PIXELS) return false;
  j->band_length = first->positions;
  if (slice * (double)slices > 2 * CACHED_PIXELS) {
    slices =
        TY_MIN(TY_MAX(CACHED_PIXELS / (int64_t)slice, 2 * reach), MOST_PIXELS / (int64_t)slice);
    j->band_length = TY_MIN((slices - reach) / first->stride + 1, first->positions);
    j->is_cut = true;
  }
  j->bands = TY_CEIL_DIV(first->positions, j->band_length);
  int64_t positions = ty_window_positions(w) / first->positions * j->band_length;
  j->scratch_floats = (2 * (slices * (int64_t)slice + ty_window_taps(w)) + positions) * j->lanes;
  return true;
}

ty_status ty_run_on_bands(const ty_call *call, const ty_band *whole, int64_t batch,
                          int64_t channels, ty_band_loop *loop, bool *done) {
  const ty_runtime *runtime = call->runtime;
  job j = {call, *whole, loop, channels, TY_SIMD_PICK(ty_plane_loops, runtime->isa)->lanes};
  *done = cut_into_bands(&j);
  if (!*done) return TY_OK;
  j.vectors = TY_CEIL_DIV(channels, j.lanes);
  j.whole.image_step = ty_window_elements(&whole->window);
  j.whole.output_step = ty_window_positions(&whole->window);
  bool shares_pixels = whole->image_sums && !ty_is_tiled(ty_window_at(&j.whole.window, 0));
  j.whole.accumulates = j.is_cut && (shares_pixels || whole->weight_sums);
  j.bands_in_task = whole->image_sums || whole->weight_sums ? j.bands : 1;
  int64_t tasks = batch * j.vectors * (j.bands / j.bands_in_task);
  int threads = (int)TY_MIN(runtime->threads, tasks);
  ty_buffer *scratch;
  TY_TRY(ty_buffer_new(runtime->heap, threads * j.scratch_floats * sizeof(float), &scratch));
  j.scratch = scratch->data;
  ty_parallel(threads, tasks, ty_grain(j.whole.image_step * j.lanes), run_tasks, &j);
  ty_buffer_release(scratch);
  return TY_OK;
}

// Without a batch, a plane is several rows of the matrix that an epilogue sees.
void ty_finish_planes(const ty_call *call, const ty_window *window, int64_t first, int64_t count) {
  const ty_type *type = &call->out[0]->type;
  int64_t rows = type->rank == window->count + 2 ? 1 : type->shape[1];
  ty_finish_area(call,
                 (ty_area){first * rows, 0, count * rows, ty_size_product(type, 2, type->rank)});
}
