// The text of a line as it ran. A script may have been edited since it was loaded, so its text is
// compiled again, and trusted only if the running function's bytecode is found in the result.
#include <stdio.h>
#include <sys/stat.h>

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// In the registry: by chunk name, the lines of each entry of the REPL.
#define ENTRIES "tycho.entries"
// Likewise the lines of each script that the host has loaded.
#define SCRIPTS "tycho.scripts"

enum {
  LARGEST_SCRIPT = 16 << 20,
  MOST_FILES = 256,
  // A dump begins with a fixed header and the number of upvalues, and then the chunk's name.
  DUMP_HEADER = 4 + 2 + 6 + 3 + sizeof(lua_Integer) + sizeof(lua_Number) + 1,
};

static int write_dump(lua_State *L, const void *data, size_t size, void *text) {
  ty_text_append(text, data, size);
  return 0;
}

void ty_lua_dump(lua_State *L) {
  ty_text text = {0};
  lua_dump(L, write_dump, &text, false);
  lua_pop(L, 1);
  ty_lua_push_text(L, &text);
}

// The part of a dump that is the same when the function is nested in another. The name's length
// is one more than the truth, in groups of seven bits of which the last is marked.
static const char *dump_body(const char *bytes, size_t *size) {
  size_t at = DUMP_HEADER, length = 0;
  while (at < *size && !(bytes[at] & 0x80)) length = length << 7 | bytes[at++];
  if (at < *size) length = length << 7 | (bytes[at] & 0x7F);
  at = TY_MIN(at + TY_MAX(length, 1), *size);
  *size -= at;
  return bytes + at;
}

static const char *after_mark(const char *text, size_t size) {
  return size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

// As Lua loads a file: without a byte-order mark, or a first line that begins with #.
static int compile(lua_State *L, const char *text, size_t size, const char *chunk_name) {
  const char *end = text + size, *code = after_mark(text, size);
  if (code < end && *code == '#')
    while (code < end && *code != '\n') code++;
  return luaL_loadbufferx(L, code, end - code, chunk_name, "t");
}

// A table of the lines, broken as Lua breaks them, with the bytecode in the field `code`.
static void push_script(lua_State *L, const char *text, size_t size) {
  const char *end = text + size;
  lua_newtable(L);
  if (compile(L, text, size, "=script") == LUA_OK) ty_lua_dump(L);
  lua_setfield(L, -2, "code");
  text = after_mark(text, size);
  for (int line = 1; text < end; line++) {
    const char *stop = text;
    while (stop < end && *stop != '\n' && *stop != '\r') stop++;
    lua_pushlstring(L, text, stop - text);
    lua_rawseti(L, -2, line);
    if (stop + 1 < end && (stop[1] == '\n' || stop[1] == '\r') && stop[1] != *stop) stop++;
    text = stop < end ? stop + 1 : end;
  }
}

void ty_lua_load_script(lua_State *L, const char *name, const char *text, size_t size) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, SCRIPTS);
  const char *chunk_name = lua_pushfstring(L, "@%s", name);
  if (compile(L, text, size, chunk_name) != LUA_OK) lua_error(L);
  lua_insert(L, -3);
  push_script(L, text, size);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

static void push_file(lua_State *L, const char *path, size_t size) {
  char *text = lua_newuserdatauv(L, size, 0);
  FILE *file = fopen(path, "rbe");
  size = file ? fread(text, 1, size, file) : 0;
  if (file) fclose(file);
  push_script(L, text, size);
  lua_remove(L, -2);
}

// Files are kept by what `stat` says of them, so an edited one is read again.
static void push_cached_file(lua_State *L, const char *path) {
  struct stat info = {0};
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > LARGEST_SCRIPT)
    info = (struct stat){0};
  int64_t stamp[] = {(int64_t)info.st_dev, (int64_t)info.st_ino, info.st_size, info.st_ctim.tv_sec,
                     info.st_ctim.tv_nsec};
  ty_lua_push_slot(L, TY_LUA_FILES);
  lua_pushlstring(L, (const char *)stamp, sizeof stamp);
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -3) == LUA_TNIL) {
    lua_pop(L, 1);
    if (info.st_size) push_file(L, path, info.st_size);
    else push_script(L, "", 0);
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, -5);
    if (++ty_lua_state_of(L)->files_cached % MOST_FILES == 0) ty_lua_open_source(L);
  }
  lua_rotate(L, -3, 1);
  lua_pop(L, 2);
}

// A script can give a chunk any name, so only one that may read files has its name looked up there.
static void push_named(lua_State *L, const char *chunk_name) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, SCRIPTS);
  bool is_hosts = lua_getfield(L, -1, chunk_name) == LUA_TTABLE;
  lua_remove(L, -2);
  if (is_hosts) return;
  lua_pop(L, 1);
  ty_lua_review_permissions(L);
  if (ty_lua_state_of(L)->context.runtime.denied & TYCHO_ALLOW_FILES) push_script(L, "", 0);
  else push_cached_file(L, chunk_name + 1);
}

// Pushes the lines of the entry that a function was typed in, if it was.
static bool push_entry(lua_State *L, const lua_Debug *frame) {
  if (frame->source[0] != '=') return false;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, ENTRIES);
  bool found = lua_getfield(L, -1, frame->source) == LUA_TTABLE;
  lua_remove(L, -2);
  if (!found) lua_pop(L, 1);
  return found;
}

// The REPL wraps an entry in a function, which alone ends after the last line.
bool ty_lua_is_entry(lua_State *L, const lua_Debug *frame) {
  if (!push_entry(L, frame)) return false;
  bool is_whole = (lua_Unsigned)frame->lastlinedefined > lua_rawlen(L, -1);
  lua_pop(L, 1);
  return is_whole;
}

// With the function on top of the stack, pushes the lines that it came from, or false.
static void push_verified(lua_State *L, const lua_Debug *frame) {
  if (push_entry(L, frame)) return;
  if (frame->source[0] == '@') push_named(L, frame->source);
  else push_script(L, frame->source, frame->source[0] == '=' ? 0 : frame->srclen);
  lua_getfield(L, -1, "code");
  lua_pushvalue(L, -3);
  ty_lua_dump(L);
  size_t size = lua_rawlen(L, -1);
  const char *body = dump_body(lua_tostring(L, -1), &size);
  bool is_same = size && memmem(lua_tostring(L, -2), lua_rawlen(L, -2), body, size);
  lua_pop(L, is_same ? 2 : 3);
  if (!is_same) lua_pushboolean(L, false);
}

void ty_lua_push_source_line(lua_State *L, lua_Debug *frame) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  ty_lua_push_slot(L, TY_LUA_FUNCTIONS);
  lua_getinfo(L, "f", frame);
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -3) == LUA_TNIL) {
    lua_pop(L, 1);
    push_verified(L, frame);
    lua_pushvalue(L, -2);
    lua_pushvalue(L, -2);
    lua_rawset(L, -5);
  }
  if (lua_istable(L, -1)) lua_rawgeti(L, -1, frame->currentline);
  else lua_pushnil(L);
  lua_rotate(L, -4, 1);
  lua_pop(L, 3);
}

// Starts both caches afresh. That of functions does not keep them alive.
void ty_lua_open_source(lua_State *L) {
  lua_newtable(L);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_FILES);
  ty_lua_new_weak_table(L, "k");
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_FUNCTIONS);
}

// The module gets `entries`, which the REPL fills.
void ty_lua_open_entries(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, ENTRIES);
  lua_setfield(L, -2, "entries");
}
