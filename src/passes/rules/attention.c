// Finding attention where it is spelt out, with the scales, masks and shared heads around it.
//
// Some spellings equal the op only for the sizes and values that a sound model has: a mask could
// broadcast the scores, or a guard could turn a NaN into 0. These are rewritten only in a tentative
// program, and so that its run fails wherever the two could differ. The runner then falls back on a
// program that assumes nothing, which gives the right result or reports the fault at its line.
#include <math.h>

#include "src/passes/levels.h"
#include "src/passes/rules.h"

enum { LONGEST_PATH = 8 };

// An op between the product of queries and keys and the softmax, and its operand with the scores.
typedef struct link {
  const ty_op *op;
  int scores;
} link;

typedef struct spelling {
  link path[LONGEST_PATH]; // from the softmax down; it holds masks and reshapes
  int length;
  const ty_op *product;
  double scale;
  bool assumes_sizes; // whether some op on the way could fail, or broadcast the scores
} spelling;

static bool is_scalar(const ty_value *x, const ty_value *beside, double *number) {
  return ty_numel(ty_type_of(x)) == 1 && ty_rank_of(x) <= ty_rank_of(beside) &&
         ty_uniform_number(x, number);
}

// Takes the constant factors of `x` into `scale`.
static ty_value *unscaled(ty_value *x, double *scale) {
  const ty_op *op = x->def;
  bool divides = ty_op_is(op, TY_OP_div);
  for (int i = 0; (divides || ty_op_is(op, TY_OP_mul)) && ty_only_user(x) && i < 2 - divides; i++) {
    double factor;
    if (!is_scalar(op->in[!i], op->in[i], &factor)) continue;
    double total = divides ? *scale / factor : *scale * factor;
    if (!(fabs(total) > 0x1p-100 && fabs(total) < 0x1p100)) break;
    *scale = total;
    return unscaled(op->in[i], scale);
  }
  return x;
}

// What a `where` puts in the place of hidden scores.
static double fill_of(link mask) {
  double fill = 0;
  is_scalar(mask.op->in[3 - mask.scores], mask.op->in[mask.scores], &fill);
  return fill;
}

static bool is_link(link l) {
  const ty_type *from = ty_type_of(l.op->in[l.scores]), *to = ty_type_of(l.op->out[0]);
  if (ty_op_is(l.op, TY_OP_add)) return ty_is_likely_same_shape(from, to);
  if (ty_op_is(l.op, TY_OP_where))
    return l.scores && fill_of(l) <= -1e30 && ty_is_likely_same_shape(from, to);
  return ty_op_is(l.op, TY_OP_reshape) && !l.scores && !ty_may_fail(l.op) && from->rank >= 2;
}

static bool find_product(ty_value *scores, spelling *s) {
  s->scale = 1;
  const ty_value *plain = unscaled(scores, &s->scale);
  s->product = plain->def;
  if (!plain->def || !ty_only_user(plain)) return false;
  if (ty_op_is(plain->def, TY_OP_matmul)) {
    s->assumes_sizes = ty_may_fail(plain->def);
    return true;
  }
  if (plain != scores || s->length == LONGEST_PATH) return false;
  link *l = &s->path[s->length++];
  for (*l = (link){scores->def}; l->scores < l->op->n_in; l->scores++) {
    if (!is_link(*l) || !find_product(l->op->in[l->scores], s)) continue;
    s->assumes_sizes |= ty_may_fail(l->op);
    s->assumes_sizes |= !ty_op_is(l->op, TY_OP_reshape) &&
                        !ty_same_shape(ty_type_of(l->op->in[l->scores]), ty_type_of(scores));
    return true;
  }
  s->length--;
  return false;
}

static bool is_only_hidden(const spelling *s) {
  return s->length == 1 && ty_op_is(s->path[0].op, TY_OP_where);
}

// Whether the mask does to scores that are not finite, and to empty rows, what the spelling does.
static bool is_mask_exact(const spelling *s) {
  if (is_only_hidden(s)) return fill_of(s->path[0]) == -INFINITY;
  for (int i = 0; i < s->length; i++)
    if (ty_op_is(s->path[i].op, TY_OP_where)) return false;
  return true;
}

static ty_value *seen_by(ty_builder *b, link l) {
  return l.scores == 1 ? l.op->in[0] : OP1(bnot, l.op->in[0]);
}

// All masks as one, or NULL.
static ty_value *joined_mask(ty_builder *b, const spelling *s) {
  if (is_only_hidden(s)) return seen_by(b, s->path[0]);
  ty_value *sum = NULL;
  for (const link *l = s->path; l < s->path + s->length; l++) {
    ty_value *scores = l->op->in[l->scores];
    if (ty_op_is(l->op, TY_OP_reshape)) {
      if (sum) sum = ty_expand(b, sum, ty_sizes_of(b, l->op->out[0]));
      if (sum) sum = ty_reshape(b, sum, ty_sizes_of(b, scores));
      continue;
    }
    ty_value *terms =
        ty_op_is(l->op, TY_OP_add)
            ? l->op->in[!l->scores]
            : WHERE(seen_by(b, *l), ty_cast(b, NUM(0), ty_dtype_of(scores)), NUM(-INFINITY));
    sum = sum ? ADD(terms, sum) : terms;
  }
  return sum;
}

