// Ordering the steps of a fused group into stages, and giving out registers.
//
// For the interpreter each step is a stage. For generated code a stage is as many steps as can
// share one loop, with the folds of their results; the others, such as calls of SLEEF, stay stages
// of their own.
#include "kernels/cpu/fused/generate.h"
#include "kernels/cpu/rows.h"

enum { CACHED_BYTES = 24 << 10, LONGEST_BLOCK = 4096, UNIT = 16 };

typedef struct scheduler {
  const ty_tile_plan *plan;
  const ty_call *call;
  ty_schedule *schedule;
  int n_steps;
  bool is_ready[TY_TILE_VALUES];
} scheduler;

static bool can_run(const scheduler *s, int index) {
  const ty_tile_step *step = &s->plan->program->steps[index];
  for (int k = 0; k < step->n_operands; k++)
    if (step->operands[k] < s->n_steps && !s->is_ready[step->operands[k]]) return false;
  return !s->is_ready[index];
}

static bool holds(const int *list, int count, int value) {
  while (count-- && list[count] != value) {
  }
  return count >= 0;
}

static bool is_read_later(const scheduler *s, int value) {
  const ty_tile_step *steps = s->plan->program->steps;
  for (int i = value + 1; i < s->n_steps; i++)
    if (!s->is_ready[i] && holds(steps[i].operands, steps[i].n_operands, value)) return true;
  return false;
}

static bool is_needed_later(const scheduler *s, int value) {
  return is_read_later(s, value) || s->plan->storages[value].home == TY_IN_RESULT;
}

// Rounding to bf16 takes many instructions, which cost less in a loop of their own than at the end
// of a long chain.
static bool is_last_rounding(const scheduler *s, int index) {
  return s->plan->program->steps[index].dtype == TY_BF16 && !is_read_later(s, index);
}

static ty_status add_stage(scheduler *s, ty_stage stage) {
  int count = stage.n_operands + stage.n_results;
  stage.is_flat = true;
  for (int i = 0; i < count; i++) {
    const ty_storage *storage = &s->plan->storages[stage.values[i]];
    stage.is_flat &= storage->row_step == storage->column_step * s->plan->row;
    s->schedule->only_maps &= storage->level == TY_PER_ELEMENT && !storage->rows;
    if (stage.kind == TY_LOOP && i < stage.n_operands)
      stage.uniform |= (unsigned)ty_is_uniform(storage, stage.level) << i;
  }
  s->schedule->only_maps &= stage.kind == TY_LOOP || stage.kind == TY_GENERATED;
  s->schedule->is_flat &= stage.is_flat;
  stage.values = ty_arena_copy(s->call->arena, stage.values, count * sizeof(int));
  if (stage.steps)
    stage.steps =
        ty_arena_copy(s->call->arena, stage.steps, (stage.n_steps + stage.n_folds) * sizeof(int));
  s->schedule->stages[s->schedule->n_stages++] = stage;
  return stage.values && (stage.steps || stage.kind != TY_GENERATED) ? TY_OK : ty_out_of_memory();
}

static ty_status gather_operands(scheduler *s, const int *values, int count) {
  for (const int *value = values; value < values + count; value++) {
    const ty_storage *storage = &s->plan->storages[*value];
    if (s->is_ready[*value] || storage->home != TY_IN_REGISTER) continue;
    s->is_ready[*value] = true;
    TY_TRY(add_stage(s, (ty_stage){TY_GATHER, storage->level, .n_results = 1, .values = value}));
  }
  return TY_OK;
}

static ty_status add_step(scheduler *s, int index) {
  const ty_tile_step *step = &s->plan->program->steps[index];
  int values[TY_LOOP_OPERANDS + 1];
  memcpy(values, step->operands, sizeof step->operands);
  values[step->n_operands] = index;
  s->is_ready[index] = true;
  TY_TRY(gather_operands(s, values, step->n_operands));
  ty_stage stage = {TY_FOLD, step->level, .n_operands = step->n_operands, .n_results = 1,
                    .values = values};
  if (step->loop != TY_NO_LOOP) {
    stage.kind = TY_LOOP;
    stage.loop = ty_loop_at(s->call->runtime->isa, step->loop)->run;
  }
  return add_stage(s, stage);
}

// Generated code folds one chunk of a row, in the order in which the kernels of reductions do.
static bool is_generated_fold(const scheduler *s, int index) {
  const ty_tile_step *step = &s->plan->program->steps[index];
  return ty_fold_formula_of(step).text && s->plan->task_columns <= TY_RUN_CHUNK &&
         s->plan->storages[step->operands[0]].level == TY_PER_ELEMENT;
}

