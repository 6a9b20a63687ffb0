// From a status to the error object that Lua code catches.
#include <stdio.h>

#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/tensor/unreadable.h"
#include "src/runtime/ranks.h"

// Holds what a raise is working on, so that running out of memory in between leaks nothing.
typedef struct holder {
  ty_status status;
  ty_lua_sites sites;
} holder;

static int release_holder(lua_State *L) {
  holder *held = lua_touserdata(L, 1);
  ty_error_free(held->status);
  ty_program_release(held->sites.program);
  ty_map_free(&held->sites.known);
  *held = (holder){0};
  return 0;
}

static int new_holder(lua_State *L) {
  memset(lua_newuserdatauv(L, sizeof(holder), 0), 0, sizeof(holder));
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, release_holder);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  return 1;
}

static holder *hold(lua_State *L, ty_status status) {
  lua_pushcfunction(L, new_holder);
  if (lua_pcall(L, 0, 1, 0) != LUA_OK) {
    ty_error_free(status);
    lua_error(L);
  }
  holder *held = lua_touserdata(L, -1);
  held->status = status;
  return held;
}

// These words, with no location before them, are Lua's own memory error.
_Noreturn void ty_lua_no_memory(lua_State *L) {
  lua_pushliteral(L, "not enough memory");
  lua_error(L);
  __builtin_unreachable();
}

static void set_number(lua_State *L, const char *key, int64_t value) {
  if (value) ty_lua_set_integer(L, key, value);
}

static void set_location(lua_State *L, const ty_frame *frame) {
  ty_lua_set_string(L, "file", frame->file);
  set_number(L, "line", frame->line);
}

static void push_frames(lua_State *L, const ty_frame *frame) {
  lua_newtable(L);
  for (int i = 1; frame; frame = frame->caller, i++) {
    lua_newtable(L);
    set_location(L, frame);
    ty_lua_set_string(L, "name", frame->name);
    ty_lua_set_string(L, "source", frame->source);
    lua_rawseti(L, -2, i);
  }
}

static void push_error(lua_State *L, const ty_error *error) {
  lua_newtable(L);
  ty_lua_set_string(L, "kind", ty_error_kind_name(error->kind));
  ty_lua_set_string(L, "message", error->message);
  ty_lua_set_string(L, "hint", error->hint);
  ty_lua_set_string(L, "layer", error->layer);
  ty_lua_set_string(L, "op", error->op);
  ty_lua_set_string(L, "phase", error->backward ? "backward" : "forward");
  set_number(L, "op_id", error->op_id);
  set_number(L, "instruction", error->instruction);
  set_number(L, "iteration", error->iteration);
  if (error->frames) set_location(L, error->frames);
  push_frames(L, error->frames);
  lua_setfield(L, -2, "frames");
  ty_text text = {0};
  ty_error_write(&text, error);
  ty_launch_write(&text);
  ty_lua_push_text(L, &text);
  lua_setfield(L, -2, "text");
  ty_lua_push_slot(L, TY_LUA_ERROR_META);
  lua_setmetatable(L, -2);
}

_Noreturn void ty_lua_raise(lua_State *L, ty_status status) {
  ty_lua_state *state = ty_lua_state_of(L);
  bool is_thrown = status == state->thrown, is_partial = status == state->partial;
  state->thrown = state->partial = TY_OK;
  if (is_thrown) {
    ty_error_free(status);
    ty_lua_push_slot(L, TY_LUA_THROWN);
    ty_lua_note_raised(L);
    lua_error(L);
  }
  holder *held = hold(L, status);
  int held_at = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  ty_error *error = status, no_memory = *ty_out_of_memory();
  if (!ty_error_is_open(status)) error = &no_memory;
  ty_origin here = {0};
  held->sites.program = ty_program_new();
  if (held->sites.program) here = ty_lua_capture(L, &held->sites);
  if (is_partial && error->is_located && held->sites.program)
    ty_lua_add_callers(L, error, &held->sites);
  if (error->is_located) {
    error->run_from = here.stack;
  } else {
    error->frames = here.stack;
    error->layer = here.layer;
  }
  const ty_lua_iterations *iterations = state->iterations;
  while (iterations && iterations->owner != L) iterations = iterations->outer;
  if (iterations && !error->iteration) error->iteration = iterations->count;
  push_error(L, error);
  ty_lua_note_raised(L);
  lua_pushcfunction(L, release_holder);
  lua_pushvalue(L, held_at);
  lua_call(L, 1, 0);
  lua_error(L);
  __builtin_unreachable();
}

bool ty_lua_lacked_memory(lua_State *L) {
  if (lua_type(L, -1) == LUA_TSTRING) return strcmp(lua_tostring(L, -1), "not enough memory") == 0;
  if (!lua_istable(L, -1)) return false;
  bool found = false;
  // Looking up the field `kind` would make a string.
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
    found |= lua_type(L, -1) == LUA_TSTRING &&
             strcmp(lua_tostring(L, -1), ty_error_kind_name(TY_RESOURCE_EXHAUSTED)) == 0;
  return found;
}

// Tycho's own objects go by their names: "a program". The metatable keeps the text alive.
static const char *kind_of(lua_State *L, int index) {
  static const char prefix[] = "tycho.";
  const char *kind = luaL_typename(L, index);
  int type = lua_checkstack(L, 2) ? luaL_getmetafield(L, index, "__name") : LUA_TNIL;
  if (type == LUA_TSTRING && strncmp(lua_tostring(L, -1), prefix, strlen(prefix)) == 0)
    kind = lua_tostring(L, -1) + strlen(prefix);
  if (type != LUA_TNIL) lua_pop(L, 1);
  return kind;
}

