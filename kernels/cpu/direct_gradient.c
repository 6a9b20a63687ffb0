// The gradient of a direct convolution with respect to its weight. It is summed in the packed form,
// a box of pixels at a time. A small weight has several partial sums (split-K), so that there are
// enough tasks; their number depends on shapes alone.
#include "kernels/cpu/direct_plan.h"
#include "src/runtime/loops.h"

enum {
  BOX = 96, // pixels, whose gradients stay in the first-level cache
  ENOUGH_TASKS = 16,
  FEWEST_BOXES = 2, // of a partial sum
};

typedef struct job {
  ty_direct_plan plan;
  ty_tensor output; // contiguous, with its channels last
  float *sums;      // a packed weight for each split
  int add;          // the number of that loop
  int64_t boxes, chunks, splits;
  int64_t panels_in_task, blocks; // the latter are the tasks of a split
} job;

static void add_box(const job *j, int64_t block_index, int64_t split, int64_t box, bool is_first,
                    int worker) {
  const ty_direct_plan *p = &j->plan;
  ty_direct_loop *loop = p->by_lanes ? p->loops->find_panel_by_lanes : p->loops->find_panel;
  ty_phase_axis phase[TY_MOST_WINDOW_AXES];
  ty_output_phase(p, phase);
  int64_t step = p->groups * p->columns, first = block_index / j->chunks * j->panels_in_task;
  ty_span pixels = {box * BOX, TY_MIN((box + 1) * BOX, p->pixels)};
  ty_pixel_table table = ty_direct_table(p, worker, phase, pixels,
                                         (float *)j->output.data + pixels.begin * step, step);
  for (int64_t i = first; i < first + j->panels_in_task; i++) {
    ty_panel panel = ty_panel_at(p, i);
    ty_direct_block block = ty_block_at(p, &panel, block_index % j->chunks * p->chunk,
                                        j->sums + split * ty_packed_floats(p));
    block.table = &table;
    block.accumulates = !is_first;
    block.scratch = ty_direct_scratch(p, worker);
    loop(&block);
  }
}

// Adds the partial sums of one block, and moves it into the result.
static void finish_block(const job *j, int64_t panel_index, int64_t chunk) {
  const ty_direct_plan *p = &j->plan;
  const ty_call *call = p->convolution->call;
  ty_panel panel = ty_panel_at(p, panel_index);
  ty_direct_block block = ty_block_at(p, &panel, chunk * p->chunk, j->sums);
  ty_loop add = ty_loop_at(call->runtime->isa, j->add)->run;
  for (int64_t split = 1; split < j->splits; split++)
    add(block.panel, (const void *[]){block.panel, block.panel + split * ty_packed_floats(p)}, 0,
        block.channels * p->taps * panel.width);
  ty_unpack_block(p, &panel, chunk * p->chunk, call->out[0]->data, j->sums);
}

static void finish_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t i = begin; i < end; i++) finish_block(j, i / j->chunks, i % j->chunks);
}

static void sum_blocks(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t task = begin; task < end; task++) {
    int64_t split = task / j->blocks, first = split * j->boxes / j->splits;
    for (int64_t box = first; box < (split + 1) * j->boxes / j->splits; box++)
      add_box(j, task % j->blocks, split, box, box == first, worker);
  }
}

static ty_status sum(job *j, ty_buffer **sums) {
  ty_direct_plan *p = &j->plan;
  const ty_convolution *c = p->convolution;
  const ty_runtime *runtime = c->call->runtime;
  int threads = ty_direct_threads(p);
  ty_tensor output = ty_with_channels_last(c, c->output);
  TY_TRY(ty_make_contiguous(runtime, &output, &j->output));
  TY_TRY(ty_direct_open(p, threads, BOX, BOX * p->loops->widest_panel * p->loops->lanes));
  TY_TRY(ty_buffer_new(runtime->heap, j->splits * ty_packed_floats(p) * sizeof(float), sums));
  j->sums = (*sums)->data;
  ty_parallel(threads, j->splits * j->blocks, 1, sum_blocks, j);
  int64_t blocks = p->groups * p->panels * j->chunks;
  ty_parallel(threads, blocks, ty_grain(j->splits * ty_packed_floats(p) / blocks), finish_blocks,
              j);
  return TY_OK;
}

ty_status ty_find_weight_directly(const ty_convolution *c) {
  job j = {ty_direct_plan_of(c)};
  const ty_direct_plan *p = &j.plan;
  j.boxes = TY_CEIL_DIV(p->pixels, BOX);
  j.chunks = TY_CEIL_DIV(p->channels, p->chunk);
  // Groups read different channels, and memory comes fastest if one task reads all of a pixel.
  bool takes_all = c->groups > 1 && j.boxes >= ENOUGH_TASKS * FEWEST_BOXES;
  j.panels_in_task = takes_all ? p->groups * p->panels : 1;
  j.blocks = p->groups * p->panels / j.panels_in_task * j.chunks;
  j.splits = TY_MIN(TY_CEIL_DIV(ENOUGH_TASKS, j.blocks), TY_CEIL_DIV(j.boxes, FEWEST_BOXES));
  j.add = ty_loop_find(TY_OP_add, TY_F32, TY_F32);
  ty_buffer *sums = NULL;
  ty_status status = sum(&j, &sums);
  ty_buffer_release(sums);
  ty_tensor_release(&j.output);
  ty_direct_close(&j.plan);
  return status;
}
