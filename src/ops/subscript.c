// Turning an index of ranges, positions, masks and tensors into slices, takes and puts.
#include "src/ops/subscript.h"

#include "src/build/places.h"

static bool is_position(const ty_pick *pick) {
  return pick->kind == TY_PICK_POSITION ||
         (pick->kind == TY_PICK_TENSOR && !ty_is_mask(pick) && ty_rank_of(pick->tensor) == 0);
}

// As in NumPy, the axes of the indices come first if a range lies between them and another tensor
// or a position.
static bool are_apart(const ty_index *index) {
  bool has_begun = false, has_gap = false;
  for (const ty_pick *pick = index->picks; pick < index->picks + index->count; pick++) {
    bool is_range = pick->kind == TY_PICK_ALL || pick->kind == TY_PICK_RANGE;
    if (!is_range && has_gap) return true;
    has_gap = is_range && has_begun;
    has_begun |= !is_range;
  }
  return false;
}

// Moves `count` axes from position `from` to position `to`.
static ty_value *move_axes(ty_builder *b, ty_value *x, int from, int to, int count) {
  if (from == to || !x) return x;
  int64_t order[TY_MAX_RANK];
  for (int i = 0, other = 0; i < ty_rank_of(x); i++) {
    if (other == from) other += count;
    order[i] = i >= to && i < to + count ? from + i - to : other++;
  }
  return APPLY(permute, (x), .axes.ints = {ty_rank_of(x), order});
}

static ty_value *flattened(ty_builder *b, ty_value *x) {
  return APPLY(flatten, (x), .from.i = -1, .to.i = -1);
}

// A pass over the picks. Masks and tensors of indices merge axes, and become one tensor of indices.
typedef struct cursor {
  ty_value *whole, *x;  // before any pick, and after those so far
  int whole_axis, axis; // of each, that the next pick is for
  ty_value *indices;
  int indices_axis;
  // What undoes each merge: these sizes, and then a move of the axis after `indices_axis`.
  int n_merges;
  struct merge {
    ty_sizes sizes;
    int moved_from; // 0 if none was moved
  } merges[TY_MAX_RANK];
  bool notes_merges;
} cursor;

static void merge_axes(ty_builder *b, cursor *c, int first, int count, int moved_from) {
  if (count == 1) return;
  if (c->notes_merges) c->merges[c->n_merges++] = (struct merge){ty_sizes_of(b, c->x), moved_from};
  c->x = APPLY(flatten, (c->x), .from.i = first, .to.i = first + count - 1);
}

static ty_value *unmerged(ty_builder *b, const cursor *c, ty_value *x) {
  for (int i = c->n_merges - 1; i >= 0; i--) {
    x = ty_reshape(b, x, c->merges[i].sizes);
    if (c->merges[i].moved_from)
      x = move_axes(b, x, c->indices_axis + 1, c->merges[i].moved_from, 1);
  }
  return x;
}

// Gives the mask, once it is known to have the sizes of the axes that it covers.
static ty_value *checked_mask(ty_builder *b, const cursor *c, ty_value *mask) {
  if (b->status) return NULL;
  const ty_type *whole = ty_type_of(c->whole);
  int rank = ty_rank_of(mask), left = whole->rank - c->whole_axis;
  ty_type covered = ty_dense_type(TY_BOOL, TY_MIN(rank, left), whole->shape + c->whole_axis);
  if (!rank || !ty_shapes_agree(&covered, ty_type_of(mask)))
    return TY_REFUSE(b, "the mask %s does not match %s from axis %d on", TY_SHOW(ty_type_of(mask)),
                     TY_SHOW(whole), c->whole_axis + 1);
  ty_sizes sizes = {rank, {0}};
  for (int i = 0; i < rank; i++) sizes.at[i] = ty_size(b, c->x, c->axis + i);
  return ty_check_shape(b, mask, sizes);
}

// Merges the axes that a mask covers, and gives the indices into them at which it is true.
static ty_value *open_mask(ty_builder *b, cursor *c, ty_value *mask) {
  mask = checked_mask(b, c, mask);
  if (!mask) return NULL;
  merge_axes(b, c, c->axis, ty_rank_of(mask), 0);
  c->whole_axis += ty_rank_of(mask) - 1;
  return ty_squeeze(b, APPLY(nonzero, (flattened(b, mask)), .base.i = 1), 1);
}

