#include "src/grad/activity.h"

// A loop that is still being built has no results, and the gradient stops at its arguments.
static bool is_complete(const ty_op *op) {
  return op->n_blocks == 2 && ty_op_is(op->blocks[1]->last, TY_OP_yield);
}

static void reach(ty_walk *walk, ty_value *x) {
  if (walk->passes_all || ty_is_float(ty_type_of(x)->dtype)) walk->reach(walk, x);
}

static bool passes(const ty_walk *walk, const ty_op *op, int operand) {
  return (walk->passes_all || !(op->def->traits & TY_FLAT)) && !ty_is_cut(op, operand);
}

// The forms that one carried value takes.
static void reach_carried(ty_walk *walk, const ty_op *loop, int index) {
  if (!is_complete(loop)) return;
  reach(walk, loop->blocks[0]->args[index]);
  reach(walk, loop->blocks[1]->args[index]);
  reach(walk, loop->out[index]);
}

// In an optimized program, what blocks capture is an operand, and counts for all the results.
void ty_follow_use(ty_walk *walk, const ty_op *op, int operand) {
  const ty_op *owner = ty_op_is(op, TY_OP_yield) ? op->block->owner : NULL;
  bool is_captured = ty_is_control(op) && operand >= (ty_op_is(op, TY_OP_while) ? op->n_out : 1);
  if (ty_op_is(op, TY_OP_while) && !is_captured) {
    reach_carried(walk, op, operand);
  } else if (ty_op_is(owner, TY_OP_while)) {
    if (op->block != owner->blocks[0]) reach_carried(walk, owner, operand);
  } else if (owner) {
    if (is_complete(owner)) reach(walk, owner->out[operand]);
  } else if (is_captured ? is_complete(op) : !ty_is_control(op) && passes(walk, op, operand)) {
    for (int i = 0; i < op->n_out; i++) reach(walk, op->out[i]);
  }
}

void ty_follow_definition(ty_walk *walk, const ty_value *x) {
  const ty_op *op = x->def ? x->def : x->block->owner;
  if (op->n_blocks && !is_complete(op)) return;
  if (walk->stops_at_branches && ty_op_is(op, TY_OP_if)) return;
  if (ty_op_is(op, TY_OP_while)) {
    reach_carried(walk, op, x->index);
    reach(walk, op->in[x->index]);
    reach(walk, op->blocks[0]->last->in[0]);
    reach(walk, op->blocks[1]->last->in[x->index]);
    return;
  }
  for (int i = 0; i < op->n_blocks; i++) reach(walk, op->blocks[i]->last->in[x->index]);
  for (int i = 0; i < op->n_in; i++)
    if (passes(walk, op, i)) reach(walk, op->in[i]);
}

typedef struct search {
  ty_walk walk;
  uint8_t *marks, mark;
  TY_VEC(ty_value *) pending;
  bool failed;
} search;

static void mark(ty_walk *walk, ty_value *x) {
  search *s = (search *)walk;
  if (s->marks[x->id] & s->mark) return;
  s->marks[x->id] |= s->mark;
  s->failed |= !TY_VEC_PUSH(&s->pending, x);
}

static ty_status search_backwards(search *s, ty_value *y) {
  reach(&s->walk, y);
  while (s->pending.count) ty_follow_definition(&s->walk, TY_VEC_POP(&s->pending));
  TY_VEC_FREE(&s->pending);
  return s->failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_find_activity(ty_value *y, ty_value *const *wrt, int count, uint8_t *marks) {
  search s = {{mark}, marks, TY_VARIES};
  for (int i = 0; i < count; i++) reach(&s.walk, wrt[i]);
  while (s.pending.count)
    for (const ty_use *use = TY_VEC_POP(&s.pending)->uses; use; use = use->next)
      ty_follow_use(&s.walk, use->op, ty_use_index(use));
  s.mark = TY_USEFUL;
  return search_backwards(&s, y);
}

ty_status ty_find_ancestors(ty_value *y, uint8_t *marks) {
  return search_backwards(&(search){{mark, .passes_all = true}, marks, TY_USEFUL}, y);
}

ty_status ty_find_always_used(ty_value *y, uint8_t *marks) {
  return search_backwards(&(search){{mark, .stops_at_branches = true}, marks, TY_USEFUL}, y);
}
