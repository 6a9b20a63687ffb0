// Two passes that make sums of the gradients of slices and indexed parts cheap.
#include <stdlib.h>

#include "src/build/compose.h"
#include "src/build/overwrite.h"
#include "src/passes/passes.h"
#include "src/passes/pattern.h"

// The gradient of a slice is its own gradient among zeros, so a tensor that was cut into n parts
// gets a sum of n tensors of its full size. Where the parts do not overlap, that is one concat.

enum { ZEROS, PART, FROM };

typedef struct piece {
  const ty_op *op;
  int64_t first, count; // from 0
} piece;

typedef TY_VEC(piece) pieces;

static bool is_zeros(const ty_value *x) {
  double number;
  return ty_uniform_number(ty_op_is(x->def, TY_OP_expand) ? x->def->in[0] : x, &number) &&
         number == 0;
}

// Returns a piece without an op if `x` is not a slice among zeros.
static piece piece_of(const ty_value *x, const ty_type *whole) {
  const ty_op *op = x->def;
  if (!ty_op_is(op, TY_OP_put_slice) || op->n_in != 4 || TY_ATTR(op, put_slice, step).i != 1 ||
      !ty_only_user(x) || !is_zeros(op->in[ZEROS]) || !op->in[FROM]->tensor.data ||
      !ty_same_type(ty_type_of(x), whole))
    return (piece){0};
  int64_t axis = TY_ATTR(op, put_slice, axis).i, size = whole->shape[axis];
  int64_t from = *(const int64_t *)op->in[FROM]->tensor.data;
  piece p = {op, from < 0 ? from + size : from - 1, ty_type_of(op->in[PART])->shape[axis]};
  return size >= 0 && p.first >= 0 && p.count >= 0 && p.count <= size - p.first ? p : (piece){0};
}

static bool adds_piece(const ty_op *op) {
  return ty_op_is(op, TY_OP_add) && piece_of(op->in[1], ty_type_of(op->out[0])).op &&
         ty_same_type(ty_type_of(op->in[0]), ty_type_of(op->out[0]));
}

static bool ends_run(const ty_op *op) {
  return adds_piece(op) && op->out[0]->uses && !adds_piece(ty_only_user(op->out[0]));
}

// Returns the value that the pieces are added to, if there is one.
static ty_status gather(const ty_op *last, pieces *found, ty_value **rest) {
  const ty_type *whole = ty_type_of(last->out[0]);
  for (const ty_op *add = last; add;
       add = ty_only_user(*rest) && adds_piece((*rest)->def) ? (*rest)->def : NULL) {
    if (!TY_VEC_PUSH(found, piece_of(add->in[1], whole))) return ty_out_of_memory();
    *rest = add->in[0];
  }
  piece first = piece_of(*rest, whole);
  if (first.op) *rest = NULL;
  return !first.op || TY_VEC_PUSH(found, first) ? TY_OK : ty_out_of_memory();
}

static int by_position(const void *a, const void *b) {
  const piece *x = a, *y = b;
  if (x->first != y->first) return x->first < y->first ? -1 : 1;
  return x->op->id < y->op->id ? -1 : 1;
}

static bool lie_apart(pieces *all) {
  qsort(all->items, all->count, sizeof(piece), by_position);
  for (const piece *p = all->items + 1; p < all->items + all->count; p++)
    if (TY_ATTR(p->op, put_slice, axis).i != TY_ATTR(p[-1].op, put_slice, axis).i ||
        p[-1].first + p[-1].count > p->first)
      return false;
  return all->count > 1;
}

