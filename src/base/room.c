#include "src/base/room.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "src/base/alloc.h"

static size_t limit_of(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

size_t ty_address_cap(void) {
  size_t all = limit_of(RLIMIT_AS), data = limit_of(RLIMIT_DATA);
  return TY_MIN(all, data);
}

bool ty_has_room(size_t bytes) {
  if (ty_address_cap() == SIZE_MAX) return true;
  void *trial =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

ty_status ty_need_room(const char *library, size_t bytes) {
  if (ty_has_room(bytes)) return TY_OK;
  return ty_hint(
      ty_fail(TY_RESOURCE_EXHAUSTED,
              "%s needs %zu MiB of address space, which the cap of %zu MiB does not leave", library,
              bytes >> 20, ty_address_cap() >> 20),
      "raise ulimit -v and ulimit -d");
}
