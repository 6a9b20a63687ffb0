// ONNX Runtime as an engine: a session for each engine op, which works on Tycho's own memory.
#include <stdio.h>
#include <stdlib.h>

#include "plugins/onnxruntime/onnxruntime.h"

static const struct {
  ONNXTensorElementDataType code;
  size_t size;
} dtypes[] = {
    [TYCHO_BOOL] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, 1},
    [TYCHO_I8] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, 1},
    [TYCHO_U8] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 1},
    [TYCHO_I32] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, 4},
    [TYCHO_I64] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, 8},
    [TYCHO_F16] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, 2},
    [TYCHO_BF16] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 2},
    [TYCHO_F32] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 4},
    [TYCHO_F64] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, 8},
};

typedef struct session {
  const OrtApi *ort;
  OrtEnv *env; // a counted reference to the one that the process has
  OrtSession *session;
  OrtMemoryInfo *memory;
  OrtAllocator *allocator;
  size_t n_inputs, n_outputs;
  char **names;      // of the inputs, then of the outputs
  OrtValue **values; // likewise, during a run
} session;

#define TRY(call) ort_succeeds(s->ort, s->ort->call, failure)

static bool refuse(tycho_failure *failure, const char *message) {
  snprintf(failure->message, sizeof failure->message, "%s", message);
  return false;
}

bool ort_succeeds(const OrtApi *ort, OrtStatus *status, tycho_failure *failure) {
  if (!status) return true;
  refuse(failure, ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  return false;
}

static void say_nothing(void *user, OrtLoggingLevel level, const char *category, const char *id,
                        const char *location, const char *message) {}

static void free_session(void *built) {
  session *s = built;
  for (size_t i = 0; s->names && i < s->n_inputs + s->n_outputs; i++)
    if (s->names[i]) s->allocator->Free(s->allocator, s->names[i]);
  if (s->memory) s->ort->ReleaseMemoryInfo(s->memory);
  if (s->session) s->ort->ReleaseSession(s->session);
  if (s->env) s->ort->ReleaseEnv(s->env);
  free((void *)s->names);
  free((void *)s->values);
  free(s);
}

// Its fusions may make a node that it has no kernel for, as 1.20 does of a product in f64.
static bool create(session *s, const tycho_build_call *call, OrtSessionOptions *options) {
  tycho_failure *failure = call->failure;
  return TRY(CreateSessionFromArray(s->env, call->model, call->model_size, options, &s->session)) ||
         (TRY(SetSessionGraphOptimizationLevel(options, ORT_ENABLE_BASIC)) &&
          TRY(CreateSessionFromArray(s->env, call->model, call->model_size, options, &s->session)));
}

// Between runs its threads sleep, so that they do not spin beside Tycho's.
static bool open_session(session *s, const tycho_build_call *call) {
  tycho_failure *failure = call->failure;
  OrtSessionOptions *options = NULL;
  bool opened = TRY(CreateEnvWithCustomLogger(say_nothing, NULL, ORT_LOGGING_LEVEL_FATAL, "tycho",
                                              &s->env)) &&
                TRY(DisableTelemetryEvents(s->env)) && TRY(CreateSessionOptions(&options)) &&
                TRY(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL)) &&
                TRY(SetIntraOpNumThreads(options, call->threads)) &&
                TRY(AddSessionConfigEntry(options, "session.force_spinning_stop", "1")) &&
                ort_add_provider(s->ort, options, call) && create(s, call, options);
  if (options) s->ort->ReleaseSessionOptions(options);
  return opened;
}

static bool read_names(session *s, tycho_failure *failure) {
  if (!TRY(GetAllocatorWithDefaultOptions(&s->allocator)) ||
      !TRY(SessionGetInputCount(s->session, &s->n_inputs)) ||
      !TRY(SessionGetOutputCount(s->session, &s->n_outputs)))
    return false;
  s->names = (char **)calloc(s->n_inputs + s->n_outputs, sizeof(char *));
  s->values = (OrtValue **)calloc(s->n_inputs + s->n_outputs, sizeof(OrtValue *));
  if (!s->names || !s->values) return refuse(failure, "there is not enough memory");
  for (size_t i = 0; i < s->n_inputs; i++)
    if (!TRY(SessionGetInputName(s->session, i, s->allocator, &s->names[i]))) return false;
  for (size_t i = 0; i < s->n_outputs; i++)
    if (!TRY(SessionGetOutputName(s->session, i, s->allocator, &s->names[s->n_inputs + i])))
      return false;
  return true;
}

static void *build(const tycho_build_call *call) {
  tycho_failure *failure = call->failure;
  const OrtApi *ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  session *s = ort ? calloc(1, sizeof *s) : NULL;
  if (!s) {
    refuse(failure, ort ? "there is not enough memory"
                        : "this ONNX Runtime is older than the one that the plug-in was built for");
    return NULL;
  }
  s->ort = ort;
  if (open_session(s, call) && read_names(s, failure) &&
      TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &s->memory)))
    return s;
  free_session(s);
  return NULL;
}

static bool wrap(const session *s, const tycho_array *array, OrtValue **value,
                 tycho_failure *failure) {
  const tycho_type *type = &array->type;
  size_t bytes = dtypes[type->dtype].size;
  for (int axis = 0; axis < type->rank; axis++) bytes *= type->shape[axis];
  return TRY(CreateTensorWithDataAsOrtValue(s->memory, array->data, bytes, type->shape, type->rank,
                                            dtypes[type->dtype].code, value));
}

static bool run(void *built, const tycho_kernel_call *call) {
  const session *s = built;
  tycho_failure *failure = call->failure;
  if (call->n_inputs != s->n_inputs || call->n_outputs != s->n_outputs)
    return refuse(failure, "the model has other inputs or outputs than the call");
  size_t count = s->n_inputs + s->n_outputs;
  bool is_good = true;
  for (size_t i = 0; i < count && is_good; i++)
    is_good = wrap(s, i < s->n_inputs ? &call->inputs[i] : &call->outputs[i - s->n_inputs],
                   &s->values[i], failure);
  const char *const *names = (const char *const *)s->names;
  is_good =
      is_good && TRY(Run(s->session, NULL, names, (const OrtValue *const *)s->values, s->n_inputs,
                         names + s->n_inputs, s->n_outputs, s->values + s->n_inputs));
  for (size_t i = 0; i < count && s->values[i]; i++) {
    s->ort->ReleaseValue(s->values[i]);
    s->values[i] = NULL;
  }
  return is_good;
}

const tycho_plugin tycho_plugin_entry = {
    TYCHO_PLUGIN_INTERFACE, "onnxruntime",
    .engines =
        (const tycho_engine[]){{"onnxruntime", ort_supports, build, run, free_session}, {0}}};
