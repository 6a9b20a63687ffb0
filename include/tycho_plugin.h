// Plug-ins: shared libraries that add ops and engines, for `ty.load_plugin`.
//
// A plug-in links nothing of Tycho's. It describes itself in one constant, and what it needs of
// Tycho it is handed. Structs here only ever grow at the end, with a new interface version.
#ifndef TYCHO_PLUGIN_H
#define TYCHO_PLUGIN_H

#include <stdbool.h>

#include "tycho.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TYCHO_PLUGIN_INTERFACE 1

// A function that fails writes why, and returns false. The script gets an External at its line.
typedef struct tycho_failure {
  char message[1024];
} tycho_failure;

// Contiguous, in row-major order.
typedef struct tycho_array {
  tycho_type type;
  void *data;
} tycho_array;

// Ops.

typedef struct tycho_kernel_call {
  const tycho_array *inputs;
  tycho_array *outputs; // allocated, with the types that `infer` gave
  size_t n_inputs, n_outputs;
  const double *options; // in the order of the op's
  tycho_failure *failure;
} tycho_kernel_call;

// The key is the place, and the dtype of the first input. It may be called from any thread, and
// from several at once. Its outputs must depend only on its inputs and options.
typedef struct tycho_kernel {
  const char *place; // "cpu"
  tycho_dtype dtype;
  bool (*run)(const tycho_kernel_call *call);
} tycho_kernel;

// A gradient is made of ops, so it fuses, and can be differentiated again.
typedef struct tycho_gradient_call {
  tycho_value *const *inputs, *const *outputs;
  tycho_value *const *output_gradients; // NULL for an output that is not of floats
  const double *options;
  const char *options_text; // the same, as `apply` takes them
  size_t input;             // the one to give the gradient by, from 0
  tycho_failure *failure;
  // A builder that lasts for the call, and the functions of tycho.h that have these names.
  tycho_builder *builder;
  tycho_value *(*apply)(tycho_builder *builder, const char *op, const char *options,
                        tycho_value *const *operands, size_t n_operands);
  tycho_value *(*result)(tycho_builder *builder, tycho_value *first, size_t index);
  tycho_value *(*number)(tycho_builder *builder, double number);
  tycho_value *(*integer)(tycho_builder *builder, int64_t integer);
  tycho_type (*value_type)(const tycho_value *value);
} tycho_gradient_call;

typedef struct tycho_option {
  const char *name;
  double fallback;
} tycho_option;

typedef struct tycho_op {
  const char *name, *doc;
  size_t n_inputs, n_outputs;
  const tycho_option *options; // ends with a zeroed entry; may be NULL
  // Called as a program is built, when sizes may be -1, and again with the actual ones.
  bool (*infer)(const tycho_type *inputs, const double *options, tycho_type *outputs,
                tycho_failure *failure);
  const tycho_kernel *kernels; // ends with a zeroed entry
  // May be NULL. It gives NULL for a gradient of zero, or, having written why, to fail.
  tycho_value *(*gradient)(const tycho_gradient_call *call);
} tycho_op;

// Engines: outside runtimes that build and run whole subgraphs.

typedef struct tycho_engine_option {
  const char *name, *value;
} tycho_engine_option;

// Nothing that it points to lasts beyond the call.
typedef struct tycho_build_call {
  const void *model; // a serialized ONNX ModelProto, with all its data inside
  size_t model_size;
  const tycho_engine_option *options; // from `prog:lower`; ends with a zeroed entry
  int threads;                        // the most that a run may use, the caller's among them
  tycho_failure *failure;
} tycho_build_call;

// What `build` gave is used by one thread at a time; separate ones may be in use at once.
typedef struct tycho_engine {
  const char *name; // the `backend` of `prog:lower`
  // Whether it takes one of Tycho's primitives, as Tycho writes it in ONNX. Sizes may be -1.
  bool (*supports)(const char *op, const tycho_type *inputs, size_t n_inputs,
                   const tycho_type *outputs, size_t n_outputs);
  // Gives NULL on failure, as for an option that it does not know.
  void *(*build)(const tycho_build_call *call);
  // Fills the outputs. Arrays are in the order of the model's graph, in the host's memory, and
  // never empty. Their shapes may differ from run to run. The call has no options.
  bool (*run)(void *built, const tycho_kernel_call *call);
  void (*free)(void *built);
} tycho_engine;

typedef struct tycho_plugin {
  int interface_version; // TYCHO_PLUGIN_INTERFACE
  const char *name;
  const tycho_op *ops;         // ends with a zeroed entry; may be NULL
  const tycho_engine *engines; // likewise
} tycho_plugin;

// Each plug-in defines this.
TYCHO_API extern const tycho_plugin tycho_plugin_entry;

#ifdef __cplusplus
}
#endif

#endif
