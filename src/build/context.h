// The state of one user of the library, such as a Lua state. It is not shared between threads.
#pragma once

#include "src/base/permission.h"
#include "src/runtime/device.h"
#include "src/tensor/variable.h"

struct ty_op_def;
struct ty_origin;

// Replaces `ty_evaluate` for eager primitives, in order to measure them.
typedef struct ty_observer {
  ty_status (*evaluate)(struct ty_observer *observer, const struct ty_op_def *def, ty_call *call,
                        const struct ty_origin *origin);
} ty_observer;

typedef struct ty_context {
  ty_runtime runtime;
  ty_devices devices;
  // The random state. It is a variable, so a failed run leaves it unchanged.
  ty_variable *random;
  atomic_bool interrupt;
  bool check_nan, jit;
  int log;
  int most_threads, wanted_threads; // the host's cap, and the option as it would be without one
  uint32_t last_identity;           // the last id that ty.jit gave to an eager value
  struct ty_native *native;         // the runtime has it too, unless generated code is switched off
  ty_observer *observer;            // NULL unless a profile is open
} ty_context;

typedef enum ty_native_mode { TY_NATIVE_OFF, TY_NATIVE_ON, TY_NATIVE_WAIT } ty_native_mode;

typedef struct ty_options {
  int64_t threads, log;
  const char *isa;
  bool check_nan, jit;
  ty_native_mode native;
  const char *precision;
  int64_t cache_bytes;
  bool page_out;
} ty_options;

// TYCHO_THREADS and the like give the defaults. A context that failed to open must be closed too.
ty_status ty_context_open(ty_context *context);
void ty_context_close(ty_context *context);

ty_options ty_context_options(const ty_context *context);
// Sets all the options, or on failure none.
ty_status ty_context_configure(ty_context *context, const ty_options *options);
// Sets a limit on threads that no option can exceed; 0 removes it.
void ty_context_limit_threads(ty_context *context, int threads);
// Sets the permissions. A new context has all of them.
void ty_context_allow(ty_context *context, unsigned allowed);
static inline ty_status ty_context_permit(const ty_context *context, unsigned needed) {
  return ty_permit(context->runtime.denied, needed);
}
// Counts an op that fell back from a device to the CPU, and logs its line, which may be NULL.
void ty_note_fallback(ty_context *context, const char *op, const ty_frame *line, ty_place place);
