// ZIP archives, with the 64-bit extensions: listing the members of one, and writing one that stores
// its members as they are.
#pragma once

#include "src/base/vec.h"
#include "src/formats/file.h"
#include "src/formats/output.h"
#include "src/formats/stream.h"

typedef struct ty_zip_member {
  const char *name;
  ty_packing packing;
  uint64_t start; // of its data, in the file
  uint64_t packed_size, size;
  uint32_t crc;
} ty_zip_member;

// The list, its names and the archive's comment belong to `arena`. An archive that would inflate
// too far is refused.
ty_status ty_zip_list(const ty_file *file, ty_arena *arena, ty_zip_member **members, size_t *count,
                      char **comment);

// Zeroed but for `out`, it is ready.
typedef struct ty_zip_writer {
  ty_output *out;
  ty_text directory;
  uint64_t count;
} ty_zip_writer;

// The member is `head` followed by `body`.
ty_status ty_zip_add(ty_zip_writer *zip, const char *name, const ty_text *head, const void *body,
                     size_t body_size);
// Frees the writer. Gives `status`, or else its own.
ty_status ty_zip_finish(ty_zip_writer *zip, const char *comment, ty_status status);
