// What the other files of the binding need of devices.
#pragma once

#include "src/lua/core/binding.h"

// Opens the place of this name.
ty_place ty_lua_check_place(lua_State *L, const char *name, const char *function);
// To the table on top of the stack, for a device that is open.
void ty_lua_add_device_counts(lua_State *L, ty_place place);
// For an eager op, at the caller's line.
void ty_lua_note_fallback(lua_State *L, const char *op, ty_place place);
