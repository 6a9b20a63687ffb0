#include "src/grad/residuals.h"

enum { LONGEST_REMADE = 4, MOST_REMADE_OPERANDS = TY_MAX_RANK + 1 };

typedef struct bridge {
  ty_block *forward, *backward;
  ty_op *start; // the ops that recover forward values go before this one
  ty_map brought;
} bridge;

// Constants, and views of outer values such as a transposed weight, cost nothing to make again.
static bool is_free(const bridge *br, const ty_value *x, int depth) {
  if (x->block != br->forward) return true;
  const ty_op *op = x->def;
  if (!op || !(op->def->view || ty_op_is(op, TY_OP_constant) || ty_op_is(op, TY_OP_size)) ||
      depth == LONGEST_REMADE)
    return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_free(br, op->in[i], depth + 1)) return false;
  return true;
}

static ty_value *bring(ty_builder *b, bridge *br, ty_value *x);

// It keeps the type of the original, and so its symbols.
static ty_value *remake(ty_builder *b, bridge *br, const ty_op *op) {
  ty_value *in[MOST_REMADE_OPERANDS];
  for (int i = 0; i < op->n_in; i++) in[i] = bring(b, br, op->in[i]);
  if (b->status) return NULL;
  ty_op *copy = ty_op_insert(br->backward, br->start, &(ty_args){op->def, in, op->n_in, op->attrs},
                             ty_type_of(op->out[0]), 1, &b->origin);
  return copy ? copy->out[0] : ty_builder_fail(b, ty_out_of_memory());
}

static ty_value *pop(ty_builder *b, const bridge *br, ty_value *x) {
  ty_op *op = br->backward->owner;
  ty_value *stack = ty_collect(b, br->forward->owner, br->forward, x);
  int carried = ty_op_is(op, TY_OP_while) ? ty_add_carried(b, op, stack) : -1;
  ty_recording at = *b->recording;
  b->recording->block = br->backward;
  b->recording->before = br->start;
  ty_value *rest = EMIT(array_pop, (carried >= 0 ? br->backward->args[carried] : stack), {0});
  b->recording->block = at.block;
  b->recording->before = at.before;
  if (rest && carried >= 0) ty_op_set_operand(br->backward->last, carried, rest);
  return rest ? b->results[1] : NULL;
}

static ty_value *bring(ty_builder *b, bridge *br, ty_value *x) {
  ty_value *known = x->block != br->forward ? x : ty_map_get(&br->brought, ty_key(x));
  if (known || b->status) return known;
  known = is_free(br, x, 0) ? remake(b, br, x->def) : pop(b, br, x);
  return !known || ty_map_set(&br->brought, ty_key(x), known)
             ? known
             : ty_builder_fail(b, ty_out_of_memory());
}

void ty_carry_residuals(ty_builder *b, ty_block *forward, ty_block *backward) {
  if (b->status) return;
  bridge br = {forward, backward, backward->first, {0}};
  for (ty_op *op = br.start; op && !b->status;
       op = op == backward->last ? NULL : ty_op_following(op))
    for (int i = 0; i < op->n_in; i++) {
      ty_value *x = bring(b, &br, op->in[i]);
      if (x && x != op->in[i]) ty_op_set_operand(op, i, x);
    }
  ty_map_free(&br.brought);
}
