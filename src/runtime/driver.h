// All that Tycho asks of the driver of a device: allocate, copy, compile, launch, matrix product.
//
// A session belongs to one context, so no two calls on it overlap, though they may come from
// different threads. Its commands run in order, and need not have run when a call returns.
#pragma once

#include "src/tensor/type.h"

enum {
  TY_GPU_GROUP = 128,           // the threads of every group, which share memory and barriers
  TY_GPU_ARGUMENTS = 96,        // the most that a launch has
  TY_GPU_ARGUMENT_BYTES = 1024, // what every driver has room for, with 16 for an address
};

typedef struct ty_session ty_session;

typedef struct ty_device_facts {
  char name[128];
  char version[256]; // changes whenever compiled code may no longer be valid
  size_t memory;     // bytes
  int64_t threads;   // about how many it takes to keep the device busy
  bool is_processor; // the host's own, as under PoCL
  bool has_f64;
} ty_device_facts;

// An address on a device may have bytes added to it, but the host cannot read through it.
typedef struct ty_gpu_argument {
  bool is_address; // an ARRAY of the dialect, else an i64
  union {
    const void *address;
    int64_t number;
  };
} ty_gpu_argument;

// One operand of `ty_gpu_product`. Steps are in elements.
typedef struct ty_gpu_matrix {
  const void *data;
  bool is_transposed; // it lies by columns
  int64_t step;       // from one row, or column, to the next
  int64_t batch_step; // may be 0
} ty_gpu_matrix;

// c = a b, for `batch` matrices. The result is contiguous. No size is 0, and sizes and steps fit in
// an int.
typedef struct ty_gpu_product {
  ty_dtype dtype; // f32 or f64
  int64_t batch, m, n, k;
  ty_gpu_matrix a, b;
  void *c;
} ty_gpu_product;

// Running out of the device's memory is a ResourceExhausted, and leaves the session usable.
typedef struct ty_driver {
  // Defines the words that the prelude of the devices' kernels asks for.
  const char *dialect;
  // Loads the libraries, and takes the best device. Unimplemented, with a hint on what to install,
  // if there is none.
  ty_status (*open)(ty_session **session, ty_device_facts *facts);
  // Unloads all code. All memory has been released.
  void (*close)(ty_session *session);

  // NULL if there is not enough. Aligned to 64 bytes.
  void *(*allocate)(ty_session *session, size_t bytes);
  // Commands that were given before may still use it.
  void (*release)(ty_session *session, void *memory);
  // The host's memory is free for other use when these return.
  ty_status (*upload)(ty_session *session, void *to, const void *from, size_t bytes);
  ty_status (*download)(ty_session *session, void *to, const void *from, size_t bytes);

  // Gives bytes that `load` takes, in this process or a later one.
  ty_status (*compile)(ty_session *session, const char *source, ty_text *binary);
  ty_status (*load)(ty_session *session, const ty_text *binary, void **module);
  ty_status (*find)(ty_session *session, void *module, const char *name, void **function);
  // There are from 1 to INT32_MAX groups.
  ty_status (*launch)(ty_session *session, void *function, int64_t groups,
                      const ty_gpu_argument *arguments, int count);

  // Loads the library of products. Without one, a kernel of Tycho's does them.
  bool (*can_multiply)(ty_session *session);
  ty_status (*multiply)(ty_session *session, const ty_gpu_product *product);

  // These are called before and after the run of a program, and do not nest. The commands between
  // them are likely to come again, so a driver may defer them until `end_run`, a copy or a wait,
  // and replay them as one. Either may be NULL.
  void (*begin_run)(ty_session *session);
  ty_status (*end_run)(ty_session *session);
  // Returns when all commands have run.
  ty_status (*wait)(ty_session *session);
} ty_driver;
