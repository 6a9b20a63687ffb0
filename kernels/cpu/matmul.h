// The two ways of an f32 product, between which `prepare` chooses by shapes and strides.
#pragma once

#include "kernels/cpu/gemm.h"
#include "src/runtime/epilogue.h"

enum { TY_SERIAL_WORK = 1 << 17 }; // multiply-adds that are not worth waking a thread for

// Whether so few rows, with any strides, times a transposed matrix are sure to be a thin product.
bool ty_is_thin_by_dots(int64_t rows, int64_t depth);
// For few rows or few columns: nothing is packed. `plan` is left NULL if this way does not fit.
ty_status ty_plan_thin_product(const ty_call *call, void **plan);
void ty_run_thin_product(const ty_call *call, void *plan);

ty_status ty_plan_packed_product(const ty_call *call, void **plan);
ty_status ty_run_packed_product(const ty_call *call, void *plan);
