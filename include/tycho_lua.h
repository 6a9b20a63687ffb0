// Tycho in a Lua 5.4 state that belongs to the host. No function here raises a Lua error.
#ifndef TYCHO_LUA_H
#define TYCHO_LUA_H

#include "tycho.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

// What scripts may reach through Tycho.
enum {
  TYCHO_ALLOW_FILES = 1,
  TYCHO_ALLOW_NETWORK = 2,
  TYCHO_ALLOW_PLUGINS = 4,
  TYCHO_ALLOW_COMPILER = 8, // for generated code, and its cache on disk
  TYCHO_ALLOW_ALL = 15
};

// Pushes the table that `require "tycho"` gives, and makes that `require` work. It needs no file.
TYCHO_API tycho_error *tycho_lua_open(struct lua_State *L, unsigned allowed);
// The context of the state's scripts, which lasts until the state closes; NULL if none is open.
TYCHO_API tycho_context *tycho_lua_context(struct lua_State *L);

// These share the data. What they give is the caller's to free.
TYCHO_API tycho_error *tycho_lua_push_tensor(struct lua_State *L, const tycho_tensor *tensor);
TYCHO_API tycho_error *tycho_lua_to_tensor(struct lua_State *L, int index, tycho_tensor **tensor);
TYCHO_API tycho_error *tycho_lua_to_program(struct lua_State *L, int index,
                                            tycho_program **program);
// A copy of the error that a script raised; one that is not Tycho's is TYCHO_EXTERNAL.
TYCHO_API tycho_error *tycho_lua_to_error(struct lua_State *L, int index);

#ifdef __cplusplus
}
#endif

#endif
