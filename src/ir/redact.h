// What a written file may say about a script: its name and its code, but neither the folders of its
// author nor its comments.
#pragma once

#include "src/base/text.h"

// The file of a frame. A path that stays below the working folder is kept, and any other gives its
// last part.
const char *ty_redact_path(const char *file);

// Appends a line of Lua without its comments, and with "..." for a string that holds an absolute
// path. A line that may begin inside a comment or a string gives nothing.
void ty_redact_source(ty_text *out, const char *line);
