#include "src/base/optional.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "src/base/fork.h"

bool ty_find_symbol(void *library, const char *name, void *pointer) {
  void *symbol = dlsym(library, name);
  memcpy(pointer, (const void *)&symbol, sizeof symbol);
  return symbol != NULL;
}

static ty_status open_once(ty_optional *library) {
  if (library->ready) return TY_OK;
  if (!library->file)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Tycho was built without %s", library->name),
                   "install the package %s, and build again", library->package);
  void *handle = dlopen(library->file, RTLD_LAZY | RTLD_LOCAL);
  bool found = handle != NULL;
  for (size_t i = 0; found && library->symbols[i]; i++)
    found = ty_find_symbol(handle, library->symbols[i], (void **)library->functions + i);
  if (!found)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "%s cannot be loaded: %s", library->name, dlerror()),
                   "install the package %s", library->package);
  if (library->start) library->start();
  library->ready = true;
  return TY_OK;
}

ty_status ty_optional_open(ty_optional *library) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  ty_fork_hold();
  pthread_mutex_lock(&lock);
  ty_status status = open_once(library);
  pthread_mutex_unlock(&lock);
  ty_fork_release();
  return status;
}
