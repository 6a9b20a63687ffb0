// Keeps images with their channels last from one convolution or pooling to the next.
//
// Such an op is replaced by its twin for that layout, between two permutations. The one after it is
// then moved down through every op that does not mind the order of axes, until it meets the one
// before the next twin, and the two cancel. A value is "moved" while it is such a permutation. It
// is only a view, so an op that does mind the order just reads it.
#include "src/passes/channels_last.h"

#include "src/build/compose.h"
#include "src/ops/window.h"
#include "src/passes/levels.h"

enum { FEWEST_CHANNELS = 8 }; // that are worth a vector

typedef struct pass {
  ty_context *context;
  ty_map leading; // the values that reach an op which wants its channels last
  ty_map moved;
} pass;

static bool has(const ty_map *set, const ty_value *value) { return ty_map_get(set, ty_key(value)); }

static ty_status add(ty_map *set, ty_value *value) {
  return ty_map_set(set, ty_key(value), value) ? TY_OK : ty_out_of_memory();
}

// Orders of axes

static ty_axis_order order_of(const ty_op *permute) {
  ty_ints axes = TY_ATTR(permute, permute, axes).ints;
  ty_axis_order order = {(int8_t)axes.count};
  for (int i = 0; i < order.count; i++) order.at[i] = (int8_t)axes.at[i];
  return order;
}

static ty_axis_order inverse_of(ty_axis_order order) {
  ty_axis_order inverse = order;
  for (int i = 0; i < order.count; i++) inverse.at[order.at[i]] = (int8_t)i;
  return inverse;
}

static bool is_order(const ty_op *op, ty_axis_order order) {
  if (!ty_op_is(op, TY_OP_permute) || order.count < 3) return false;
  return memcmp(order_of(op).at, order.at, order.count) == 0;
}

static bool keeps_order(ty_axis_order order) {
  for (int i = 0; i < order.count; i++)
    if (order.at[i] != i) return false;
  return true;
}

// What is left when some axes of the permuted value go.
static ty_axis_order without_axes(ty_axis_order order, int64_t axes) {
  ty_axis_order left = {0};
  for (int i = 0; i < order.count; i++) {
    if (axes >> i & 1) continue;
    for (int k = 0; k < order.count; k++)
      left.at[left.count] += !(axes >> k & 1) && order.at[k] < order.at[i];
    left.count++;
  }
  return left;
}

// Copies the attributes of an op, with each axis `i` named as `order.at[i]`. Gives those axes.
static int64_t rename_axes(const ty_op *op, ty_axis_order order, ty_attr *attrs) {
  int64_t named = 0;
  const ty_attr *old = op->attrs;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    *attrs = *old;
    if (param->type == TY_PARAM_AXIS) {
      named |= 1 << old->i;
      attrs->i = order.at[old->i];
    } else if (param->type == TY_PARAM_AXES) {
      named |= old->i;
      attrs->i = 0;
      for (int i = 0; i < order.count; i++) attrs->i |= (old->i >> i & 1) << order.at[i];
    }
    attrs++;
    old++;
  }
  return named;
}

// Building

static ty_value *with_type(ty_value *x, ty_type type) {
  if (x) x->tensor.type = type;
  return x;
}

// It looks through a permutation, and makes none that would change nothing.
static ty_value *permuted(ty_builder *b, ty_value *x, ty_axis_order order) {
  if (!x) return NULL;
  if (ty_op_is(x->def, TY_OP_permute)) {
    for (int i = 0; i < order.count; i++) order.at[i] = order_of(x->def).at[order.at[i]];
    x = x->def->in[0];
  }
  int64_t axes[TY_MAX_RANK];
  for (int i = 0; i < order.count; i++) axes[i] = order.at[i];
  return keeps_order(order) ? x : EMIT(permute, (x), .axes.ints = {order.count, axes});
}

// An operand of an op that is to run in another order. It may be one that broadcasts.
static ty_value *operand_in(ty_builder *b, ty_value *x, ty_axis_order order) {
  if (!ty_rank_of(x)) return x;
  while (x && ty_rank_of(x) < order.count) x = ty_unsqueeze(b, x, 0);
  return permuted(b, x, order);
}

