// The CUDA driver: a stream in the primary context of the best device. The context is current only
// during a call, so a host that uses CUDA itself finds its own as it left it.
#include <stdio.h>
#include <string.h>

#include "kernels/gpu/cuda/session.h"

enum { MOST_HELD = 2048 }; // commands; a long loop must not keep the device waiting

static ty_status enter(ty_session *s) {
  return ty_cuda_check(s, s->cuda.cuCtxPushCurrent_v2(s->context), "enter its context");
}

static ty_status leave(ty_session *s, ty_status status) {
  ty_cuda_context left;
  s->cuda.cuCtxPopCurrent_v2(&left);
  return status;
}

// For the calls that have no status to return.
static bool succeeds(ty_session *s, ty_status status) {
  if (s->failure) ty_error_free(status);
  else s->failure = status;
  return !status;
}

static ty_status synchronize(ty_session *s) {
  return ty_cuda_check(s, s->cuda.cuStreamSynchronize(s->stream), "finish its work");
}

static ty_status issue_held(ty_session *s) {
  if (ty_cuda_replay_held(s)) return TY_OK;
  uint64_t *words = s->held.words.items;
  for (size_t i = 0; i < s->held.commands.count; i++) {
    TY_TRY(ty_cuda_issue(s, s->held.commands.items[i], words));
    words += s->held.commands.items[i].word_count;
  }
  return TY_OK;
}

// cuMemFree does not promise to wait for the stream.
static void free_memory(ty_session *s, const ty_cuda_address *addresses, size_t count) {
  if (count) succeeds(s, synchronize(s));
  for (size_t i = 0; i < count; i++) s->cuda.cuMemFree_v2(addresses[i]);
}

// Puts what was held on the stream. Gives the first failure that has not been reported.
static ty_status flush(ty_session *s) {
  succeeds(s, issue_held(s));
  s->held.commands.count = s->held.words.count = 0;
  free_memory(s, s->released.items, s->released.count);
  s->released.count = 0;
  ty_status status = s->failure;
  s->failure = TY_OK;
  return status;
}

static int attribute(const ty_session *s, int device, unsigned which) {
  int value = 0;
  return s->cuda.cuDeviceGetAttribute(&value, which, device) ? 0 : value;
}

