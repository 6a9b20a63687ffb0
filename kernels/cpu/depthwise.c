// Convolutions with one filter on each channel. A task is a vector of channels of one image.
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/planes.h"
#include "src/runtime/epilogue.h"

enum { FEWEST_CHANNELS = 8 };

typedef struct job {
  const ty_call *call;
  ty_unknown unknown;
  ty_window window;
  int64_t batch, channels, lanes, vectors; // `vectors` of channels in an image
  float *image, *weight, *output;          // a weight that is unknown is there for each image
  float *scratch;
  int64_t scratch_floats; // for each worker
} job;

static void run_tasks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  int64_t positions = ty_window_positions(&j->window);
  for (int64_t task = begin; task < end; task++) {
    int64_t channel = task % j->vectors * j->lanes;
    int64_t plane = task / j->vectors * j->channels + channel;
    int64_t filter = j->unknown == TY_FIND_WEIGHT ? plane : channel;
    ty_depthwise_planes p = {j->window,
                             TY_MIN(j->lanes, j->channels - channel),
                             j->image + plane * ty_window_elements(&j->window),
                             j->weight + filter * ty_window_taps(&j->window),
                             j->output + plane * positions,
                             j->scratch + worker * j->scratch_floats};
    TY_SIMD_PICK(ty_depthwise_loops, j->call->runtime->isa)->find[j->unknown](&p);
    if (j->unknown == TY_FIND_OUTPUT)
      ty_finish_area(j->call, (ty_area){plane, 0, p.count, positions});
  }
}

static ty_status run_job(job *j, int64_t padded_pixels) {
  const ty_runtime *runtime = j->call->runtime;
  int64_t taps = ty_window_taps(&j->window), positions = ty_window_positions(&j->window);
  int64_t tasks = j->batch * j->vectors;
  int threads = (int)TY_MIN(runtime->threads, tasks);
  ty_buffer *scratch;
  j->scratch_floats = (padded_pixels + positions + 2 * taps) * j->lanes;
  TY_TRY(ty_buffer_new(runtime->heap, threads * j->scratch_floats * sizeof(float), &scratch));
  j->scratch = scratch->data;
  ty_parallel(threads, tasks, ty_grain(positions * (taps + j->lanes)), run_tasks, j);
  ty_buffer_release(scratch);
  return TY_OK;
}

// Each image gives a share of the sum, and they are added in order.
static ty_status find_weight(job *j, int64_t padded_pixels) {
  const ty_tensor *weight = j->call->out[0];
  int64_t count = ty_numel(&weight->type);
  ty_buffer *shares;
  TY_TRY(ty_buffer_new(j->call->runtime->heap, j->batch * count * sizeof(float), &shares));
  j->weight = shares->data;
  ty_status status = run_job(j, padded_pixels);
  float *sums = memset(weight->data, 0, count * sizeof(float));
  for (int64_t image = 0; image < j->batch && !status; image++)
    for (int64_t i = 0; i < count; i++) sums[i] += j->weight[image * count + i];
  ty_buffer_release(shares);
  return status;
}

ty_status ty_convolve_depthwise(const ty_call *call, ty_unknown unknown, bool *done) {
  const ty_tensor *image = unknown == TY_FIND_IMAGE ? call->out[0] : call->in[0];
  const ty_tensor *weight = unknown == TY_FIND_WEIGHT ? call->out[0] : call->in[1];
  const ty_tensor *output =
      unknown == TY_FIND_OUTPUT ? call->out[0] : call->in[unknown == TY_FIND_WEIGHT];
  int64_t channels = image->type.shape[1];
  *done = false;
  if (image->type.dtype != TY_F32 || channels < FEWEST_CHANNELS || weight->type.shape[1] != 1 ||
      weight->type.shape[0] != channels)
    return TY_OK;
  int64_t lanes = TY_SIMD_PICK(ty_plane_loops, call->runtime->isa)->lanes;
  job j = {.call = call,
           .unknown = unknown,
           .window = ty_convolution_window(call, &image->type, &weight->type, &output->type),
           .batch = image->type.shape[0],
           .channels = channels,
           .lanes = lanes,
           .vectors = TY_CEIL_DIV(channels, lanes),
           .image = image->data,
           .weight = weight->data,
           .output = output->data};
  double padded_pixels = 1;
  for (int axis = 0; axis < TY_MOST_WINDOW_AXES; axis++)
    padded_pixels *= (double)ty_padded_size(&j.window.axes[axis]);
  if (padded_pixels > TY_MOST_GATHERED_PIXELS) return TY_OK;
  *done = true;
  return unknown == TY_FIND_WEIGHT ? find_weight(&j, (int64_t)padded_pixels)
                                   : run_job(&j, (int64_t)padded_pixels);
}
