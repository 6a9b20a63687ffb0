// The memory plan: offsets in one arena for each place, reused after each last use.
#include "src/lower/binding.h"

typedef struct gap {
  size_t offset, size;
} gap;

// Ordered by offset. The last gap has no end.
typedef TY_VEC(gap) gap_list;

static size_t size_of(const ty_slot *slot) {
  return TY_ROUND_UP((size_t)TY_MAX(ty_bytes(&slot->tensor.type), 1), TY_ALIGNMENT);
}

static void remove_gap(gap_list *gaps, size_t index) {
  memmove(gaps->items + index, gaps->items + index + 1, (--gaps->count - index) * sizeof(gap));
}

// Takes memory from the smallest gap that fits. False if the arena would be larger than any memory.
static bool take(gap_list *gaps, ty_slot *slot) {
  size_t size = size_of(slot), best = gaps->count - 1;
  for (size_t i = 0; i < gaps->count; i++)
    if (gaps->items[i].size >= size && gaps->items[i].size < gaps->items[best].size) best = i;
  gap *from = &gaps->items[best];
  if (from->size <= size && best == gaps->count - 1) return false;
  slot->offset = (int64_t)from->offset;
  *from = (gap){from->offset + size, from->size - size};
  if (!from->size) remove_gap(gaps, best);
  return true;
}

static bool give_back(gap_list *gaps, const ty_slot *slot) {
  gap freed = {slot->offset, size_of(slot)};
  size_t at = 0;
  while (gaps->items[at].offset < freed.offset) at++;
  if (!TY_VEC_RESERVE(gaps, gaps->count + 1)) return false;
  memmove(gaps->items + at + 1, gaps->items + at, (gaps->count++ - at) * sizeof(gap));
  gaps->items[at] = freed;
  for (size_t i = at + 1; i >= at && i > 0; i--) {
    if (gaps->items[i - 1].offset + gaps->items[i - 1].size != gaps->items[i].offset) continue;
    gaps->items[i - 1].size += gaps->items[i].size;
    remove_gap(gaps, i);
  }
  return true;
}

static bool take_over_operand(const ty_step *step, size_t index, int result) {
  for (int i = 0; i < step->call.n_in; i++) {
    ty_slot *old = ty_slot_of(step->call.in[i])->root;
    if (old->storage != TY_PLANNED || old->last != index || !ty_may_overwrite(step, result, old))
      continue;
    ty_slot_of(step->call.out[result])->offset = old->offset;
    old->last = TY_BEYOND_RUN;
    return true;
  }
  return false;
}

// In a loop, a new value reuses the buffer of the value that it is computed from.
static void take_over_buffer(ty_step *step, size_t index, int result) {
  ty_slot *slot = ty_slot_of(step->call.out[result]);
  if (!step->op->block->owner) return;
  for (int i = 0; i < step->call.n_in && !slot->overwrites; i++) {
    ty_slot *old = ty_slot_of(step->call.in[i])->root;
    if (old->last != index || old->consumer || !ty_may_be_consumed(old) ||
        ty_op_is(old->op, TY_OP_variable) || !ty_may_overwrite(step, result, old))
      continue;
    slot->overwrites = old;
    old->consumer = step;
    step->consumes = true;
  }
}

static bool plan_results(ty_binding *binding, gap_list *gaps, size_t index, bool in_place) {
  ty_step *step = &binding->steps.items[index];
  for (int i = 0; i < step->call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step->call.out[i]);
    bool allocates = slot->storage == TY_OWNED && index < binding->first_sure;
    step->allocates |= allocates;
    if (allocates && in_place) take_over_buffer(step, index, i);
    if (slot->storage != TY_PLANNED || (in_place && take_over_operand(step, index, i))) continue;
    ty_place place = slot->tensor.type.place;
    if (!take(&gaps[place], slot)) return false;
    binding->arena_bytes[place] = TY_MAX(binding->arena_bytes[place], slot->offset + size_of(slot));
  }
  return true;
}

// Frees what `step` uses, if that is last used by step number `last`.
static bool close_slots(ty_binding *binding, gap_list *gaps, const ty_step *step, size_t last) {
  const ty_call *call = &step->call;
  for (int i = 0; i < call->n_in + call->n_out; i++) {
    ty_slot *root = ty_slot_of(i < call->n_in ? call->in[i] : call->out[i - call->n_in])->root;
    if (root->last != last) continue;
    root->last = TY_BEYOND_RUN; // so that a second operand on that memory does not free it again
    if (root->storage == TY_PLANNED && !give_back(&gaps[root->tensor.type.place], root))
      return false;
    if (root->storage != TY_OWNED && root->storage != TY_LATE && !root->consumer) continue;
    root->next_closed = binding->steps.items[last].closed;
    binding->steps.items[last].closed = root;
  }
  return true;
}

static bool plan_steps(ty_binding *binding, gap_list *gaps) {
  const ty_step *steps = binding->steps.items;
  for (size_t begin = 0, end; begin < binding->steps.count; begin = end) {
    bool in_place = !steps[begin].region && !binding->block->program->is_watched;
    end = begin + (steps[begin].region ? steps[begin].region->count : 1);
    for (size_t i = begin; i < end; i++)
      if (!plan_results(binding, gaps, i, in_place)) return false;
    for (size_t i = begin; i < end; i++)
      if (!close_slots(binding, gaps, &steps[i], end - 1)) return false;
  }
  return true;
}

ty_status ty_plan(ty_binding *binding) {
  TY_TRY(ty_plan_writes(binding));
  if (binding->runtime.threads > 1 && !binding->uses_device &&
      !binding->block->program->is_watched) {
    TY_TRY(ty_plan_regions(binding, 0, binding->first_sure));
    TY_TRY(ty_plan_regions(binding, binding->first_sure, binding->steps.count));
  }
  gap_list gaps[TY_PLACE_COUNT] = {0};
  bool fits = true;
  for (int place = 0; place < (binding->uses_device ? TY_PLACE_COUNT : 1); place++)
    fits &= TY_VEC_PUSH(&gaps[place], (gap){0, INT64_MAX});
  fits = fits && plan_steps(binding, gaps);
  for (size_t i = 0; i < binding->inputs.count && fits; i++)
    if (binding->inputs.items[i]->consumer) fits = TY_VEC_PUSH(&binding->consumed_inputs, i);
  for (int place = 0; place < TY_PLACE_COUNT; place++) TY_VEC_FREE(&gaps[place]);
  return fits ? TY_OK : ty_fail(TY_RESOURCE_EXHAUSTED, "there is not enough memory for the run");
}
