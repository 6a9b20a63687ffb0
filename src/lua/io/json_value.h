// JSON as Lua values.
#pragma once

#include "src/formats/json_file.h"
#include "src/lua/core/binding.h"

// Pushes a holder that frees its value when the calling C function returns or raises.
json_t **ty_lua_hold_json(lua_State *L);
// A null is nil, or false in a list.
void ty_lua_push_json(lua_State *L, json_t *value);