static ty_value *keys_of(ty_builder *b, ty_value *transposed, double *scale) {
  transposed = unscaled(transposed, scale);
  if (!ty_swaps_last_axes(transposed->def)) return ty_transposed(b, transposed);
  return ty_only_user(transposed) ? unscaled(transposed->def->in[0], scale)
                                  : transposed->def->in[0];
}

// If `x` merges two axes of a view into its heads, as where groups of heads share their keys, this
// gives the view. The merged form would be a copy.
static ty_value *grouped(ty_value *x, int64_t heads) {
  if (!ty_op_is(x->def, TY_OP_reshape) || !ty_op_is(x->def->in[0]->def, TY_OP_expand)) return NULL;
  ty_type merged = *ty_type_of(x->def->in[0]);
  if (merged.rank < 4) return NULL;
  int64_t *own = merged.shape + merged.rank - 4;
  if (heads < 1 || ty_size_product(&merged, merged.rank - 4, merged.rank - 2) != heads) return NULL;
  own[0] = heads;
  memmove(own + 1, own + 2, 2 * sizeof *own);
  merged.rank--;
  return ty_same_shape(&merged, ty_type_of(x)) ? x->def->in[0] : NULL;
}

static int64_t heads_of(const ty_value *x) {
  return ty_rank_of(x) < 3 ? 1 : ty_type_of(x)->shape[ty_rank_of(x) - 3];
}

static ty_value *in_groups(ty_builder *b, ty_value *x, int64_t each) {
  if (ty_rank_of(x) < 3) return x;
  ty_sizes sizes = ty_sizes_of(b, x);
  int64_t heads = heads_of(x), own = TY_MIN(heads, each);
  sizes.at[sizes.count - 3] = INT(own);
  ty_sizes_insert(&sizes, sizes.count - 3, INT(heads / own));
  return ty_reshape(b, x, sizes);
}

REWRITE(attention) {
  spelling s = {0};
  const ty_op *softmax = V(weights)->def;
  bool is_guarded = m->root->in[0] != V(weights);
  if (TY_ATTR(softmax, softmax, axis).i != ty_rank_of(V(weights)) - 1) return NULL;
  if (!find_product(softmax->in[0], &s)) return NULL;
  // Among matrices, a softmax of a product and a sum is rather a layer with a bias.
  const ty_type *scores = ty_type_of(s.product->out[0]);
  if (!ty_is_likely_same_shape(scores, ty_type_of(V(weights))) ||
      (scores->rank < 3 && s.length && !is_only_hidden(&s)))
    return NULL;
  bool checks = is_guarded || !is_mask_exact(&s);
  ty_program *program = m->root->block->program;
  if ((checks || s.assumes_sizes) && !program->is_tentative) return NULL;

  ty_value *q = unscaled(s.product->in[0], &s.scale), *k = keys_of(b, s.product->in[1], &s.scale);
  ty_value *v = V(v), *mask = joined_mask(b, &s);
  int64_t heads = heads_of(q);
  bool is_grouped = k && grouped(k, heads) && grouped(v, heads) &&
                    heads_of(grouped(k, heads)) == heads_of(grouped(v, heads)) &&
                    (heads_of(mask) == 1 || heads_of(mask) == heads) &&
                    ty_rank_of(ROOT) < TY_MAX_RANK;
  if (is_grouped) {
    k = grouped(k, heads);
    v = grouped(v, heads);
    q = in_groups(b, q, heads_of(k));
    mask = in_groups(b, mask, heads_of(k));
  }
  bool empty_is_nan =
      !is_mask_exact(&s) || (TY_ATTR(softmax, softmax, empty_is_nan).i && !is_guarded);
  ty_value *y = APPLY(attention, (q, k, v, NUM(s.scale), mask), .causal.i = false,
                      .reads_hidden.i = true, .empty_is_nan.i = empty_is_nan);
  ty_value *norms = y ? y->def->out[1] : NULL;
  if (is_grouped) y = APPLY(flatten, (y), .from.i = ty_rank_of(y) - 4, .to.i = ty_rank_of(y) - 3);
  if (b->status || !ty_is_likely_same_shape(ty_type_of(y), ty_type_of(ROOT))) {
    ty_error_free(b->status); // the sizes are sure to differ from what was assumed
    b->status = TY_OK;
    return NULL;
  }
  if (checks) EMIT(check, (OP2(eq, norms, norms)), .message.string = "the weights hold a NaN");
  program->has_assumed |= checks || s.assumes_sizes;
  y->tensor.type = *ty_type_of(ROOT);
  return y;
}

const ty_rule_family ty_attention_rules = {
    TY_RECOGNIZE,
    (const ty_rule[]){
        {"attention",
         "matmul(weights=softmax()|where(ne(weights, weights), 0, weights=softmax()), v)",
         .rewrite = attention, .is_exclusive = true},
        {0},
    }};
