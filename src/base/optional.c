#include "src/base/optional.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"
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

enum { LONGEST_NAME = 255 };

void ty_settings_save(ty_settings *settings) {
  *settings = (ty_settings){0};
  for (int number = 1; number <= SIGSYS; number++)
    sigaction(number, NULL, &settings->actions[number]);
  while (environ && environ[settings->n_variables]) settings->n_variables++;
  settings->variables = (char **)ty_alloc_zeroed(settings->n_variables, sizeof(char *));
  for (size_t i = 0; settings->variables && i < settings->n_variables; i++)
    settings->variables[i] = environ[i];
}

static bool had_variable(const ty_settings *settings, const char *entry, size_t length) {
  for (size_t i = 0; i < settings->n_variables; i++)
    if (strncmp(settings->variables[i], entry, length + 1) == 0) return true;
  return false;
}

static bool remove_if_new(const ty_settings *settings, const char *entry) {
  size_t length = strcspn(entry, "=");
  char name[LONGEST_NAME + 1];
  if (length > LONGEST_NAME || had_variable(settings, entry, length)) return false;
  snprintf(name, sizeof name, "%.*s", (int)length, entry);
  return unsetenv(name) == 0;
}

void ty_settings_restore(ty_settings *settings) {
  for (int number = 1; number <= SIGSYS; number++)
    if (number != SIGKILL && number != SIGSTOP) sigaction(number, &settings->actions[number], NULL);
  for (size_t i = 0; settings->variables && environ && environ[i];)
    if (!remove_if_new(settings, environ[i])) i++;
  ty_free((void *)settings->variables);
}
