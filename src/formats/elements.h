// Elements as files store them, which may differ from Tycho's in byte order and in width.
#pragma once

#include "src/formats/stream.h"
#include "src/tensor/tensor.h"

typedef struct ty_encoding {
  const char *name; // in its format
  ty_dtype dtype;   // that it becomes
  uint8_t size;     // of one in the file, which is at most that of the dtype
  bool is_unsigned;
} ty_encoding;

// The entry of this name, or the first that stores `dtype` as it is, in a list that ends with one
// without a name. NULL if there is none.
const ty_encoding *ty_encoding_named(const ty_encoding *list, const char *name);
const ty_encoding *ty_encoding_of(const ty_encoding *list, ty_dtype dtype);

// Reads the rest of the stream into `tensor`, whose shape is set. Nothing is allocated if the
// stream is too short for it. The caller releases the tensor, also after a failure.
ty_status ty_read_elements(ty_heap *heap, ty_stream *stream, const ty_encoding *encoding,
                           bool big_endian, ty_tensor *tensor);
