// A file that is being read. Readers copy its bytes straight to where they stay, so nothing that
// happens to the file later reaches them. Only `ty_file_map` ties tensors to a file.
#pragma once

#include <stdbool.h>

#include "src/base/vec.h"
#include "src/tensor/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are taken to be in host order");

// A read into a buffer, which it holds.
typedef struct ty_queued_read {
  uint64_t offset;
  void *to;
  size_t size;
  ty_buffer *buffer;
} ty_queued_read;

typedef struct ty_file {
  const unsigned char *bytes; // the first `held`, which are enough to tell its format
  size_t held, size;
  int descriptor;
  int threads; // that may read and decode it
  TY_VEC(ty_queued_read) queue;
  int64_t written_at; // in nanoseconds, when it was opened; 0 for a pipe, which is held whole
  ty_buffer *mapping; // unmaps the file when the last reference goes; NULL unless it is mapped
} ty_file;

// Errors do not name the path. The file must be closed in either case.
ty_status ty_file_open(const char *path, int threads, ty_file *file);
// A file with a copy of these bytes.
ty_status ty_file_of_bytes(const void *bytes, size_t size, ty_file *file);
// Makes the queued reads. Gives `status`, or an error if the file was written while it was open.
ty_status ty_file_close(ty_file *file, ty_status status);

// The range must lie in the file.
ty_status ty_file_read(const ty_file *file, uint64_t offset, void *to, size_t size);
// Fills a tensor that has been allocated. Small reads wait until the file is closed, when threads
// can share them.
ty_status ty_file_fill(ty_file *file, uint64_t offset, const ty_tensor *tensor);
// Makes `bytes` hold the first `size`, which the file must have. They may move.
ty_status ty_file_hold(ty_file *file, size_t size);

// Maps a large regular file, and leaves any other as it is.
ty_status ty_file_map(ty_heap *heap, ty_file *file);
// Gives `tensor`, whose type is set, its bytes from `offset` on: in place if the file is mapped and
// they are aligned, and else by `ty_file_fill`. The tensor outlives the file.
ty_status ty_file_tensor(ty_heap *heap, ty_file *file, uint64_t offset, ty_tensor *tensor);

// The error for an `errno`.
ty_status ty_system_error(int number);

// Among the bytes that are held.
static inline bool ty_file_has(const ty_file *file, size_t offset, const char *text, size_t size) {
  return offset <= file->held && size <= file->held - offset &&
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

// Recognising the files of the Hugging Face hub's cache. Its clients write each once and never
// again, so they are the only files that can safely be mapped unasked.

// Goes by where the path leads, through any links.
bool ty_is_in_hub_cache(const char *path);