// Builds `op` again as `def`, with its first `count` operands in the order `inner`. The result has
// the old type in the order `result`.
static ty_value *rebuild(ty_builder *b, const ty_op *op, const ty_op_def *def, int count,
                         const ty_attr *attrs, ty_axis_order inner, ty_axis_order result) {
  ty_type type = ty_permuted_type(ty_type_of(op->out[0]), result);
  ty_op *made = ty_op_insert(op->block, (ty_op *)op, &(ty_args){def, op->in, op->n_in, attrs},
                             &type, 1, &op->origin);
  if (!made) return ty_builder_fail(b, ty_out_of_memory());
  b->recording->before = made;
  for (int i = 0; i < count && !b->status; i++) {
    ty_value *operand = operand_in(b, op->in[i], inner);
    if (operand) ty_op_set_operand(made, i, operand);
  }
  b->recording->before = (ty_op *)op;
  return b->status ? NULL : made->out[0];
}

static ty_value *as_twin(ty_builder *b, const ty_op *op, const ty_twins *twins, bool is_last) {
  ty_axis_order order = ty_channels_last_order(ty_rank_of(op->in[0]));
  if (!is_last) order = inverse_of(order);
  ty_axis_order result = twins->gives_image ? order : (ty_axis_order){0};
  const ty_op_def *def = ty_op_def_of(is_last ? twins->last : twins->plain);
  ty_attr attrs[TY_MAX_PARAMS];
  memcpy(attrs, op->attrs, op->def->n_attrs * sizeof *attrs);
  if (def->id == TY_OP_convolve_last)
    ((ty_attrs_convolve_last *)attrs)->padding_after = TY_ATTR(op, convolve, padding);
  return permuted(b, rebuild(b, op, def, twins->images, attrs, order, result), inverse_of(result));
}

// `old` may itself have been moved, when its program was compiled before.
static void note_as_written(ty_op *op, const ty_op *old, ty_axis_order order) {
  op->written = old->written;
  op->written.order = order;
  for (int i = 0; i < old->written.order.count; i++)
    op->written.order.at[i] = order.at[old->written.order.at[i]];
  for (size_t i = 0; i < TY_MIN((size_t)op->n_in, TY_COUNT(op->written.added_axes)); i++)
    op->written.added_axes[i] += ty_rank_of(op->in[i]) - ty_rank_of(old->in[i]);
}

// `order` is that of the moved operand, and `count` operands take it.
static ty_value *in_order(ty_builder *b, const ty_op *op, int count, ty_axis_order order) {
  ty_attr attrs[TY_MAX_PARAMS];
  int64_t named = rename_axes(op, order, attrs);
  int rank = ty_rank_of(op->out[0]);
  ty_axis_order result = without_axes(order, rank == order.count ? 0 : rank ? named : -1);
  ty_value *made = rebuild(b, op, op->def, count, attrs, inverse_of(order), inverse_of(result));
  if (made) note_as_written(made->def, op, order);
  return permuted(b, made, result);
}

// Reshapes

// Neighbouring axes of a reshape's operand that become neighbouring axes of its result.
typedef struct bundle {
  ty_span from, to;
  int position; // the least that any of the former has in the moved order
} bundle;

// Lengthens a bundle as little as makes its two sides equal. False if nothing does.
static bool complete(bundle *own, const ty_type *from, const ty_type *to) {
  for (own->from.end = own->from.begin + 1; own->from.end <= from->rank; own->from.end++)
    for (own->to.end = own->to.begin + 1; own->to.end <= to->rank; own->to.end++) {
      ty_extent a = ty_extent_of(from, own->from.begin, own->from.end);
      ty_extent b = ty_extent_of(to, own->to.begin, own->to.end);
      if (a.numbers == b.numbers && a.symbols == b.symbols) return true;
    }
  return false;
}

// Sorted by position, and without the axes of size 1 between them. Gives -1 unless the types show
// that the reshape succeeds.
static int find_bundles(const ty_op *op, ty_axis_order order, bundle *bundles) {
  const ty_type *from = ty_type_of(op->in[0]), *to = ty_type_of(op->out[0]);
  bundle own = {0};
  for (int count = 0;; count++) {
    own = (bundle){{own.from.end}, {own.to.end}, TY_MAX_RANK};
    while (own.from.begin < from->rank && from->shape[own.from.begin] == 1) own.from.begin++;
    while (own.to.begin < to->rank && to->shape[own.to.begin] == 1) own.to.begin++;
    if (own.from.begin == from->rank && own.to.begin == to->rank) return count;
    if (!complete(&own, from, to)) {
      if (own.to.begin != to->rank - 1 || TY_ATTR(op, reshape, shape).ints.at[own.to.begin] != -1)
        return -1;
      own.from.end = from->rank;
      own.to.end = to->rank;
    }
    for (int64_t axis = own.from.begin; axis < own.from.end; axis++)
      if (from->shape[axis] != 1) own.position = TY_MIN(own.position, order.at[axis]);
    int at = count;
    for (; at && bundles[at - 1].position > own.position; at--) bundles[at] = bundles[at - 1];
    bundles[at] = own;
  }
}

