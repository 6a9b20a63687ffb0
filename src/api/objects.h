// The structs behind the opaque types of tycho.h, and their conversions from the core's objects.
#pragma once

#include "include/tycho.h"
#include "src/exec/runner.h"

// Errors.

struct tycho_error {
  ty_status status;
  const char *report;
};

// Takes the status, to which nothing can be added afterwards. TY_OK gives NULL.
tycho_error *ty_api_error(ty_status status);
// The same, with the name of a public function before the message, unless it names an op.
tycho_error *ty_api_error_in(const char *function, ty_status status);

// The static analyser does not believe TY_NEVER_NULL, and would follow failures that are NULL.
#ifdef __clang_analyzer__
static inline ty_status ty_api_failure(ty_status status) {
  if (!status) __builtin_unreachable();
  return status;
}
#define ty_fail(...) ty_api_failure(ty_fail(__VA_ARGS__))
#define ty_out_of_memory() ty_api_failure(ty_out_of_memory())
#endif

// For a function that gives a status.
#define TY_API_NEED(argument)                                                                      \
  do {                                                                                             \
    if (!(argument)) return TY_INVALID("`%s` is NULL", #argument);                                 \
  } while (0)

// Contexts. Programs and builders count references to theirs, so any order of freeing works.

struct tycho_context {
  int references;
  ty_context *core; // `own`, or one that is attached; NULL once that has been detached
  // Optional. Runs programs in place of ty_run, as a Lua state must for its own kernels.
  ty_status (*run)(tycho_context *context, ty_runner *runner, const ty_request *request,
                   ty_tensor *results);
  void *user; // for `run`
  tycho_program *programs;
  ty_context own;
};

// A context for a core that lives elsewhere, such as in a Lua state. tycho_context_free ignores it.
ty_status ty_api_attach(ty_context *core, tycho_context **context);
// Must come before the core closes. Programs that the host still has are emptied, and from then on
// give errors. Takes NULL.
void ty_api_detach(tycho_context *context);
void ty_api_release_context(tycho_context *context);
// An error for NULL, and for a context that has been detached.
ty_status ty_api_core(const tycho_context *context, ty_context **core);

// Tensors. They need no context, and may outlive the one that made them.

struct tycho_tensor {
  ty_tensor tensor; // dense and contiguous, with a buffer, which may be lent
};

// Shares `from` if it is contiguous and has a buffer, and otherwise copies. Refuses other kinds
// than dense.
ty_status ty_api_tensor(const ty_runtime *runtime, const ty_tensor *from, tycho_tensor **tensor);
// A value that may be kept, as by a script or a program: shared, but a copy of borrowed memory,
// which the host may change.
ty_status ty_api_keep(const ty_runtime *runtime, const tycho_tensor *tensor, ty_tensor *kept);

// Kernels take a bool to be 0 or 1, which borrowed memory need not hold.
ty_status ty_api_check_bools(const ty_tensor *tensor);

// Checks the dtype, the rank and the sizes, which may be -1 only if `may_be_unknown`.
ty_status ty_api_read_type(const tycho_type *given, bool may_be_unknown, ty_type *type);
// Symbols become -1.
tycho_type ty_api_type(const ty_type *type);

// Programs.

struct tycho_program {
  tycho_context *context;
  tycho_program *next, **link; // in the list of the context
  ty_runner runner;            // has no program once the context has been detached
  TY_VEC(const ty_value *) inputs;
  char *results; // the `results` section of a saved program, or NULL; freed with ty_free
  // Optional. Called once, as the program is freed or emptied, while the core is still open.
  void (*release)(tycho_program *program);
  intptr_t user; // for `release`
};

// Takes a reference of its own to `core`, which must be finished and must not change afterwards.
ty_status ty_api_program(tycho_context *context, ty_program *core, tycho_program **program);
// Drops all that depends on the context.
void ty_api_empty_program(tycho_program *program);
