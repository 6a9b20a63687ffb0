// Where the data of a tensor lies: in the host's memory, or on the device of a driver.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// When operands are at different places, they move to the one that comes last here.
typedef enum __attribute__((packed)) ty_place {
  TY_CPU,
  TY_OPENCL,
  TY_CUDA,
  TY_PLACE_COUNT
} ty_place;

static inline const char *ty_place_name(ty_place place) {
  static const char *const names[TY_PLACE_COUNT] = {"cpu", "opencl", "cuda"};
  return names[place];
}

// From the first `length` bytes of `name`. False if they name no place.
static inline bool ty_place_parse(const char *name, size_t length, ty_place *place) {
  for (int each = 0; each < TY_PLACE_COUNT; each++) {
    if (strlen(ty_place_name(each)) == length && memcmp(ty_place_name(each), name, length) == 0) {
      *place = each;
      return true;
    }
  }
  return false;
}
