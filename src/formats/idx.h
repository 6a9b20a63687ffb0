// IDX, the format of MNIST and its relatives: two zero bytes, a type, a rank, the sizes, and the
// elements in row-major order, all big-endian.
#pragma once

#include "src/tensor/tensor.h"

// Reads a file that may be gzipped. Its 16-bit integers become i32. Errors begin with the path.
ty_status ty_read_idx(ty_heap *heap, const char *path, ty_tensor *tensor);