static ty_value *joined(ty_builder *b, const pieces *all) {
  ty_value *zeros = all->items[0].op->in[ZEROS];
  ty_value **parts = ty_builder_alloc(b, (2 * all->count + 1) * sizeof(ty_value *));
  int axis = (int)TY_ATTR(all->items[0].op, put_slice, axis).i, count = 0;
  int64_t done = 0;
  for (size_t i = 0; i <= all->count && parts; i++) {
    int64_t next = i < all->count ? all->items[i].first : ty_type_of(zeros)->shape[axis];
    if (next > done) parts[count++] = ty_slice(b, zeros, axis, INT(done + 1), INT(next), 1);
    if (i == all->count) break;
    parts[count++] = all->items[i].op->in[PART];
    done = next + all->items[i].count;
  }
  ty_value *whole =
      ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_concat), parts, count, &(ty_attr){.i = axis}});
  for (size_t i = 0; i < all->count && !b->status; i++)
    ty_builder_fail(b, ty_op_merge_origin(whole->def, all->items[i].op));
  return whole;
}

static ty_status join(ty_context *context, ty_op *last, const pieces *all, ty_value *rest) {
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, context, last, &last->origin);
  ty_value *sum = rest ? ADD(rest, joined(b, all)) : joined(b, all);
  if (!b->status && ty_same_type(ty_type_of(sum), ty_type_of(last->out[0])))
    ty_value_replace(last->out[0], sum);
  return ty_edit_finish(&edit);
}

ty_status ty_join_slices(ty_context *context, ty_block *block) {
  pieces found = {0};
  ty_status status = TY_OK;
  for (ty_op *op = block->first; op && !status; op = op->next) {
    if (!ends_run(op)) continue;
    ty_value *rest = NULL;
    found.count = 0;
    status = gather(op, &found, &rest);
    if (!status && lie_apart(&found)) status = join(context, op, &found, rest);
  }
  TY_VEC_FREE(&found);
  return status;
}

// The gradient of a small part of a tensor is that part among zeros. Adding all of that to a sum
// takes time in the whole, so a loop over the rows of a tensor would be quadratic. This pass adds
// the part alone, which the executor can do in place.

enum { MOST_TERMS = 64 };

// An op that adds `part` to its first operand.
typedef struct term {
  ty_op *op;
  ty_value *part;
} term;

static bool reads_range_of(const ty_op *slice, const ty_op *put) {
  return ty_op_is(slice, TY_OP_slice) && slice->in[0] == put->in[0] && slice->in[1] == put->in[2] &&
         slice->in[2] == put->in[3] &&
         TY_ATTR(slice, slice, axis).i == TY_ATTR(put, put_slice, axis).i &&
         TY_ATTR(slice, slice, step).i == TY_ATTR(put, put_slice, step).i;
}

// Returns NULL if the op does anything but add a part.
static ty_value *part_added_by(const ty_op *op) {
  if (ty_op_is(op, TY_OP_index_add) || ty_op_is(op, TY_OP_scatter_add)) return op->in[2];
  if (ty_op_is(op, TY_OP_index_copy))
    return is_zeros(op->in[0]) && !ty_rank_of(op->in[1]) ? op->in[2] : NULL;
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
  // The gradients of f16 and bf16 are summed in f32. Only ops that do not round follow such a cast.
  if (ty_op_is(x->def, TY_OP_cast) && ty_is_half(ty_dtype_of(x->def->in[0])) &&
      ty_dtype_of(x) == TY_F32)
    x = x->def->in[0];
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
  t.part = ty_cast(b, t.part, ty_dtype_of(sum));
  if (!ty_op_is(t.op, TY_OP_put_slice))
    return EMIT_WITH(ty_op_is(t.op, TY_OP_scatter_add) ? TY_OP_scatter_add : TY_OP_index_add,
                     (sum, in[1], t.part), t.op->attrs);
  ty_value *old = EMIT_WITH(TY_OP_slice, (sum, in[2], in[3]), t.op->attrs);
  return EMIT_WITH(TY_OP_put_slice, (sum, ADD(old, t.part), in[2], in[3]), t.op->attrs);
}

static ty_status add_parts_alone(ty_context *context, ty_op *add, ty_value *sum, const term *terms,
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
    if (count) TY_TRY(add_parts_alone(context, op, op->in[!side], terms, count));
  }
  return TY_OK;
}
