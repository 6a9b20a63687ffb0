// Filling the table on top of Lua's stack.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "src/lua/core/lua_api.h"

// Sets the field to nil for NULL.
static inline void ty_lua_set_string(lua_State *L, const char *key, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, key);
}

static inline void ty_lua_set_integer(lua_State *L, const char *key, lua_Integer value) {
  lua_pushinteger(L, value);
  lua_setfield(L, -2, key);
}

static inline void ty_lua_set_count(lua_State *L, const char *key, size_t count) {
  ty_lua_set_integer(L, key, (lua_Integer)count);
}

static inline void ty_lua_set_boolean(lua_State *L, const char *key, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, key);
}

// Pops a value, and puts it at the end of the list below it.
static inline void ty_lua_append(lua_State *L) {
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}
