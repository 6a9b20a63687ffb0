// What the files of faulty_lua share.
#pragma once

#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>

// memory.c
void *allocate_for_lua(void *unused, void *old, size_t old_size, size_t size);
void watch_libraries(void);
// Fails request number `at`, counted from now, and if `persists` all later ones. 0 only counts.
void start_failing(long at, bool persists);
// Gives the number of requests since the start.
long stop_failing(void);
// Those of Lua are left out: it frees them all as it closes.
long live_blocks(void);

// interface.c. Each gives a number, or raises what Lua would for the error that it got.
int train_in_c(lua_State *L);
int embed_in_c(lua_State *L);

// main.c
_Noreturn void give_up(const char *reason);
void show_stack(void);