// The axes of one side in the order of the bundles, after those of size 1.
static ty_axis_order order_by_bundles(const ty_type *type, const bundle *bundles, int count,
                                      bool is_result) {
  ty_axis_order order = {0};
  for (int axis = 0; axis < type->rank; axis++)
    if (type->shape[axis] == 1) order.at[order.count++] = (int8_t)axis;
  for (const bundle *own = bundles; own < bundles + count; own++) {
    ty_span axes = is_result ? own->to : own->from;
    for (int64_t axis = axes.begin; axis < axes.end; axis++)
      if (type->shape[axis] != 1) order.at[order.count++] = (int8_t)axis;
  }
  return order;
}

// Whether the axes that are longer than 1 lie in memory in the order `wanted`.
static bool lies_in(const ty_value *x, ty_axis_order wanted) {
  for (int i = 1; i < wanted.count; i++)
    if (ty_type_of(x)->shape[wanted.at[i - 1]] != 1 &&
        order_of(x->def).at[wanted.at[i - 1]] > order_of(x->def).at[wanted.at[i]])
      return false;
  return true;
}

// A reshape that must copy is left alone, unless its result is wanted with the channels last.
static ty_value *reshaped(const pass *p, ty_builder *b, const ty_op *op) {
  ty_value *x = op->in[0], *y = op->out[0];
  bundle bundles[TY_MAX_RANK];
  int count = find_bundles(op, order_of(x->def), bundles);
  if (count < 0) return NULL;
  ty_axis_order from = order_by_bundles(ty_type_of(x), bundles, count, false);
  ty_axis_order to = order_by_bundles(ty_type_of(y), bundles, count, true);
  if (!lies_in(x, from) && !has(&p->leading, y)) return NULL;
  ty_sizes old = ty_sizes_given(b, &(ty_args){op->def, op->in, op->n_in, op->attrs}, 0),
           sizes = old;
  for (int i = 0; i < to.count; i++) sizes.at[i] = old.at[to.at[i]];
  ty_value *made = ty_reshape(b, lies_in(x, from) ? x->def->in[0] : permuted(b, x, from), sizes);
  return permuted(b, with_type(made, ty_permuted_type(ty_type_of(y), to)), inverse_of(to));
}

// The same sum as one that keeps its axes and a reshape, both of which can then be moved.
static ty_value *summed_by_axes(ty_builder *b, const ty_op *op) {
  int64_t axes = ty_folded_axes(op);
  if (axes <= 0) return NULL;
  ty_sizes sizes = ty_sizes_given(b, &(ty_args){op->def, op->in, op->n_in, op->attrs}, 0);
  ty_value *sum = EMIT(sum, (op->in[0]), .axes.i = axes, .keepdims.i = true);
  return with_type(ty_reshape(b, sum, sizes), *ty_type_of(op->out[0]));
}

// Choosing

static bool fills_vectors(int64_t channels, int64_t filters, int64_t groups) {
  bool shares_vector = channels == filters && FEWEST_CHANNELS % TY_MAX(channels / groups, 1) == 0;
  return filters / (shares_vector ? 1 : groups) >= FEWEST_CHANNELS;
}

// The twins of an op that gains by having its channels last, or NULL.
static const ty_twins *twins_to_use(const ty_op *op) {
  const ty_twins *twins = ty_twins_of(op->def->id);
  if (!twins || op->kernel) return NULL;
  const ty_type *first = ty_type_of(op->in[0]), *result = ty_type_of(op->out[0]);
  if (first->dtype != TY_F32 || result->place != TY_CPU) return NULL;
  if (!twins->is_convolution) {
    bool has_batch = first->rank == TY_ATTR(op, max_pool, size).ints.count + 2;
    return has_batch && first->shape[1] >= FEWEST_CHANNELS ? twins : NULL;
  }
  int64_t filters = (twins->gives_image ? result : ty_type_of(op->in[1]))->shape[1];
  return fills_vectors(first->shape[1], filters, TY_ATTR(op, convolve, groups).i) ? twins : NULL;
}

