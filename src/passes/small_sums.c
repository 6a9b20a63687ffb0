// The gradient of a small part of a tensor is that part among zeros. Adding all of that to a sum
// takes time in the whole, so a loop over the rows of a tensor would be quadratic. This pass adds
// the part alone, which the executor can do in place.
#include "src/build/compose.h"
#include "src/build/overwrite.h"
#include "src/passes/edit.h"
#include "src/passes/passes.h"
#include "src/passes/pattern.h"

enum { MOST_TERMS = 64 };

// An op that adds `part` to its first operand.
typedef struct term {
  ty_op *op;
  ty_value *part;
} term;

static bool is_zeros(const ty_value *x) {
  double number;
  return ty_uniform_number(ty_op_is(x->def, TY_OP_expand) ? x->def->in[0] : x, &number) &&
         number == 0;
}

static bool reads_range_of(const ty_op *slice, const ty_op *put) {
  return ty_op_is(slice, TY_OP_slice) && slice->in[0] == put->in[0] && slice->in[1] == put->in[2] &&
         slice->in[2] == put->in[3] &&
         TY_ATTR(slice, slice, axis).i == TY_ATTR(put, put_slice, axis).i &&
         TY_ATTR(slice, slice, step).i == TY_ATTR(put, put_slice, step).i;
}

// Returns NULL if the op does anything but add a part.
static ty_value *part_added_by(const ty_op *op) {
  if (ty_op_is(op, TY_OP_index_add) || ty_op_is(op, TY_OP_scatter_add)) return op->in[2];
  if (!ty_op_is(op, TY_OP_put_slice) || op->n_in != 4) return NULL;
  if (is_zeros(op->in[0])) return op->in[1];
  const ty_op *sum = op->in[1]->def;
  return ty_op_is(sum, TY_OP_add) && reads_range_of(sum->in[0]->def, op) ? sum->in[1] : NULL;
}

static bool may_be_small(const ty_value *part, const ty_value *whole) {
  return !ty_type_is_static(ty_type_of(whole)) || !ty_type_is_static(ty_type_of(part)) ||
         ty_is_small_part(&part->tensor, &whole->tensor);
}

// Finds the terms, last first. Returns their number, or 0 if `x` is not zeros with small parts
// added.
static int find_terms(const ty_value *x, term *terms) {
  int count = 0;
  for (; !is_zeros(x); x = x->def->in[0]) {
    ty_value *part = part_added_by(x->def);
    if (!part || count == MOST_TERMS || !may_be_small(part, x)) return 0;
    terms[count++] = (term){x->def, part};
  }
  return count;
}

static ty_value *add_term(ty_builder *b, ty_value *sum, term t) {
  ty_value *const *in = t.op->in;
  b->origin = t.op->origin;
  if (!ty_op_is(t.op, TY_OP_put_slice))
    return EMIT_WITH(t.op->def->id, (sum, in[1], t.part), t.op->attrs);
  ty_value *old = EMIT_WITH(TY_OP_slice, (sum, in[2], in[3]), t.op->attrs);
  return EMIT_WITH(TY_OP_put_slice, (sum, ADD(old, t.part), in[2], in[3]), t.op->attrs);
}

static ty_status rewrite(ty_context *context, ty_op *add, ty_value *sum, const term *terms,
                         int count) {
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, context, add, &add->origin);
  while (count > 0) sum = add_term(b, sum, terms[--count]);
  if (sum) ty_value_replace(add->out[0], sum);
  return ty_edit_finish(&edit);
}

ty_status ty_add_small_parts(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (!ty_op_is(op, TY_OP_add) || !ty_same_type(ty_type_of(op->in[0]), ty_type_of(op->in[1])))
      continue;
    term terms[MOST_TERMS];
    int side = 1, count = find_terms(op->in[side], terms);
    if (!count) {
      side = 0;
      count = find_terms(op->in[side], terms);
    }
    if (count) TY_TRY(rewrite(context, op, op->in[!side], terms, count));
  }
  return TY_OK;
}
