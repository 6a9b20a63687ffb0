// The tycho command: Lua 5.4 with the library inside. Its options are in tycho/command.lua.
#include <lualib.h> // before the binding's weak declarations, which would not make the linker keep Lua
#include <stdio.h>

#include "src/cli/allocator.h"
#include "src/lua/core/binding.h"
#include "src/lua/host/embedded.h"

typedef struct command {
  int argc;
  char **argv;
} command;

// An error object has its own report; anything else gets a traceback.
static int describe_error(lua_State *L) {
  if (luaL_callmeta(L, 1, "__tostring") && lua_isstring(L, -1)) return 1;
  luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
  return 1;
}

// Gives the exit status. The module tycho.command says what to call next, and the calls are made
// from here, so that a script has the same frames below it as in stock Lua.
static int run(lua_State *L) {
  enum { NEXT_CALL = 1, FUNCTION };
  const command *c = lua_touserdata(L, 1);
  luaL_openlibs(L);
  ty_lua_preload(L);
  lua_gc(L, LUA_GCGEN, 0, 0);
  lua_settop(L, 0);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "tycho.command");
  lua_call(L, 1, 1);
  lua_pushliteral(L, "Tycho " TY_VERSION " (" LUA_RELEASE ")");
  lua_createtable(L, c->argc, 1);
  for (int i = 0; i < c->argc; i++) {
    lua_pushstring(L, c->argv[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 2, 1);
  for (;;) {
    lua_pushvalue(L, NEXT_CALL);
    lua_insert(L, FUNCTION);
    lua_call(L, lua_gettop(L) - FUNCTION, LUA_MULTRET);
    if (!lua_isfunction(L, FUNCTION)) return 1;
    lua_call(L, lua_gettop(L) - FUNCTION, 1);
  }
}

// Warnings, such as errors in finalizers, are silent until a script asks with warn("@on").
static void warn(void *is_on, const char *message, int goes_on) {
  if (!goes_on && message[0] == '@') *(bool *)is_on = strcmp(message, "@on") == 0;
  else if (*(bool *)is_on) fprintf(stderr, "%s%s", message, goes_on ? "" : "\n");
}

int main(int argc, char **argv) {
  command c = {argc, argv};
  ty_cli_allocator allocator = {0};
  lua_State *L = lua_newstate(ty_cli_allocate, &allocator);
  if (!L) {
    fputs("tycho: not enough memory\n", stderr);
    return 1;
  }
  bool warns = false;
  lua_setwarnf(L, warn, &warns);
  lua_pushcfunction(L, describe_error);
  lua_pushcfunction(L, run);
  lua_pushlightuserdata(L, &c);
  bool failed = lua_pcall(L, 1, 1, 1) != LUA_OK;
  if (failed) {
    fflush(stdout);
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
  }
  int status = failed ? 1 : (int)lua_tointeger(L, -1);
  lua_close(L);
  ty_cli_allocator_free(&allocator);
  return status;
}
