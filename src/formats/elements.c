#include "src/formats/elements.h"

#include "src/formats/file.h"

static void decode(const ty_tensor *tensor, bool big_endian) {
  unsigned char *data = tensor->data;
  int size = (int)ty_dtype_size(tensor->type.dtype);
  int64_t count = ty_numel(&tensor->type);
  if (tensor->type.dtype == TY_BOOL)
    for (int64_t i = 0; i < count; i++) data[i] = data[i] != 0;
  if (!big_endian || size == 1) return;
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = ty_big_endian(data + i * size, size);
    memcpy(data + i * size, &bits, size);
  }
}

ty_status ty_read_elements(ty_heap *heap, ty_stream *stream, bool big_endian, ty_tensor *tensor) {
  TY_TRY(ty_check_extent(&tensor->type));
  uint64_t size = ty_bytes(&tensor->type);
  if (stream->given + size > stream->capacity)
    return TY_INVALID(
        "the file is cut off: the %s that are left cannot hold %s",
        ty_show_bytes((double)(stream->end - stream->next + stream->inflater.avail_in)).text,
        TY_SHOW(&tensor->type));
  if (stream->packing != TY_STORED) TY_TRY(ty_check_inflated_size(size));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  TY_TRY(ty_stream_read(stream, tensor->data, size, "data"));
  TY_TRY(ty_stream_expect_end(stream, TY_SHOW(&tensor->type)));
  decode(tensor, big_endian);
  ty_buffer_note(tensor->buffer, TY_IS_LOADED);
  return TY_OK;
}
