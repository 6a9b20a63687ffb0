#include "src/base/vec.h"

#include <stdint.h>
#include <string.h>

bool ty_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
  size_t count = TY_MAX(TY_MAX(*capacity * 2, wanted), 8);
  if (count > SIZE_MAX / item_size) return false;
  void *memory;
  memcpy(&memory, items, sizeof memory);
  memory = ty_realloc(memory, count * item_size);
  if (!memory) return false;
  memcpy(items, &memory, sizeof memory);
  *capacity = count;
  return true;
}
