// IDX, the format of MNIST and its relatives: two zero bytes, a type, a rank, the sizes, and the
// elements in row-major order, all big-endian.
#pragma once

#include "src/formats/file.h"

// Reads a file that may be gzipped.
ty_status ty_read_idx(ty_heap *heap, const ty_file *file, ty_tensor *tensor);