static bool takes_any_order(const ty_op *op) {
  return op->n_out == 1 && !op->n_blocks && !op->kernel && !ty_is_pin(op) &&
         op->def->traits & (TY_ELEMENTWISE | TY_ANY_AXIS_ORDER);
}

// Whether an op only resizes some axes of its first operand, which stay neighbours in this order.
static bool resizes_in(const ty_op *op, ty_axis_order order) {
  if (op->kernel) return false;
  if (ty_op_is(op, TY_OP_take)) return ty_rank_of(op->in[1]) == 1;
  if (!ty_op_is(op, TY_OP_resample)) return false;
  const int8_t *axes = order.at + TY_ATTR(op, resample, axis).i;
  for (int i = 1; i < op->n_in / 2; i++)
    if (axes[i] != axes[0] + i) return false;
  return true;
}

// How many of the first operands of an op are wanted with their channels last.
static int count_leading(const pass *p, const ty_op *op) {
  const ty_twins *twins = twins_to_use(op);
  if (twins) return twins->images;
  if (op->n_in && is_order(op, ty_channels_last_order(ty_rank_of(op->in[0])))) return 1;
  if (op->n_out != 1 || !has(&p->leading, op->out[0]) || ty_op_is(op, TY_OP_size)) return 0;
  if (ty_op_is(op, TY_OP_reshape) || ty_op_is(op, TY_OP_permute)) return 1;
  return takes_any_order(op) ? op->n_in : ty_op_is(op, TY_OP_resample);
}

// The moved operand whose order an op takes. One that only broadcasts does not count.
static const ty_value *moved_operand(const pass *p, const ty_op *op, int count) {
  for (int i = 0; i < count; i++) {
    if (!has(&p->moved, op->in[i])) continue;
    if (!(op->def->traits & TY_ELEMENTWISE)) return op->in[i];
    const ty_type *own = ty_type_of(op->in[i]), *result = ty_type_of(op->out[0]);
    bool is_whole = own->rank == result->rank;
    for (int axis = 0; axis < own->rank && is_whole; axis++)
      is_whole = own->shape[axis] != 1 || result->shape[axis] == 1;
    if (is_whole) return op->in[i];
  }
  return NULL;
}

// What takes the place of an op's result, or NULL.
static ty_value *replacement(const pass *p, ty_builder *b, const ty_op *op) {
  const ty_twins *twins = twins_to_use(op);
  if (twins) {
    bool has_neighbour =
        moved_operand(p, op, twins->images) || (twins->gives_image && has(&p->leading, op->out[0]));
    return has_neighbour ? as_twin(b, op, twins, true) : NULL;
  }
  const ty_value *moved = moved_operand(p, op, takes_any_order(op) ? op->n_in : 1);
  if (!moved) return NULL;
  if (takes_any_order(op)) return in_order(b, op, op->n_in, order_of(moved->def));
  if (resizes_in(op, order_of(moved->def))) return in_order(b, op, 1, order_of(moved->def));
  if (ty_op_is(op, TY_OP_permute)) return permuted(b, op->in[0], order_of(op));
  if (ty_op_is(op, TY_OP_reshape)) return reshaped(p, b, op);
  return ty_op_is(op, TY_OP_sum_to) ? summed_by_axes(b, op) : NULL;
}

// Rewriting

// Sets `next` to the op at which to go on.
static ty_status move_op(pass *p, ty_op *op, ty_op **next) {
  *next = op->next;
  if (op->n_out != 1 || !op->n_in) return TY_OK;
  bool leads = has(&p->leading, op->out[0]), is_permute = ty_op_is(op, TY_OP_permute);
  ty_edit edit;
  ty_value *made = replacement(p, ty_edit_begin(&edit, p->context, op, &op->origin), op);
  TY_TRY(ty_edit_finish(&edit));
  if (!made) {
    ty_axis_order back = inverse_of(ty_channels_last_order(ty_rank_of(op->out[0])));
    return leads && is_order(op, back) ? add(&p->moved, op->out[0]) : TY_OK;
  }
  if (ty_op_is(op, TY_OP_sum_to)) *next = made->def->in[0]->def;
  if (ty_op_is(made->def, TY_OP_permute) && (leads || !is_permute)) TY_TRY(add(&p->moved, made));
  return ty_replace_op(op, made);
}

