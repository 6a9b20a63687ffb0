// The Lua modules inside the command and libtycho. The build writes their table.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct lua_State;

typedef struct ty_embedded_module {
  const char *name, *chunk_name;
  const unsigned char *source;
  size_t size;
} ty_embedded_module;

// Ends with an entry that has no name. It is weak since tycho.so, whose modules are files, lacks
// it.
extern const ty_embedded_module ty_embedded_modules[] __attribute__((weak, visibility("hidden")));

// Lets `require` find the modules, which then see the state's globals.
void ty_lua_preload(struct lua_State *L);
// The same, but the modules get globals of their own, which have no way out of the process and need
// nothing of the state's. The caller has the state as its first upvalue. Pushes their `require`.
void ty_lua_preload_apart(struct lua_State *L);
