// Reading bytes in order, from memory in which they may be compressed.
#pragma once

#include <zlib.h>

#include "src/base/status.h"

typedef enum ty_packing { TY_STORED, TY_DEFLATED, TY_GZIPPED } ty_packing;

// No deflate stream grows more than this.
enum { TY_BEST_DEFLATE_RATIO = 1032 };

typedef struct ty_stream {
  ty_packing packing;
  const unsigned char *next, *end;
  uint64_t capacity; // it gives no more bytes than these
  uint64_t given;
  uint32_t crc; // of what was given, if `sums`
  bool sums, ended;
  z_stream inflater;
} ty_stream;

// The stream must be closed, also after a failure.
ty_status ty_stream_open(ty_stream *stream, ty_packing packing, const void *bytes, size_t size);
void ty_stream_close(ty_stream *stream);
// `part` is what is cut off if there are fewer than `size` bytes.
ty_status ty_stream_read(ty_stream *stream, void *to, size_t size, const char *part);
// Fails unless the stream ends here, after `what`.
ty_status ty_stream_expect_end(ty_stream *stream, const char *what);
// Refuses a file that would unpack to more than the limit.
ty_status ty_check_inflated_size(uint64_t size);
