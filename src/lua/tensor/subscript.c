// x[i], x[{ ... }] and x:put: each entry is a position, a range, {} for all, indices or a mask.
#include "src/ops/subscript.h"

#include "src/build/places.h"
#include "src/lua/jit/jit.h"
#include "src/lua/tensor/ids.h"

enum { TENSOR = 1, INDEX, VALUE };

// The function's second upvalue is the string "step", which could not be made while the builder is
// open.
static ty_pick read_range(lua_State *L, ty_builder *b) {
  ty_pick pick = {TY_PICK_ALL, .step = 1};
  int64_t length;
  int range = lua_gettop(L);
  ty_builder_fail(b, ty_lua_list_length(L, range, "a range", "step", &length));
  if (!b->status && length != 0 && length != 2)
    ty_builder_fail(b, ty_hint(TY_INVALID("a range has two ends, but this one has %" PRId64 " %s",
                                          length, length == 1 ? "entry" : "entries"),
                               "write { from, to }, or { from, to, step = n }"));
  if (b->status) return pick;
  lua_pushvalue(L, lua_upvalueindex(2));
  bool has_step = lua_rawget(L, range) != LUA_TNIL;
  if (has_step) ty_builder_fail(b, ty_lua_integer(L, -1, "the step", &pick.step));
  if (length || has_step) {
    lua_rawgeti(L, range, 1);
    lua_rawgeti(L, range, 2);
    pick.kind = TY_PICK_RANGE;
    pick.from =
        length ? ty_lua_size(L, -2, b, "the start of a range") : INT(pick.step < 0 ? -1 : 1);
    pick.to = length ? ty_lua_size(L, -1, b, "the end of a range") : INT(pick.step < 0 ? 1 : -1);
  }
  lua_settop(L, range);
  return pick;
}

static ty_pick read_pick(lua_State *L, ty_builder *b) {
  if (lua_istable(L, -1)) return read_range(L, b);
  if (ty_lua_test_tensor(L, -1))
    return (ty_pick){TY_PICK_TENSOR, .tensor = ty_lua_operand(L, -1, b, "an index")};
  return (ty_pick){TY_PICK_POSITION, .from = ty_lua_size(L, -1, b, "an index")};
}

static void read_index(lua_State *L, ty_builder *b, const ty_value *x, ty_index *index) {
  int64_t count = 1;
  int rank = ty_rank_of(x), axis = 0;
  index->count = 0;
  if (lua_istable(L, INDEX))
    ty_builder_fail(b, ty_lua_list_length(L, INDEX, "the index", NULL, &count));
  if (!b->status && (count > rank || (!count && rank)))
    TY_REFUSE(b, "the index has %" PRId64 " %s, but %s has %d axes", count,
              count == 1 ? "entry" : "entries", TY_SHOW(ty_type_of(x)), rank);
  for (int i = 1; i <= count && !b->status; i++) {
    if (axis >= rank) {
      TY_REFUSE(b, "the mask leaves no axis of %s for entry %d", TY_SHOW(ty_type_of(x)), i);
      return;
    }
    if (lua_istable(L, INDEX)) lua_rawgeti(L, INDEX, i);
    else lua_pushvalue(L, INDEX);
    ty_pick pick = index->picks[index->count++] = read_pick(L, b);
    lua_pop(L, 1);
    axis += ty_is_mask(&pick) ? ty_rank_of(pick.tensor) : 1;
    if (i == count && axis < rank && pick.kind == TY_PICK_ALL && !b->status)
      ty_builder_fail(b,
                      ty_hint(TY_INVALID("the index stops at {} before the last of %d axes", rank),
                              "is a name after it nil?"));
  }
}

static ty_value *build_position(ty_builder *b, const ty_args *args) {
  ty_index index;
  index.count = 1;
  index.picks[0] = (ty_pick){TY_PICK_POSITION, .from = args->in[1]};
  return ty_subscript(b, args->in[0], &index);
}

// x[i] is one call of the builder, so that ty.jit can take it as one statement.
static const ty_op_def position = {
    .name = "index", .traits = TY_PRIVATE | TY_ANY_KIND | TY_TAKES_HALVES, .build = build_position};

static void push_subscript(lua_State *L) {
  lua_settop(L, INDEX);
  ty_lua_tensor *result = ty_lua_new_result(L);
  ty_lua_spelling spelling;
  if (ty_lua_repeat(L, &position, INDEX, result, &spelling)) return;
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_value *x = ty_lua_operand(L, TENSOR, &b, "x");
  ty_index index;
  read_index(L, &b, x, &index);
  bool is_position = b.tracer && !b.status && lua_isinteger(L, INDEX);
  x = is_position ? ty_apply(&b, &(ty_args){&position, (ty_value *[]){x, index.picks->from}, 2})
                  : ty_subscript(&b, x, &index);
  ty_lua_finish(L, &b, x, result, "index");
  ty_lua_learn(&spelling, result);
}

int ty_lua_subscript(lua_State *L) {
  const ty_lua_state *state = ty_lua_state_of(L);
  const ty_lua_tensor *x = ty_lua_tensor_at(L, state, TENSOR);
  int64_t count = 1;
  const ty_lua_value *index = ty_lua_value_at(L, INDEX);
  if (index->tag == TY_LUA_TABLE) index = ty_lua_list_of(index, &count);
  if (state->recordings || !x || !index || !ty_lua_pick_element(L, x, index, count))
    push_subscript(L);
  if (state->has_marked_ids) ty_lua_copy_ids(ty_lua_test_tensor(L, -1), x);
  return 1;
}

static int put(lua_State *L) {
  if (!ty_lua_test_tensor(L, TENSOR))
    ty_lua_raise(L, ty_blame(ty_lua_mismatch(L, TENSOR, "x", "a tensor"), "put"));
  lua_settop(L, VALUE);
  ty_lua_poll(L);
  ty_builder b;
  ty_lua_tensor *result = ty_lua_begin_result(L, &b);
  b.origin.call = "put";
  ty_value *operands[] = {ty_lua_operand(L, TENSOR, &b, "x"), NULL};
  ty_index index;
  read_index(L, &b, operands[0], &index);
  operands[1] = ty_lua_operand(L, VALUE, &b, "value");
  if (!b.recording && !b.status)
    ty_builder_fail(&b, ty_check_places(&(ty_args){.in = operands, 2}));
  b.may_defer = true;
  ty_lua_finish(L, &b, ty_put(&b, operands[0], &index, operands[1]), result, "put");
  ty_lua_copy_ids(result, ty_lua_test_tensor(L, TENSOR));
  ty_lua_copy_ids(result, ty_lua_test_tensor(L, VALUE));
  return 1;
}

void ty_lua_set_put(lua_State *L, int table) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushliteral(L, "step");
  lua_pushcclosure(L, put, 2);
  lua_setfield(L, table, "put");
}
