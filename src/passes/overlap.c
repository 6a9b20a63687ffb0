// Moves the start of each bucket's all-reduce up to where its last gradient is computed, so that
// communication overlaps the rest of the backward pass. It never moves past another collective.
#include "src/passes/overlap.h"

#include "src/ops/reader.h"
#include "src/passes/passes.h"

static bool talks(const ty_op *op) {
  for (const ty_op *inner = op; inner && (inner == op || ty_is_within(inner->block, op));
       inner = ty_op_following(inner))
    if (inner->def->traits & TY_COLLECTIVE || ty_reader_of(inner)) return true;
  return false;
}

// Light ops move with it, such as a scaling that the script wrote after the whole backward pass.
static bool comes_along(const ty_op *op) {
  if (ty_op_is(op, TY_OP_constant)) return true;
  return op->n_out == 1 && ty_only_user(op->out[0]) && ty_is_light(op) && !ty_may_fail(op);
}

static bool feeds(const ty_op *op, const ty_op *user) {
  for (int i = 0; i < op->n_out; i++)
    for (const ty_use *use = op->out[i]->uses; use; use = use->next)
      if (use->op == user) return true;
  return false;
}

static void move_up(ty_op *op, int depth) {
  for (int i = 0; i < op->n_in && depth < TY_LONGEST_MOVED_CHAIN; i++)
    if (op->in[i]->def && comes_along(op->in[i]->def)) move_up(op->in[i]->def, depth + 1);
  ty_op *before = op->n_in ? op : op->block->first;
  while (before->previous && !feeds(before->previous, op) && (depth || !talks(before->previous)))
    before = before->previous;
  if (before != op) ty_op_move(op, op->block, before);
}

// The search for a NaN follows operands, and a ticket has no elements to carry one.
static ty_status show_sources(ty_op *wait) {
  const ty_op *start = wait->in[0]->def;
  for (int i = 0; ty_op_is(start, TY_OP_all_reduce_start) && i < start->n_in; i++)
    if (!ty_op_add_operand(wait, start->in[i])) return ty_out_of_memory();
  return TY_OK;
}

ty_status ty_start_early(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    if (ty_op_is(op, TY_OP_all_reduce_start)) move_up(op, 0);
    if (ty_op_is(op, TY_OP_all_reduce_wait) && block->program->is_watched) TY_TRY(show_sources(op));
  }
  return TY_OK;
}
