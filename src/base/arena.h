// A bump allocator for objects that are freed together. A zeroed arena is empty and ready.
#pragma once

#include <stddef.h>

typedef struct ty_arena {
  struct ty_arena_chunk *chunks;
  char *next, *end;
} ty_arena;

// Serves allocations from the caller's storage (aligned to 16) until it is used up.
static inline ty_arena ty_arena_over(void *storage, size_t size) {
  return (ty_arena){.next = storage, .end = (char *)storage + size};
}

// Zeroed memory, aligned to 16, or NULL.
void *ty_arena_alloc(ty_arena *arena, size_t bytes);
void *ty_arena_copy(ty_arena *arena, const void *data, size_t bytes);
char *ty_arena_string(ty_arena *arena, const char *text);
char *ty_arena_substring(ty_arena *arena, const char *text, size_t length);
void ty_arena_free(ty_arena *arena);

#define TY_NEW(arena, type, count) ((type *)ty_arena_alloc(arena, sizeof(type) * (size_t)(count)))
