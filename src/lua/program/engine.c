// Lowering to an engine, and calling the ONNX exporter, which is Lua, from inside a run.
#include "src/exec/engine.h"

#include "src/api/plugin_engine.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// By their addresses, keys in the registry: for a closure, made early since making one may raise,
// and for the function of tycho/engines.lua that encodes a program.
static char call_key, encode_key;

static int call_encode(lua_State *L) {
  ty_program *program = lua_touserdata(L, 1);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &encode_key);
  ty_lua_new_program(L)->program = ty_program_retain(program);
  lua_call(L, 1, 2);
  return 2;
}

// What gets past the pcall of tycho/engines.lua: a second Ctrl-C, or Lua's own lack of room.
static ty_status escaped(lua_State *L, int outcome) {
  if (outcome == LUA_ERRMEM) return ty_out_of_memory();
  return lua_type(L, -1) == LUA_TSTRING
             ? ty_fail(TY_RESOURCE_EXHAUSTED, "writing it as ONNX: %s", lua_tostring(L, -1))
             : ty_fail(TY_INTERRUPTED, "the run was interrupted");
}

static ty_status read_outcome(lua_State *L, ty_text *model, bool *has_guards) {
  size_t size;
  if (lua_type(L, -2) == LUA_TSTRING) {
    const char *bytes = lua_tolstring(L, -2, &size);
    ty_text_append(model, bytes, size);
    *has_guards = lua_toboolean(L, -1);
    return TY_OK;
  }
  const char *kind_name = lua_rawgeti(L, -1, 1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
  const char *message = lua_rawgeti(L, -2, 2) == LUA_TSTRING ? lua_tostring(L, -1) : "";
  const char *hint = lua_rawgeti(L, -3, 3) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  ty_status error = ty_fail(ty_error_kind_named(kind_name), "writing it as ONNX: %s", message);
  return hint ? ty_hint(error, "%s", hint) : error;
}

// The run has only borrowed its variables, so no finalizer of the user's may run meanwhile.
static ty_status encode(void *state, ty_program *program, ty_text *model, bool *has_guards) {
  lua_State *L = ((ty_lua_state *)state)->running;
  if (!L) return ty_fail(TY_INTERNAL, "no Lua thread is there to write it as ONNX");
  if (!lua_checkstack(L, LUA_MINSTACK)) return ty_out_of_memory();
  int top = lua_gettop(L);
  bool collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (collecting) lua_gc(L, LUA_GCSTOP);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &call_key);
  lua_pushlightuserdata(L, program);
  int outcome = lua_pcall(L, 1, 2, 0);
  ty_status status = outcome == LUA_OK ? read_outcome(L, model, has_guards) : escaped(L, outcome);
  lua_settop(L, top);
  if (collecting) lua_gc(L, LUA_GCRESTART);
  return status;
}

// find_engine(name) gives an engine, or nothing.
static int l_find_engine(lua_State *L) {
  const tycho_engine *engine;
  const char *name = ty_lua_check_name(L, 1, "lower: backend");
  // An engine's options can name files and libraries.
  if (ty_may_be_engine(name)) ty_lua_permit(L, TYCHO_ALLOW_PLUGINS, "lower");
  ty_lua_check(L, ty_prefix(ty_find_engine(name, &engine), "lower: "));
  if (engine) lua_pushlightuserdata(L, (void *)engine);
  return engine != NULL;
}

// lower_to_engine(program, engine, options, encode) gives a program with no structure. `options`
// lists names, each followed by its value.
static int l_lower_to_engine(lua_State *L) {
  enum { ENGINE = 2, OPTIONS, ENCODE };
  ty_context *context = ty_lua_context(L);
  ty_program *program = ty_lua_check_program(L, "lower")->program;
  luaL_checktype(L, ENGINE, LUA_TLIGHTUSERDATA);
  luaL_checktype(L, OPTIONS, LUA_TTABLE);
  lua_settop(L, ENCODE);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &encode_key);
  size_t count = lua_rawlen(L, OPTIONS) / 2;
  tycho_engine_option *options = lua_newuserdatauv(L, (count + 1) * sizeof *options, 0);
  for (size_t i = 0; i < count; i++, lua_pop(L, 2)) {
    lua_rawgeti(L, OPTIONS, (lua_Integer)(2 * i + 1));
    lua_rawgeti(L, OPTIONS, (lua_Integer)(2 * i + 2));
    options[i].name = ty_lua_check_name(L, -2, "lower: each key of options");
    options[i].value = ty_lua_check_name(L, -1, "lower: each value of options");
  }
  options[count] = (tycho_engine_option){0};
  ty_runner *result = ty_lua_new_program(L);
  ty_lua_state *state = ty_lua_state_of(L);
  lua_State *outer = state->running;
  state->running = L;
  ty_status status = ty_lower_for_engine(context, program, lua_touserdata(L, ENGINE), options,
                                         (ty_exporter){encode, state}, &result->program);
  state->running = outer;
  ty_lua_check(L, status);
  return 1;
}

void ty_lua_open_engines(lua_State *L) {
  ty_lua_add_functions(
      L, (luaL_Reg[]){{"find_engine", l_find_engine}, {"lower_to_engine", l_lower_to_engine}, {0}});
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, call_encode, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &call_key);
}
