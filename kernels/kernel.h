// What a kernel is given and what it promises, and the registry that finds one.
#pragma once

#include "src/base/alloc.h"
#include "src/base/pool.h"
#include "src/tensor/tensor.h"

// Of those that a processor has, the last is the best.
typedef enum ty_isa { TY_ISA_PLAIN, TY_ISA_AVX2, TY_ISA_AVX512, TY_ISA_NEON, TY_ISA_COUNT } ty_isa;

const char *ty_isa_name(ty_isa isa);
bool ty_isa_supported(ty_isa isa);

// The means of computing that a context lends to its kernels.
typedef struct ty_runtime {
  ty_heap *heap;
  int threads;
  ty_isa isa;
  struct ty_native *native; // builds generated code; NULL keeps fused groups interpreted
  struct ty_devices *devices;
  unsigned denied;        // by the host; see src/base/permission.h
  atomic_bool *interrupt; // may be set from any thread, or from a signal handler
  bool is_fast;           // the option `precision`: kernels may give up accuracy for speed
} ty_runtime;

// Gives Interrupted, once, if that has been asked for.
static inline ty_status ty_check_interrupt(const ty_runtime *runtime) {
  if (!atomic_load_explicit(runtime->interrupt, memory_order_relaxed)) return TY_OK;
  atomic_store(runtime->interrupt, false);
  return ty_fail(TY_INTERRUPTED, "the run was interrupted");
}

typedef struct ty_ints {
  int64_t count;
  const int64_t *at;
} ty_ints;

// A setting of an op, fixed when it is built. The op table says which member is in use.
typedef union ty_attr {
  int64_t i; // also booleans, dtypes, axes (from 0) and sets of axes (a bit each)
  double f;
  ty_ints ints;
  const char *string;
  const ty_tensor *tensor;
  void *pointer;
} ty_attr;

// Two numbers from 0 to INT32_MAX, in the halves of `i`.
#define TY_PAIR(first, second) ((int64_t)(first) << 32 | (second))
enum { TY_NO_PAIR = -1 };
static inline int64_t ty_pair_at(ty_attr pair, int index) {
  return index ? pair.i & INT32_MAX : pair.i >> 32;
}

typedef struct ty_call {
  ty_tensor *const *in, *const *out;
  int n_in, n_out;
  const ty_attr *attrs;
  const ty_runtime *runtime;
  ty_arena *arena;  // for what inference and `prepare` must keep
  void *state;      // from `prepare`
  unsigned lasting; // a bit for each input that later calls will see unchanged
  bool guessed;     // from inference: it needed the value of an operand that has none yet
  int failed_step;  // from a fused kernel that fails: which of its ops did
  const struct ty_epilogue *epilogue; // for a kernel that takes one: what to do with each block
} ty_call;

enum {
  TY_KERNEL_STRIDED = 1,  // takes inputs with any strides; other kernels get contiguous copies
  TY_KERNEL_HOSTED = 2,   // calls the host: runs on the calling thread, in the order of the program
  TY_KERNEL_EPILOGUE = 4, // hands each part of its result to `call->epilogue`; see epilogue.h
  TY_KERNEL_PORTABLE = 8, // it shares or copies elements and reads none, so it serves every place
};

// In a set of operands, the last bit stands for all the rest too.
#define TY_FROM_OPERAND(index) (~0U << (index))

// Outputs are contiguous, and allocated by the caller unless their kind is not dense or their
// shape depends on data. Results must have the same bits on any number of threads.
typedef struct ty_kernel {
  const char *name; // of the op that it computes
  const char *backend;
  unsigned dtypes; // of the first operand, or of the result if there is none
  unsigned flags;
  // Optional. Plans from shapes and strides, once for many runs; it must not look at the data.
  ty_status (*prepare)(ty_call *call);
  ty_status (*run)(ty_call *call);
  const char *place; // NULL for "cpu"
  unsigned layouts;  // in which operands may reach it; 0 for the plain one alone
  // Marks a kernel that only lowering chooses, op by op. It sees types, in which sizes may be
  // symbols and operands have the layouts that they were made in. It sets the layouts that it
  // needs and gives, or declines the op with false.
  bool (*accept)(ty_call *call);
  // A bit for each operand and result that is on the CPU, wherever the others are.
  unsigned host_operands, host_results;
} ty_kernel;

typedef struct ty_kernel_key {
  const char *backend, *place;
  ty_layout layout;
  ty_dtype dtype;
} ty_kernel_key;

static inline bool ty_is_allocated_by_caller(const ty_type *result) {
  return result->kind == TY_DENSE && ty_type_is_static(result);
}

// The preferred kernel among those that take every op of this name and dtype, or NULL.
const ty_kernel *ty_kernel_find(const char *name, ty_dtype dtype);
// The same for the devices, which all have the same kernels.
const ty_kernel *ty_device_kernel_find(const char *name, ty_dtype dtype);
// The kernel with this key among those that have `accept`, or NULL.
const ty_kernel *ty_kernel_for_key(const char *name, ty_kernel_key key);

static inline ty_status ty_no_kernel(ty_dtype dtype) {
  return ty_fail(TY_UNIMPLEMENTED, "there is no kernel for %s", ty_dtype_name(dtype));
}

// Copies between tensors of one shape, dtype and place, with any strides. `from` may also be one
// element on the CPU. The failure of a device is kept for the next call that can report it.
void ty_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);
// Gives `result` the value of `tensor` in contiguous data, which is shared if it can be.
ty_status ty_make_contiguous(const ty_runtime *runtime, const ty_tensor *tensor, ty_tensor *result);
// The same, at this place. A value that is not dense is only shared.
ty_status ty_move(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                  ty_tensor *result);
// The same, and the copy stays with the buffer of `tensor` until that changes.
ty_status ty_move_lasting(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                          ty_tensor *result);

// The grain for ty_parallel when an item costs about `cost` simple operations on one element.
static inline int64_t ty_grain(int64_t cost) { return TY_CEIL_DIV(32768, TY_MAX(cost, 1)); }
