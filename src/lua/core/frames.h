// What Lua's debug interface does not tell: the line of a call that spans lines, how a call is
// written, and the thread that has resumed a coroutine.
#pragma once

#include "src/lua/core/internals.h"

// The instruction that the Lua function at this level is running.
static inline const uint32_t *ty_lua_instruction_at(const lua_Debug *level) {
  return ((const ty_lua_activation *)level->i_ci)->next_instruction - 1;
}

// Sets `currentline` of a Lua function's level, which has the fields of "S". For a call that is the
// line that names the callee, and for a subscript the line of its bracket. It may raise.
void ty_lua_find_line(lua_State *L, lua_Debug *level);

// Whether the Lua function at this level is making a call as a statement, and so drops its results.
bool ty_lua_drops_results(const lua_Debug *level);

// Whether the Lua function at this level, which has the fields of "u", gives its callee a literal
// at this position: a value that stands in its code, or a table of such values.
bool ty_lua_passes_literal(const lua_Debug *level, int position);

// NULL for the main thread, and if C code has resumed the coroutine without holding it in Lua.
lua_State *ty_lua_resumer_of(lua_State *L, lua_State *thread);
