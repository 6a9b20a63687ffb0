// Folds into a convolution the op that prepares its image: a padding with zeros, or a factor for
// each channel, as at the end of squeeze-and-excite. Only `convolve_last` can hold them.
#include "src/build/compose.h"
#include "src/ops/window.h"
#include "src/passes/channels_last.h"
#include "src/passes/pattern.h"

// A convolution that is being rebuilt.
typedef struct draft {
  ty_value *in[3];
  int64_t before[TY_MOST_WINDOW_AXES], after[TY_MOST_WINDOW_AXES];
  const ty_op *folded; // the last op that it has taken in
} draft;

static draft draft_of(const ty_op *op) {
  draft d = {{op->in[0], op->in[1], op->n_in > 2 ? op->in[2] : NULL}};
  size_t bytes = (ty_rank_of(op->in[0]) - 2) * sizeof(int64_t);
  memcpy(d.before, TY_ATTR(op, convolve_last, padding).ints.at, bytes);
  memcpy(d.after, TY_ATTR(op, convolve_last, padding_after).ints.at, bytes);
  return d;
}

static ty_status rebuild(ty_op *op, const draft *d) {
  ty_attrs_convolve_last attrs;
  memcpy(&attrs, op->attrs, sizeof attrs);
  attrs.padding.ints.at = d->before;
  attrs.padding_after.ints.at = d->after;
  ty_op *made =
      ty_op_insert(op->block, op, &(ty_args){op->def, d->in, d->in[2] ? 3 : 2, (ty_attr *)&attrs},
                   ty_type_of(op->out[0]), 1, &op->origin);
  if (!made) return ty_out_of_memory();
  if (d->folded) TY_TRY(ty_op_merge_origin(made, d->folded));
  return ty_replace_op(op, made->out[0]);
}

// Padding

// How many zeros a block has along an axis, or -1 if it is not surely a block of zeros.
static int64_t count_zeros(const ty_value *block, int64_t axis) {
  int64_t count = ty_type_of(block)->shape[axis];
  while (ty_op_is(block->def, TY_OP_permute) || ty_op_is(block->def, TY_OP_expand))
    block = block->def->in[0];
  double number = 1;
  bool is_zero = !ty_numel(ty_type_of(block)) || (ty_uniform_number(block, &number) && number == 0);
  return is_zero && count < INT32_MAX / 4 ? TY_MAX(count, -1) : -1;
}

// Whether the blocks surely have the sizes of the image on the other axes.
static bool is_padding(const ty_op *op) {
  if (!ty_op_is(op, TY_OP_concat) || op->n_in != 3) return false;
  int64_t axis = TY_ATTR(op, concat, axis).i;
  for (int side = 0; side <= 2; side += 2) {
    ty_type block = *ty_type_of(op->in[side]);
    block.shape[axis] = ty_type_of(op->in[1])->shape[axis];
    if (count_zeros(op->in[side], axis) < 0 || !ty_same_shape(&block, ty_type_of(op->in[1])))
      return false;
  }
  return true;
}

// The padding may stand before the permutation that puts the channels last.
static void take_padding(ty_builder *b, draft *d) {
  const ty_op *permute = ty_op_is(d->in[0]->def, TY_OP_permute) ? d->in[0]->def : NULL;
  ty_value *x = permute ? permute->in[0] : d->in[0];
  for (; is_padding(x->def); x = x->def->in[1]) {
    int64_t axis = TY_ATTR(x->def, concat, axis).i, own = permute ? 0 : axis;
    while (permute && TY_ATTR(permute, permute, axes).ints.at[own] != axis) own++;
    if (own < 1 || own > ty_rank_of(x) - 2 ||
        TY_MAX(d->before[own - 1], d->after[own - 1]) > INT32_MAX / 2)
      break;
    d->before[own - 1] += count_zeros(x->def->in[0], axis);
    d->after[own - 1] += count_zeros(x->def->in[2], axis);
    d->folded = x->def;
  }
  if (d->folded) d->in[0] = permute ? EMIT_WITH(TY_OP_permute, (x), permute->attrs) : x;
}

// Gates

static bool is_pointwise(const ty_op *op, const draft *d) {
  const ty_type *weight = ty_type_of(op->in[1]);
  for (int axis = 0; axis < weight->rank - 2; axis++)
    if (weight->shape[2 + axis] != 1 || d->before[axis] || d->after[axis] ||
        TY_ATTR(op, convolve, stride).ints.at[axis] != 1)
      return false;
  return true;
}

// The image must be in memory anyway. If it is small, threads divide the filters, and each would
// multiply all of it.
static void take_gate(const ty_op *op, draft *d) {
  const ty_op *product = d->in[0]->def;
  if (!ty_op_is(product, TY_OP_mul) || !ty_only_user(d->in[0]) || !is_pointwise(op, d)) return;
  const ty_type *type = ty_type_of(d->in[0]);
  ty_type gate = ty_gate_type(type);
  int64_t area = ty_size_product(type, 1, type->rank - 1);
  if (area >= 0 && area < 2 * ty_type_of(op->in[1])->shape[0]) return;
  for (int i = 0; i < 2; i++) {
    ty_value *image = product->in[i], *factors = product->in[!i];
    if (ty_only_user(image) || !ty_same_shape(ty_type_of(image), type) ||
        !ty_same_shape(ty_type_of(factors), &gate))
      continue;
    d->in[0] = image;
    d->in[2] = factors;
    d->folded = product;
  }
}

ty_status ty_fold_prologue(ty_context *context, ty_op *op) {
  draft d = draft_of(op);
  ty_edit edit;
  take_padding(ty_edit_begin(&edit, context, op, &op->origin), &d);
  TY_TRY(ty_edit_finish(&edit));
  if (!d.folded) take_gate(op, &d);
  return d.folded ? rebuild(op, &d) : TY_OK;
}

ty_status ty_unfold_prologue(ty_context *context, ty_op *op) {
  draft d = draft_of(op);
  int rank = ty_rank_of(d.in[0]);
  bool is_even = memcmp(d.before, d.after, sizeof d.before) == 0;
  if (is_even && !d.in[2]) return TY_OK;
  int64_t pairs[2 * TY_MAX_RANK] = {0};
  for (int axis = 0; axis < rank - 2; axis++) {
    pairs[2 * axis + 2] = d.before[axis];
    pairs[2 * axis + 3] = d.after[axis];
  }
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, context, op, &op->origin);
  ty_value *x = d.in[2] ? MUL(d.in[0], d.in[2]) : d.in[0];
  draft plain = {{APPLY(pad, (x, NUM(0)), .padding.ints = {2 * (int64_t)rank, pairs}), d.in[1]}};
  TY_TRY(ty_edit_finish(&edit));
  return rebuild(op, &plain);
}
