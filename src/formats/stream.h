// Reading bytes in order, from a range of a file in which they may be compressed.
#pragma once

#include <zlib.h>

#include "src/formats/file.h"

typedef enum ty_packing { TY_STORED, TY_DEFLATED, TY_GZIPPED } ty_packing;

// No deflate stream grows more than this.
enum { TY_BEST_DEFLATE_RATIO = 1032 };

typedef struct ty_stream {
  ty_packing packing;
  const ty_file *file;
  uint64_t next, end;    // the part of the file that has not been read
  unsigned char *packed; // a piece of the file, on its way to the inflater
  uint64_t capacity;     // it gives no more bytes than these
  uint64_t given;
  uint32_t crc; // of what was given, if `sums`
  bool sums, ended;
  bool is_unsupported; // set by a reader that fails on sound data which no tensor can hold
  z_stream inflater;
} ty_stream;

// The stream must be closed, also after a failure.
ty_status ty_stream_open(ty_stream *stream, ty_packing packing, const ty_file *file,
                         uint64_t offset, uint64_t size);
void ty_stream_close(ty_stream *stream);
// `part` is what is cut off if there are fewer than `size` bytes.
ty_status ty_stream_read(ty_stream *stream, void *to, size_t size, const char *part);
// Fails unless the stream ends here, after `what`.
ty_status ty_stream_expect_end(ty_stream *stream, const char *what);
// zlib's, continued over these bytes by several threads.
uint32_t ty_crc32(int threads, uint32_t crc, const void *data, size_t size);
// Refuses a file that would unpack to more than the limit.
ty_status ty_check_inflated_size(uint64_t size);
