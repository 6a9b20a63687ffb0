// The Lua modules inside the command. The build writes their table.
#pragma once

#include <stddef.h>

typedef struct ty_embedded_module {
  const char *name, *chunk_name;
  const unsigned char *source;
  size_t size;
} ty_embedded_module;

// Ends with an entry that has no name.
extern const ty_embedded_module ty_embedded_modules[];
