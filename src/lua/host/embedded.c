// Loading the Lua modules that are inside the binary.
#include "src/lua/host/embedded.h"

#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

#define CORE "tycho.core"

// The upvalues of a loader. Without globals of its own, a module sees those of the state.
enum { STATE = 1, MODULE, GLOBALS };

static bool begins(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

// These run the user's code in the state's globals, with `io`, `os` and `debug`.
static bool is_interactive(const char *name) {
  return begins(name, "tycho.repl") || begins(name, "tycho.command") ||
         begins(name, "tycho.busted");
}

static int load_module(lua_State *L) {
  const ty_embedded_module *module = lua_touserdata(L, lua_upvalueindex(MODULE));
  bool is_apart = lua_istable(L, lua_upvalueindex(GLOBALS));
  if (is_apart && is_interactive(module->name)) {
    ty_lua_permit(L, TYCHO_ALLOW_TERMINAL, module->name);
    is_apart = false;
  }
  if (luaL_loadbufferx(L, (const char *)module->source, module->size, module->chunk_name, "t") !=
      LUA_OK)
    return lua_error(L);
  if (is_apart) {
    lua_pushvalue(L, lua_upvalueindex(GLOBALS));
    lua_setupvalue(L, -2, 1);
  }
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  return 1;
}

// Takes absolute indices, or those of upvalues.
static void push_loader(lua_State *L, const ty_embedded_module *module, int state, int globals) {
  lua_pushvalue(L, state);
  lua_pushlightuserdata(L, (void *)module);
  lua_pushvalue(L, globals);
  lua_pushcclosure(L, load_module, GLOBALS);
}

static void add_loaders(lua_State *L, int state, int globals) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, luaopen_tycho_core);
  lua_setfield(L, -2, CORE);
  for (const ty_embedded_module *module = ty_embedded_modules; module->name; module++) {
    push_loader(L, module, state, globals);
    lua_setfield(L, -2, module->name);
  }
  lua_pop(L, 1);
}

void ty_lua_preload(lua_State *L) {
  lua_pushnil(L);
  add_loaders(L, lua_gettop(L), lua_gettop(L));
  lua_pop(L, 1);
}

static const ty_embedded_module *find_module(const char *name) {
  const ty_embedded_module *module = ty_embedded_modules;
  while (module->name && strcmp(module->name, name) != 0) module++;
  return module->name ? module : NULL;
}

// The `require` of the modules. It shares `package.loaded` with the state's own, if there is one.
static int require_module(lua_State *L) {
  enum { NAME = 1, LOADED };
  const char *name = luaL_checkstring(L, NAME);
  if (strcmp(name, CORE) == 0) {
    ty_lua_push_slot(L, TY_LUA_MODULE);
    return 1;
  }
  const ty_embedded_module *module = find_module(name);
  if (!module) ty_lua_raise(L, ty_fail(TY_NOT_FOUND, "Tycho has no module '%s'", name));
  lua_settop(L, NAME);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, LOADED, name) != LUA_TNIL) return 1;
  push_loader(L, module, lua_upvalueindex(STATE), lua_upvalueindex(2));
  lua_pushvalue(L, NAME);
  lua_call(L, 1, 1);
  if (lua_isnil(L, -1)) lua_pushboolean(L, true);
  lua_pushvalue(L, -1);
  lua_setfield(L, LOADED, name);
  return 1;
}

static int copy_base_functions(lua_State *scratch) {
  luaL_Reg *functions = lua_touserdata(scratch, 1);
  luaL_requiref(scratch, LUA_GNAME, luaopen_base, false);
  for (; functions->name; functions++, lua_pop(scratch, 1)) {
    lua_getfield(scratch, -1, functions->name);
    functions->func = lua_tocfunction(scratch, -1);
  }
  return 0;
}

// Opening the base library would write to the state's globals, so another state opens it.
static void add_base_functions(lua_State *L) {
  luaL_Reg functions[] = {
      {"assert"},       {"error"},    {"getmetatable"}, {"ipairs"},   {"next"},     {"pairs"},
      {"pcall"},        {"rawequal"}, {"rawget"},       {"rawlen"},   {"rawset"},   {"select"},
      {"setmetatable"}, {"type"},     {"xpcall"},       {"tonumber"}, {"tostring"}, {0}};
  lua_State *scratch = luaL_newstate();
  if (!scratch) ty_lua_raise(L, ty_out_of_memory());
  lua_pushcfunction(scratch, copy_base_functions);
  lua_pushlightuserdata(scratch, functions);
  bool copied = lua_pcall(scratch, 1, 0, 0) == LUA_OK;
  lua_close(scratch);
  if (!copied) ty_lua_raise(L, ty_out_of_memory());
  luaL_setfuncs(L, functions, 0);
}

// Opening `string` also sets the metatable of strings, which is put back if there was one.
static void add_libraries(lua_State *L) {
  const luaL_Reg libraries[] = {{LUA_STRLIBNAME, luaopen_string},
                                {LUA_TABLIBNAME, luaopen_table},
                                {LUA_MATHLIBNAME, luaopen_math},
                                {LUA_UTF8LIBNAME, luaopen_utf8}};
  int globals = lua_gettop(L);
  lua_pushliteral(L, "");
  bool had_metatable = lua_getmetatable(L, -1);
  for (size_t i = 0; i < TY_COUNT(libraries); i++) {
    lua_pushcfunction(L, libraries[i].func);
    lua_call(L, 0, 1);
    lua_setfield(L, globals, libraries[i].name);
  }
  if (had_metatable) lua_setmetatable(L, -2);
  lua_settop(L, globals);
}

void ty_lua_preload_apart(lua_State *L) {
  lua_newtable(L);
  int globals = lua_gettop(L);
  add_base_functions(L);
  add_libraries(L);
  add_loaders(L, lua_upvalueindex(STATE), globals);
  lua_pushvalue(L, lua_upvalueindex(STATE));
  lua_pushvalue(L, globals);
  lua_pushcclosure(L, require_module, 2);
  lua_pushvalue(L, -1);
  lua_setfield(L, globals, "require");
  lua_remove(L, globals);
}
