// The functions of oneDNN, once it has been loaded.
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "kernels/onednn/load.h"
#include "src/base/room.h"
#include "src/tensor/type.h"

// clang-format off
#define TY_DNNL_FUNCTIONS(X) \
  X(get_effective_cpu_isa) X(status2str) X(engine_create) X(stream_create) X(stream_destroy) \
  X(memory_desc_init_by_tag) X(memory_desc_init_by_strides) X(memory_desc_get_size) \
  X(memory_create) X(memory_set_data_handle) X(memory_destroy) \
  X(primitive_attr_create) X(primitive_attr_set_scratchpad_mode) \
  X(primitive_desc_create) X(primitive_desc_query) X(primitive_desc_query_md) \
  X(primitive_desc_destroy) X(primitive_create) X(primitive_execute) X(primitive_destroy) \
  X(reorder_primitive_desc_create) X(matmul_desc_init) X(pooling_v2_forward_desc_init) \
  X(dilated_convolution_forward_desc_init) X(dilated_convolution_backward_data_desc_init) \
  X(dilated_convolution_backward_weights_desc_init)
// clang-format on

typedef struct ty_dnnl_library {
#define TY_DNNL_MEMBER(name) __typeof__(dnnl_##name) *(name);
  TY_DNNL_FUNCTIONS(TY_DNNL_MEMBER)
  dnnl_engine_t engine;
  dnnl_primitive_attr_t
      attr;          // the caller gives the scratch memory, so threads may share a primitive
  ty_layout blocked; // the layout that suits this processor
} ty_dnnl_library;

extern ty_dnnl_library ty_dnnl;

// oneDNN crashes if it runs out of address space, so it plans and generates code only with this
// much.
enum { TY_ONEDNN_WORKING_BYTES = 32 << 20 };

// oneDNN plans for, and starts, as many threads as OpenMP allows the calling one. So every use of
// it stands between these two, which allow one, and then put back what the host had.
int ty_onednn_enter(void);
void ty_onednn_leave(int entered);
