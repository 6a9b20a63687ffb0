// Running the stages of a fused kernel on one block after another.
#include "kernels/cpu/fused/run.h"

#include <limits.h>

#include "kernels/cpu/moves.h"

// Where each value of a block begins, and the bytes from one of its rows to the next.
typedef struct block {
  ty_area area;
  char *at[TY_TILE_VALUES];
  int64_t step[TY_TILE_VALUES];
} block;

static char *operand_data(const ty_tile_job *j, int operand) {
  return operand == TY_FROM_PRODUCT ? j->plan->product_result.data : j->call->in[operand]->data;
}

static void locate(const ty_tile_job *j, block *b, char *scratch) {
  const ty_schedule *schedule = j->plan->schedule;
  for (int i = 0; i < schedule->n_stored; i++) {
    int value = schedule->stored[i];
    const ty_storage *storage = &j->plan->storages[value];
    if (storage->home == TY_IN_REGISTER) {
      b->at[value] = scratch + schedule->offsets[value];
      b->step[value] = storage->item * (storage->level == TY_PER_ROW ? 1 : b->area.columns);
      continue;
    }
    char *data = storage->home == TY_IN_RESULT ? j->results[storage->index]
                                               : operand_data(j, storage->index);
    int64_t down = storage->rows                     ? ty_walk_offset(storage->rows, b->area.top)
                   : storage->level == TY_PER_COLUMN ? 0
                                                     : b->area.top * storage->row_step;
    b->at[value] = data + down + b->area.left * storage->column_step;
    b->step[value] = storage->row_step;
  }
}

static void gather(const ty_tile_job *j, const block *b, int value, int64_t rows, int64_t count) {
  const ty_tile_program *program = j->plan->program;
  const ty_tile_input *input = &program->inputs[value - program->n_steps];
  const char *data = operand_data(j, input->operand);
  ty_walk walk = input->walk;
  int64_t row = input->level == TY_PER_ROW ? 1 : j->plan->row, left = b->area.left % row;
  if (rows > 1 && walk.shape[walk.rank - 1] == row) {
    // The block's columns are a walk of their own, so its rows are read together.
    data += left * walk.strides[walk.rank - 1] * walk.item;
    walk.shape[walk.rank - 1] = row = count;
    left = 0;
    count *= rows;
    rows = 1;
  }
  for (int64_t i = 0; i < rows; i++)
    ty_walk_read(j->call->runtime->isa, &walk, data, (b->area.top + i) * row + left, count,
                 b->at[value] + i * b->step[value]);
}

static void note_failure(ty_tile_job *j, int step) {
  for (int seen = INT_MAX; step < seen;)
    if (atomic_compare_exchange_weak(&j->failed, &seen, step)) break;
}

// After a failure the other steps still run, on whatever data is there, since an earlier step may
// fail on a later block.
static void run_loop(ty_tile_job *j, const block *b, const ty_stage *stage, int64_t rows,
                     int64_t count) {
  int result = stage->values[stage->n_operands];
  for (int64_t i = 0; i < rows; i++) {
    const void *operands[TY_LOOP_OPERANDS] = {NULL};
    for (int k = 0; k < stage->n_operands; k++)
      operands[k] = b->at[stage->values[k]] + i * b->step[stage->values[k]];
    if (!stage->loop(b->at[result] + i * b->step[result], operands, stage->uniform, count))
      note_failure(j, result);
  }
}

// Partial results are [rows, tasks across] or [tasks down, columns].
static char *fold_target(const ty_tile_plan *p, const block *b, int value) {
  const ty_storage *storage = &p->storages[value];
  ty_area a = b->area;
  if (storage->level == TY_PER_COLUMN)
    return b->at[value] + a.top / p->task_rows * p->row * storage->item;
  if (p->column_tasks == 1) return b->at[value];
  return b->at[value] + (a.top * (p->column_tasks - 1) + a.left / p->task_columns) * storage->item;
}

static void run_generated(const ty_tile_plan *p, const block *b, const ty_stage *stage,
                          int64_t rows, int64_t count) {
  char *at[TY_TILE_VALUES];
  int64_t step[TY_TILE_VALUES];
  int n_values = stage->n_operands + stage->n_results;
  for (int k = 0; k < n_values; k++) {
    int value = stage->values[k];
    bool is_fold = k >= n_values - stage->n_folds;
    at[k] = is_fold ? fold_target(p, b, value) : b->at[value];
    step[k] = b->step[value];
    // A fold down columns needs no step, so that argument tells it whether to continue from its
    // result.
    if (is_fold && p->storages[value].level == TY_PER_COLUMN)
      step[k] = b->area.top % p->task_rows != 0;
  }
  stage->code->run(at, step, rows, count);
}

static void run_fold(const ty_tile_job *j, const block *b, const ty_stage *stage) {
  const ty_tile_plan *p = j->plan;
  int operand = stage->values[0], result = stage->values[1];
  const ty_tile_step *step = &p->program->steps[result];
  const ty_row_loops *loops = ty_row_loops_for(j->call->runtime->isa, step->dtype);
  int64_t item = p->storages[result].item, spacing = b->step[operand] / item;
  ty_area a = b->area;
  char *to = fold_target(p, b, result);
  if (stage->level == TY_PER_COLUMN) {
    loops->columns[step->fold](to, b->at[operand], a.rows, spacing, a.columns,
                               a.top % p->task_rows != 0);
    return;
  }
  loops->rows[step->fold](to, b->at[operand], a.rows, spacing, a.columns);
}

