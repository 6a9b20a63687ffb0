// NumPy's .npy: a magic string, a version, a Python dictionary with the dtype, order and shape, and
// the elements. An .npz is a ZIP archive of them.
#pragma once

#include "src/formats/bundle.h"
#include "src/formats/file.h"
#include "src/formats/output.h"
#include "src/formats/stream.h"

#define TY_NPY_MAGIC "\x93NUMPY"

ty_status ty_read_npy(ty_heap *heap, const ty_file *file, ty_tensor *tensor);
ty_status ty_read_npy_stream(ty_heap *heap, ty_stream *stream, ty_tensor *tensor);
// All that comes before the elements.
ty_status ty_npy_header(const ty_type *type, ty_text *header);
ty_status ty_write_npy(ty_output *out, const ty_tensor *tensor);

ty_status ty_read_npz(ty_heap *heap, const ty_file *file, ty_bundle *bundle);
ty_status ty_write_npz(ty_output *out, const ty_bundle *bundle);