// What leaves the block was contiguous, and stays so.
static ty_status copy_results(const pass *p, ty_op *yield) {
  for (int i = 0; i < yield->n_in; i++) {
    ty_value *value = yield->in[i];
    if (!has(&p->moved, value)) continue;
    ty_args args = {ty_op_def_of(TY_OP_transfer), &value, 1,
                    TY_ATTRS(transfer, .layout.string = ty_layout_name(TY_PLAIN))};
    ty_op *copy = ty_op_insert(yield->block, value->def->next, &args, ty_type_of(value), 1,
                               &value->def->origin);
    if (!copy) return ty_out_of_memory();
    for (int k = i; k < yield->n_in; k++)
      if (yield->in[k] == value) ty_op_set_operand(yield, k, copy->out[0]);
    const char *name = value->name;
    value->name = NULL;
    if (name) TY_TRY(ty_value_set_name(copy->out[0], name));
  }
  return TY_OK;
}

static void erase_dead(ty_block *block) {
  for (ty_op *op = block->last, *previous; op; op = previous) {
    previous = op->previous;
    bool is_ours = ty_op_is(op, TY_OP_permute) || ty_is_wanted(block->program, TY_DEAD_CODE);
    if (is_ours && op->n_in && ty_is_dead(op)) ty_op_erase(op);
  }
}

static ty_status move_channels(pass *p, ty_block *block) {
  ty_op *yield = block->last;
  for (const ty_op *op = yield->previous; op; op = op->previous)
    for (int i = count_leading(p, op) - 1; i >= 0; i--) TY_TRY(add(&p->leading, op->in[i]));
  for (ty_op *op = block->first; op;) TY_TRY(move_op(p, op, &op));
  TY_TRY(copy_results(p, yield));
  erase_dead(block);
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    if (ty_op_is(op, TY_OP_convolve_last)) TY_TRY(ty_fold_prologue(p->context, op));
  }
  erase_dead(block);
  return TY_OK;
}

ty_status ty_move_channels_last(ty_context *context, ty_block *block) {
  const ty_op *op = block->first;
  while (op && !twins_to_use(op)) op = op->next;
  if (!op) return TY_OK;
  pass p = {context};
  ty_status status = move_channels(&p, block);
  ty_map_free(&p.leading);
  ty_map_free(&p.moved);
  return status;
}

ty_status ty_restore_channels(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    if (ty_op_is(op, TY_OP_convolve_last)) TY_TRY(ty_unfold_prologue(context, op));
  }
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    const ty_twins *twins = ty_twins_of(op->def->id);
    if (!twins || op->def->id != twins->last) continue;
    ty_edit edit;
    ty_value *made = as_twin(ty_edit_begin(&edit, context, op, &op->origin), op, twins, false);
    TY_TRY(ty_edit_finish(&edit));
    TY_TRY(ty_replace_op(op, made));
  }
  return TY_OK;
}

ty_status ty_fault_as_written(ty_status error, const ty_op *op, const ty_call *call) {
  ty_axis_order order = op->written.order;
  if (!error || !order.count) return error;
  ty_tensor *operands = TY_NEW(call->arena, ty_tensor, call->n_in + 1);
  ty_tensor **in = TY_NEW(call->arena, ty_tensor *, call->n_in + 1);
  if (!operands || !in) return error;
  for (int i = 0; i <= call->n_in; i++) {
    in[i] = &operands[i];
    if (i < call->n_in) operands[i] = *call->in[i];
    ty_type *type = &operands[i].type;
    if (type->rank != order.count) continue;
    ty_axis_order own = order;
    int added = (size_t)i < TY_COUNT(op->written.added_axes) ? op->written.added_axes[i] : 0;
    own.count = (int8_t)(order.count - added);
    memcpy(own.at, order.at + added, own.count);
    *type = ty_permuted_type(type, own);
    type->rank = own.count;
  }
  ty_attr attrs[TY_MAX_PARAMS];
  rename_axes(op, inverse_of(order), attrs);
  ty_status written =
      op->def->infer(&(ty_call){in, in + call->n_in, call->n_in, 1, attrs, .arena = call->arena});
  if (!written) return error;
  ty_error_free(error);
  return written;
}
