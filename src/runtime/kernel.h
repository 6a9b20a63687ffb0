// What a kernel is given, and what it promises.
#pragma once

#include "src/base/alloc.h"
#include "src/base/pool.h"
#include "src/runtime/op_id.h"

// What a processor may have, a bit for each.
enum { TY_FEATURE_AVX2 = 1, TY_FEATURE_FMA = 2, TY_FEATURE_AVX512 = 4, TY_FEATURE_NEON = 8 };

unsigned ty_processor_features(void);

// Each is a set of features that kernels are compiled for. Their order means nothing.
typedef enum ty_isa { TY_ISA_PLAIN, TY_ISA_AVX2, TY_ISA_AVX512, TY_ISA_NEON, TY_ISA_COUNT } ty_isa;

const char *ty_isa_name(ty_isa isa);
bool ty_isa_supported(ty_isa isa);
// The supported one that uses the most features.
ty_isa ty_best_isa(void);

// The resources that a context lends to its kernels.
typedef struct ty_runtime {
  ty_heap *heap;
  int threads;
  ty_isa isa;
  struct ty_native *native; // builds generated code; NULL keeps fused groups interpreted
  struct ty_devices *devices;
  unsigned denied;        // by the host; see src/base/permission.h
  atomic_bool *interrupt; // may be set from any thread, or from a signal handler
  bool is_fast;           // the option `precision`: kernels may give up accuracy for speed
  bool pages_out;         // the option `page_out`; see src/runtime/paging.h
} ty_runtime;

// Gives Interrupted, once, if an interrupt has been requested.
static inline ty_status ty_check_interrupt(const ty_runtime *runtime) {
  if (!atomic_load_explicit(runtime->interrupt, memory_order_relaxed)) return TY_OK;
  atomic_store(runtime->interrupt, false);
  return ty_fail(TY_INTERRUPTED, "the run was interrupted");
}

typedef struct ty_call {
  ty_tensor *const *in, *const *out;
  int n_in, n_out;
  const ty_attr *attrs;
  const ty_runtime *runtime;
  ty_arena *arena;  // for what inference and `prepare` must keep
  void *state;      // from `prepare`
  unsigned lasting; // a bit for each input that later calls will see unchanged
  bool is_repeated; // whether it has been made before, though it is prepared anew
  bool guessed;     // from inference: it needed the value of an operand that has none yet
  int failed_step;  // from a fused kernel that fails: which of its ops did
  const struct ty_epilogue *epilogue; // for a kernel that takes one: what to do with each block
  // For `ty_evaluate`, if the kernel writes a part; see src/build/overwrite.h.
  bool gives_operand; // the caller has one reference to the first operand, and no use for it
  struct ty_patch **deferred; // where to leave the write, if the result need not have it yet
} ty_call;

enum {
  TY_KERNEL_STRIDED = 1,  // takes inputs with any strides; other kernels get contiguous copies
  TY_KERNEL_HOSTED = 2,   // calls the host: runs on the calling thread, in the order of the program
  TY_KERNEL_EPILOGUE = 4, // hands each part of its result to `call->epilogue`; see epilogue.h
  TY_KERNEL_PORTABLE = 8, // it shares or copies elements and reads none, so it serves every place
  TY_KERNEL_ANY_ORDER = 16, // the axes of its first result, but for the last, may lie in any order
};

// In a set of operands, the last bit stands for all the rest too.
#define TY_FROM_OPERAND(index) (~0U << (index))

// The part in which a kernel's result differs from its first operand. Such a result may be given
// the memory of that operand, and the kernel must then touch nothing else.
typedef enum ty_written {
  TY_WRITES_ALL,
  TY_WRITES_RANGES,   // those of ranges.h
  TY_WRITES_SLICES,   // what `take` would read with its first two operands
  TY_WRITES_ELEMENTS, // what `gather` would
  TY_WRITES_TAIL,     // all beyond the operand on one axis; the result may have gaps for more
} ty_written;

