// Lua's allocator in the command. The collector frees small objects in bursts that overflow
// malloc's own quick lists, so these are kept here, up to a bound, for the next ones.
#pragma once

#include <stddef.h>

enum { TY_CLI_SIZE_STEP = 16, TY_CLI_SIZES = 40 };

typedef struct ty_cli_allocator {
  void *free[TY_CLI_SIZES];
  size_t kept; // bytes
} ty_cli_allocator;

// A lua_Alloc, whose first argument is a zeroed ty_cli_allocator.
void *ty_cli_allocate(void *allocator, void *old, size_t old_size, size_t size);
void ty_cli_allocator_free(ty_cli_allocator *allocator);
