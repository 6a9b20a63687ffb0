// Choosing an execution provider. Its name here is ONNX Runtime's, in lower case and without
// "ExecutionProvider".
#include <stdio.h>
#include <string.h>

#include "plugins/onnxruntime/onnxruntime.h"

enum { MOST_OPTIONS = 64, LONGEST_NAME = 64 };

typedef struct choice {
  const OrtApi *ort;
  OrtSessionOptions *session;
  tycho_failure *failure;
  const char *keys[MOST_OPTIONS], *values[MOST_OPTIONS];
  size_t count;
} choice;

#define TRY(call) ort_succeeds(c->ort, c->ort->call, c->failure)
#define REFUSE(...) (snprintf(c->failure->message, sizeof c->failure->message, __VA_ARGS__), false)

// Not by `toupper`, which goes by the locale.
static void set_case(char *name, bool upper) {
  for (; *name; name++)
    if (*name >= (upper ? 'a' : 'A') && *name <= (upper ? 'z' : 'Z')) *name ^= 'a' ^ 'A';
}

static bool is_available(const choice *c, const char *provider) {
  char **names, listed[512] = "";
  int count;
  bool found = false;
  if (!TRY(GetAvailableProviders(&names, &count))) return false;
  for (int i = 0; i < count; i++) {
    char name[LONGEST_NAME];
    const char *suffix = strstr(names[i], "ExecutionProvider");
    snprintf(name, sizeof name, "%.*s", suffix ? (int)(suffix - names[i]) : LONGEST_NAME, names[i]);
    set_case(name, false);
    found |= strcmp(name, provider) == 0;
    size_t used = strlen(listed);
    snprintf(listed + used, sizeof listed - used, "%s'%s'", i ? ", " : "", name);
  }
  if (!TRY(ReleaseAvailableProviders(names, count))) return false;
  return found || REFUSE("this ONNX Runtime (%s) has no provider '%.64s'; it has %s",
                         OrtGetApiBase()->GetVersionString(), provider, listed);
}

// These providers each have a type for their options, and functions of their own.
#define ADD_WITH_OPTIONS(function, Type, Name, append)                                             \
  static bool function(const choice *c) {                                                          \
    Type *options = NULL; /* NOLINT(bugprone-macro-parentheses) */                                 \
    bool added = TRY(Create##Name##ProviderOptions(&options)) &&                                   \
                 TRY(Update##Name##ProviderOptions(options, c->keys, c->values, c->count)) &&      \
                 TRY(SessionOptionsAppendExecutionProvider_##append(c->session, options));         \
    if (options) c->ort->Release##Name##ProviderOptions(options);                                  \
    return added;                                                                                  \
  }

ADD_WITH_OPTIONS(add_cuda, OrtCUDAProviderOptionsV2, CUDA, CUDA_V2)
ADD_WITH_OPTIONS(add_tensorrt, OrtTensorRTProviderOptionsV2, TensorRT, TensorRT_V2)
ADD_WITH_OPTIONS(add_dnnl, OrtDnnlProviderOptions, Dnnl, Dnnl)
ADD_WITH_OPTIONS(add_rocm, OrtROCMProviderOptions, ROCM, ROCM)

// What TensorRT cannot take goes to CUDA, on the same device, rather than to the CPU.
static bool add_cuda_behind(const choice *first) {
  choice cuda = {first->ort, first->session, first->failure};
  for (size_t i = 0; i < first->count; i++)
    if (strcmp(first->keys[i], "device_id") == 0)
      cuda.keys[0] = first->keys[i], cuda.values[0] = first->values[i], cuda.count = 1;
  return add_cuda(&cuda);
}

static bool add(const choice *c, const char *provider) {
  if (strcmp(provider, "cpu") == 0)
    return !c->count || REFUSE("the provider 'cpu' has no option '%.64s'", c->keys[0]);
  if (strcmp(provider, "cuda") == 0) return add_cuda(c);
  if (strcmp(provider, "tensorrt") == 0) return add_tensorrt(c) && add_cuda_behind(c);
  if (strcmp(provider, "dnnl") == 0) return add_dnnl(c);
  if (strcmp(provider, "rocm") == 0) return add_rocm(c);
  char name[LONGEST_NAME];
  snprintf(name, sizeof name, "%s", provider);
  set_case(name, true);
  const char *spelt = strcmp(provider, "openvino") == 0 ? "OpenVINO"
                      : strcmp(provider, "coreml") == 0 ? "CoreML"
                                                        : name;
  return TRY(
      SessionOptionsAppendExecutionProvider(c->session, spelt, c->keys, c->values, c->count));
}

bool ort_add_provider(const OrtApi *ort, OrtSessionOptions *session, const tycho_build_call *call) {
  choice *c = &(choice){ort, session, call->failure};
  const char *provider = "cpu";
  for (const tycho_engine_option *option = call->options; option->name; option++) {
    if (strcmp(option->name, "provider") == 0) provider = option->value;
    else if (c->count == MOST_OPTIONS) return REFUSE("it takes at most %d options", MOST_OPTIONS);
    else c->keys[c->count] = option->name, c->values[c->count++] = option->value;
  }
  return is_available(c, provider) && add(c, provider);
}
