// What the files behind tycho_lua.h share.
#pragma once

#include "src/api/objects.h"
#include "src/lua/core/binding.h"

// An error unless the process has a Lua 5.4 that libtycho can see.
ty_status ty_lua_find_host(lua_State *L);
// Converts what a script raised, with `L` able to run calls. It leaves the stack as it was.
tycho_error *ty_lua_copy_error(lua_State *L, int index);
