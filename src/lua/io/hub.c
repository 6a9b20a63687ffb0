// What lua/tycho/hub needs of the system: requests, the files of the cache, settings, and JSON.
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "src/formats/file.h"
#include "src/formats/hub/digest.h"
#include "src/formats/hub/download.h"
#include "src/formats/onnx.h"
#include "src/lua/core/parts.h"
#include "src/lua/io/json_value.h"

#define DOWNLOAD "tycho.download"

enum { DOWNLOADS = TYCHO_ALLOW_FILES | TYCHO_ALLOW_NETWORK };

// The requests for one file, and what has come of it.
typedef struct transfer {
  ty_download *download;
  ty_partial partial;
} transfer;

static transfer *check_transfer(lua_State *L) {
  ty_lua_permit(L, DOWNLOADS, "hub.file");
  transfer **t = luaL_checkudata(L, 1, DOWNLOAD);
  if (!*t) ty_lua_raise(L, ty_lua_finalized("download"));
  return *t;
}

// The first argument, for a function that needs these permissions.
static const char *check_path(lua_State *L, unsigned needed) {
  ty_lua_permit(L, needed, "hub.file");
  return luaL_checkstring(L, 1);
}

static void check(lua_State *L, ty_status status) {
  ty_lua_check(L, ty_prefix(status, "hub.file: "));
}

// Frees the text in either case.
static int give_text(lua_State *L, ty_status status, ty_text *text) {
  if (status) ty_text_free(text);
  check(L, status);
  ty_lua_push_text(L, text);
  return 1;
}

// request(url, token, wants_body)
static int l_request(lua_State *L) {
  transfer *t = check_transfer(L);
  check(L, ty_download_request(t->download, luaL_checkstring(L, 2), luaL_optstring(L, 3, NULL),
                               lua_toboolean(L, 4) ? &t->partial : NULL));
  return 0;
}

static int l_step(lua_State *L) {
  ty_response response;
  check(L, ty_check_interrupt(&ty_lua_context(L)->runtime));
  check(L, ty_download_step(check_transfer(L)->download, &response));
  lua_createtable(L, 0, 7);
  ty_lua_set_boolean(L, "complete", response.complete);
  ty_lua_set_integer(L, "received", response.received);
  ty_lua_set_integer(L, "status", response.status);
  ty_lua_set_string(L, "headers", response.headers);
  ty_lua_set_string(L, "redirect", response.redirect);
  ty_lua_set_string(L, "failure", response.failure);
  ty_lua_set_integer(L, "retry_after", response.retry_after);
  return 1;
}

// Waits a twentieth of a second.
static int l_pause(lua_State *L) {
  check(L, ty_check_interrupt(&ty_lua_context(L)->runtime));
  poll(NULL, 0, 50);
  return 0;
}

// lock(path) gives whether another process has it.
static int l_lock(lua_State *L) {
  ty_lock outcome;
  check(L, ty_partial_lock(&check_transfer(L)->partial, luaL_checkstring(L, 2), &outcome));
  lua_pushboolean(L, outcome == TY_LOCK_BUSY);
  return 1;
}

// open(path) gives the path of the file that takes the body.
static int l_open(lua_State *L) {
  ty_partial *partial = &check_transfer(L)->partial;
  check(L, ty_partial_open(partial, luaL_checkstring(L, 2)));
  lua_pushstring(L, partial->path.data);
  return 1;
}

static int l_size(lua_State *L) {
  lua_pushinteger(L, check_transfer(L)->partial.size);
  return 1;
}

static int l_clear(lua_State *L) {
  check(L, ty_partial_clear(&check_transfer(L)->partial));
  return 0;
}

static int l_keep(lua_State *L) {
  check(L, ty_partial_keep(&check_transfer(L)->partial, luaL_checkstring(L, 2)));
  return 0;
}

static int l_close(lua_State *L) {
  transfer **t = luaL_checkudata(L, 1, DOWNLOAD);
  if (!*t) return 0;
  ty_download_close((*t)->download);
  ty_partial_close(&(*t)->partial);
  ty_free(*t);
  *t = NULL;
  return 0;
}

