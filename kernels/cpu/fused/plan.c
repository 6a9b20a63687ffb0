// Planning a fused group: the length of a row, the storage of each value, and the tasks.
#include "kernels/cpu/fused/plan.h"

#include "src/runtime/span.h"

enum {
  SHORTEST_ROW = 16,
  SHORTEST_RAGGED_ROW = 48,
  TASK_ELEMENTS = 4096,
  COLUMN_STRIP = 1024,
  TRANSPOSED_STRIP = 128
};

static int64_t run_of(const ty_walk *walk) { return walk->shape[walk->rank - 1]; }
static int64_t stride_of(const ty_walk *walk) { return walk->strides[walk->rank - 1]; }
static bool is_dense_or_constant(const ty_walk *walk) { return (uint64_t)stride_of(walk) <= 1; }

// Such an input is gathered in blocks of many short rows, which use whole lines of the cache.
static bool is_transposed(const ty_walk *walk) {
  return walk->rank > 1 && walk->strides[walk->rank - 2] == 1 && stride_of(walk) >= SHORTEST_ROW;
}

// The longest run in which every input that is worth reading in place is regular.
static int64_t choose_row(const ty_tile_program *program) {
  int64_t row = program->elements;
  for (int i = 0; i < program->n_inputs; i++) {
    const ty_walk *walk = &program->inputs[i].walk;
    int64_t run = run_of(walk);
    if ((is_dense_or_constant(walk) || is_transposed(walk)) && run < row && row % run == 0 &&
        run >= (run % SHORTEST_ROW ? SHORTEST_RAGGED_ROW : SHORTEST_ROW))
      row = run;
  }
  return row;
}

static bool is_folded(const ty_tile_program *program, int value) {
  for (int i = 0; i < program->n_steps; i++)
    if (program->steps[i].loop == TY_NO_LOOP && program->steps[i].operands[0] == value) return true;
  return false;
}

static ty_storage in_register(const ty_tile_plan *p, ty_level level, ty_dtype dtype) {
  int64_t item = ty_dtype_size(dtype);
  return (ty_storage){.level = level,
                      .item = item,
                      .row_step = level == TY_PER_ELEMENT ? item * p->row : item,
                      .column_step = level == TY_PER_ROW ? 0 : item};
}

// An input that cannot be read in place keeps its register, and is gathered into it.
static ty_status plan_input(ty_tile_plan *p, ty_arena *arena, int value) {
  const ty_tile_input *input = &p->program->inputs[value - p->program->n_steps];
  ty_walk walk = input->walk;
  ty_storage *storage = &p->storages[value];
  *storage = in_register(p, input->level, input->dtype);
  storage->index = input->operand;
  if (!is_dense_or_constant(&walk)) return TY_OK;
  if (input->level == TY_PER_ROW) {
    if (walk.rank == 1) {
      storage->home = TY_IN_OPERAND;
      storage->row_step *= stride_of(&walk);
    }
    return TY_OK;
  }
  if (run_of(&walk) % p->row || (!stride_of(&walk) && is_folded(p->program, value))) return TY_OK;
  storage->home = TY_IN_OPERAND;
  storage->column_step *= stride_of(&walk);
  walk.shape[walk.rank - 1] /= p->row;
  walk.strides[walk.rank - 1] *= p->row;
  if (walk.rank > 1 && run_of(&walk) == 1) walk.rank--;
  storage->row_step = stride_of(&walk) * storage->item;
  if (walk.rank == 1) return TY_OK;
  p->period = ty_common_divisor(p->period, run_of(&walk));
  storage->rows = ty_arena_copy(arena, &walk, sizeof walk);
  return storage->rows ? TY_OK : ty_out_of_memory();
}

