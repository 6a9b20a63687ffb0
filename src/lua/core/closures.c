// What a function of the user's holds, and how it calls. Hosts often leave out Lua's `debug`
// library.
#include "src/lua/core/binding.h"
#include "src/lua/core/frames.h"
#include "src/lua/core/parts.h"

static bool is_own(lua_State *L, int index) {
  const char *prefix = ty_lua_state_of(L)->own_prefix;
  lua_Debug function;
  lua_pushvalue(L, index);
  lua_getinfo(L, ">S", &function);
  return prefix && strncmp(function.source, prefix, strlen(prefix)) == 0;
}

// upvalues(f) gives them by name, or by position where there is none, as in a function of ty.jit.
// It gives nil for a function of Tycho's that is written in Lua.
static int l_upvalues(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  if (is_own(L, 1)) return 0;
  lua_newtable(L);
  const char *name;
  for (int i = 1; (name = lua_getupvalue(L, 1, i)); i++) {
    if (*name && *name != '(') lua_setfield(L, -2, name);
    else lua_rawseti(L, -2, i);
  }
  return 1;
}

// bytecode(f) gives nil for a function in C.
static int l_bytecode(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  if (lua_iscfunction(L, 1)) return 0;
  lua_settop(L, 1);
  ty_lua_dump(L);
  return 1;
}

// is_statement() gives whether the function that asks, which has an entry in C, was called as one.
static int l_is_statement(lua_State *L) {
  enum { ASKER = 1, ENTRY, CALLER };
  lua_Debug level;
  bool is_lua =
      lua_getstack(L, CALLER, &level) && lua_getinfo(L, "S", &level) && *level.what != 'C';
  lua_pushboolean(L, is_lua && ty_lua_drops_results(&level));
  return 1;
}

void ty_lua_open_closures(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"upvalues", l_upvalues},
                                       {"bytecode", l_bytecode},
                                       {"is_statement", l_is_statement},
                                       {0}});
}
