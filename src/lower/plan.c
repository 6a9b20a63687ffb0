// The memory plan: offsets in one arena, reused after each last use, and updates in place.
#include "src/lower/lower.h"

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

// From the tightest gap. False if the arena would be larger than any memory.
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

static bool place_step(ty_binding *binding, gap_list *gaps, size_t index) {
  const ty_call *call = &binding->steps.items[index].call;
  for (int i = 0; i < call->n_out; i++) {
    ty_slot *slot = ty_slot_of(call->out[i]);
    if (slot->storage != TY_PLANNED) continue;
    if (!take(gaps, slot)) return false;
    binding->arena_bytes = TY_MAX(binding->arena_bytes, slot->offset + size_of(slot));
  }
  for (int i = 0; i < call->n_in + call->n_out; i++) {
    ty_slot *root = ty_slot_of(i < call->n_in ? call->in[i] : call->out[i - call->n_in])->root;
    if (root->storage != TY_PLANNED || root->last != index) continue;
    root->last =
        TY_BEYOND_RUN; // so that a second operand on the same memory does not free it again
    if (!give_back(gaps, root)) return false;
  }
  return true;
}

static bool is_ready_to_store(const ty_slot *slot) {
  return (slot->storage != TY_LATE || slot->is_shaped) && ty_tensor_is_contiguous(&slot->tensor);
}

// The first of the steps at the end that cannot fail. Only those may write over a variable.
static size_t point_of_no_return(const ty_binding *binding) {
  size_t index = binding->steps.count;

  for (size_t i = 0; i < binding->stores.count; i++) // it would be copied, which may fail
    if (binding->stores.items[i]->n_in > 1 ||
        !is_ready_to_store(binding->by_value[binding->stores.items[i]->in[0]->id]))
      return index;
  for (; index > 0; index--) {
    const ty_step *step = &binding->steps.items[index - 1];
    if (step->kernel != &ty_tile_kernel || ty_tile_program_can_fail(step->call.attrs[0].pointer))
      break;
  }
  return index;
}

// Each element must be read for the last time before its own position is written.
static bool may_overwrite(const ty_call *call, const ty_slot *result, const ty_slot *old) {
  const ty_tile_program *program = call->attrs[0].pointer;
  int output = 0;
  while (call->out[output] != &result->tensor) output++;
  for (int i = 0; i < program->n_steps; i++)
    for (int k = 0; k < program->steps[i].n_operands; k++) {
      int input = program->steps[i].operands[k];
      if (input >= call->n_in || ty_slot_of(call->in[input])->root != old) continue;
      if (i > program->outputs[output] || !ty_tensor_is_contiguous(call->in[input]) ||
          ty_numel(&call->in[input]->type) != ty_numel(&old->tensor.type))
        return false;
    }
  return true;
}

static ty_status plan_updates(ty_binding *binding) {
  size_t safe = point_of_no_return(binding);
  ty_map slots = {0};
  bool mapped = true;
  for (size_t i = 0; i < binding->variables.count && mapped; i++)
    mapped = ty_map_set(&slots, ty_key(binding->variables.items[i]->op->attrs[0].pointer),
                        binding->variables.items[i]);
  for (size_t i = 0; i < binding->stores.count; i++) {
    const ty_op *store = binding->stores.items[i];
    ty_slot *result = binding->by_value[store->in[0]->id],
            *old = ty_map_get(&slots, ty_key(store->attrs[0].pointer));
    if (old && !old->may_be_held && result->storage == TY_OWNED && result->first >= safe &&
        old->last <= result->first &&
        may_overwrite(&binding->steps.items[result->first].call, result, old))
      result->overwrites = old;
  }
  ty_map_free(&slots);
  return mapped ? TY_OK : ty_out_of_memory();
}

ty_status ty_plan_memory(ty_binding *binding) {
  TY_TRY(plan_updates(binding));
  gap_list gaps = {0};
  bool placed = TY_VEC_PUSH(&gaps, (gap){0, INT64_MAX});
  for (size_t i = 0; i < binding->steps.count && placed; i++)
    placed = place_step(binding, &gaps, i);
  TY_VEC_FREE(&gaps);
  return placed ? TY_OK : ty_fail(TY_RESOURCE_EXHAUSTED, "there is not enough memory for the run");
}
