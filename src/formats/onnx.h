// ONNX's files: unpacking their messages within limits, and the data of their tensors.
#pragma once

#include "src/base/map.h"
#include "src/formats/file.h"

// Appends a line with the location of each tensor of a model that has external data. It touches no
// weights, and stops at a fault, which is left for loading to report.
void ty_onnx_list_external(const ty_file *file, ty_text *locations);

#ifdef TY_HAVE_ONNX
#include <onnx.pb-c.h>

// A graph inside a node takes three levels.
enum { TY_ONNX_MOST_LEVELS = 128 };

// The elements of tensors stay in the file while its messages are unpacked. In their place, the
// fields raw_data, float_data and double_data hold lists of these.
typedef struct ty_onnx_range {
  uint64_t offset, size;
} ty_onnx_range;

// The messages that it unpacks live until it is closed.
typedef struct ty_onnx_reader {
  ty_file file;
  ty_arena arena;
  size_t room;         // the bytes that unpacking may still allocate
  const char *path;    // of the file, beside which external data lies; the caller keeps it
  ty_map data_files;   // the external files that have been seen
  int64_t data_credit; // the bytes that may still be read from them
} ty_onnx_reader;

#define TY_ONNX_READER ((ty_onnx_reader){.file.descriptor = -1})

// Opens a regular file, without waiting on any other kind. The file must be closed in either case.
ty_status ty_onnx_open(const char *path, int threads, ty_file *file, uint64_t *identity);
// Unpacks `reader->file`.
ty_status ty_onnx_unpack(ty_onnx_reader *reader, const ProtobufCMessageDescriptor *kind,
                         ProtobufCMessage **message);
// As ty_file_close. Only after this do the tensors have their elements.
ty_status ty_onnx_close(ty_onnx_reader *reader, ty_status status);

// False for an element type of ONNX that Tycho has no dtype for.
bool ty_onnx_dtype(int64_t code, ty_dtype *dtype);
// The caller releases the tensor, after a failure too.
ty_status ty_onnx_read_tensor(ty_onnx_reader *reader, const Onnx__TensorProto *proto, ty_heap *heap,
                              ty_tensor *tensor);
#endif
