// What the files of the ONNX Runtime plug-in share.
#pragma once

#include <onnxruntime_c_api.h>
#include <tycho_plugin.h>

bool ort_supports(const char *op, const tycho_type *inputs, size_t n_inputs,
                  const tycho_type *outputs, size_t n_outputs);

// Takes the status. For one that is no success, it writes the message and gives false.
bool ort_succeeds(const OrtApi *ort, OrtStatus *status, tycho_failure *failure);

// Adds the execution provider that the option `provider` names, and hands it the other options.
bool ort_add_provider(const OrtApi *ort, OrtSessionOptions *session, const tycho_build_call *call);
