#include "src/formats/idx.h"

#include "src/base/alloc.h"
#include "src/formats/elements.h"

// By their byte in the header. No file holds bool, so that stands for none.
static const ty_dtype dtypes[16] = {[0x08] = TY_U8,  [0x09] = TY_I8,  [0x0B] = TY_I16,
                                    [0x0C] = TY_I32, [0x0D] = TY_F32, [0x0E] = TY_F64};

static ty_status read_stream(ty_heap *heap, ty_stream *stream, ty_tensor *tensor) {
  unsigned char bytes[4];
  TY_TRY(ty_stream_read(stream, bytes, sizeof bytes, "header"));
  ty_dtype dtype = bytes[2] < TY_COUNT(dtypes) ? dtypes[bytes[2]] : TY_BOOL;
  if (bytes[0] || bytes[1] || dtype == TY_BOOL) {
    ty_status error =
        TY_INVALID("it is not an IDX file: it begins with the bytes %02x %02x %02x %02x", bytes[0],
                   bytes[1], bytes[2], bytes[3]);
    return stream->packing == TY_STORED
               ? error
               : ty_hint(error, "only IDX files are read gzipped; unpack others with gunzip");
  }
  if (bytes[3] > TY_MAX_RANK)
    return TY_INVALID("it has %d axes, and a tensor has at most %d", bytes[3], TY_MAX_RANK);
  tensor->type = (ty_type){.dtype = dtype, .rank = bytes[3]};
  for (int axis = 0; axis < tensor->type.rank; axis++) {
    TY_TRY(ty_stream_read(stream, bytes, sizeof bytes, "header"));
    tensor->type.shape[axis] = (int64_t)ty_big_endian(bytes, sizeof bytes);
  }
  return ty_read_elements(heap, stream, true, tensor);
}

ty_status ty_read_idx(ty_heap *heap, const ty_file *file, ty_tensor *tensor) {
  ty_stream stream;
  ty_packing packing = TY_FILE_HAS(file, 0, "\x1F\x8B") ? TY_GZIPPED : TY_STORED;
  ty_status status = ty_stream_open(&stream, packing, file, 0, file->size);
  if (!status) status = read_stream(heap, &stream, tensor);
  ty_stream_close(&stream);
  return status;
}
