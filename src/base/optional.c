#include "src/base/optional.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static ty_status open_once(ty_optional *library) {
  if (library->ready) return TY_OK;
  if (!library->file)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Tycho was built without %s", library->name),
                   "install the package %s, and build again", library->package);
  void *handle = dlopen(library->file, RTLD_LAZY | RTLD_LOCAL), *found = handle;
  for (size_t i = 0; found && library->symbols[i]; i++) {
    found = dlsym(handle, library->symbols[i]);
    memcpy((char *)library->functions + i * sizeof found, (const void *)&found, sizeof found);
  }
  if (!found)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "%s cannot be loaded: %s", library->name, dlerror()),
                   "install the package %s", library->package);
  if (library->start) library->start();
  library->ready = true;
  return TY_OK;
}

ty_status ty_optional_open(ty_optional *library) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  ty_status status = open_once(library);
  pthread_mutex_unlock(&lock);
  return status;
}
