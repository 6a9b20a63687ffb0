// Running `engine` ops on a plug-in's engine, which is given each as an ONNX model.
#pragma once

#include "include/tycho_plugin.h"
#include "src/lower/engine.h"

// The function that writes ONNX models. It is passed in because the exporter is written in Lua.
typedef struct ty_exporter {
  // If some op is guarded, the model has one more output: an i32 scalar that is not 0 after a
  // fault.
  ty_status (*encode)(void *user, ty_program *program, ty_text *model, bool *has_guards);
  void *user;
} ty_exporter;

// Lowers the program to this engine; programs derived from the result use it too. `options` ends
// with a zeroed entry, and is checked at once. The engine and the context must outlive every run.
ty_status ty_lower_for_engine(ty_context *context, ty_program *program, const tycho_engine *engine,
                              const tycho_engine_option *options, ty_exporter exporter,
                              ty_program **result);

// `ty_evaluate` for an `engine` op. On failure the caller releases the results.
ty_status ty_engine_evaluate(const ty_op *op, ty_call *call);
