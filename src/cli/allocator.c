#include "src/cli/allocator.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"

// Under the address sanitizer nothing is kept, so that it sees every use after release.
#ifdef __SANITIZE_ADDRESS__
enum { MOST_KEPT = 0 };
#else
enum { MOST_KEPT = 4 << 20 };
#endif

static void *take(ty_cli_allocator *a, size_t size) {
  size_t steps = TY_CEIL_DIV(size, TY_CLI_SIZE_STEP);
  if (steps >= TY_CLI_SIZES) return malloc(size);
  void *block = a->free[steps];
  if (!block) return malloc(steps * TY_CLI_SIZE_STEP);
  a->free[steps] = *(void **)block;
  __builtin_prefetch(a->free[steps], 1); // a large run may have driven it from the cache
  a->kept -= steps * TY_CLI_SIZE_STEP;
  return block;
}

static void give_back(ty_cli_allocator *a, void *block, size_t size) {
  size_t steps = TY_CEIL_DIV(size, TY_CLI_SIZE_STEP);
  if (steps >= TY_CLI_SIZES || a->kept + size > MOST_KEPT) {
    free(block);
    return;
  }
  *(void **)block = a->free[steps];
  a->free[steps] = block;
  a->kept += steps * TY_CLI_SIZE_STEP;
}

__attribute__((noinline)) static void *resize(ty_cli_allocator *allocator, void *old,
                                              size_t old_size, size_t size) {
  if (TY_MIN(old_size, size) >= TY_CLI_SIZES * TY_CLI_SIZE_STEP) return realloc(old, size);
  void *block = take(allocator, size);
  if (!block) return NULL;
  memcpy(block, old, TY_MIN(old_size, size));
  give_back(allocator, old, old_size);
  return block;
}

void *ty_cli_allocate(void *allocator, void *old, size_t old_size, size_t size) {
  if (size) return old ? resize(allocator, old, old_size, size) : take(allocator, size);
  if (old) give_back(allocator, old, old_size);
  return NULL;
}

void ty_cli_allocator_free(ty_cli_allocator *allocator) {
  for (size_t steps = 1; steps < TY_CLI_SIZES; steps++)
    while (allocator->free[steps]) free(take(allocator, steps * TY_CLI_SIZE_STEP));
}
