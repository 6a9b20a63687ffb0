// What lua/tycho/hub.lua needs of the system: downloads, the kind of a path, and JSON.
#include <stdlib.h>
#include <sys/stat.h>

#include "src/formats/download.h"
#include "src/lua/json_value.h"
#include "src/lua/parts.h"

#define DOWNLOAD "tycho.download"

static ty_download *check_download(lua_State *L) {
  ty_lua_permit(L, TYCHO_ALLOW_FILES | TYCHO_ALLOW_NETWORK, "hub.file");
  ty_download **download = luaL_checkudata(L, 1, DOWNLOAD);
  if (!*download) ty_lua_raise(L, ty_lua_finalized("download"));
  return *download;
}

static void check(lua_State *L, ty_status status) {
  ty_lua_check(L, ty_prefix(status, "hub.file: "));
}

static int l_request(lua_State *L) {
  ty_download *download = check_download(L);
  check(L, ty_download_request(download, luaL_checkstring(L, 2), luaL_optstring(L, 3, NULL)));
  return 0;
}

static int l_step(lua_State *L) {
  ty_response response;
  check(L, ty_check_interrupt(&ty_lua_context(L)->runtime));
  check(L, ty_download_step(check_download(L), &response));
  lua_createtable(L, 0, 6);
  ty_lua_set_boolean(L, "complete", response.complete);
  ty_lua_set_integer(L, "received", response.received);
  ty_lua_set_integer(L, "status", response.status);
  ty_lua_set_string(L, "headers", response.headers);
  ty_lua_set_string(L, "redirect", response.redirect);
  ty_lua_set_string(L, "failure", response.failure);
  return 1;
}

static int l_keep(lua_State *L) {
  check(L, ty_download_keep(check_download(L), luaL_checkstring(L, 2)));
  return 0;
}

static int l_close(lua_State *L) {
  ty_download **download = luaL_checkudata(L, 1, DOWNLOAD);
  ty_download_close(*download);
  *download = NULL;
  return 0;
}

static int l_download(lua_State *L) {
  static const luaL_Reg methods[] = {{"request", l_request}, {"step", l_step},  {"keep", l_keep},
                                     {"__close", l_close},   {"__gc", l_close}, {0}};
  const char *folder = luaL_checkstring(L, 1);
  ty_lua_permit(L, TYCHO_ALLOW_FILES | TYCHO_ALLOW_NETWORK, "hub.file");
  bool align = lua_toboolean(L, 2);
  ty_download **download = ty_lua_new_handle(L, DOWNLOAD, methods);
  check(L, ty_download_open(folder, align, download));
  return 1;
}

// "folder", "file" or nothing.
static int l_path_kind(lua_State *L) {
  struct stat info;
  ty_lua_permit(L, TYCHO_ALLOW_FILES, "hub.file");
  if (stat(luaL_checkstring(L, 1), &info) != 0) return 0;
  lua_pushstring(L, S_ISDIR(info.st_mode) ? "folder" : "file");
  return 1;
}

// The variables of the environment that the hub reads, and no others.
static int l_hub_setting(lua_State *L) {
  enum { FIRST_OF_NETWORK = 3 };
  static const char *const names[] = {"HOME",        "XDG_CACHE_HOME", "HF_HUB_OFFLINE",
                                      "HF_ENDPOINT", "HF_TOKEN",       "HF_HUB_DOWNLOAD_TIMEOUT",
                                      NULL};
  int which = luaL_checkoption(L, 1, NULL, names);
  ty_lua_permit(L, TYCHO_ALLOW_FILES | (which >= FIRST_OF_NETWORK ? TYCHO_ALLOW_NETWORK : 0),
                "hub.file");
  lua_pushstring(L, getenv(names[which]));
  return 1;
}

static int l_read_json(lua_State *L) {
  ty_lua_permit(L, TYCHO_ALLOW_FILES, "hub.json");
  const char *path = ty_lua_check_name(L, 1, "hub.json: the path");
  json_t **value = ty_lua_hold_json(L);
  ty_lua_check(L, ty_prefix(ty_read_json_file(path, value), "hub.json: %s: ", path));
  ty_lua_push_json(L, *value);
  return 1;
}

void ty_lua_open_hub(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"download", l_download},
                                       {"path_kind", l_path_kind},
                                       {"hub_setting", l_hub_setting},
                                       {"read_json", l_read_json},
                                       {0}});
}
