// Elements as files store them, which may differ from Tycho's in byte order.
#pragma once

#include "src/formats/stream.h"
#include "src/tensor/tensor.h"

// Reads the rest of the stream into `tensor`, whose type is set. Nothing is allocated if the
// stream is too short for it. The caller releases the tensor, also after a failure.
ty_status ty_read_elements(ty_heap *heap, ty_stream *stream, bool big_endian, ty_tensor *tensor);