// Indices counted from 0. Taking them from the list of all refuses one that is out of range.
static ty_value *offsets(ty_builder *b, ty_value *indices, ty_value *size) {
  return APPLY(take, (EMIT(iota, (size), {0}), indices), .axis.i = 0, .base.i = 1);
}

// Two tensors of indices broadcast together, and become one into their two axes merged.
static void join_indices(ty_builder *b, cursor *c, ty_value *indices) {
  int first = c->indices_axis;
  ty_value *inner = ty_size(b, c->x, c->axis);
  ty_value *outer = offsets(b, c->indices, ty_size(b, c->x, first));
  c->indices = ADD(ADD(MUL(outer, inner), offsets(b, indices, inner)), INT(1));
  c->x = move_axes(b, c->x, c->axis, first + 1, 1);
  merge_axes(b, c, first, 2, c->axis);
}

static void add_indices(ty_builder *b, cursor *c, const ty_pick *pick) {
  ty_value *indices = ty_is_mask(pick) ? open_mask(b, c, pick->tensor) : pick->tensor;
  if (b->status) return;
  if (c->indices) {
    join_indices(b, c, indices);
  } else {
    c->indices = indices;
    c->indices_axis = c->axis++;
  }
}

static ty_value *slice_by(ty_builder *b, ty_value *x, int axis, const ty_pick *pick) {
  return pick->kind == TY_PICK_RANGE ? ty_slice(b, x, axis, pick->from, pick->to, pick->step)
                                     : ty_slice(b, x, axis, pick->from, pick->from, 1);
}

// A range that does not fit is refused again on the whole, whose shape and axes the user knows.
static ty_value *cut(ty_builder *b, const cursor *c, const ty_pick *pick) {
  if (b->status) return NULL;
  ty_value *part = slice_by(b, c->x, c->axis, pick);
  if (part || b->status->kind != TY_OUT_OF_RANGE) return part;
  ty_status first = b->status;
  b->status = TY_OK;
  slice_by(b, c->whole, c->whole_axis, pick);
  return ty_builder_fail(b, first);
}

static void begin(cursor *c, ty_value *x, bool notes_merges) {
  memset(c, 0, offsetof(cursor, merges));
  c->whole = c->x = x;
  c->notes_merges = notes_merges;
}

// Sizes that are not known yet are guessed.
static int64_t supposed_size(const ty_value *x, int axis) {
  enum { SUPPOSED_SIZE = 1024 };
  return ty_type_of(x)->shape[axis] < 0 ? SUPPOSED_SIZE : ty_type_of(x)->shape[axis];
}

// The position on the longest axis, if it would not be picked first anyway; else -1.
static int narrowest_position(const ty_value *x, const ty_index *index) {
  enum { LEAST_SIZE = 64 };
  int best = -1, first = -1;
  for (int i = 0; i < index->count && !ty_is_mask(&index->picks[i]); i++) {
    if (first < 0 && index->picks[i].kind != TY_PICK_ALL) first = i;
    if (is_position(&index->picks[i]) && (best < 0 || supposed_size(x, i) > supposed_size(x, best)))
      best = i;
  }
  return best > first && supposed_size(x, best) >= LEAST_SIZE ? best : -1;
}

// The gradient of the first pick is written into a tensor like `x`, and that of the others into
// the part that it picks. So the narrowest pick is made first. It leaves an axis of size 1, which
// the pass over all picks then removes.
static void narrow_first(ty_builder *b, cursor *c, ty_index *index) {
  int axis = b->status ? -1 : narrowest_position(c->x, index);
  if (axis < 0) return;
  ty_pick *pick = &index->picks[axis];
  c->x = pick->tensor
             ? ty_unsqueeze(b, APPLY(take, (c->x, pick->tensor), .axis.i = axis, .base.i = 1), axis)
             : slice_by(b, c->x, axis, pick);
  *pick = (ty_pick){TY_PICK_POSITION, .from = INT(1)};
}

