// The one growable array. A zeroed vector is empty and ready.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "src/base/alloc.h"

#define TY_VEC(type)                                                                               \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

// `items` is the address of the vector's pointer. False when memory runs out.
bool ty_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define TY_VEC_RESERVE(vec, wanted)                                                                \
  ((wanted) <= (vec)->capacity ||                                                                  \
   ty_vec_grow(&(vec)->items, &(vec)->capacity, wanted, sizeof *(vec)->items))
#define TY_VEC_PUSH(vec, ...)                                                                      \
  (TY_VEC_RESERVE(vec, (vec)->count + 1) && ((vec)->items[(vec)->count++] = (__VA_ARGS__), true))
#define TY_VEC_POP(vec) ((vec)->items[--(vec)->count])
#define TY_VEC_FREE(vec)                                                                           \
  (ty_free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)