// Adds a step to a stage that is being made, with those of its operands that are new to it.
static void take_step(const scheduler *s, int index, ty_stage *stage, int *steps, int *values) {
  const ty_tile_step *step = &s->plan->program->steps[index];
  for (int k = 0; k < step->n_operands; k++) {
    int value = step->operands[k];
    if (!holds(steps, stage->n_steps, value) && !holds(values, stage->n_operands, value))
      values[stage->n_operands++] = value;
  }
  if (step->loop == TY_NO_LOOP) steps[stage->n_steps + stage->n_folds++] = index;
  else steps[stage->n_steps++] = index;
}

static void take_folds(scheduler *s, ty_level level, ty_dtype lanes, ty_stage *stage, int *steps,
                       int *values) {
  const ty_tile_step *all = s->plan->program->steps;
  for (int i = 0; i < s->n_steps; i++) {
    if (!can_run(s, i) || !is_generated_fold(s, i)) continue;
    if (all[i].level != level || all[i].dtype != lanes) continue;
    take_step(s, i, stage, steps, values);
    s->is_ready[i] = true;
  }
}

// A loop with such folds goes down strips of columns, and is too slow at writing whole values.
static void take_column_folds(scheduler *s, ty_dtype lanes, ty_stage *stage, int *steps,
                              int *values) {
  ty_stage without = *stage;
  take_folds(s, TY_PER_COLUMN, lanes, stage, steps, values);
  bool writes_elements = false;
  for (int i = 0; i < stage->n_steps; i++) writes_elements |= is_needed_later(s, steps[i]);
  if (!writes_elements) return;
  for (int i = 0; i < stage->n_folds; i++) s->is_ready[steps[stage->n_steps + i]] = false;
  *stage = without;
}

static bool are_regular(const scheduler *s, const int *values, int count) {
  for (const int *value = values; value < values + count; value++) {
    const ty_storage *storage = &s->plan->storages[*value];
    if (storage->row_step != storage->column_step * s->plan->row) return false;
  }
  return true;
}

// Takes every step that can run by now in one loop with `first`.
static ty_status add_run(scheduler *s, int first, ty_level level) {
  const ty_tile_step *all = s->plan->program->steps;
  ty_dtype lanes = ty_lanes_of(&all[first]);
  int steps[TY_TILE_STEPS], values[TY_TILE_VALUES];
  ty_stage stage = {TY_GENERATED, level, .values = values, .steps = steps};
  for (int i = first; i < s->n_steps; i++) {
    if (!can_run(s, i) || all[i].level != level || !ty_can_generate(&all[i], lanes)) continue;
    if (is_last_rounding(s, i)) continue;
    take_step(s, i, &stage, steps, values);
    s->is_ready[i] = true;
  }
  if (level == TY_PER_ELEMENT) take_folds(s, TY_PER_ROW, lanes, &stage, steps, values);
  if (level == TY_PER_ELEMENT && !stage.n_folds) take_column_folds(s, lanes, &stage, steps, values);
  if (stage.n_steps + stage.n_folds == 1 &&
      (stage.n_folds || level == TY_PER_ROW || are_regular(s, values, stage.n_operands)))
    return add_step(s, steps[0]);
  for (int i = 0; i < stage.n_steps + stage.n_folds; i++)
    if (i >= stage.n_steps || is_needed_later(s, steps[i]))
      values[stage.n_operands + stage.n_results++] = steps[i];
  TY_TRY(gather_operands(s, values, stage.n_operands));
  return add_stage(s, stage);
}

static bool stands_alone(const scheduler *s, int index) {
  const ty_tile_step *step = &s->plan->program->steps[index];
  if (step->loop == TY_NO_LOOP) return !is_generated_fold(s, index);
  return !ty_is_float(ty_lanes_of(step)) || is_last_rounding(s, index);
}

// Steps that stand alone go first, so that runs become as long as they can.
static ty_status add_next(scheduler *s, int first) {
  const ty_tile_step *steps = s->plan->program->steps;
  for (int i = first; i < s->n_steps; i++)
    if (can_run(s, i) && stands_alone(s, i)) return add_step(s, i);
  for (int i = first; i < s->n_steps; i++)
    if (can_run(s, i) && steps[i].level == TY_PER_ROW && steps[i].loop != TY_NO_LOOP)
      return add_run(s, i, TY_PER_ROW);
  return add_run(s, first, steps[first].loop == TY_NO_LOOP ? TY_PER_ELEMENT : steps[first].level);
}

