// Turning generated source into code that runs: on a thread of its own, from the cache or else
// through the system's compiler. Whatever goes wrong, the code just never becomes ready.
#pragma once

#include "src/runtime/native.h"

typedef struct ty_code {
  // `at` and `step` give each operand's and result's first element, and its bytes from row to row.
  void (*run)(char *const *at, const int64_t *step, int64_t rows, int64_t count);
  atomic_bool is_settled; // `run` is final, though it may be NULL
} ty_code;

extern const ty_native_service ty_cpu_native;

bool ty_native_waits(const ty_native *native);
// The code lives as long as `native`. Returns NULL once the limit on kernels is reached.
const ty_code *ty_native_request(ty_native *native, ty_isa isa, const char *source);
bool ty_native_is_ready(ty_native *native, const ty_code *code);