ty_phrase ty_lua_describe(lua_State *L, int index) {
  ty_phrase shown;
  const ty_lua_tensor *x = ty_lua_test_tensor(L, index);
  if (x) return ty_show_type(ty_lua_type(x));
  if (lua_isnoneornil(L, index)) return (ty_phrase){"nil"};
  if (ty_lua_describe_unreadable(L, index, &shown)) return shown;
  if (lua_isinteger(L, index))
    snprintf(shown.text, sizeof shown.text, "the number %lld", lua_tointeger(L, index));
  else if (lua_type(L, index) == LUA_TNUMBER)
    snprintf(shown.text, sizeof shown.text, "the number %.40s",
             ty_show_number(lua_tonumber(L, index), 0).text);
  else if (lua_type(L, index) == LUA_TSTRING)
    snprintf(shown.text, sizeof shown.text, "the string '%.40s'", lua_tostring(L, index));
  else {
    const char *kind = kind_of(L, index);
    snprintf(shown.text, sizeof shown.text, "%s %.40s", strspn(kind, "aeio") ? "an" : "a", kind);
  }
  return shown;
}

ty_status ty_lua_mismatch(lua_State *L, int index, const char *what, const char *wanted) {
  return TY_INVALID("%s must be %s, not %s", what, wanted, ty_lua_describe(L, index).text);
}

const char *ty_lua_check_name(lua_State *L, int index, const char *what) {
  size_t length = 0;
  const char *name = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
  if (!name) ty_lua_raise(L, ty_lua_mismatch(L, index, what, "a string"));
  if (!length || strlen(name) != length)
    ty_lua_raise(L, TY_INVALID("%s must not be empty or hold a zero byte", what));
  return name;
}

ty_status ty_lua_finalized(const char *what) {
  return ty_fail(TY_PRECONDITION_NOT_MET, "this %s has been finalized", what);
}

// From a table with `file`, `line` and `source`.
static void locate_error(lua_State *L, int index, ty_status error) {
  lua_getfield(L, index, "file");
  lua_getfield(L, index, "source");
  lua_getfield(L, index, "line");
  ty_frame frame = {.file = lua_tostring(L, -3),
                    .source = lua_tostring(L, -2),
                    .line = (int)lua_tointeger(L, -1)};
  if (!frame.file || !ty_error_is_open(error)) return;
  error->frames = ty_error_keep_frames(error, &frame);
  error->is_located = true;
}

// fail(kind, message, hint, line) raises at the user's line, or at the one that is given, for the
// parts that are written in Lua.
static int l_fail(lua_State *L) {
  const char *name = luaL_checkstring(L, 1), *message = luaL_checkstring(L, 2),
             *hint = luaL_optstring(L, 3, NULL);
  bool has_line = lua_istable(L, 4);
  ty_status error = ty_fail(ty_error_kind_named(name), "%s", message);
  if (has_line) locate_error(L, 4, error);
  ty_lua_raise(L, hint ? ty_hint(error, "%s", hint) : error);
}

static int l_describe(lua_State *L) {
  lua_pushstring(L, ty_lua_describe(L, 1).text);
  return 1;
}

// nearest(name, table) gives the key of the table that the name was meant to be, or nil.
static int l_nearest(lua_State *L) {
  ty_suggestion nearest = {.wanted = luaL_checkstring(L, 1)};
  luaL_checktype(L, 2, LUA_TTABLE);
  for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1))
    if (lua_type(L, -2) == LUA_TSTRING) ty_suggest(&nearest, lua_tostring(L, -2));
  lua_pushstring(L, nearest.best);
  return 1;
}

// Replaces an error object with its text.
static void to_text(lua_State *L, int index) {
  if (!lua_getmetatable(L, index)) return;
  ty_lua_push_slot(L, TY_LUA_ERROR_META);
  bool is_error = lua_rawequal(L, -1, -2) && lua_istable(L, index);
  lua_pop(L, 2);
  if (!is_error) return;
  lua_pushliteral(L, "text");
  lua_rawget(L, index);
  lua_replace(L, index);
}

static int error_tostring(lua_State *L) {
  lua_settop(L, 1);
  to_text(L, 1);
  return 1;
}

static int error_length(lua_State *L) {
  error_tostring(L);
  lua_pushinteger(L, (lua_Integer)lua_rawlen(L, 1));
  return 1;
}

static int error_concat(lua_State *L) {
  lua_settop(L, 2);
  to_text(L, 1);
  to_text(L, 2);
  for (int i = 1; i <= 2; i++, lua_settop(L, 2))
    if (!lua_isstring(L, i) && luaL_getmetafield(L, i, "__concat") == LUA_TNIL)
      ty_lua_raise(L, ty_lua_mismatch(L, i, "what is joined to an error", "a string"));
  lua_concat(L, 2);
  return 1;
}

static int call_on_text(lua_State *L) {
  to_text(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

// The methods of strings work on the text.
static int error_index(lua_State *L) {
  lua_settop(L, 2);
  lua_pushliteral(L, "");
  if (luaL_getmetafield(L, -1, "__index") != LUA_TTABLE) return 0;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 2);
  if (lua_rawget(L, -3) != LUA_TFUNCTION) return 0;
  lua_pushcclosure(L, call_on_text, 2);
  return 1;
}

void ty_lua_open_errors(lua_State *L) {
  static const luaL_Reg meta[] = {{"__tostring", error_tostring},
                                  {"__concat", error_concat},
                                  {"__len", error_length},
                                  {"__index", error_index},
                                  {0}};
  ty_lua_add_functions(
      L, (luaL_Reg[]){{"fail", l_fail}, {"describe", l_describe}, {"nearest", l_nearest}, {0}});
  ty_lua_new_meta(L, TY_LUA_ERROR_META, "tycho.error", meta);
  lua_pop(L, 1);
}
