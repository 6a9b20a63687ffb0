// Which of Lua's numbers may carry a value that was read back into a computation. A number does not
// say where it came from, so any float may, unless the code around it shows that it cannot.
#include "src/lua/core/binding.h"
#include "src/lua/core/frames.h"

static bool is_float(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TNUMBER && !lua_isinteger(L, index);
}

// A table inside a table is taken to hold one.
static bool holds_float(lua_State *L, int index) {
  if (!lua_istable(L, index)) return is_float(L, index);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    if (!is_float(L, -1) && !lua_istable(L, -1)) continue;
    lua_pop(L, 2);
    return true;
  }
  return false;
}

// Whether the caller is one of Tycho's layers, whose numbers are its settings.
static bool is_called_by_layer(lua_State *L) {
  const char *prefix = ty_lua_state_of(L)->own_prefix;
  lua_Debug level;
  for (int at = 1; prefix && lua_getstack(L, at, &level) && lua_getinfo(L, "S", &level); at++) {
    if (level.what[0] != 'C' && strncmp(level.source, prefix, strlen(prefix)) != 0) return false;
    if (ty_lua_module_at((const ty_lua_activation *)level.i_ci)) return true;
  }
  return false;
}

bool ty_lua_may_take_read(lua_State *L) {
  lua_Debug caller;
  if (!lua_checkstack(L, 2) || !lua_getstack(L, 1, &caller)) return true;
  lua_getinfo(L, "Su", &caller);
  for (int i = 1; i <= lua_gettop(L); i++)
    if (holds_float(L, i) && (caller.what[0] == 'C' || !ty_lua_passes_literal(&caller, i)))
      return !is_called_by_layer(L);
  return false;
}

// Whether the value on top of the stack is this field of a standard library, whose table is in the
// table at `libraries`.
static bool is_field(lua_State *L, int libraries, const char *library, const char *name) {
  int top = lua_gettop(L);
  if (lua_getfield(L, libraries, library) == LUA_TTABLE) {
    lua_pushstring(L, name);
    lua_rawget(L, -2);
  }
  bool is_same = lua_rawequal(L, top, -1);
  lua_settop(L, top);
  return is_same;
}

// The callee of a call whose arguments are still being computed waits among the temporaries of the
// caller. The last of them is the one that gets the result.
bool ty_lua_result_is_logged(lua_State *L) {
  lua_Debug caller;
  if (!lua_getstack(L, 1, &caller)) return false;
  int top = lua_gettop(L), libraries = top + 1;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_pushnil(L);
  const char *name;
  for (int i = 1; (name = lua_getlocal(L, &caller, i)); i++) {
    bool may_be_callee = lua_isfunction(L, -1) || lua_istable(L, -1);
    if (may_be_callee && strcmp(name, "(temporary)") == 0) lua_replace(L, -2);
    else lua_pop(L, 1);
  }
  bool is_logged = lua_iscfunction(L, -1) && (is_field(L, libraries, LUA_GNAME, "print") ||
                                              is_field(L, libraries, LUA_GNAME, "tostring") ||
                                              is_field(L, libraries, "io", "write") ||
                                              is_field(L, libraries, "string", "format"));
  lua_settop(L, top);
  return is_logged;
}
