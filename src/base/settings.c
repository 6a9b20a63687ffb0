#include "src/base/settings.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"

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
