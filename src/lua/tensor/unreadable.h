// What stands for an entry of a file that no tensor can hold, such as an array of strings. It can
// be moved, printed and left out; any other use raises the reason.
#pragma once

#include "src/base/status.h"
#include "src/lua/core/lua_api.h"

void ty_lua_push_unreadable(lua_State *L, const char *path, const char *name,
                            const ty_error *fault);
// For messages. False if the value is something else.
bool ty_lua_describe_unreadable(lua_State *L, int index, ty_phrase *shown);
// why_unreadable(value) gives the reason, or nil if the value is something else.
int ty_lua_why_unreadable(lua_State *L);
