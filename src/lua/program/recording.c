// Recordings: which one is active, building with the caller's origin, and the calls that only
// make sense inside one.
#include "src/lua/core/devices.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/program/profile.h"
#include "src/runtime/finite.h"

// A coroutine that has yielded or died has another status, and one that has ended has no frames.
static bool is_resuming(lua_State *thread) {
  lua_Debug level;
  return lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &level);
}

static ty_lua_recording *recording_of(const ty_lua_state *state, lua_State *L) {
  ty_lua_recording *found = NULL;
  for (ty_lua_recording *r = state->recordings; r && !(found && found->owner == L); r = r->older)
    if (r->owner == L || (!found && is_resuming(r->owner))) found = r;
  return found && (found->recording.program || found->call) ? found : NULL;
}

ty_lua_recording *ty_lua_recording_now(lua_State *L) { return recording_of(ty_lua_state_of(L), L); }

static void begin(lua_State *L, ty_lua_state *state, ty_builder *b, ty_lua_recording *active) {
  ty_context *context = state->context.runtime.heap ? &state->context : ty_lua_context(L);
  if (state->recordings != active || (active && active->older)) {
    ty_lua_check(L, ty_lua_write_for_others(L, active));
    state->last_read = 0;
  }
  if (active && active->call) {
    ty_builder_begin(b, context, NULL);
    b->tracer = &active->call->trace.tracer;
    ty_lua_locate(L, active->call);
    return;
  }
  ty_origin origin = {0};
  if (active) origin = active->fixed ? *active->fixed : ty_lua_capture(L, &active->sites);
  else if (context->observer) origin = ty_lua_profile_origin(L);
  ty_builder_begin(b, context, active ? &active->recording : NULL);
  b->origin = origin;
}

void ty_lua_begin_in(lua_State *L, ty_builder *b, ty_lua_recording *active) {
  begin(L, ty_lua_state_of(L), b, active);
}

void ty_lua_begin(lua_State *L, ty_builder *b) { ty_lua_begin_in(L, b, ty_lua_recording_now(L)); }

// A tensor of ty.jit holds nothing, and so needs no finalizer. Making it may run those of others,
// which may end a recording.
ty_lua_tensor *ty_lua_new_result(lua_State *L) {
  const ty_lua_recording *active = ty_lua_recording_now(L);
  return active && active->call ? ty_lua_new_small(L, 0) : ty_lua_new_tensor(L);
}

ty_lua_tensor *ty_lua_begin_result(lua_State *L, ty_builder *b) {
  ty_lua_tensor *result = ty_lua_new_result(L);
  ty_lua_begin(L, b);
  return result;
}

void ty_lua_unlink(ty_lua_state *state, const ty_lua_recording *recording) {
  ty_lua_recording **link = &state->recordings;
  while (*link && *link != recording) link = &(*link)->older;
  if (*link) *link = recording->older;
}

static ty_status hold_eager(ty_builder *b, ty_tensor x, ty_lua_tensor *result) {
  const ty_runtime *runtime = &b->context->runtime;
  ty_tensor *own = &result->value.tensor;
  if (x.buffer) *own = ty_tensor_share(&x);
  else TY_TRY(ty_make_contiguous(runtime, &x, own));
  if (b->deferred) ty_hold_begin(&result->hold, runtime, own);
  else ty_hold_result(&result->hold, runtime, own);
  result->hold.pending = b->deferred;
  b->deferred = NULL;
  return TY_OK;
}

static void hold(ty_builder *b, ty_value *value, ty_lua_tensor *result) {
  value = ty_firm(b, value);
  if (b->recording) value = ty_lift(b, value);
  if (b->status) return;
  result->is_idle = b->has_idle_operand;
  if (!b->tracer && !b->recording) ty_lineage_set(&result->value.from.lineage, value->from.lineage);
  if (b->tracer && (ty_type_of(value)->kind == TY_DENSE || !value->tensor.data))
    ty_lua_hold_traced(b, value, result);
  else if (!b->recording && b->context->check_nan &&
           ty_has_nan(&b->context->runtime, &value->tensor))
    ty_builder_fail(b, ty_fail(TY_NOT_A_NUMBER, "the result has a NaN"));
  else if (b->recording) ty_lua_hold_node(result, value);
  else ty_builder_fail(b, hold_eager(b, value->tensor, result));
}

