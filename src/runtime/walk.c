#include "src/runtime/walk.h"

ty_walk ty_walk_over(const ty_tensor *tensor, const ty_type *shape) {
  assert(tensor->type.kind == TY_DENSE && shape->rank <= TY_MAX_RANK);
  ty_walk walk = {.item = ty_dtype_size(tensor->type.dtype)};
  for (int axis = 0; axis < shape->rank; axis++) {
    int own = axis - (shape->rank - tensor->type.rank);
    int64_t size = shape->shape[axis];
    int64_t stride = own >= 0 && tensor->type.shape[own] != 1 ? tensor->strides[own] : 0;
    if (size == 1) continue;
    if (walk.rank && walk.strides[walk.rank - 1] == stride * size) size *= walk.shape[--walk.rank];
    walk.shape[walk.rank] = size;
    walk.strides[walk.rank++] = stride;
  }
  if (!walk.rank) walk.shape[walk.rank++] = 1;
  return walk;
}

int64_t ty_walk_offset(const ty_walk *walk, int64_t number) {
  int64_t offset = 0;
  for (int axis = walk->rank - 1; axis > 0; number /= walk->shape[axis--])
    offset += number % walk->shape[axis] * walk->strides[axis];
  return (offset + number * walk->strides[0]) * walk->item;
}
