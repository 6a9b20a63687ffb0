// Repeating a statement by the way it is written. Equal arguments give an equal key, so a warm call
// of ty.jit needs no builder for most of its ops.
#include "src/lua/jit/jit.h"

// Each of these adds to the digest, and gives false for what has no spelling.

static void add(ty_lua_spelling *s, uint64_t kind, uint64_t word) {
  s->digest = ty_hash_mix(s->digest + kind, word);
}

static inline bool add_tensor(ty_lua_spelling *s, const ty_lua_tensor *x) {
  if (!x) return false;
  s->has_idle_operand |= x->is_idle;
  if (x->call == s->call->serial) {
    add(s, TY_LUA_USERDATA, x->value.id);
  } else if (x->variable) {
    const ty_type *type = &x->variable->value.type;
    add(s, (type->dtype | type->place << 8) << 8, ty_key(x->variable));
  } else {
    int32_t id = x->value.tensor.buffer ? ty_trace_id_of(&s->call->trace, &x->value) : -1;
    add(s, TY_LUA_USERDATA, id);
    return id >= 0;
  }
  return true;
}

static inline bool add_plain(ty_lua_spelling *s, const ty_lua_value *value) {
  int type = value->tag & TY_LUA_TYPE_BITS;
  if (type == LUA_TUSERDATA) return add_tensor(s, ty_lua_tensor_of(s->call->state, value));
  s->has_number |= type == LUA_TNUMBER;
  add(s, value->tag, type == LUA_TNUMBER ? value->integer : 0);
  return type == LUA_TNUMBER || type == LUA_TBOOLEAN || type == LUA_TNIL;
}

static inline bool add_list(ty_lua_spelling *s, const ty_lua_value *value) {
  int64_t length;
  const ty_lua_value *entries = ty_lua_list_of(value, &length);
  if (!entries) return false;
  add(s, TY_LUA_TABLE, length);
  for (int64_t i = 0; i < length; i++)
    if (!add_plain(s, &entries[i])) return false;
  return true;
}

static inline bool add_argument(lua_State *L, ty_lua_spelling *s, int index) {
  const ty_lua_value *value = ty_lua_value_at(L, index);
  if (value->tag != TY_LUA_SHORT_STRING)
    return value->tag == TY_LUA_TABLE ? add_list(s, value) : add_plain(s, value);
  add(s, value->tag, ty_hash_string(0, lua_tostring(L, index)));
  return true;
}

// After a read, the builder must ask whether a number came from it.
bool ty_lua_repeat(lua_State *L, const ty_op_def *op, int count, ty_lua_tensor *result,
                   ty_lua_spelling *spelling) {
  ty_lua_trace *call = ty_lua_sole_call(L, ty_lua_state_of(L));
  spelling->digest = 0;
  if (!call) return false;
  ty_trace *trace = &call->trace;
  ty_lua_spelling s = {call, ty_key(op), trace->at};
  for (int i = 1; i <= count; i++)
    if (!add_argument(L, &s, i)) return false;
  if (s.has_number && trace->last_read) return false;
  ty_lua_locate(L, call);
  add(&s, 0, trace->site);
  const ty_value *value;
  ty_status status;
  if (!s.digest || !ty_trace_repeat(trace, s.digest, &value, &status)) {
    *spelling = s;
    return false;
  }
  ty_lua_check(L, status);
  if (!result) return true;
  result->value.tensor.type = *ty_type_of(value);
  result->value.id = value->id;
  result->call = call->serial;
  result->made_at = trace->line;
  result->is_idle = s.has_idle_operand;
  return true;
}
