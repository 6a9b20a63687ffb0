// Tycho in a Lua 5.4 state that belongs to the host. No function here raises a Lua error, and one
// that fails leaves the stack as it was. libtycho has no Lua of its own, and calls the host's.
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
  TYCHO_ALLOW_NETWORK = 2, // for downloads, which need files too
  TYCHO_ALLOW_PLUGINS = 4,
  TYCHO_ALLOW_COMPILER = 8,  // for generated code, and its cache on disk
  TYCHO_ALLOW_TERMINAL = 16, // the standard streams, Ctrl-C and the REPL
  TYCHO_ALLOW_ALL = 0x7FFF   // with whatever later versions add
};

// Pushes the table that `require "tycho"` gives, and makes that `require` work. It needs no file
// and none of the state's libraries. Another call pushes the same table, and changes `allowed`.
TYCHO_API tycho_error *tycho_lua_open(struct lua_State *L, unsigned allowed);
// The context of the state's scripts, which lasts until the state closes; NULL if none is open.
TYCHO_API tycho_context *tycho_lua_context(struct lua_State *L);
// Pushes a script as a function, and refuses bytecode. Errors can show its lines without a file.
TYCHO_API tycho_error *tycho_lua_load(struct lua_State *L, const char *name, const char *text,
                                      size_t size);

// These share the data, but a script gets a copy of borrowed memory, since it may keep it. What
// they give is the caller's to free. A program shares its variables with the script's.
TYCHO_API tycho_error *tycho_lua_push_tensor(struct lua_State *L, const tycho_tensor *tensor);
TYCHO_API tycho_error *tycho_lua_to_tensor(struct lua_State *L, int index, tycho_tensor **tensor);
TYCHO_API tycho_error *tycho_lua_to_program(struct lua_State *L, int index,
                                            tycho_program **program);
// A copy of the error that a script raised. One that is not Tycho's is TYCHO_EXTERNAL, and has the
// file and the line that its text begins with.
TYCHO_API tycho_error *tycho_lua_to_error(struct lua_State *L, int index);

#ifdef __cplusplus
}
#endif

#endif