void ty_lua_finish(lua_State *L, ty_builder *b, ty_value *value, ty_lua_tensor *result,
                   const char *op) {
  if (value && result && !b->status) hold(b, value, result);
  ty_status status = ty_builder_finish(b);
  if (status) ty_lua_raise(L, ty_blame(status, op));
  if (b->tracer && result && result == ty_lua_test_tensor(L, -1))
    ty_lua_expect_return(L, (const ty_trace *)b->tracer);
  if (b->fallback) ty_lua_note_fallback(L, b->fallback, b->fallback_place);
  const ty_buffer *buffer = result ? result->value.tensor.buffer : NULL;
  if (buffer && buffer->capacity > sizeof *result) ty_lua_account(L);
}

static int list_given(lua_State *L) {
  ty_builder *b = lua_touserdata(L, 1);
  bool is_light = b->tracer && !((const ty_trace *)b->tracer)->may_return;
  lua_createtable(L, b->n_given, 0);
  for (int i = 0; i < b->n_given && !b->status; i++) {
    if (b->given[i])
      hold(b, b->given[i],
           is_light && !b->given[i]->tensor.data ? ty_lua_new_small(L, 0) : ty_lua_new_tensor(L));
    else lua_pushboolean(L, false);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

// Their number was not known before the builder began, so their userdata are made under protection.
int ty_lua_finish_several(lua_State *L, ty_builder *b, bool as_list, const char *op) {
  int count = b->n_given;
  ty_lua_push_slot(L, TY_LUA_LIST_GIVEN);
  lua_pushlightuserdata(L, b);
  if (lua_pcall(L, 1, 1, 0) != LUA_OK) ty_builder_fail(b, ty_out_of_memory());
  ty_lua_finish(L, b, NULL, NULL, op);
  ty_lua_account(L);
  if (as_list) return 1;
  luaL_checkstack(L, count, "too many results");
  for (int i = 1; i <= count; i++) lua_rawgeti(L, -i, i);
  return count;
}

static int close_recording(lua_State *L) {
  ty_lua_recording *closing = ty_lua_test_object(L, 1, TY_LUA_RECORDING_META);
  if (!closing) return 0;
  ty_lua_unlink(ty_lua_state_of(L), closing);
  ty_recording_close(&closing->recording);
  ty_map_free(&closing->sites.known);
  return 0;
}

// suspend() gives a value to close; until then ops are eager.
static int l_suspend(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  const ty_lua_recording *active = ty_lua_recording_now(L);
  if (active && !active->open.depth) ty_lua_check(L, ty_lua_write_variables(L, "eager code ran"));
  ty_lua_recording *r = ty_lua_new_object(L, sizeof *r, TY_LUA_RECORDING_META, 2);
  lua_pushthread(L);
  lua_setiuservalue(L, -2, 1);
  r->owner = L;
  r->older = state->recordings;
  state->recordings = r;
  return 1;
}

// record() gives a value to close; until then ops go into a new program.
static int l_record(lua_State *L) {
  l_suspend(L);
  ty_lua_recording *r = lua_touserdata(L, -1);
  ty_lua_push_pins(L, &r->sites);
  lua_setiuservalue(L, -2, 2);
  ty_lua_check(L, ty_recording_open(&r->recording));
  r->sites.program = r->recording.program;
  r->serial = ++ty_lua_state_of(L)->calls;
  return 1;
}

static ty_recording *need_recording(lua_State *L, const char *function) {
  ty_lua_recording *active = ty_lua_recording_now(L);
  if (active && !active->call) return &active->recording;
  ty_status error = ty_fail(TY_PRECONDITION_NOT_MET, "no program is being built");
  ty_lua_raise(
      L, ty_blame(ty_hint(error, "call ty.%s inside the function that ty.program runs", function),
                  function));
}

// finish(results) ends the program with this list, and gives it.
static int l_finish(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  ty_program *program = need_recording(L, "program")->program;
  ty_runner *runner = ty_lua_new_program(L);
  int count = (int)lua_rawlen(L, 1);
  ty_builder b;
  ty_lua_begin(L, &b);
  if (b.recording->control)
    ty_builder_fail(&b, ty_fail(TY_PRECONDITION_NOT_MET,
                                "the function ended in another block than it began in"));
  ty_yield(&b, ty_lua_operands(L, 1, &b), count);
  ty_lua_finish(L, &b, NULL, NULL, "program");
  runner->program = ty_program_retain(program);
  return 1;
}

static ty_status read_declared_size(lua_State *L, ty_program *program, int64_t *size) {
  if (lua_type(L, -1) == LUA_TSTRING) {
    const char *name = lua_tostring(L, -1);
    if (*name && !strchr("0123456789?-", *name)) return ty_program_symbol(program, name, size);
  } else if (lua_type(L, -1) == LUA_TNUMBER) {
    TY_TRY(ty_lua_integer(L, -1, "each size", size));
    if (*size >= TY_UNKNOWN) return TY_OK;
  }
  return ty_lua_mismatch(L, -1, "each size", "a number from 0 up, -1, or a name");
}

static ty_status read_declared_type(lua_State *L, ty_program *program, ty_type *type) {
  int64_t rank;
  TY_TRY(ty_lua_list_length(L, 2, "the shape", NULL, &rank));
  if (rank > TY_MAX_RANK) return TY_INVALID("a tensor has at most %d axes", TY_MAX_RANK);
  *type = (ty_type){.dtype = TY_F32, .rank = rank};
  for (int i = 0; i < rank; i++) {
    lua_rawgeti(L, 2, i + 1);
    TY_TRY(read_declared_size(L, program, &type->shape[i]));
    lua_pop(L, 1);
  }
  return lua_isnil(L, 3) ? TY_OK : ty_lua_dtype(L, 3, &type->dtype);
}

static int l_data(lua_State *L) {
  lua_settop(L, 3);
  ty_program *program = need_recording(L, "data")->program;
  const char *name = ty_lua_check_name(L, 1, "data: the name");
  ty_type type;
  ty_lua_check(L, ty_blame(read_declared_type(L, program, &type), "data"));
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_lua_finish(L, &b, ty_input(&b, name, &type), result, "data");
  return 1;
}

static int l_is_recording(lua_State *L) {
  lua_pushboolean(L, ty_lua_recording_now(L) != NULL);
  return 1;
}

// recording() gives a number that tells what is being recorded from all else, or nil. If a kernel
// would run later than its call, it gives a second: that of the program, or of the outermost block.
static int l_recording(lua_State *L) {
  const ty_lua_recording *active = ty_lua_recording_now(L);
  if (!active) return 0;
  uint64_t serial = active->call ? active->call->serial : active->serial;
  lua_pushinteger(L, (lua_Integer)serial);
  if (active->call && !active->open.depth) return 1;
  lua_pushinteger(L, (lua_Integer)(active->call ? active->open.outermost : serial));
  return 2;
}

// Whether what is being recorded is a program, in which no value can be read.
static int l_is_building(lua_State *L) {
  const ty_lua_recording *active = ty_lua_recording_now(L);
  lua_pushboolean(L, active && !active->call);
  return 1;
}

void ty_lua_open_recording(lua_State *L) {
  static const luaL_Reg functions[] = {{"record", l_record},       {"suspend", l_suspend},
                                       {"finish", l_finish},       {"is_building", l_is_building},
                                       {"data", l_data},           {"is_recording", l_is_recording},
                                       {"recording", l_recording}, {0}};
  ty_lua_add_functions(L, functions);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, list_given, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_LIST_GIVEN);
  ty_lua_new_meta(L, TY_LUA_RECORDING_META, "tycho.recording",
                  (luaL_Reg[]){{"__close", close_recording}, {"__gc", close_recording}, {0}});
  lua_pop(L, 1);
}
