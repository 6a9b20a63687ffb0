// The bytes of a file that is being read. A large file is mapped, and a small one or a pipe is
// read.
#pragma once

#include "src/tensor/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are taken to be in host order");

typedef struct ty_file {
  const unsigned char *bytes;
  size_t size;
  ty_buffer *mapping; // unmaps the file when the last reference goes; NULL if it was read
} ty_file;

// Errors do not name the path. The file must be closed in either case.
ty_status ty_file_open(ty_heap *heap, const char *path, ty_file *file);
void ty_file_close(ty_file *file);

// Gives `tensor`, whose type is set, the bytes from `offset` on: in place if the file is mapped and
// they are aligned, and else as a copy. The tensor outlives the file. Training may write to it,
// which never reaches the disk, so two ranges of one open file must not overlap.
ty_status ty_file_tensor(ty_heap *heap, const ty_file *file, uint64_t offset, ty_tensor *tensor);

// The error for an `errno`.
ty_status ty_system_error(int number);

static inline bool ty_file_has(const ty_file *file, size_t offset, const char *text, size_t size) {
  return offset <= file->size && size <= file->size - offset &&
         memcmp(file->bytes + offset, text, size) == 0;
}
#define TY_FILE_HAS(file, offset, literal) ty_file_has(file, offset, literal, sizeof(literal) - 1)

static inline uint64_t ty_little_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = size - 1; i >= 0; i--) value = value << 8 | bytes[i];
  return value;
}

static inline uint64_t ty_big_endian(const unsigned char *bytes, int size) {
  uint64_t value = 0;
  for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
  return value;
}
