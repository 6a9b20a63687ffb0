// What stock Lua cannot ask the system: the time on the wall, the width of a terminal, a new
// folder.
#include "src/lua/system.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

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

// One that only its owner can open. Gives what os.remove would.
static int l_make_private_folder(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  return luaL_fileresult(L, mkdir(path, S_IRWXU) == 0, path);
}

void ty_lua_open_system(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"clock", l_clock},
                                       {"terminal_width", l_terminal_width},
                                       {"make_private_folder", l_make_private_folder},
                                       {0}});
  ty_lua_open_editor(L);
  ty_lua_open_interrupt(L);
  ty_lua_open_entries(L);
  ty_lua_open_profile(L);
  ty_lua_open_snapshot(L);
}