// The best is the first of those with the most multiprocessors.
static ty_status choose_device(ty_session *s) {
  int count = 0, most = -1;
  ty_cuda_result result = s->cuda.cuInit(0);
  if (!result) result = s->cuda.cuDeviceGetCount(&count);
  for (int i = 0, device; i < count; i++) {
    if (s->cuda.cuDeviceGet(&device, i)) continue;
    int size = attribute(s, device, TY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    if (size > most) {
      most = size;
      s->device = device;
    }
  }
  if (most >= 0) return TY_OK;
  ty_status status = result ? ty_cuda_check(s, result, "find a device")
                            : ty_fail(TY_UNIMPLEMENTED, "CUDA cannot find a device");
  if (ty_error_is_open(status)) status->kind = TY_UNIMPLEMENTED;
  return ty_hint(status, "see that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not "
                         "hide it");
}

// A toolkit needs a driver of at least its own major version, and each one drops the oldest GPUs.
static ty_status choose_toolkit(ty_session *s) {
  int version = 0;
  TY_TRY(ty_cuda_check(s, s->cuda.cuDriverGetVersion(&version), "tell its version"));
  s->architecture = 10 * attribute(s, s->device, TY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                    attribute(s, s->device, TY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  int for_device = s->architecture < 50 ? 11 : s->architecture < 75 ? 12 : TY_CUDA_NEWEST;
  s->newest = TY_MIN(version / 1000, for_device);
  return ty_cuda_compiler_open(&s->compiler, s->architecture, s->newest);
}

static ty_status describe(const ty_session *s, ty_device_facts *facts) {
  const ty_cuda_compiler *compiler = &s->compiler;
  *facts = (ty_device_facts){.has_f64 = true};
  facts->threads = (int64_t)attribute(s, s->device, TY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                   attribute(s, s->device, TY_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  snprintf(facts->version, sizeof facts->version, "NVRTC %d.%d for %s_%d", compiler->nvrtc.major,
           compiler->nvrtc.minor, compiler->is_ptx ? "compute" : "sm", compiler->architecture);
  ty_cuda_result result = s->cuda.cuDeviceGetName(facts->name, sizeof facts->name - 1, s->device);
  if (!result) result = s->cuda.cuDeviceTotalMem_v2(&facts->memory, s->device);
  return ty_cuda_check(s, result, "describe its device");
}

// The stream does not wait for the default one, which is the host's.
static ty_status start(ty_session *s) {
  ty_cuda_context context;
  TY_TRY(ty_cuda_check(s, s->cuda.cuDevicePrimaryCtxRetain(&context, s->device), "make a context"));
  s->context = context;
  TY_TRY(enter(s));
  ty_cuda_stream stream;
  ty_cuda_result result = s->cuda.cuStreamCreate(&stream, TY_CU_STREAM_NON_BLOCKING);
  if (!result) s->stream = stream;
  return leave(s, ty_cuda_check(s, result, "make a stream"));
}

// If the process is ending, CUDA may have shut down already. Every call then fails, which is
// harmless.
static void close_session(ty_session *s) {
  bool is_entered = s->stream && succeeds(s, enter(s));
  if (is_entered) {
    ty_error_free(flush(s));
    ty_error_free(synchronize(s));
  }
  ty_cuda_forget_graphs(s);
  if (is_entered) {
    ty_cublas_stop(s);
    for (size_t i = 0; i < s->modules.count; i++) s->cuda.cuModuleUnload(s->modules.items[i]);
    s->cuda.cuStreamDestroy_v2(s->stream);
    leave(s, TY_OK);
  }
  if (s->context) s->cuda.cuDevicePrimaryCtxRelease_v2(s->device);
  ty_error_free(s->failure);
  TY_VEC_FREE(&s->modules);
  TY_VEC_FREE(&s->held.commands);
  TY_VEC_FREE(&s->held.words);
  TY_VEC_FREE(&s->released);
  ty_free(s);
}

static ty_status open_session(ty_session **session, ty_device_facts *facts) {
  ty_session *s = ty_alloc_zeroed(1, sizeof *s);
  if (!s) return ty_out_of_memory();
  ty_status status = ty_cuda_load(&s->cuda);
  if (!status) status = choose_device(s);
  if (!status) status = choose_toolkit(s);
  if (!status) status = describe(s, facts);
  if (!status) status = start(s);
  if (status) close_session(s);
  else *session = s;
  return status;
}

static void *allocate(ty_session *s, size_t bytes) {
  if (!succeeds(s, enter(s))) return NULL;
  ty_cuda_address address = 0;
  bytes = TY_MAX(bytes, 1);
  ty_cuda_result result = s->cuda.cuMemAlloc_v2(&address, bytes);
  if (result && s->released.count) {
    succeeds(s, flush(s));
    result = s->cuda.cuMemAlloc_v2(&address, bytes);
  }
  leave(s, TY_OK);
  return result ? NULL : (void *)address;
}

static void release(ty_session *s, void *memory) {
  ty_cuda_address address = (uintptr_t)memory;
  if (s->held.commands.count && TY_VEC_PUSH(&s->released, address)) return;
  if (!succeeds(s, enter(s))) return;
  succeeds(s, flush(s));
  free_memory(s, &address, 1);
  leave(s, TY_OK);
}

// A copy may read or write the host's memory until the stream has come to it.
static ty_status finish_copy(ty_session *s, ty_cuda_result result, const char *doing) {
  TY_TRY(ty_cuda_check(s, result, doing));
  return synchronize(s);
}

static ty_status upload(ty_session *s, void *to, const void *from, size_t bytes) {
  TY_TRY(enter(s));
  ty_status status = flush(s);
  if (!status && bytes)
    status = finish_copy(s, s->cuda.cuMemcpyHtoDAsync_v2((uintptr_t)to, from, bytes, s->stream),
                         "copy to the device");
  return leave(s, status);
}

static ty_status download(ty_session *s, void *to, const void *from, size_t bytes) {
  TY_TRY(enter(s));
  ty_status status = flush(s);
  if (!status && bytes)
    status = finish_copy(s, s->cuda.cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, bytes, s->stream),
                         "copy from the device");
  return leave(s, status);
}

static ty_status compile(ty_session *s, const char *source, ty_text *binary) {
  return ty_cuda_compile(&s->compiler, source, binary);
}

static ty_status load(ty_session *s, const ty_text *binary, void **module) {
  if (!TY_VEC_RESERVE(&s->modules, s->modules.count + 1)) return ty_out_of_memory();
  TY_TRY(enter(s));
  ty_cuda_module loaded;
  ty_cuda_result result = s->cuda.cuModuleLoadData(&loaded, ty_text_string(binary));
  if (!result) *module = s->modules.items[s->modules.count++] = loaded;
  return leave(s, ty_cuda_check(s, result, "load compiled kernels"));
}

static ty_status find(ty_session *s, void *module, const char *name, void **function) {
  TY_TRY(enter(s));
  ty_cuda_function found;
  ty_cuda_result result = s->cuda.cuModuleGetFunction(&found, module, name);
  if (!result) *function = found;
  return leave(s, ty_prefix(ty_cuda_check(s, result, "find a kernel"), "%s: ", name));
}

static bool hold(ty_cuda_sequence *held, ty_cuda_command command, const uint64_t *words) {
  size_t count = held->words.count + command.word_count;
  if (!TY_VEC_RESERVE(&held->words, count) || !TY_VEC_PUSH(&held->commands, command)) return false;
  memcpy(held->words.items + held->words.count, words, command.word_count * sizeof *words);
  held->words.count = count;
  return true;
}

static ty_status submit(ty_session *s, ty_cuda_command command, uint64_t *words) {
  bool is_held = s->is_holding && hold(&s->held, command, words);
  if (is_held && s->held.commands.count < MOST_HELD) return TY_OK;
  TY_TRY(enter(s));
  ty_status status = flush(s);
  return leave(s, status || is_held ? status : ty_cuda_issue(s, command, words));
}

static ty_status launch(ty_session *s, void *function, int64_t groups,
                        const ty_gpu_argument *arguments, int count) {
  uint64_t words[1 + TY_GPU_ARGUMENTS];
  words[0] = groups;
  for (int i = 0; i < count; i++)
    words[1 + i] =
        arguments[i].is_address ? (uintptr_t)arguments[i].address : (uint64_t)arguments[i].number;
  return submit(s, (ty_cuda_command){function, 1 + count}, words);
}

static bool can_multiply(ty_session *s) {
  if (!s->handle && !s->lacks_cublas && succeeds(s, enter(s))) {
    ty_cublas_start(s);
    leave(s, TY_OK);
  }
  return s->handle;
}

static ty_status multiply(ty_session *s, const ty_gpu_product *product) {
  uint64_t words[TY_CUDA_PRODUCT_WORDS];
  ty_cublas_describe(product, words);
  return submit(s, (ty_cuda_command){NULL, TY_COUNT(words)}, words);
}

static void begin_run(ty_session *s) { s->is_holding = s->cuda.has_graphs; }

static ty_status end_run(ty_session *s) {
  s->is_holding = false;
  TY_TRY(enter(s));
  return leave(s, flush(s));
}

static ty_status wait_for_all(ty_session *s) {
  TY_TRY(enter(s));
  ty_status status = flush(s);
  return leave(s, status ? status : synchronize(s));
}

const ty_driver ty_cuda_driver = {
    .dialect = ty_cuda_dialect,
    .open = open_session,
    .close = close_session,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .compile = compile,
    .load = load,
    .find = find,
    .launch = launch,
    .can_multiply = can_multiply,
    .multiply = multiply,
    .begin_run = begin_run,
    .end_run = end_run,
    .wait = wait_for_all,
};

// Single commands, and the errors of CUDA's driver.

ty_status ty_cuda_check(const ty_session *s, ty_cuda_result result, const char *doing) {
  if (!result) return TY_OK;
  const char *name = NULL, *meaning = NULL;
  ty_error_kind kind = result == TY_CUDA_ERROR_OUT_OF_MEMORY ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL;
  if (s->cuda.cuGetErrorName(result, &name) || s->cuda.cuGetErrorString(result, &meaning))
    return ty_fail(kind, "CUDA cannot %s: error %u", doing, result);
  return ty_fail(kind, "CUDA cannot %s: %s (%s)", doing, name, meaning);
}

ty_cuda_launch ty_cuda_launch_of(ty_cuda_command command, uint64_t *words, void **pointers) {
  for (size_t i = 1; i < command.word_count; i++) pointers[i - 1] = &words[i];
  return (ty_cuda_launch){.function = command.function,
                          .grid = {(unsigned)words[0], 1, 1},
                          .block = {TY_GPU_GROUP, 1, 1},
                          .arguments = pointers};
}

ty_status ty_cuda_issue(ty_session *s, ty_cuda_command command, uint64_t *words) {
  if (!command.function) return ty_cublas_issue(s, words);
  void *pointers[TY_GPU_ARGUMENTS];
  ty_cuda_launch l = ty_cuda_launch_of(command, words, pointers);
  ty_cuda_result result =
      s->cuda.cuLaunchKernel(l.function, l.grid[0], l.grid[1], l.grid[2], l.block[0], l.block[1],
                             l.block[2], l.shared_bytes, s->stream, l.arguments, l.extra);
  return ty_cuda_check(s, result, "launch a kernel");
}
