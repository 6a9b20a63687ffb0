// A game that runs for days opens and closes many agents. This checks that they leave nothing.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent.h"

// The slack is far less than the smallest block for each of 1,000 states.
enum { WARM_UP = 10, SLACK_BYTES = 4 << 10 };

// A sanitizer has an allocator of its own.
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT

// glibc keeps a few freed blocks of each small size, and counts them as used. So that it always has
// as many, this gives it all that it will take.
static void fill_caches(void) {
  for (size_t size = 24; size <= 1032; size += 16) {
    void *volatile blocks[16];
    for (int i = 0; i < 16; i++) blocks[i] = malloc(size);
    for (int i = 0; i < 16; i++) free(blocks[i]);
  }
}

static long bytes_in_use(void) {
  if (__sanitizer_get_current_allocated_bytes)
    return (long)__sanitizer_get_current_allocated_bytes();
  fill_caches();
  struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd);
}

static bool live(const char *path, int count) {
  float balls[BALLS][2] = {0}, stands[BALLS];
  for (agent a; count--; agent_close(&a))
    if (!agent_open(&a, path) || !agent_act(&a, balls, stands) || !agent_learn(&a, balls, stands))
      return false;
  return true;
}

bool soak(const char *path, int count) {
  if (!live(path, WARM_UP)) return false;
  long before = bytes_in_use();
  if (!live(path, count)) return false;
  long growth = bytes_in_use() - before;
  printf("%d states opened and closed; memory grew by %ld bytes\n", count, growth);
  return growth <= SLACK_BYTES;
}
