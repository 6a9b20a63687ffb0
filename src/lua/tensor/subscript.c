// x[i] and x[{ ... }]: each entry is a position, a range, {} for all, indices or a mask.
#include "src/lua/tensor/ids.h"

typedef struct cursor {
  ty_value *whole, *x;  // before any entry, and after those so far
  int whole_axis, axis; // of each, that the next entry is for
  ty_value *indices;    // the entries that are tensors, joined; they are applied last
  int indices_axis;
  bool follows_gap, is_apart; // whether a range lies between the tensor and a position
  bool has_position;
} cursor;

// A range that does not fit is refused again on the whole, whose shape and axes the user knows.
static ty_value *cut(ty_builder *b, const cursor *c, ty_value *from, ty_value *to, int64_t step) {
  if (b->status) return NULL;
  ty_value *part = ty_slice(b, c->x, c->axis, from, to, step);
  if (part || b->status->kind != TY_OUT_OF_RANGE) return part;
  ty_status first = b->status;
  b->status = TY_OK;
  ty_slice(b, c->whole, c->whole_axis, from, to, step);
  return ty_builder_fail(b, first);
}

static void apply_range(lua_State *L, ty_builder *b, cursor *c) {
  int64_t length, step = 1;
  int range = lua_gettop(L);
  if (ty_builder_fail(b, ty_lua_list_length(L, range, "a range", "step", &length)), b->status)
    return;
  if (length != 0 && length != 2) {
    ty_builder_fail(b, ty_hint(TY_INVALID("a range has two ends, but this one has %" PRId64 " %s",
                                          length, length == 1 ? "entry" : "entries"),
                               "write { from, to }, or { from, to, step = n }"));
    return;
  }
  lua_pushvalue(L, lua_upvalueindex(2));
  bool has_step = lua_rawget(L, range) != LUA_TNIL;
  if (has_step) ty_builder_fail(b, ty_lua_integer(L, -1, "the step", &step));
  lua_rawgeti(L, range, 1);
  lua_rawgeti(L, range, 2);
  ty_value *from = length ? ty_lua_size(L, -2, b, "the start of a range") : INT(step < 0 ? -1 : 1);
  ty_value *to = length ? ty_lua_size(L, -1, b, "the end of a range") : INT(step < 0 ? 1 : -1);
  if (length || has_step) c->x = cut(b, c, from, to, step);
  c->axis++;
  c->follows_gap = c->has_position || c->indices;
  lua_settop(L, range);
}

// Merges the axes that a mask covers, and gives the indices into them at which it is true.
static ty_value *open_mask(ty_builder *b, cursor *c, ty_value *mask) {
  if (b->status) return NULL;
  const ty_type *whole = ty_type_of(c->whole);
  int rank = ty_rank_of(mask), left = whole->rank - c->whole_axis;
  ty_type covered = ty_dense_type(TY_BOOL, TY_MIN(rank, left), whole->shape + c->whole_axis);
  if (!rank || !ty_shapes_agree(&covered, ty_type_of(mask)))
    return TY_REFUSE(b, "the mask %s does not match %s from axis %d on", TY_SHOW(ty_type_of(mask)),
                     TY_SHOW(whole), c->whole_axis + 1);
  ty_sizes sizes = {rank, {0}};
  for (int i = 0; i < rank; i++) sizes.at[i] = ty_size(b, c->x, c->axis + i);
  mask = ty_check_shape(b, mask, sizes);
  c->x = APPLY(flatten, (c->x), .from.i = c->axis, .to.i = c->axis + rank - 1);
  c->whole_axis += rank - 1;
  ty_value *flat = APPLY(flatten, (mask), .from.i = -1, .to.i = -1);
  return ty_squeeze(b, APPLY(nonzero, (flat), .base.i = 1), 1);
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
  for (int axis = c->axis; axis > first + 1; axis--) c->x = ty_transpose(b, c->x, axis - 1, axis);
  c->x = APPLY(flatten, (c->x), .from.i = first, .to.i = first + 1);
}

