// A game that runs for days opens and closes many agents. This checks that they leave nothing.
#include <malloc.h>
#include <stdio.h>

#include "agent.h"

// The first agents fill the allocator's own caches, which later hold a little more or less.
enum { WARM_UP = 10, SLACK_BYTES = 16 << 10 };

// A sanitizer has an allocator of its own.
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT

static long bytes_in_use(void) {
  if (__sanitizer_get_current_allocated_bytes) return (long)__sanitizer_get_current_allocated_bytes();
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
