// Joins the parser of the IR to the op table and the kernels, which lie above it.
#pragma once

#include "src/build/context.h"
#include "src/ir/text.h"

// What each callback of the parser gets as `user`.
typedef struct ty_parse_host {
  ty_context *context;
  void *user; // for the callbacks that the caller adds
} ty_parse_host;

// All but the optional callbacks. The host must outlive the options.
ty_parse_options ty_parse_options_of(ty_parse_host *host, const char *name);

// A line for each op that a text may hold, with all that the text relies on: the names, types and
// defaults of its parameters.
void ty_primitives_write(ty_text *out);
