#include "src/formats/elements.h"

#include <inttypes.h>

#include "src/formats/file.h"

const ty_encoding *ty_encoding_named(const ty_encoding *list, const char *name) {
  while (list->name && strcmp(list->name, name) != 0) list++;
  return list->name ? list : NULL;
}

const ty_encoding *ty_encoding_of(const ty_encoding *list, ty_dtype dtype) {
  while (list->name && list->dtype != dtype) list++;
  return list->name ? list : NULL;
}

// In place, and from the end, since elements may grow.
static ty_status decode(const ty_tensor *tensor, const ty_encoding *encoding, bool big_endian) {
  unsigned char *data = tensor->data;
  int size = encoding->size, wide = (int)ty_dtype_size(encoding->dtype);
  bool is_bool = encoding->dtype == TY_BOOL;
  if (size == 1 ? !is_bool : size == wide && !big_endian && !encoding->is_unsigned) return TY_OK;
  uint64_t sign = encoding->is_unsigned ? 0 : (uint64_t)1 << (8 * size - 1);
  for (int64_t i = ty_numel(&tensor->type) - 1; i >= 0; i--) {
    uint64_t bits = (big_endian ? ty_big_endian : ty_little_endian)(data + i * size, size);
    if (encoding->is_unsigned && bits > INT64_MAX)
      return TY_INVALID("it holds the unsigned %" PRIu64 ", which does not fit in i64", bits);
    bits = is_bool ? bits != 0 : (bits ^ sign) - sign;
    memcpy(data + i * wide, &bits, wide);
  }
  return TY_OK;
}

ty_status ty_read_elements(ty_heap *heap, ty_stream *stream, const ty_encoding *encoding,
                           bool big_endian, ty_tensor *tensor) {
  tensor->type.dtype = encoding->dtype;
  TY_TRY(ty_check_extent(&tensor->type));
  uint64_t size = ty_numel(&tensor->type) * encoding->size;
  if (stream->given + size > stream->capacity)
    return TY_INVALID(
        "the file is cut off: the %s that are left cannot hold %s",
        ty_show_bytes((double)(stream->end - stream->next + stream->inflater.avail_in)).text,
        TY_SHOW(&tensor->type));
  if (stream->packing != TY_STORED) TY_TRY(ty_check_inflated_size(size));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  TY_TRY(ty_stream_read(stream, tensor->data, size, "data"));
  TY_TRY(ty_stream_expect_end(stream, TY_SHOW(&tensor->type)));
  ty_status status = decode(tensor, encoding, big_endian);
  stream->is_foreign = status != TY_OK;
  return status;
}
