#include "src/grad/activity.h"

typedef struct search {
  uint8_t *marks, mark;
  TY_VEC(ty_value *) pending;
  bool failed;
} search;

static void reach(search *s, ty_value *x) {
  if (s->marks[x->id] & s->mark || (s->mark != TY_FEEDS && !ty_is_float(ty_type_of(x)->dtype)))
    return;
  s->marks[x->id] |= s->mark;
  s->failed |= !TY_VEC_PUSH(&s->pending, x);
}

// A loop that is still being built has no results, and the gradient stops at its arguments.
static bool is_complete(const ty_op *op) {
  return op->n_blocks == 2 && ty_op_is(op->blocks[1]->last, "yield");
}

// The forms that one carried value takes.
static void reach_carried(search *s, const ty_op *loop, int index) {
  if (!is_complete(loop)) return;
  reach(s, loop->blocks[0]->args[index]);
  reach(s, loop->blocks[1]->args[index]);
  reach(s, loop->out[index]);
}

static void follow_use(search *s, const ty_op *op, int operand) {
  const ty_op *owner = ty_op_is(op, "yield") ? op->block->owner : NULL;
  if (ty_op_is(op, "while")) reach_carried(s, op, operand);
  else if (ty_op_is(owner, "while")) {
    if (op->block != owner->blocks[0]) reach_carried(s, owner, operand);
  } else if (owner) {
    if (is_complete(owner)) reach(s, owner->out[operand]);
  } else if (!op->n_blocks && !(op->def->traits & TY_FLAT) && !ty_is_cut(op, operand)) {
    for (int i = 0; i < op->n_out; i++) reach(s, op->out[i]);
  }
}

static void follow_definition(search *s, const ty_value *x) {
  const ty_op *op = x->def ? x->def : x->block->owner;
  if (op->n_blocks && !is_complete(op)) return;
  if (ty_op_is(op, "while")) {
    reach_carried(s, op, x->index);
    reach(s, op->in[x->index]);
    reach(s, op->blocks[0]->last->in[0]);
    reach(s, op->blocks[1]->last->in[x->index]);
    return;
  }
  for (int i = 0; i < op->n_blocks; i++) reach(s, op->blocks[i]->last->in[x->index]);
  for (int i = 0; i < op->n_in && (s->mark == TY_FEEDS || !(op->def->traits & TY_FLAT)); i++)
    if (!ty_is_cut(op, i)) reach(s, op->in[i]);
}

ty_status ty_find_activity(ty_value *y, ty_value *const *wrt, int count, uint8_t *marks) {
  search s = {.marks = marks, .mark = TY_VARIES};
  for (int i = 0; i < count; i++) reach(&s, wrt[i]);
  while (s.pending.count)
    for (const ty_use *use = TY_VEC_POP(&s.pending)->uses; use; use = use->next)
      follow_use(&s, use->op, ty_use_index(use));
  for (s.mark = TY_USEFUL; s.mark <= TY_FEEDS; s.mark *= 2) {
    reach(&s, y);
    while (s.pending.count) follow_definition(&s, TY_VEC_POP(&s.pending));
  }
  TY_VEC_FREE(&s.pending);
  return s.failed ? ty_out_of_memory() : TY_OK;
}
