// The parts of the binding that system.c opens.
#pragma once

#include "src/lua/binding.h"

void ty_lua_open_editor(lua_State *L);
void ty_lua_open_entries(lua_State *L);
void ty_lua_open_interrupt(lua_State *L);
void ty_lua_open_permissions(lua_State *L);
void ty_lua_open_profile(lua_State *L);
void ty_lua_open_snapshot(lua_State *L);
