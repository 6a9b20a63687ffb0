// The only interface to the system allocator. Each function returns NULL when memory runs out.
#pragma once

#include <stddef.h>

// Enough for the widest vector and for a cache line.
#define TY_ALIGNMENT 64

#define TY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TY_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TY_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TY_CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define TY_ROUND_UP(a, b) (TY_CEIL_DIV(a, b) * (b))

void *ty_alloc(size_t bytes);
void *ty_alloc_zeroed(size_t count, size_t size);
void *ty_alloc_aligned(size_t bytes);
void *ty_realloc(void *old, size_t bytes);
char *ty_strdup(const char *text);
void ty_free(void *memory);