ty_value *ty_subscript(ty_builder *b, ty_value *x, const ty_index *given) {
  cursor c;
  begin(&c, x, false);
  ty_index narrowed;
  const ty_index *index = given;
  if (given->count > 1) {
    narrowed = *given;
    narrow_first(b, &c, &narrowed);
    index = &narrowed;
  }
  for (int i = 0; i < index->count && !b->status; i++, c.whole_axis++) {
    const ty_pick *pick = &index->picks[i];
    if (pick->kind == TY_PICK_POSITION) {
      c.x = ty_squeeze(b, cut(b, &c, pick), c.axis);
    } else if (is_position(pick)) {
      c.x = APPLY(take, (c.x, pick->tensor), .axis.i = c.axis, .base.i = 1);
    } else if (pick->kind == TY_PICK_TENSOR) {
      add_indices(b, &c, pick);
    } else {
      if (pick->kind == TY_PICK_RANGE) c.x = cut(b, &c, pick);
      c.axis++;
    }
  }
  if (!c.indices) return b->status ? NULL : c.x;
  ty_value *taken = APPLY(take, (c.x, c.indices), .axis.i = c.indices_axis, .base.i = 1);
  return are_apart(index) ? move_axes(b, taken, c.indices_axis, 0, ty_rank_of(c.indices)) : taken;
}

// What a `put` writes, by axis. Tensors of indices have one axis here, and no axis goes.
typedef struct target {
  ty_pick picks[TY_MAX_RANK];
  ty_sizes sizes;
} target;

static bool is_plain(const ty_pick *pick) {
  return pick->kind == TY_PICK_POSITION || (pick->kind == TY_PICK_RANGE && pick->step == 1);
}

// The fraction of its axis that a pick takes. Sizes that are not known yet are guessed.
static double fraction_of(const target *t, const ty_value *x, int axis) {
  const ty_value *count = t->sizes.at[axis];
  int64_t size = supposed_size(x, axis);
  return count->weak ? (double)count->number.i / (double)TY_MAX(size, 1) : 0.5;
}

// One primitive writes all plain ranges, or one other pick. Returns the axes of the group that
// takes the smallest fraction of `x`.
static unsigned narrowest_group(const target *t, const ty_value *x, unsigned left) {
  unsigned best = 0, plain = 0;
  double least = 0, plain_fraction = 1;
  for (int axis = 0; axis < t->sizes.count; axis++) {
    if (!(left >> axis & 1)) continue;
    double fraction = fraction_of(t, x, axis);
    if (is_plain(&t->picks[axis])) {
      plain |= 1U << axis;
      plain_fraction *= fraction;
    } else if (!best || fraction < least) {
      best = 1U << axis;
      least = fraction;
    }
  }
  return plain && (!best || plain_fraction <= least) ? plain : best;
}

static ty_value *read_group(ty_builder *b, const target *t, ty_value *x, unsigned group) {
  for (int axis = 0; axis < t->sizes.count; axis++) {
    const ty_pick *pick = &t->picks[axis];
    if (!(group >> axis & 1)) continue;
    x = pick->tensor ? APPLY(take, (x, pick->tensor), .axis.i = axis, .base.i = 1)
                     : slice_by(b, x, axis, pick);
  }
  return x;
}

static ty_value *write_group(ty_builder *b, const target *t, ty_value *x, unsigned group,
                             ty_value *part) {
  int first = __builtin_ctz(group), count = 0;
  const ty_pick *pick = &t->picks[first];
  if (pick->tensor) return APPLY(index_copy, (x, pick->tensor, part), .axis.i = first, .base.i = 1);
  ty_attr *attrs = TY_ATTRS(put_slice, .axis.i = first, .step.i = is_plain(pick) ? 1 : pick->step);
  ty_value *in[2 + 2 * TY_MAX_RANK];
  in[count++] = x;
  in[count++] = part;
  for (int axis = first; group >> axis; axis++, pick++) {
    bool is_picked = group >> axis & 1;
    ty_value *to = pick->kind == TY_PICK_RANGE ? pick->to : pick->from;
    in[count++] = ty_cast(b, is_picked ? pick->from : INT(1), TY_I64);
    in[count++] = ty_cast(b, is_picked ? to : INT(-1), TY_I64);
  }
  return ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_put_slice), in, count, attrs});
}

// The narrowest group is written last, so that the others are written into a small copy.
static ty_value *write_groups(ty_builder *b, const target *t, ty_value *x, unsigned left,
                              ty_value *value, bool may_defer) {
  if (!left || b->status) return value;
  unsigned group = narrowest_group(t, x, left);
  if (left != group)
    value = write_groups(b, t, read_group(b, t, x, group), left & ~group, value, false);
  b->may_defer = may_defer;
  return write_group(b, t, x, group, value);
}

