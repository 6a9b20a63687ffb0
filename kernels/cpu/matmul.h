// The two methods for an f32 product, between which `prepare` chooses by shapes and strides.
#pragma once

#include "kernels/cpu/gemm.h"
#include "src/runtime/epilogue.h"

enum { TY_SERIAL_WORK = 1 << 17 }; // multiply-adds that are not worth waking a thread for

// Whether a product of this many rows with a transposed matrix is thin, whatever the strides are.
bool ty_is_thin_by_dots(int64_t rows, int64_t depth);
// The method for few rows or few columns, which packs nothing. It leaves `plan` NULL if it does not
// apply.
ty_status ty_plan_thin_product(const ty_call *call, void **plan);
void ty_run_thin_product(const ty_call *call, void *plan);

ty_status ty_plan_packed_product(const ty_call *call, void **plan);
ty_status ty_run_packed_product(const ty_call *call, void *plan);

// An expanded matrix takes no memory, so a cap on memory does not bound the time of a kernel that
// reads it in place, and nothing interrupts a kernel. This refuses such a matrix, among the first
// `count` operands, if the heap could never hold its copy.
ty_status ty_check_expanded(const ty_call *call, int count);
