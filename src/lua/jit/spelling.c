// Where and how a statement is written. Equal arguments at one site give an equal key, so a warm
// call of ty.jit needs no builder for most of its ops.
#include "src/lua/core/frames.h"
#include "src/lua/jit/jit.h"

// Closures are made anew in each call, so a location is identified by its chunk and its line.
static uint64_t find_line(lua_State *L, ty_lua_activation *at) {
  lua_Debug level;
  level.i_ci = (void *)at;
  lua_getinfo(L, "Sl", &level);
  return ty_lua_digest_of_line(&level);
}

static inline uint64_t digest_of(lua_State *L, const ty_lua_trace *call, ty_lua_activation *at) {
  if (at->function->tag != TY_LUA_FUNCTION) return ty_key(ty_lua_module_at(at));
  size_t index = ty_key(at->next_instruction) / sizeof(uint32_t);
  ty_lua_line_digest *known =
      &call->state->line_digests[index % TY_COUNT(call->state->line_digests)];
  if (known->instruction != at->next_instruction || known->call != call->serial)
    *known = (ty_lua_line_digest){at->next_instruction, call->serial, find_line(L, at)};
  return known->digest;
}

// The walk ends at the function of ty.jit, which may be in a thread that has resumed this one.
static inline uint64_t find_site(lua_State *L, const ty_lua_trace *call) {
  uint64_t site = 0;
  for (lua_State *thread = L; thread; thread = ty_lua_resumer_of(L, thread)) {
    ty_lua_activation *at = ty_lua_running(thread)->previous;
    for (int depth = 0; depth < TY_LUA_DEEPEST_SITE && at && at->previous; depth++) {
      if (at == call->recording.sites.anchor) return site;
      site = ty_hash_mix(site + 1, digest_of(L, call, at));
      at = at->previous;
    }
  }
  return site;
}

void ty_lua_locate(lua_State *L, ty_lua_trace *call) {
  call->trace.site = find_site(L, call);
  call->L = L;
}

// The arguments so far. It is passed by value, so that it stays in registers.
typedef struct spelt {
  uint64_t digest;
  unsigned facts;
} spelt;

enum { HAS_NO_SPELLING = 1, HAS_NUMBER = 2, HAS_IDLE_OPERAND = 4 };

// The kind is mixed by itself, or a small word could make up for the difference between two kinds.
static inline spelt with(spelt s, uint64_t kind, uint64_t word, unsigned facts) {
  return (spelt){ty_hash_mix(ty_hash_mix(s.digest, kind), word), s.facts | facts};
}

static inline spelt with_tensor(spelt s, const ty_lua_trace *call, const ty_lua_tensor *x) {
  unsigned facts = x->is_idle ? HAS_IDLE_OPERAND : 0;
  if (x->call == call->serial) return with(s, TY_LUA_USERDATA, x->value.id, facts);
  if (x->variable) {
    const ty_type *type = &x->variable->value.type;
    return with(s, (type->dtype | type->place << 8) << 8, ty_key(x->variable), facts);
  }
  int32_t id = x->value.tensor.buffer ? ty_trace_id_of(&call->trace, &x->value) : -1;
  return with(s, TY_LUA_USERDATA, id, id < 0 ? HAS_NO_SPELLING : facts);
}

static spelt with_plain(spelt s, const ty_lua_value *value) {
  int type = value->tag & TY_LUA_TYPE_BITS;
  if (type == LUA_TNUMBER) return with(s, value->tag, value->integer, HAS_NUMBER);
  return with(s, value->tag, 0, type == LUA_TBOOLEAN || type == LUA_TNIL ? 0 : HAS_NO_SPELLING);
}

// For an argument that is not a tensor.
static spelt with_other(spelt s, lua_State *L, const ty_lua_trace *call, int index) {
  const ty_lua_value *value = ty_lua_value_at(L, index);
  if (value->tag == TY_LUA_SHORT_STRING)
    return with(s, value->tag, ty_hash_string(0, lua_tostring(L, index)), 0);
  int64_t length;
  const ty_lua_value *entries = ty_lua_list_of(value, &length);
  if (!entries) return with_plain(s, value);
  s = with(s, TY_LUA_TABLE, length, 0);
  for (int64_t i = 0; i < length; i++) {
    const ty_lua_tensor *x = ty_lua_tensor_of(call->state, &entries[i]);
    s = x ? with_tensor(s, call, x) : with_plain(s, &entries[i]);
  }
  return s;
}

// After a read, the builder must ask whether a number came from it.
bool ty_lua_repeat_in(lua_State *L, const ty_op_def *op, int count, ty_lua_tensor *result,
                      ty_lua_spelling *spelling) {
  ty_lua_trace *call = spelling->call;
  ty_trace *trace = &call->trace;
  const ty_lua_value *arguments = ty_lua_running(L)->function;
  spelt s = {ty_key(op)};
  for (int i = 1; i <= count; i++) {
    const ty_lua_tensor *x = ty_lua_tensor_of(call->state, &arguments[i]);
    s = x ? with_tensor(s, call, x) : with_other(s, L, call, i);
  }
  if (s.facts & HAS_NO_SPELLING || (s.facts & HAS_NUMBER && trace->last_read)) return false;
  uint64_t digest = ty_hash_mix(s.digest, find_site(L, call)) | 1;
  const ty_value *value;
  ty_status status;
  if (!ty_trace_repeat(trace, digest, &value, &status)) {
    spelling->digest = digest;
    spelling->at = trace->at;
    return false;
  }
  ty_lua_check(L, status);
  if (!result) return true;
  result->value.tensor.type = *ty_type_of(value);
  result->value.id = value->id;
  result->call = call->serial;
  result->made_at = trace->line;
  result->is_idle = s.facts & HAS_IDLE_OPERAND;
  ty_lua_expect_return(L, trace);
  return true;
}