static void apply_entry(lua_State *L, ty_builder *b, cursor *c) {
  const ty_lua_tensor *tensor = ty_lua_test_tensor(L, -1);
  if (lua_istable(L, -1)) {
    apply_range(L, b, c);
    return;
  }
  c->is_apart |= c->follows_gap;
  if (tensor && !ty_lua_operand(L, -1, b, "an index")) return;
  bool is_mask = tensor && ty_lua_type(tensor)->dtype == TY_BOOL;
  if (tensor && !is_mask && ty_lua_type(tensor)->rank == 0) {
    c->x =
        APPLY(take, (c->x, ty_lua_operand(L, -1, b, "an index")), .axis.i = c->axis, .base.i = 1);
    c->has_position = true;
  } else if (tensor) {
    ty_value *indices = ty_lua_operand(L, -1, b, "an index");
    if (is_mask) indices = open_mask(b, c, indices);
    if (c->indices) join_indices(b, c, indices);
    else c->indices = indices, c->indices_axis = c->axis++;
  } else {
    ty_value *position = ty_lua_size(L, -1, b, "an index");
    c->x = ty_squeeze(b, cut(b, c, position, position, 1), c->axis);
    c->has_position = true;
  }
}

// As in NumPy, the axes of the indices come first if a range lies between them and a position.
static ty_value *apply_indices(ty_builder *b, const cursor *c) {
  ty_value *taken = APPLY(take, (c->x, c->indices), .axis.i = c->indices_axis, .base.i = 1);
  if (!taken || !c->is_apart) return taken;
  int64_t order[TY_MAX_RANK], count = ty_rank_of(c->indices);
  for (int i = 0; i < ty_rank_of(taken); i++)
    order[i] = i < count ? c->indices_axis + i : i < count + c->indices_axis ? i - count : i;
  return APPLY(permute, (taken), .axes.ints = {ty_rank_of(taken), order});
}

static bool is_empty_table(lua_State *L) {
  if (!lua_istable(L, -1)) return false;
  lua_pushnil(L);
  if (!lua_next(L, -2)) return true;
  lua_pop(L, 2);
  return false;
}

static ty_value *subscript(lua_State *L, ty_builder *b) {
  cursor c = {.x = ty_lua_operand(L, 1, b, "x")};
  c.whole = c.x;
  int64_t count = 1, rank = ty_rank_of(c.x);
  if (lua_istable(L, 2)) ty_builder_fail(b, ty_lua_list_length(L, 2, "the index", NULL, &count));
  if (b->status) return NULL;
  if (count > rank || (!count && rank))
    return TY_REFUSE(b, "the index has %" PRId64 " %s, but %s has %" PRId64 " axes", count,
                     count == 1 ? "entry" : "entries", TY_SHOW(ty_type_of(c.x)), rank);
  for (int i = 1; i <= count && !b->status; i++, c.whole_axis++) {
    if (c.whole_axis == rank)
      return TY_REFUSE(b, "the mask leaves no axis of %s for entry %d",
                       TY_SHOW(ty_type_of(c.whole)), i);
    if (lua_istable(L, 2)) lua_rawgeti(L, 2, i);
    else lua_pushvalue(L, 2);
    if (i == count && c.whole_axis + 1 < rank && is_empty_table(L))
      ty_builder_fail(
          b, ty_hint(TY_INVALID("the index stops at {} before the last of %" PRId64 " axes", rank),
                     "is a name after it nil?"));
    apply_entry(L, b, &c);
    lua_pop(L, 1);
  }
  return c.indices ? apply_indices(b, &c) : c.x;
}

// Its second upvalue is the string "step", which could not be made while the builder is open.
int ty_lua_subscript(lua_State *L) {
  ty_builder b;
  ty_lua_tensor *result = ty_lua_begin_result(L, &b);
  ty_lua_finish(L, &b, subscript(L, &b), result, "index");
  if (ty_lua_state_of(L)->has_marked_ids) ty_lua_copy_ids(result, ty_lua_test_tensor(L, 1));
  return 1;
}
