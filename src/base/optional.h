// Shared libraries that are opened on first use, so that they cost nothing at start-up.
#pragma once

#include <signal.h>
#include <stddef.h>

#include "src/base/status.h"

typedef struct ty_optional {
  const char *name, *package; // the package is Debian's
  const char *file;           // NULL if Tycho was built without the library
  const char *const *symbols; // ends with NULL
  void *functions;            // a struct with a function pointer for each symbol
  void (*start)(void);        // called once, if not NULL
  bool ready;
} ty_optional;

// For a list of functions in the form of an X macro.
#define TY_OPTIONAL_FIELD(symbol) __typeof__(symbol) *(symbol);
#define TY_OPTIONAL_NAME(symbol) #symbol,

// Any thread may call it, any number of times. The library is never closed.
ty_status ty_optional_open(ty_optional *library);

// For a library that needs a loader of its own. `pointer` is the address of a pointer of any type,
// which becomes NULL if there is no such symbol.
bool ty_find_symbol(void *library, const char *name, void *pointer);

// The signal handlers and the environment of the process, kept across a library that changes them
// as it starts.

typedef struct ty_settings {
  struct sigaction actions[SIGSYS + 1];
  char **variables; // NULL without memory; then they are left as they are
  size_t n_variables;
} ty_settings;

void ty_settings_save(ty_settings *settings);
// Puts the handlers back, and removes the variables that have been added.
void ty_settings_restore(ty_settings *settings);
