// The signal handlers and the environment of the process, kept across a library that changes them
// as it starts.
#pragma once

#include <signal.h>
#include <stddef.h>

typedef struct ty_settings {
  struct sigaction actions[SIGSYS + 1];
  char **variables; // NULL without memory; then they are left as they are
  size_t n_variables;
} ty_settings;

void ty_settings_save(ty_settings *settings);
// Puts the handlers back, and removes the variables that have been added.
void ty_settings_restore(ty_settings *settings);
