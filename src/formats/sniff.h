// Telling the format of a file from its bytes, and saying what a file is that cannot be read.
#pragma once

#include "src/formats/file.h"

typedef enum ty_format {
  TY_SAFETENSORS,
  TY_SHARDS,
  TY_NPY,
  TY_NPZ,
  TY_IDX,
  TY_PNG,
  TY_JPEG,
  TY_ONNX_MODEL,
  TY_ONNX_TENSOR,
  TY_PLAIN_TEXT, // which may be CSV
  TY_FORMAT_COUNT
} ty_format;

ty_status ty_sniff(const ty_file *file, ty_format *format);
const char *ty_format_name(ty_format format);
// `what` is such as "a PyTorch checkpoint".
ty_status ty_refuse_pickle(const char *what);