// Gives the axes on which something is picked.
static unsigned find_target(ty_builder *b, cursor *c, const ty_index *index, target *t) {
  unsigned picked = 0;
  ty_value *counts[TY_MAX_RANK] = {0};
  for (int i = 0; i < index->count && !b->status; i++, c->whole_axis++) {
    const ty_pick *pick = &index->picks[i];
    if (pick->kind == TY_PICK_TENSOR && !is_position(pick)) {
      add_indices(b, c, pick);
      continue;
    }
    ty_value *part = pick->from ? slice_by(b, c->whole, c->whole_axis, pick) : NULL;
    if (is_position(pick)) counts[c->axis] = INT(1);
    else if (part) counts[c->axis] = ty_size(b, part, c->whole_axis);
    t->picks[c->axis++] = *pick;
  }
  if (c->indices) {
    t->picks[c->indices_axis] = (ty_pick){TY_PICK_TENSOR, .tensor = c->indices};
    counts[c->indices_axis] = ty_size_count(b, c->indices, ty_all_axes(ty_rank_of(c->indices)));
  }
  t->sizes = ty_sizes_of(b, c->x);
  for (int axis = 0; axis < t->sizes.count; axis++) {
    if (!counts[axis]) continue;
    t->sizes.at[axis] = counts[axis];
    picked |= 1U << axis;
  }
  return picked;
}

// Broadcasts the value to the shape that reading would give, and then lays it out as the target.
static ty_value *fit_to_target(ty_builder *b, const cursor *c, const target *t, bool is_apart,
                               ty_value *value) {
  if (!ty_rank_of(value)) return ty_expand(b, ty_made_beside(b, value, c->x), t->sizes);
  ty_sizes shown = {0}, of_indices = c->indices ? ty_sizes_of(b, c->indices) : shown;
  int indices_at = 0;
  for (int axis = 0; axis < t->sizes.count; axis++)
    if (c->indices && axis == c->indices_axis) indices_at = shown.count;
    else if (!is_position(&t->picks[axis])) shown.at[shown.count++] = t->sizes.at[axis];
  if (shown.count + of_indices.count > TY_MAX_RANK)
    return TY_REFUSE(b, "a tensor has at most %d axes", TY_MAX_RANK);
  int shown_at = is_apart ? 0 : indices_at;
  for (int i = 0; i < of_indices.count; i++)
    ty_sizes_insert(&shown, shown_at + i, of_indices.at[i]);
  value = move_axes(b, ty_expand(b, value, shown), shown_at, indices_at, of_indices.count);
  return ty_reshape(b, value, t->sizes);
}

// One number under a mask needs no list of positions, whose length only the data would tell.
static ty_value *fill_masked(ty_builder *b, const cursor *c, ty_value *mask, ty_value *value) {
  mask = checked_mask(b, c, mask);
  while (mask && ty_rank_of(mask) < ty_rank_of(c->x))
    mask = ty_unsqueeze(b, mask, ty_rank_of(mask));
  return WHERE(mask, value, c->x);
}

ty_value *ty_put(ty_builder *b, ty_value *x, const ty_index *index, ty_value *value) {
  bool may_defer = b->may_defer;
  b->may_defer = false;
  ty_dtype dtype;
  if (!ty_common_dtype(b, (ty_value *[]){x, value}, 2, &dtype)) return NULL;
  value = ty_cast(b, value, dtype);
  cursor c;
  begin(&c, ty_cast(b, x, dtype), true);
  if (index->count == 1 && ty_is_mask(index->picks) && !ty_rank_of(value))
    return fill_masked(b, &c, index->picks->tensor, value);
  target t = {0};
  unsigned picked = find_target(b, &c, index, &t);
  if (b->status) return NULL;
  value = fit_to_target(b, &c, &t, are_apart(index), value);
  for (int axis = 0; axis < t.sizes.count; axis++)
    if (t.picks[axis].tensor) t.picks[axis].tensor = flattened(b, t.picks[axis].tensor);
  return unmerged(b, &c, write_groups(b, &t, c.x, picked, value, may_defer));
}
