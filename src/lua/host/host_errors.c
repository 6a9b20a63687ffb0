// From what a script raised to the error that its host reads, and the error for a missing Lua.
#include <limits.h>
#include <stdlib.h>

#include "src/lua/host/host.h"

// One function from each object file of Lua that Tycho calls: a static link leaves out the rest.
static const char *missing_function(void) {
#define NEED(function)                                                                             \
  if (!(function)) return #function
  NEED(lua_newuserdatauv);
  NEED(lua_getinfo);
  NEED(lua_resume);
  NEED(lua_close);
  NEED(luaL_newstate);
  NEED(luaopen_base);
  NEED(luaopen_string);
  NEED(luaopen_table);
  NEED(luaopen_math);
  NEED(luaopen_utf8);
  return NULL;
}

ty_status ty_lua_find_host(lua_State *L) {
  const char *missing = missing_function();
  if (missing)
    return ty_hint(
        ty_fail(TY_PRECONDITION_NOT_MET,
                "this program has no Lua 5.4 that Tycho can see: %s is missing", missing),
        "link it with the shared Lua library, or with all of a static one and -rdynamic");
  TY_API_NEED(L);
  if (lua_version(L) == LUA_VERSION_NUM) return TY_OK;
  return ty_fail(TY_PRECONDITION_NOT_MET, "Tycho needs Lua 5.4, not the version numbered %d",
                 (int)lua_version(L));
}

// Its strings lie on Lua's stack.
typedef struct facts {
  ty_error error;
  ty_frame frame;
  size_t file_length;
  const char *report;
} facts;

// Scripts can change an error object, so nothing is taken for granted. The value stays on the
// stack.
static int push_field(lua_State *L, const char *key) {
  lua_pushstring(L, key);
  return lua_rawget(L, 1);
}

static const char *string_field(lua_State *L, const char *key) {
  return push_field(L, key) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

static int64_t count_field(lua_State *L, const char *key, int64_t most) {
  push_field(L, key);
  int64_t count = lua_tointeger(L, -1);
  return count > 0 && count <= most ? count : 0;
}

static bool read_object(lua_State *L, facts *found) {
  if (!lua_istable(L, 1) || luaL_getmetafield(L, 1, "__name") != LUA_TSTRING ||
      strcmp(lua_tostring(L, -1), "tycho.error") != 0)
    return false;
  const char *kind = string_field(L, "kind");
  ty_error *error = &found->error;
  if (!kind || !(error->message = string_field(L, "message"))) return false;
  error->kind = ty_error_kind_named(kind);
  error->op = string_field(L, "op");
  error->op_id = count_field(L, "op_id", INT64_MAX);
  found->frame.line = (int)count_field(L, "line", INT_MAX);
  if ((found->frame.file = string_field(L, "file"))) found->file_length = lua_rawlen(L, -1);
  found->report = string_field(L, "text");
  return true;
}

// Lua begins a message with "agent.lua:12: ".
static void read_text(const char *text, facts *found) {
  found->error = (ty_error){.kind = TY_EXTERNAL, .message = text};
  found->report = text;
  const char *line_end = text + strcspn(text, "\n");
  for (const char *colon = text; (colon = strchr(colon, ':')) && colon < line_end; colon++) {
    size_t digits = strspn(colon + 1, "0123456789");
    if (!digits || digits > 9 || strncmp(colon + 1 + digits, ": ", 2) != 0) continue;
    found->frame = (ty_frame){.file = text, .line = (int)strtol(colon + 1, NULL, 10)};
    found->file_length = colon - text;
    found->error.message = colon + digits + 3;
    return;
  }
}

static tycho_error *new_error(facts *found) {
  ty_status status = ty_fail(found->error.kind, "%s", found->error.message);
  if (!ty_error_is_open(status)) return ty_api_error(status);
  ty_text file = {0};
  if (found->frame.file) {
    ty_text_append(&file, found->frame.file, found->file_length);
    found->frame.file = ty_text_string(&file);
    status->frames = ty_error_keep_frames(status, &found->frame);
  }
  ty_text_free(&file);
  status->op = ty_error_keep(status, found->error.op);
  status->op_id = found->error.op_id;
  const char *report = ty_error_keep(status, found->report);
  tycho_error *error = ty_api_error(status);
  if (error->status && report) error->report = report;
  return error;
}

static int convert(lua_State *L) {
  tycho_error **error = lua_touserdata(L, 2);
  facts found = {0};
  if (!read_object(L, &found)) read_text(luaL_tolstring(L, 1, NULL), &found);
  *error = new_error(&found);
  return 0;
}

tycho_error *ty_lua_copy_error(lua_State *L, int index) {
  tycho_error *error = NULL;
  index = lua_absindex(L, index);
  if (!lua_checkstack(L, 3)) return ty_api_error(ty_out_of_memory());
  lua_pushcfunction(L, convert);
  lua_pushvalue(L, index);
  lua_pushlightuserdata(L, (void *)&error);
  int outcome = lua_pcall(L, 2, 0, 0);
  if (outcome == LUA_OK) return error;
  lua_pop(L, 1);
  return ty_api_error(outcome == LUA_ERRMEM
                          ? ty_out_of_memory()
                          : ty_fail(TY_EXTERNAL, "the script raised a value that has no text"));
}
