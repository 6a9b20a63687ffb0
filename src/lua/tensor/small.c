// Element-wise calls on small float tensors, where the cost is all in the bookkeeping. The op's
// loop runs without a builder, and the result lies inside its userdata: so it needs no buffer, and
// without a lineage no finalizer, which is what Lua's collector charges most for.
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"
#include "src/runtime/loops.h"

enum { SMALL_BYTES = 256 };

// The state keeps the metatable alive, and that has no finalizer, so Lua need not be told of it.
ty_lua_tensor *ty_lua_new_small(lua_State *L, size_t bytes) {
  ty_lua_tensor *x = lua_newuserdatauv(L, sizeof *x + bytes, 0);
  ((ty_lua_userdata *)ty_lua_value_at(L, -1)->object)->metatable = ty_lua_state_of(L)->small_meta;
  return memset(x, 0, sizeof *x);
}

static const ty_tensor *data_of(const ty_lua_tensor *x) {
  return x->variable ? &x->variable->value : &x->value.tensor;
}

// What is computed from such a tensor inherits it, and then needs a finalizer.
static bool has_lineage(const ty_lua_tensor *x) {
  if (x->variable) return x->variable->is_parameter || x->variable->from.lineage;
  return x->value.from.lineage;
}

static void inherit_lineage(lua_State *L, int count, ty_lua_tensor *result) {
  for (int i = 1; i <= count; i++) {
    const ty_lua_tensor *x = ty_lua_test_tensor(L, i);
    ty_provenance from = {0};
    if (x) ty_lua_check(L, ty_lua_provenance(L, x, &from));
    if (from.lineage) ty_lua_check(L, ty_lineage_add(&result->value.from.lineage, from.lineage));
  }
}

// Gives the type that the tensors among the operands share, or NULL. A number leaves a NULL
// operand.
static const ty_type *read_operands(lua_State *L, const ty_lua_state *state, int count,
                                    const void **operands, bool *inherits) {
  const ty_type *type = NULL;
  for (int i = 0; i < count; i++) {
    const ty_lua_tensor *x = ty_lua_tensor_at(L, state, i + 1);
    if (!x && lua_type(L, i + 1) == LUA_TNUMBER) continue;
    const ty_tensor *data = x && !x->is_idle && !x->hold.is_lenient ? data_of(x) : NULL;
    if (!data || !data->data || data->type.kind != TY_DENSE || data->type.place ||
        !ty_tensor_is_contiguous(data))
      return NULL;
    if (type && (type->dtype != data->type.dtype || !ty_same_shape(type, &data->type))) return NULL;
    type = &data->type;
    operands[i] = data->data;
    *inherits |= has_lineage(x);
  }
  return type;
}

static void read_number(lua_State *L, int index, ty_dtype dtype, void *element) {
  if (lua_isinteger(L, index)) ty_store_integer(dtype, element, lua_tointeger(L, index));
  else ty_store_double(dtype, element, lua_tonumber(L, index));
}

// Such an op does nothing to operands of one float dtype but run its loop.
bool ty_lua_call_small(lua_State *L, const ty_op_def *def) {
  const ty_lua_state *state = ty_lua_state_of(L);
  int count = def->params[1].name ? 2 : 1;
  if (!ty_only_promotes(def) || state->context.check_nan || state->context.observer ||
      ty_lua_count_arguments(L) != count)
    return false;
  const void *operands[TY_LOOP_OPERANDS] = {NULL};
  bool inherits = false;
  const ty_type *type = read_operands(L, state, count, operands, &inherits);
  if (!type || !(TY_DTYPE_BIT(type->dtype) & TY_FLOATS) || def->loops[type->dtype] < 0)
    return false;
  int64_t elements = ty_numel(type), bytes = elements * ty_dtype_size(type->dtype);
  if (!bytes || bytes > SMALL_BYTES) return false;
  double number, data[SMALL_BYTES / sizeof(double)];
  unsigned uniform = 0;
  for (int i = 0; i < count; i++) {
    if (!operands[i]) {
      read_number(L, i + 1, type->dtype, &number);
      operands[i] = &number;
      uniform = 1U << i;
    }
  }
  // Before the userdata is made: that may run a finalizer, which may change an operand.
  ty_loop_at(state->context.runtime.isa, def->loops[type->dtype])
      ->run(data, operands, uniform, elements);
  ty_lua_tensor *result = inherits
                              ? ty_lua_new_object(L, sizeof *result + bytes, TY_LUA_TENSOR_META, 0)
                              : ty_lua_new_small(L, bytes);
  result->value.tensor.type = *type;
  result->value.tensor.data = memcpy(result + 1, data, bytes);
  ty_tensor_set_contiguous_strides(&result->value.tensor);
  if (inherits && !(def->traits & TY_FLAT)) inherit_lineage(L, count, result);
  return true;
}

bool ty_lua_pick_element(lua_State *L, const ty_lua_tensor *x, const ty_lua_value *index,
                         int64_t count) {
  const ty_context *context = &ty_lua_state_of(L)->context;
  const ty_tensor *data = data_of(x);
  const ty_type *type = &data->type;
  if (!data->data || type->kind != TY_DENSE || type->place || type->rank != count || x->is_idle ||
      has_lineage(x) || !ty_hold_is_current(&x->hold, data) || context->check_nan ||
      context->observer)
    return false;
  int64_t offset = 0, element = 0;
  for (int axis = 0; axis < count; axis++) {
    int64_t at = index[axis].integer, size = type->shape[axis];
    if (index[axis].tag != TY_LUA_INTEGER || !at || at > size || at < -size) return false;
    offset += (at < 0 ? at + size : at - 1) * data->strides[axis];
  }
  ty_dtype dtype = type->dtype;
  memcpy(&element, (const char *)data->data + offset * ty_dtype_size(dtype), ty_dtype_size(dtype));
  ty_lua_tensor *result = ty_lua_new_small(L, sizeof element);
  result->value.tensor.type.dtype = dtype;
  result->value.tensor.data = memcpy(result + 1, &element, sizeof element);
  return true;
}

ty_status ty_lua_give_buffer(lua_State *L, int index, ty_lua_tensor *x) {
  ty_tensor owned;
  TY_TRY(ty_make_contiguous(&ty_lua_state_of(L)->context.runtime, &x->value.tensor, &owned));
  x->value.tensor = owned;
  index = lua_absindex(L, index);
  ty_lua_push_slot(L, TY_LUA_TENSOR_META);
  lua_setmetatable(L, index);
  return TY_OK;
}

void ty_lua_open_small(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  lua_newtable(L);
  ty_lua_push_slot(L, TY_LUA_TENSOR_META);
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (strcmp(lua_tostring(L, -2), "__gc") == 0) continue;
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, -6);
  }
  lua_pop(L, 1);
  state->small_meta = lua_topointer(L, -1);

  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_SMALL_META);
}
