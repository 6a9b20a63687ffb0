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

#define MOVE(type)                                                                                 \
  if (to_step == 1 && from_step == 0)                                                              \
    for (int64_t i = 0; i < count; i++) memcpy(to + i * sizeof(type), from, sizeof(type));         \
  else                                                                                             \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)                                    \
        memcpy(to + i * to_step * item, from + i * from_step * item, sizeof(type))

static inline void move_row(char *restrict to, int64_t to_step, const char *restrict from,
                            int64_t from_step, int64_t count, int64_t item) {
  if (to_step == 1 && from_step == 1) memcpy(to, from, count * item);
  else if (item == 4) {
    MOVE(uint32_t);
  } else if (item == 8) {
    MOVE(uint64_t);
  } else if (item == 2) {
    MOVE(uint16_t);
  } else {
    MOVE(uint8_t);
  }
}

static inline void transfer(const ty_walk *walk, char *data, int64_t first, int64_t count,
                            char *flat, bool reading) {
  assert(walk->rank >= 1 && first >= 0 && count >= 0);
  int last = walk->rank - 1;
  int64_t at[TY_MAX_RANK] = {0}, offset = 0, step = walk->strides[last];
  for (int axis = last; axis >= 0 && first; first /= walk->shape[axis--]) {
    at[axis] = first % walk->shape[axis];
    offset += at[axis] * walk->strides[axis];
  }
  while (count > 0) {
    int64_t run = TY_MIN(count, walk->shape[last] - at[last]);
    if (reading) move_row(flat, 1, data + offset * walk->item, step, run, walk->item);
    else move_row(data + offset * walk->item, step, flat, 1, run, walk->item);
    flat += run * walk->item;
    count -= run;
    offset -= at[last] * step;
    at[last] = 0;
    for (int axis = last - 1; axis >= 0; axis--) {
      offset += walk->strides[axis];
      if (++at[axis] < walk->shape[axis]) break;
      offset -= at[axis] * walk->strides[axis];
      at[axis] = 0;
    }
  }
}

void ty_walk_read(const ty_walk *walk, const void *data, int64_t first, int64_t count, void *to) {
  transfer(walk, (char *)data, first, count, to, true);
}

void ty_walk_write(const ty_walk *walk, void *data, int64_t first, int64_t count,
                   const void *from) {
  transfer(walk, data, first, count, (char *)from, false);
}
