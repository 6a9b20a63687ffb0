#include "src/base/alloc.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *ty_alloc(size_t bytes) { return malloc(bytes ? bytes : 1); }

void *ty_alloc_zeroed(size_t count, size_t size) { return calloc(count ? count : 1, size); }

void *ty_alloc_aligned(size_t bytes) {
  void *memory = NULL;
  size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : TY_ALIGNMENT;
  if (posix_memalign(&memory, alignment, bytes ? bytes : 1) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  // Strided walks over a large tensor otherwise spend their time in the TLB.
  if (bytes >= HUGE_PAGE) (void)madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
  return memory;
}

void *ty_realloc(void *old, size_t bytes) { return realloc(old, bytes ? bytes : 1); }

char *ty_strdup(const char *text) {
  size_t size = strlen(text) + 1;
  char *copy = ty_alloc(size);
  return copy ? memcpy(copy, text, size) : NULL;
}

void ty_free(void *memory) { free(memory); }
