// Removes the ops that nothing needs, and the unused values that branches and loops carry or
// capture.
#include "src/passes/passes.h"

typedef struct liveness {
  const ty_op *loop;
  ty_map live;
  TY_VEC(const ty_value *) pending;
  bool failed;
} liveness;

static void mark(liveness *l, const ty_value *value) {
  if (ty_map_get(&l->live, ty_key(value))) return;
  l->failed |=
      !ty_map_set(&l->live, ty_key(value), (void *)value) || !TY_VEC_PUSH(&l->pending, value);
}

static void mark_operands(liveness *l, const ty_op *op) {
  for (int i = 0; i < op->n_in; i++) mark(l, op->in[i]);
}

// The result of the loop stands for the carried value as a whole.
static void follow(liveness *l, const ty_value *value) {
  const ty_op *loop = l->loop;
  if (value->def == loop) {
    mark(l, loop->blocks[0]->last->in[value->index + 1]);
    mark(l, loop->blocks[1]->last->in[value->index]);
  } else if (value->def) {
    mark_operands(l, value->def);
  } else if (value->index < loop->n_out) {
    mark(l, loop->out[value->index]);
  }
}

static bool is_needed(const ty_value *result) { return result->uses || ty_keeps_name(result); }

static void remove_carried(ty_op *loop, int index) {
  ty_op_remove_operand(loop->blocks[0]->last, index + 1);
  ty_op_remove_operand(loop->blocks[1]->last, index);
  ty_op_remove_result(loop, index);
}

// Once a block's own dead code is gone, all that remains serves a result or an effect. The
// arguments and operands of a value that is no longer carried are removed with the unused captures.
// `dropped` receives those arguments of the test, by id.
static ty_status prune_carried(ty_op *loop, ty_map *dropped) {
  liveness l = {.loop = loop};
  mark(&l, loop->blocks[0]->last->in[0]);
  for (int i = 0; i < loop->n_out; i++)
    if (is_needed(loop->out[i])) mark(&l, loop->out[i]);
  for (int i = 0; i < 2; i++)
    for (const ty_op *op = loop->blocks[i]->first; op->next; op = op->next)
      if (op->n_blocks || op->def->traits & TY_EFFECT) mark_operands(&l, op);
  while (l.pending.count && !l.failed) follow(&l, TY_VEC_POP(&l.pending));
  for (int i = loop->n_out - 1; i >= 0 && !l.failed; i--)
    if (!ty_map_get(&l.live, ty_key(loop->out[i]))) {
      ty_value *arg = loop->blocks[0]->args[i];
      l.failed = !ty_map_set(dropped, arg->id, arg);
      if (!l.failed) remove_carried(loop, i);
    }
  ty_map_free(&l.live);
  TY_VEC_FREE(&l.pending);
  return l.failed ? ty_out_of_memory() : TY_OK;
}

static void prune_results(ty_op *branch, bool *changed) {
  for (int i = branch->n_out - 1; i >= 0; i--) {
    if (is_needed(branch->out[i])) continue;
    for (int k = 0; k < 2; k++) ty_op_remove_operand(branch->blocks[k]->last, i);
    ty_op_remove_result(branch, i);
    *changed = true;
  }
}

static ty_status prune_with(ty_context *context, ty_op *op, ty_map *dropped) {
  bool is_loop = ty_op_is(op, TY_OP_while), changed = false;
  int first_capture = is_loop ? op->n_out : 0;
  ty_block *const *blocks = op->blocks;
  if (is_loop) TY_TRY(prune_carried(op, dropped));
  else prune_results(op, &changed);
  changed |= dropped->count > 0;
  for (int k = 0; k < 2 && changed; k++) TY_TRY(ty_remove_dead_code(context, blocks[k]));
  for (int i = blocks[0]->n_args - 1; i >= 0; i--) {
    bool is_carried = i < first_capture && !ty_map_get(dropped, blocks[0]->args[i]->id);
    if (is_carried || blocks[0]->args[i]->uses || blocks[1]->args[i]->uses) continue;
    for (int k = 0; k < 2; k++) ty_block_remove_arg(blocks[k], i);
    ty_op_remove_operand(op, i + !is_loop);
  }
  return TY_OK;
}

static ty_status prune(ty_context *context, ty_op *op) {
  ty_map dropped = {0};
  ty_status status = prune_with(context, op, &dropped);
  ty_map_free(&dropped);
  return status;
}

ty_status ty_remove_dead_code(ty_context *context, ty_block *block) {
  for (ty_op *op = block->last, *previous; op; op = previous) {
    previous = op->previous;
    if (ty_is_dead(op)) ty_op_erase(op);
    else if (ty_is_control(op)) TY_TRY(prune(context, op));
  }
  return TY_OK;
}

// Why an op may be needed though its results are not.

static bool has_trait(const ty_op *op, unsigned trait) {
  for (int i = 0; i < op->n_blocks; i++)
    for (const ty_op *inner = op->blocks[i]->first; inner->next; inner = inner->next)
      if (has_trait(inner, trait)) return true;
  return op->def->traits & trait;
}

bool ty_has_effect(const ty_op *op) { return has_trait(op, TY_EFFECT); }
bool ty_has_collective(const ty_op *op) { return has_trait(op, TY_COLLECTIVE); }

bool ty_keeps_name(const ty_value *result) {
  const ty_op *op = result->def;
  if (!result->name || !op->block->program->keeps_names || op->block->owner) return false;
  return ty_is_pin(op) || ty_op_is(op, TY_OP_variable) || ty_type_of(result)->kind != TY_DENSE;
}

bool ty_has_kept_name(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (ty_keeps_name(op->out[i])) return true;
  return false;
}

// Inputs stay, so that they may still be fed.
bool ty_is_dead(const ty_op *op) {
  for (int i = 0; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return !ty_has_effect(op) && !ty_op_is(op, TY_OP_input) && !ty_has_kept_name(op);
}
