// Writing a file atomically: the path has the old contents or all of the new, whatever happens.
// A failed write is remembered, so a writer checks once, at the end.
#pragma once

#include "src/base/status.h"

typedef struct ty_output {
  int descriptor;
  int threads;        // that may encode and write it
  bool has_old_pages; // the file that it replaces may be in the system's cache
  int error;          // the `errno` of the first write that failed
  uint64_t size;      // bytes written so far
  uint64_t limit;     // of the process, on the size of a file
  ty_text target;     // the path, with links followed
  ty_text folder;     // that holds it
  ty_text scratch;    // the name of the temporary file, once it has one
} ty_output;

// Errors do not name the path. The output must be finished in either case.
ty_status ty_output_open(const char *path, int threads, ty_output *out);
void ty_output_write(ty_output *out, const void *data, size_t size);
// Moves the file to its path if `status` and all writes were a success, and otherwise discards it.
ty_status ty_output_finish(ty_output *out, ty_status status);
