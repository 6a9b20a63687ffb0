// What stock Lua cannot ask the system: the time on the wall, and the width of a terminal.
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "src/lua/binding.h"

static int l_clock(lua_State *L) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  lua_pushnumber(L, (double)now.tv_sec + (double)now.tv_nsec * 1e-9);
  return 1;
}

// Nil for a file that is not a terminal.
static int l_terminal_width(lua_State *L) {
  const luaL_Stream *stream = luaL_testudata(L, 1, LUA_FILEHANDLE);
  struct winsize size = {0};
  if (!stream || !stream->closef || !isatty(fileno(stream->f))) return 0;
  ioctl(fileno(stream->f), TIOCGWINSZ, &size);
  lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
  return 1;
}

void ty_lua_open_system(lua_State *L) {
  ty_lua_add_functions(L,
                       (luaL_Reg[]){{"clock", l_clock}, {"terminal_width", l_terminal_width}, {0}});
}
