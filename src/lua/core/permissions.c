// The permissions of a Lua state: those that its host has chosen, or else those that its scripts
// have anyway through `io` and `os`.
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

static lua_CFunction function_in(lua_State *L, const char *library, const char *name) {
  int top = lua_gettop(L);
  lua_pushglobaltable(L);
  lua_pushstring(L, library);
  if (lua_rawget(L, -2) == LUA_TTABLE) {
    lua_pushstring(L, name);
    lua_rawget(L, -2);
  } else {
    lua_pushnil(L);
  }
  lua_CFunction function = lua_tocfunction(L, -1);
  lua_settop(L, top);
  return function;
}

static int note_functions(lua_State *scratch) {
  ty_lua_state *state = lua_touserdata(scratch, 1);
  luaL_requiref(scratch, LUA_IOLIBNAME, luaopen_io, true);
  luaL_requiref(scratch, LUA_OSLIBNAME, luaopen_os, true);
  state->io_open = function_in(scratch, LUA_IOLIBNAME, "open");
  state->os_execute = function_in(scratch, LUA_OSLIBNAME, "execute");
  return 0;
}

// A script can make a table named `io`, so only Lua's own functions count. A state that no script
// has touched says which those are.
static void find_standard_functions(lua_State *L, ty_lua_state *state) {
  if (state->os_execute || !luaopen_io || !luaopen_os) return;
  lua_State *scratch = luaL_newstate();
  if (scratch) {
    lua_pushcfunction(scratch, note_functions);
    lua_pushlightuserdata(scratch, state);
    lua_pcall(scratch, 1, 0, 0);
    lua_close(scratch);
  }
  if (!state->os_execute) ty_lua_raise(L, ty_out_of_memory());
}

void ty_lua_review_permissions(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  if (state->has_chosen_permissions) return;
  luaL_checkstack(L, 3, NULL);
  find_standard_functions(L, state);
  unsigned allowed = 0;
  if (state->os_execute && function_in(L, LUA_IOLIBNAME, "open") == state->io_open)
    allowed = function_in(L, LUA_OSLIBNAME, "execute") == state->os_execute
                  ? TYCHO_ALLOW_ALL
                  : TYCHO_ALLOW_FILES | TYCHO_ALLOW_TERMINAL;
  ty_context_allow(&state->context, allowed);
}

void ty_lua_permit(lua_State *L, unsigned needed, const char *call) {
  ty_lua_review_permissions(L);
  const ty_lua_state *state = ty_lua_state_of(L);
  ty_status status = ty_context_permit(&state->context, needed);
  if (!state->has_chosen_permissions)
    status =
        ty_hint(status, "this Lua state lacks the standard %s; its host can allow more with %s",
                state->context.runtime.denied & TYCHO_ALLOW_FILES ? "io.open" : "os.execute",
                "tycho_lua_open");
  ty_lua_check(L, ty_prefix(status, "%s: ", call));
}

static unsigned check_permission(lua_State *L) {
  const char *word = luaL_checkstring(L, 1);
  for (unsigned bit = 1; ty_permission_word(bit); bit *= 2)
    if (strcmp(word, ty_permission_word(bit)) == 0) return bit;
  return luaL_argerror(L, 1, "not a permission");
}

// permit(word, call) refuses early, in the name of the user's call. It is a courtesy: a script can
// replace it, so whatever needs a permission asks again in C.
static int l_permit(lua_State *L) {
  ty_lua_permit(L, check_permission(L), luaL_checkstring(L, 2));
  return 0;
}

static int l_allows(lua_State *L) {
  ty_lua_review_permissions(L);
  lua_pushboolean(L, !(ty_lua_state_of(L)->context.runtime.denied & check_permission(L)));
  return 1;
}

void ty_lua_open_permissions(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"permit", l_permit}, {"allows", l_allows}, {0}});
}
