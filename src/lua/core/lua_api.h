// Lua's headers, with every function declared weak. libtycho links no Lua and so uses its host's;
// in a host that has none it still loads, and the functions are NULL.
#pragma once

#include <luaconf.h>

#undef LUA_API
#define LUA_API extern __attribute__((weak))

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
