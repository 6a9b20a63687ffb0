// What the Lua modules need of the system. They cannot count on `io` or `os`, and what they reach
// from here is subject to the host's permissions.
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/ir/redact.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

#define WRITER "tycho.writer"

static int l_clock(lua_State *L) {
  lua_pushnumber(L, ty_seconds());
  return 1;
}

static FILE *open_file_at(lua_State *L, int index) {
  const luaL_Stream *stream = luaL_testudata(L, index, LUA_FILEHANDLE);
  return stream && stream->closef ? stream->f : NULL;
}

static int l_is_open_file(lua_State *L) {
  lua_pushboolean(L, open_file_at(L, 1) != NULL);
  return 1;
}

// Nil for a file that is not a terminal.
static int l_terminal_width(lua_State *L) {
  FILE *file = open_file_at(L, 1);
  struct winsize size = {0};
  if (!file || !isatty(fileno(file))) return 0;
  ioctl(fileno(file), TIOCGWINSZ, &size);
  lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
  return 1;
}

static int l_shows_colour(lua_State *L) {
  FILE *file = open_file_at(L, 1);
  const char *refused = getenv("NO_COLOR"), *kind = getenv("TERM");
  lua_pushboolean(L, file && isatty(fileno(file)) && !(refused && *refused) &&
                         !(kind && strcmp(kind, "dumb") == 0));
  return 1;
}

// standard_stream(name, call) gives io.stdout or io.stderr, or nil if the state has no `io`.
static int l_standard_stream(lua_State *L) {
  static const char *const names[] = {"stdout", "stderr", NULL};
  const char *name = names[luaL_checkoption(L, 1, NULL, names)];
  ty_lua_permit(L, TYCHO_ALLOW_TERMINAL, luaL_checkstring(L, 2));
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, LUA_IOLIBNAME) != LUA_TTABLE) return 0;
  lua_getfield(L, -1, name);
  return 1;
}

// One that only its owner can open. Gives what os.remove would.
static int l_make_private_folder(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  ty_lua_permit(L, TYCHO_ALLOW_FILES, "making a folder");
  return luaL_fileresult(L, mkdir(path, S_IRWXU) == 0, path);
}

static int l_write(lua_State *L) {
  FILE **file = luaL_checkudata(L, 1, WRITER);
  size_t size;
  const char *text = luaL_checklstring(L, 2, &size);
  if (!*file) ty_lua_raise(L, ty_lua_finalized("file"));
  return luaL_fileresult(L, fwrite(text, 1, size, *file) == size, NULL);
}

static int l_close(lua_State *L) {
  FILE **handle = luaL_checkudata(L, 1, WRITER), *file = *handle;
  *handle = NULL;
  return luaL_fileresult(L, !file || fclose(file) == 0, NULL);
}

// open_writer(path, call) is like io.open(path, "wb"), for what may go to a pipe.
static int l_open_writer(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"write", l_write}, {"close", l_close}, {"__close", l_close}, {"__gc", l_close}, {0}};
  const char *path = luaL_checkstring(L, 1);
  ty_lua_permit(L, TYCHO_ALLOW_FILES, luaL_checkstring(L, 2));
  FILE **file = ty_lua_new_handle(L, WRITER, methods);
  *file = fopen(path, "wbe");
  return *file ? 1 : luaL_fileresult(L, false, path);
}

// Making text fit to be shown or written, for the parts that are written in Lua.

// printable(text, keeps_lines) gives the text with escapes for its control codes.
static int l_printable(lua_State *L) {
  size_t length;
  const char *given = luaL_checklstring(L, 1, &length);
  ty_text text = {0};
  ty_text_append_printable(&text, given, length, lua_toboolean(L, 2));
  ty_lua_push_text(L, &text);
  return 1;
}

// quote(text) gives a string as the text of a program has it.
static int l_quote(lua_State *L) {
  size_t length;
  const char *given = luaL_checklstring(L, 1, &length);
  ty_text text = {0};
  ty_text_quote_bytes(&text, given, length);
  ty_lua_push_text(L, &text);
  return 1;
}

static int l_redact_path(lua_State *L) {
  lua_pushstring(L, ty_redact_path(luaL_checkstring(L, 1)));
  return 1;
}

static int l_redact_source(lua_State *L) {
  ty_text text = {0};
  ty_redact_source(&text, luaL_checkstring(L, 1));
  ty_lua_push_text(L, &text);
  return 1;
}

void ty_lua_open_system(lua_State *L) {
  static const luaL_Reg functions[] = {{"clock", l_clock},
                                       {"is_open_file", l_is_open_file},
                                       {"terminal_width", l_terminal_width},
                                       {"shows_colour", l_shows_colour},
                                       {"standard_stream", l_standard_stream},
                                       {"make_private_folder", l_make_private_folder},
                                       {"open_writer", l_open_writer},
                                       {"printable", l_printable},
                                       {"quote", l_quote},
                                       {"redact_path", l_redact_path},
                                       {"redact_source", l_redact_source},
                                       {0}};
  ty_lua_add_functions(L, functions);
}