// Folds are cut as the kernels of reductions cut them, so fusion does not change their bits.
static void cut_into_tasks(ty_tile_plan *p, int threads) {
  const ty_tile_program *program = p->program;
  bool whole_rows = false;
  for (const ty_tile_step *step = program->steps; step < program->steps + program->n_steps;
       step++) {
    p->folds_rows |= step->loop == TY_NO_LOOP && step->level == TY_PER_ROW;
    p->folds_columns |= step->level == TY_PER_COLUMN;
    whole_rows |= step->loop != TY_NO_LOOP && step->level == TY_PER_ROW;
    for (int k = 0; k < step->n_operands; k++)
      whole_rows |= p->storages[step->operands[k]].level == TY_PER_ROW;
  }
  bool transposes = false;
  for (int i = 0; i < program->n_inputs; i++) transposes |= is_transposed(&program->inputs[i].walk);
  int64_t widest = whole_rows         ? p->row
                   : p->folds_rows    ? TY_RUN_CHUNK
                   : p->folds_columns ? COLUMN_STRIP
                   : transposes       ? TRANSPOSED_STRIP
                                      : TASK_ELEMENTS;
  p->task_columns = TY_MIN(p->row, widest);
  // Rows that cannot be taken as one long row each cost at least a vector.
  int64_t width = TY_MAX(p->task_columns, whole_rows || p->folds_rows ? SHORTEST_ROW : 1);
  p->task_rows = p->folds_columns ? TY_ROW_CHUNK : TY_MAX(TASK_ELEMENTS / width, 1);
  p->task_rows = TY_MIN(p->task_rows, p->rows);
  p->column_tasks = TY_CEIL_DIV(p->row, p->task_columns);
  p->tasks = TY_CEIL_DIV(p->rows, p->task_rows) * p->column_tasks;
  p->grain = ty_grain_among(threads, p->tasks, p->task_rows * width * program->n_steps / 2);
  p->has_partials =
      (p->folds_rows && p->column_tasks > 1) || (p->folds_columns && p->task_rows < p->rows);
}

ty_status ty_tile_plan_make(ty_tile_plan *p, const ty_call *call) {
  const ty_tile_program *program = p->program;
  p->storages = TY_NEW(call->arena, ty_storage, program->n_steps + program->n_inputs);
  if (!p->storages) return ty_out_of_memory();
  p->row = program->row ? program->row : choose_row(program);
  p->period = p->rows = program->elements / p->row;
  for (int i = 0; i < program->n_steps; i++)
    p->storages[i] = in_register(p, program->steps[i].level, program->steps[i].dtype);
  for (int i = 0; i < program->n_inputs; i++)
    TY_TRY(plan_input(p, call->arena, program->n_steps + i));
  for (int i = 0; i < call->n_out; i++) {
    ty_storage *storage = &p->storages[program->outputs[i]];
    if (program->outputs[i] < program->n_steps) {
      storage->home = TY_IN_RESULT;
      storage->index = i;
    }
  }
  cut_into_tasks(p, call->runtime->threads);
  p->schedule = &p->interpreted;
  return ty_tile_schedule(p, call, false, &p->interpreted);
}

// The last stage that has the value among its operands, or among its results; -1 if none has.
static int find_stage(const ty_schedule *schedule, int value, bool as_result) {
  for (int i = schedule->n_stages - 1; i >= 0; i--) {
    const ty_stage *stage = &schedule->stages[i];
    const int *values = stage->values + (as_result ? stage->n_operands : 0);
    for (int k = 0; k < (as_result ? stage->n_results : stage->n_operands); k++)
      if (values[k] == value) return i;
  }
  return -1;
}

bool ty_tile_is_read_before(const ty_tile_plan *p, int input, int value) {
  const ty_storage *from = &p->storages[input], *to = &p->storages[value];
  bool lines_up = p->program->elements == 1 || (from->column_step == to->column_step &&
                                                (from->row_step == to->row_step || p->rows == 1));
  if (from->home != TY_IN_OPERAND || from->rows || from->item != to->item || !lines_up ||
      from->level != TY_PER_ELEMENT || to->level != TY_PER_ELEMENT)
    return false;
  return find_stage(&p->interpreted, input, false) <= find_stage(&p->interpreted, value, true) &&
         find_stage(&p->generated, input, false) <= find_stage(&p->generated, value, true);
}
