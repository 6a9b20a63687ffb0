// Ordering the steps of a fused group into stages, and giving out registers.
//
// For the interpreter each step is a stage. For generated code a stage is as many steps as can
// share one loop; the others, such as folds and calls of SLEEF, stay stages of their own.
#include "kernels/cpu/fused/generate.h"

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

static bool is_needed_later(const scheduler *s, int value) {
  const ty_tile_step *steps = s->plan->program->steps;
  for (int i = value + 1; i < s->n_steps; i++)
    if (!s->is_ready[i] && holds(steps[i].operands, steps[i].n_operands, value)) return true;
  return s->plan->places[value].home == TY_IN_RESULT;
}

static ty_status add_stage(scheduler *s, ty_stage stage) {
  int count = stage.n_operands + stage.n_results;
  stage.is_flat = true;
  for (int i = 0; i < count; i++) {
    const ty_spot *place = &s->plan->places[stage.values[i]];
    stage.is_flat &= place->row_step == place->column_step * s->plan->row;
    s->schedule->only_maps &= place->level == TY_PER_ELEMENT && !place->rows;
    if (stage.kind == TY_LOOP && i < stage.n_operands)
      stage.uniform |= (unsigned)ty_is_uniform(place, stage.level) << i;
  }
  s->schedule->only_maps &= stage.kind == TY_LOOP || stage.kind == TY_GENERATED;
  s->schedule->is_flat &= stage.is_flat;
  stage.values = ty_arena_copy(s->call->arena, stage.values, count * sizeof(int));
  if (stage.steps)
    stage.steps = ty_arena_copy(s->call->arena, stage.steps, stage.n_steps * sizeof(int));
  s->schedule->stages[s->schedule->n_stages++] = stage;
  return stage.values && (stage.steps || !stage.n_steps) ? TY_OK : ty_out_of_memory();
}

static ty_status gather_operands(scheduler *s, const int *values, int count) {
  for (const int *value = values; value < values + count; value++) {
    const ty_spot *place = &s->plan->places[*value];
    if (s->is_ready[*value] || place->home != TY_IN_REGISTER) continue;
    s->is_ready[*value] = true;
    TY_TRY(add_stage(s, (ty_stage){TY_GATHER, place->level, .n_results = 1, .values = value}));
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
  if (step->loop != TY_NO_LOOP)
    stage.kind = TY_LOOP, stage.loop = ty_loop_at(s->call->runtime->isa, step->loop)->run;
  return add_stage(s, stage);
}

// Takes every step that can run by now in one loop with `first`.
static ty_status add_run(scheduler *s, int first, ty_dtype lanes) {
  const ty_tile_step *all = s->plan->program->steps;
  int steps[TY_TILE_STEPS], values[TY_TILE_VALUES];
  ty_stage stage = {TY_GENERATED, all[first].level, .values = values, .steps = steps};
  bool is_regular = true;
  for (int i = first; i < s->n_steps; i++) {
    if (!can_run(s, i) || all[i].level != stage.level || !ty_can_generate(&all[i], lanes)) continue;
    for (int k = 0; k < all[i].n_operands; k++) {
      int value = all[i].operands[k];
      const ty_spot *place = &s->plan->places[value];
      is_regular &= place->row_step == place->column_step * s->plan->row;
      if (!holds(steps, stage.n_steps, value) && !holds(values, stage.n_operands, value))
        values[stage.n_operands++] = value;
    }
    s->is_ready[steps[stage.n_steps++] = i] = true;
  }
  if (stage.n_steps == 1 && (is_regular || stage.level == TY_PER_ROW)) return add_step(s, first);
  for (int i = 0; i < stage.n_steps; i++)
    if (is_needed_later(s, steps[i])) values[stage.n_operands + stage.n_results++] = steps[i];
  TY_TRY(gather_operands(s, values, stage.n_operands));
  return add_stage(s, stage);
}

// Steps that stand alone go first, so that runs become as long as they can.
static ty_status add_next(scheduler *s, int first) {
  const ty_tile_step *steps = s->plan->program->steps;
  for (int i = first; i < s->n_steps; i++)
    if (can_run(s, i) && !ty_is_float(ty_lanes_of(&steps[i]))) return add_step(s, i);
  for (int i = first; i < s->n_steps; i++)
    if (can_run(s, i) && steps[i].level == TY_PER_ROW) return add_run(s, i, ty_lanes_of(&steps[i]));
  return add_run(s, first, ty_lanes_of(&steps[first]));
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
      if (s->plan->places[value].home != TY_IN_REGISTER) continue;
      bank *own = &banks[s->plan->places[value].level == TY_PER_ROW];
      if (k >= stage->n_operands)
        schedule->offsets[value] = own->n_free ? own->free[--own->n_free] : own->count++;
      else if (last[value] == i)
        own->free[own->n_free++] = (int)schedule->offsets[value], last[value] = -1;
    }
  }
}

static void place_registers(const scheduler *s) {
  const ty_tile_plan *p = s->plan;
  ty_schedule *schedule = s->schedule;
  bank banks[2];
  for (int i = 0; i < 2; i++) banks[i].count = banks[i].n_free = 0;
  number_registers(s, banks);
  int64_t item = 1;
  for (int i = 0; i < schedule->n_stored; i++)
    item = TY_MAX(item, p->places[schedule->stored[i]].item);
  int64_t fitting = TY_MAX(CACHED_BYTES / (TY_MAX(banks[0].count, 1) * item) / UNIT, 1) * UNIT;
  schedule->block = banks[0].count || schedule->n_stages > 1 ? TY_MIN(fitting, LONGEST_BLOCK)
                                                             : p->program->elements;
  if (p->folds_rows || banks[1].count) schedule->block = TY_MAX(schedule->block, p->task_columns);
  // The spare line keeps registers from falling on the same sets of the cache.
  int64_t sizes[] = {TY_ROUND_UP(schedule->block * item, TY_ALIGNMENT) + TY_ALIGNMENT,
                     TY_ROUND_UP(TY_MIN(TY_MOST_BLOCK_ROWS, p->task_rows) * item, TY_ALIGNMENT)};
  for (int i = 0; i < schedule->n_stored; i++) {
    int64_t *offset = &schedule->offsets[schedule->stored[i]];
    bool per_row = p->places[schedule->stored[i]].level == TY_PER_ROW;
    *offset = *offset * sizes[per_row] + (per_row ? banks[0].count * sizes[0] : 0);
  }
  schedule->scratch_bytes = banks[0].count * sizes[0] + banks[1].count * sizes[1];
}

ty_status ty_tile_schedule(const ty_tile_plan *plan, const ty_call *call, bool generated,
                           ty_schedule *schedule) {
  scheduler s = {plan, call, schedule, plan->program->n_steps, {0}};
  int n_values = s.n_steps + plan->program->n_inputs, most_stages = s.n_steps;
  for (int i = s.n_steps; i < n_values; i++) most_stages += plan->places[i].home == TY_IN_REGISTER;
  schedule->stages = TY_NEW(call->arena, ty_stage, most_stages);
  schedule->stored = TY_NEW(call->arena, int, n_values);
  schedule->offsets = TY_NEW(call->arena, int64_t, n_values);
  if (!schedule->stages || !schedule->stored || !schedule->offsets) return ty_out_of_memory();
  schedule->only_maps = schedule->is_flat = true;
  for (int i = 0; i < s.n_steps; i++)
    while (!s.is_ready[i]) TY_TRY(generated ? add_next(&s, i) : add_step(&s, i));
  place_registers(&s);
  return TY_OK;
}
