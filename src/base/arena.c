#include "src/base/arena.h"

#include <stdint.h>
#include <string.h>

#include "src/base/alloc.h"

// For the fuzzer each allocation is a chunk, so that the address sanitizer knows its bounds.
#ifdef TY_FUZZING
enum { FIRST_CHUNK = 0, LARGEST_CHUNK = 0 };
#else
enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 1 << 20 };
#endif

struct ty_arena_chunk {
  struct ty_arena_chunk *previous;
  size_t size;
};

static void *reserve(ty_arena *arena, size_t bytes) {
  if (bytes > SIZE_MAX / 2) return NULL;
  bytes = TY_ROUND_UP(bytes ? bytes : 1, 16);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
    size_t size = arena->chunks ? TY_MIN(arena->chunks->size * 2, LARGEST_CHUNK) : FIRST_CHUNK;
    size = TY_MAX(size, bytes);
    struct ty_arena_chunk *chunk = ty_alloc(sizeof *chunk + size);
    if (!chunk) return NULL;
    *chunk = (struct ty_arena_chunk){arena->chunks, size};
    arena->chunks = chunk;
    arena->next = (char *)(chunk + 1);
    arena->end = arena->next + size;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void *ty_arena_alloc(ty_arena *arena, size_t bytes) {
  void *memory = reserve(arena, bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

void *ty_arena_copy(ty_arena *arena, const void *data, size_t bytes) {
  void *memory = reserve(arena, bytes);
  return memory && bytes ? memcpy(memory, data, bytes) : memory;
}

char *ty_arena_substring(ty_arena *arena, const char *text, size_t length) {
  char *copy = ty_arena_alloc(arena, length + 1);
  return copy && length ? memcpy(copy, text, length) : copy;
}

char *ty_arena_string(ty_arena *arena, const char *text) {
  return ty_arena_copy(arena, text, strlen(text) + 1);
}

void ty_arena_free(ty_arena *arena) {
  while (arena->chunks) {
    struct ty_arena_chunk *previous = arena->chunks->previous;
    ty_free(arena->chunks);
    arena->chunks = previous;
  }
  arena->next = arena->end = NULL;
}