static int l_download(lua_State *L) {
  static const luaL_Reg methods[] = {{"request", l_request},
                                     {"step", l_step},
                                     {"pause", l_pause},
                                     {"lock", l_lock},
                                     {"open", l_open},
                                     {"size", l_size},
                                     {"clear", l_clear},
                                     {"keep", l_keep},
                                     {"__close", l_close},
                                     {"__gc", l_close},
                                     {0}};
  ty_lua_permit(L, DOWNLOADS, "hub.file");
  transfer **t = ty_lua_new_handle(L, DOWNLOAD, methods);
  *t = ty_alloc(sizeof **t);
  if (!*t) ty_lua_raise(L, ty_out_of_memory());
  **t = (transfer){.partial = TY_NO_PARTIAL};
  check(L, ty_download_open(&(*t)->download));
  return 1;
}

// "folder" or "file", and the size; or nothing.
static int l_path_kind(lua_State *L) {
  struct stat info;
  if (stat(check_path(L, TYCHO_ALLOW_FILES), &info) != 0) return 0;
  lua_pushstring(L, S_ISDIR(info.st_mode) ? "folder" : "file");
  lua_pushinteger(L, info.st_size);
  return 2;
}

static int l_make_folders_of(lua_State *L) {
  check(L, ty_make_folders_of(check_path(L, DOWNLOADS)));
  return 0;
}

// link_blob(blob, target, path)
static int l_link_blob(lua_State *L) {
  const char *blob = check_path(L, DOWNLOADS);
  check(L, ty_link_blob(blob, luaL_checkstring(L, 2), luaL_checkstring(L, 3)));
  return 0;
}

// digest(path, as_git)
static int l_digest(lua_State *L) {
  const char *path = check_path(L, TYCHO_ALLOW_FILES);
  ty_text hex = {0};
  return give_text(L, ty_digest_file(&ty_lua_context(L)->runtime, path, lua_toboolean(L, 2), &hex),
                   &hex);
}

static int l_read_text(lua_State *L) {
  const char *path = check_path(L, TYCHO_ALLOW_FILES);
  ty_text text = {0};
  return give_text(L, ty_prefix(ty_read_json_text(path, &text), "%s: ", path), &text);
}

// onnx_locations(path) gives those of a model's external data, one a line.
static int l_onnx_locations(lua_State *L) {
  const char *path = check_path(L, TYCHO_ALLOW_FILES);
  ty_text lines = {0};
  ty_file file;
  ty_status status = ty_file_open(path, 1, &file);
  if (!status) ty_onnx_list_external(&file, &lines);
  return give_text(L, ty_prefix(ty_file_close(&file, status), "%s: ", path), &lines);
}

// The variables of the environment that the hub reads, and no others.
static int l_hub_setting(lua_State *L) {
  enum { FIRST_OF_NETWORK = 7 };
  static const char *const names[] = {"HOME",
                                      "XDG_CACHE_HOME",
                                      "HF_HOME",
                                      "HF_HUB_CACHE",
                                      "HUGGINGFACE_HUB_CACHE",
                                      "HF_HUB_OFFLINE",
                                      "TRANSFORMERS_OFFLINE",
                                      "HF_ENDPOINT",
                                      "HF_TOKEN",
                                      "HUGGING_FACE_HUB_TOKEN",
                                      "HF_TOKEN_PATH",
                                      "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                                      "HF_HUB_DOWNLOAD_TIMEOUT",
                                      NULL};
  int which = luaL_checkoption(L, 1, NULL, names);
  ty_lua_permit(L, which >= FIRST_OF_NETWORK ? DOWNLOADS : TYCHO_ALLOW_FILES, "hub.file");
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
                                       {"make_folders_of", l_make_folders_of},
                                       {"link_blob", l_link_blob},
                                       {"digest", l_digest},
                                       {"read_text", l_read_text},
                                       {"onnx_locations", l_onnx_locations},
                                       {"hub_setting", l_hub_setting},
                                       {"read_json", l_read_json},
                                       {0}});
}