typedef struct bank {
  int count, n_free, free[TY_TILE_VALUES];
} bank;

// Leaves the number of each register in `offsets`. One is freed only after the stage that reads it
// last has been given its own.
static void number_registers(const scheduler *s, bank banks[2]) {
  ty_schedule *schedule = s->schedule;
  int last[TY_TILE_VALUES];
  for (int i = 0; i < s->n_steps + s->plan->program->n_inputs; i++) last[i] = -1;
  for (int i = 0; i < schedule->n_stages; i++)
    for (int k = 0; k < schedule->stages[i].n_operands + schedule->stages[i].n_results; k++) {
      int value = schedule->stages[i].values[k];
      if (last[value] < 0) schedule->stored[schedule->n_stored++] = value;
      last[value] = i;
    }
  for (int i = 0; i < schedule->n_stages; i++) {
    const ty_stage *stage = &schedule->stages[i];
    for (int k = stage->n_operands + stage->n_results - 1; k >= 0; k--) {
      int value = stage->values[k];
      if (s->plan->storages[value].home != TY_IN_REGISTER) continue;
      bank *own = &banks[s->plan->storages[value].level == TY_PER_ROW];
      if (k >= stage->n_operands) {
        schedule->offsets[value] = own->n_free ? own->free[--own->n_free] : own->count++;
      } else if (last[value] == i) {
        own->free[own->n_free++] = (int)schedule->offsets[value];
        last[value] = -1;
      }
    }
  }
}

static void lay_out_registers(const scheduler *s) {
  const ty_tile_plan *p = s->plan;
  ty_schedule *schedule = s->schedule;
  bank banks[2];
  for (int i = 0; i < 2; i++) banks[i].count = banks[i].n_free = 0;
  number_registers(s, banks);
  int64_t item = 1;
  for (int i = 0; i < schedule->n_stored; i++)
    item = TY_MAX(item, p->storages[schedule->stored[i]].item);
  int64_t fitting = TY_MAX(CACHED_BYTES / (TY_MAX(banks[0].count, 1) * item) / UNIT, 1) * UNIT;
  bool is_one_pass = !banks[0].count && schedule->n_stages == 1 && !p->folds_columns;
  schedule->block = is_one_pass ? p->program->elements : TY_MIN(fitting, LONGEST_BLOCK);
  if (p->folds_rows || banks[1].count) schedule->block = TY_MAX(schedule->block, p->task_columns);
  // The spare line keeps registers from falling on the same sets of the cache.
  int64_t sizes[] = {TY_ROUND_UP(schedule->block * item, TY_ALIGNMENT) + TY_ALIGNMENT,
                     TY_ROUND_UP(TY_MIN(TY_MOST_BLOCK_ROWS, p->task_rows) * item, TY_ALIGNMENT)};
  for (int i = 0; i < schedule->n_stored; i++) {
    int64_t *offset = &schedule->offsets[schedule->stored[i]];
    bool per_row = p->storages[schedule->stored[i]].level == TY_PER_ROW;
    *offset = *offset * sizes[per_row] + (per_row ? banks[0].count * sizes[0] : 0);
  }
  schedule->scratch_bytes = banks[0].count * sizes[0] + banks[1].count * sizes[1];
}

ty_status ty_tile_schedule(const ty_tile_plan *plan, const ty_call *call, bool generated,
                           ty_schedule *schedule) {
  scheduler s = {plan, call, schedule, plan->program->n_steps, {0}};
  int n_values = s.n_steps + plan->program->n_inputs, most_stages = s.n_steps;
  for (int i = s.n_steps; i < n_values; i++)
    most_stages += plan->storages[i].home == TY_IN_REGISTER;
  schedule->stages = TY_NEW(call->arena, ty_stage, most_stages);
  schedule->stored = TY_NEW(call->arena, int, n_values);
  schedule->offsets = TY_NEW(call->arena, int64_t, n_values);
  if (!schedule->stages || !schedule->stored || !schedule->offsets) return ty_out_of_memory();
  schedule->only_maps = schedule->is_flat = true;
  for (int i = 0; i < s.n_steps; i++)
    while (!s.is_ready[i]) TY_TRY(generated ? add_next(&s, i) : add_step(&s, i));
  lay_out_registers(&s);
  return TY_OK;
}