// Outputs are contiguous, and allocated by the caller unless their kind is not dense or their
// shape depends on data. Results must have the same bits on any number of threads.
typedef struct ty_kernel {
  ty_op_id op;
  unsigned dtypes; // of the first operand, or of the result if there is none
  unsigned flags;
  // Optional. Plans from shapes and strides, once for many runs; it must not look at the data.
  ty_status (*prepare)(ty_call *call);
  ty_status (*run)(ty_call *call);
  unsigned layouts; // in which operands may reach it; 0 for the plain one alone
  // Optional. It sees types, in which sizes may be symbols, and declines the call with false. A
  // kernel with `layouts` sees operands as they were made, and sets the layouts that it needs and
  // gives.
  bool (*accept)(ty_call *call);
  // A bit for each operand and result that is on the CPU, wherever the others are.
  unsigned host_operands, host_results;
  // A bit for each operand that it reads in one of `narrow_dtypes` too, though it computes in f32.
  unsigned narrow_operands, narrow_dtypes;
  ty_written writes;
  // Optional, for a call that has been prepared. Without them it may fail, and overwrites nothing.
  bool (*can_fail)(const ty_call *call);
  // Whether a result may share its memory with an operand, if that is contiguous and as large.
  bool (*may_overwrite)(const ty_call *call, int operand, int result);
  const char *backend; // its name, which ranking fills in
} ty_kernel;

// Whether the result has the shape of the first operand, and differs from it in a part.
static inline bool ty_writes_part(const ty_kernel *kernel) {
  return kernel && kernel->writes != TY_WRITES_ALL && kernel->writes != TY_WRITES_TAIL;
}

static inline bool ty_has_operand(unsigned set, int index) { return set >> TY_MIN(index, 31) & 1; }

static inline bool ty_can_fail_in(const ty_kernel *kernel, const ty_call *call) {
  return !kernel || !kernel->can_fail || kernel->can_fail(call);
}

static inline bool ty_reads_narrow(const ty_kernel *kernel, int operand, ty_dtype dtype) {
  return kernel && ty_has_operand(kernel->narrow_operands, operand) &&
         kernel->narrow_dtypes & TY_DTYPE_BIT(dtype);
}

static inline bool ty_needs_copy(const ty_kernel *kernel, const ty_tensor *operand) {
  return !(kernel->flags & TY_KERNEL_STRIDED) && !ty_tensor_is_contiguous(operand);
}

static inline bool ty_is_allocated_by_caller(const ty_type *result) {
  return result->kind == TY_DENSE && ty_type_is_static(result);
}

static inline ty_status ty_no_kernel(ty_dtype dtype) {
  return ty_fail(TY_UNIMPLEMENTED, "there is no kernel for %s", ty_dtype_name(dtype));
}

// Copies between tensors of one shape, dtype and place, with any strides. `from` may also be one
// element on the CPU. The failure of a device is kept for the next call that can report it.
void ty_copy(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);
// How a kernel that writes a part begins, unless its result is in place.
static inline void ty_copy_unwritten(const ty_call *call, const ty_tensor *result) {
  if (result->data != call->in[0]->data) ty_copy(call->runtime, result, call->in[0]);
}
// Gives `result` a contiguous copy of `tensor` in a new buffer.
ty_status ty_duplicate(const ty_runtime *runtime, const ty_tensor *tensor, ty_tensor *result);
// Gives `result` the value of `tensor` in contiguous data, which is shared if it can be.
ty_status ty_make_contiguous(const ty_runtime *runtime, const ty_tensor *tensor, ty_tensor *result);
// The same, at this place. A value that is not dense is only shared.
ty_status ty_move(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                  ty_tensor *result);
// The same, and the copy is cached until the buffer of `tensor` changes.
ty_status ty_move_lasting(const ty_runtime *runtime, const ty_tensor *tensor, ty_place place,
                          ty_tensor *result);

// Copies from any place into the contiguous `to`.
ty_status ty_transfer(const ty_runtime *runtime, const ty_tensor *to, const ty_tensor *from);

// The grain for ty_parallel when an item costs about `cost` simple operations on one element.
static inline int64_t ty_grain(int64_t cost) { return TY_CEIL_DIV(32768, TY_MAX(cost, 1)); }

// The same for `count` items. If they make several pieces, yet fewer than there are threads, the
// pieces are cut smaller: waking the others then costs little more.
static inline int64_t ty_grain_among(int threads, int64_t count, int64_t cost) {
  int64_t grain = ty_grain(cost);
  if (count < 2 * grain || count >= threads * grain) return grain;
  return TY_MAX(count / threads, TY_CEIL_DIV(grain, 8));
}
