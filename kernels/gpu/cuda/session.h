// What the files of the CUDA driver share. All these functions need the context to be current.
#pragma once

#include "kernels/gpu/cuda/compile.h"
#include "src/base/vec.h"
#include "src/runtime/driver.h"

// A launch or a product. Whatever may change from one run to the next is in its words: the number
// of groups and then the arguments, or a `ty_cuda_product`.
typedef struct ty_cuda_command {
  ty_cuda_function function; // NULL for a product
  size_t word_count;
} ty_cuda_command;

// In the terms of cuBLAS, whose matrices lie by columns. It is words alone, with no padding.
typedef struct ty_cuda_product {
  uint64_t a, b, c; // addresses
  uint64_t is_f64, batch, m, n, k;
  uint64_t a_form, a_step, a_batch_step, b_form, b_step, b_batch_step;
} ty_cuda_product;

enum { TY_CUDA_PRODUCT_WORDS = sizeof(ty_cuda_product) / 8, TY_CUDA_PRODUCT_ADDRESSES = 3 };

typedef struct ty_cuda_sequence {
  TY_VEC(ty_cuda_command) commands;
  TY_VEC(uint64_t) words; // of one command after another
} ty_cuda_sequence;

struct ty_session {
  ty_cuda_library cuda;
  ty_cuda_compiler compiler;
  int device, architecture;
  int newest; // the latest major version of the toolkit that suits both the driver and the device
  ty_cuda_context context;
  ty_cuda_stream stream;
  TY_VEC(ty_cuda_module) modules;

  ty_cublas_library cublas;
  ty_cublas_handle handle; // NULL until a product is wanted
  ty_cuda_address workspace;
  bool lacks_cublas;

  bool is_holding;
  ty_cuda_sequence held;
  TY_VEC(ty_cuda_address) released; // memory that held commands may use
  ty_status failure;                // of held commands, met in a call that could not report it
  struct ty_cuda_replay *replays;
  uint64_t clock; // counts the uses of replays
};

// driver.c

// An error with CUDA's name for a result other than success. `doing` completes "cannot ...".
ty_status ty_cuda_check(const ty_session *session, ty_cuda_result result, const char *doing);
// `pointers` has room for the arguments, and the result points into it and into `words`.
ty_cuda_launch ty_cuda_launch_of(ty_cuda_command command, uint64_t *words, void **pointers);
// Puts a command on the stream.
ty_status ty_cuda_issue(ty_session *session, ty_cuda_command command, uint64_t *words);

// product.c

// Makes the handle, if it can.
void ty_cublas_start(ty_session *session);
void ty_cublas_stop(ty_session *session);
void ty_cublas_describe(const ty_gpu_product *product, uint64_t *words);
ty_status ty_cublas_issue(ty_session *session, const uint64_t *words);

// graph.c

// Puts the held commands on the stream as one graph. If false, none of them is on it.
bool ty_cuda_replay_held(ty_session *session);
void ty_cuda_forget_graphs(ty_session *session);