static void run_block(ty_tile_job *j, block *b, char *scratch) {
  const ty_schedule *schedule = j->plan->schedule;
  bool has_whole_rows = b->area.columns == j->plan->row;
  locate(j, b, scratch);
  for (const ty_stage *stage = schedule->stages, *end = stage + schedule->n_stages; stage < end;
       stage++) {
    int64_t rows = b->area.rows, count = b->area.columns;
    if (stage->level == TY_PER_ROW) {
      count = rows;
      rows = 1;
    } else if (stage->is_flat && has_whole_rows) {
      count *= rows;
      rows = 1;
    }
    switch (stage->kind) {
    case TY_GENERATED: run_generated(j->plan, b, stage, rows, count); break;
    case TY_LOOP: run_loop(j, b, stage, rows, count); break;
    case TY_FOLD: run_fold(j, b, stage); break;
    case TY_GATHER: gather(j, b, stage->values[0], rows, count); break;
    }
  }
}

static inline char *start_of(const ty_tile_job *j, int value, const ty_area *area, char *scratch) {
  const ty_storage *storage = &j->plan->storages[value];
  if (storage->home == TY_IN_REGISTER) return scratch + j->plan->schedule->offsets[value];
  return (storage->home == TY_IN_RESULT ? j->results[storage->index]
                                        : operand_data(j, storage->index)) +
         area->top * storage->row_step + area->left * storage->column_step;
}

// An area that is one stretch of every value, and fits in a block, needs no cutting. For a few
// elements that would take longer than the arithmetic.
static inline bool is_stretch(const ty_tile_plan *p, const ty_area *area) {
  return p->schedule->only_maps && area->rows * area->columns <= p->schedule->block &&
         (area->rows == 1 || (p->schedule->is_flat && area->columns == p->row));
}

static inline void run_stretch(ty_tile_job *j, const ty_area *area, char *scratch) {
  static const int64_t no_steps[TY_TILE_VALUES];
  const ty_schedule *schedule = j->plan->schedule;
  char *at[TY_TILE_VALUES];
  for (const ty_stage *stage = schedule->stages, *end = stage + schedule->n_stages; stage < end;
       stage++) {
    int last = stage->n_operands + stage->n_results - 1;
    int64_t count = area->rows * area->columns;
    for (int k = 0; k <= last; k++) at[k] = start_of(j, stage->values[k], area, scratch);
    if (stage->kind == TY_GENERATED) stage->code->run(at, no_steps, 1, count);
    else if (!stage->loop(at[last], (const void *const *)at, stage->uniform, count))
      note_failure(j, stage->values[last]);
  }
}

// Inline, since a copy of the area would wait for the stores that have just made it.
__attribute__((always_inline)) static inline void run_area(ty_tile_job *j, ty_area area,
                                                           char *scratch) {
  const ty_tile_plan *p = j->plan;
  int64_t most = p->schedule->block, width = TY_MIN(area.columns, most);
  int64_t height = area.rows * width <= most ? area.rows : most / width;
  int64_t bottom = area.top + area.rows, right = area.left + area.columns;
  if (p->schedule->scratch_bytes) height = TY_MIN(height, TY_MOST_BLOCK_ROWS);
  if (p->folds_rows && p->column_tasks > 1)
    height = 1; // the rows' partial results are not adjacent
  block b;
  for (int64_t top = area.top, rows; top < bottom; top += rows) {
    rows = TY_MIN(height, bottom - top);
    if (p->period < p->rows) rows = TY_MIN(rows, p->period - top % p->period);
    for (int64_t left = area.left; left < right; left += width) {
      b.area = (ty_area){top, left, rows, TY_MIN(width, right - left)};
      run_block(j, &b, scratch);
    }
  }
}

void ty_tile_run_tasks(void *job, int64_t begin, int64_t end, int worker) {
  ty_tile_job *j = job;
  const ty_tile_plan *p = j->plan;
  _Alignas(TY_ALIGNMENT) char stack[TY_STACK_SCRATCH];
  char *scratch = j->scratch ? j->scratch + worker * p->schedule->scratch_bytes : stack;
  int64_t top = begin ? begin / p->column_tasks * p->task_rows : 0,
          left = begin ? begin % p->column_tasks * p->task_columns : 0;
  for (int64_t i = begin; i < end; i++) {
    run_area(j,
             (ty_area){top, left, TY_MIN(p->task_rows, p->rows - top),
                       TY_MIN(p->task_columns, p->row - left)},
             scratch);
    left += p->task_columns;
    if (left >= p->row) {
      top += p->task_rows;
      left = 0;
    }
  }
}

__attribute__((noinline)) static void run_in_blocks(ty_tile_job *j, const ty_area *area,
                                                    char *scratch) {
  run_area(j, *area, scratch);
}

void ty_tile_run_area(const ty_epilogue *job, const ty_area *area) {
  ty_tile_job *j = (ty_tile_job *)job;
  _Alignas(TY_ALIGNMENT) char scratch[TY_STACK_SCRATCH];
  if (is_stretch(j->plan, area)) run_stretch(j, area, scratch);
  else run_in_blocks(j, area, scratch);
}
