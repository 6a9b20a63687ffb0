// Stands in for libcuda, libnvrtc and libcublas, and runs their work on the processor.
//
// It is strict. Work waits in the stream until someone synchronises, the device's memory can be
// touched only then, and no address is used twice. A call that breaks a rule of CUDA's fails, and
// is logged as a "misuse". One thread at a time may call it. These variables steer it:
//
//   MOCK_CUDA_FOLDER   has compiled modules, and the file `log`, which gets a line for each call
//   MOCK_CUDA_REFUSE   a function that fails
//   MOCK_CUDA_DEVICE   the architecture, 80 by default; 0 for no device
//   MOCK_CUDA_VERSION  that of the driver, 13000 by default
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "kernels/gpu/cuda/api.h"

#define EXPORT(result, name, ...) __attribute__((visibility("default"))) result name(__VA_ARGS__);
TY_CUDA_FUNCTIONS(EXPORT)
TY_CUDA_GRAPH_FUNCTIONS(EXPORT)
TY_NVRTC_FUNCTIONS(EXPORT)
TY_CUBLAS_FUNCTIONS(EXPORT)

enum { INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 100, ILLEGAL_ADDRESS = 700, UNKNOWN = 999 };
enum { GROUP = 128, ARGUMENTS = 96, PAGE = 4096, MEMORY = 64 << 20, SPACE = 1 << 30 };
typedef ty_cuda_result result;

struct CUfunc_st {
  void (*code)(void), (*set_thread)(unsigned block, unsigned thread, void (*barrier)(void));
  int count;
  bool is_address[ARGUMENTS];
  struct CUfunc_st *next;
};
struct CUmod_st {
  void *library;
  char *source;
  ty_cuda_function functions;
};
typedef struct matrix {
  const char *data;
  long long row, column, batch; // steps
} matrix;
typedef struct work {
  enum { KERNEL, PRODUCT, COPY } kind;
  ty_cuda_function function;
  unsigned groups;
  uint64_t words[ARGUMENTS];
  matrix a, b, c; // a copy is of `size` bytes, from a to c
  size_t size;
  int m, n, k, batch;
  double alpha;
} work;
struct CUgraphNode_st { // also a link in a stream or in an executable
  work work;
  struct CUgraphNode_st *next, *original;
};
struct CUgraph_st {
  ty_cuda_node first, last;
};
struct CUgraphExec_st {
  struct CUgraph_st nodes;
};
struct CUstream_st {
  struct CUgraph_st queue;
  ty_cuda_graph capture;
  bool is_spoilt; // the capture
};
struct cublasContext {
  ty_cuda_stream stream;
  void *workspace;
};
struct _nvrtcProgram {
  const char *source;
  char *output;
  bool is_ptx;
};

static char *space;
static size_t spent, in_use, sizes[SPACE / PAGE]; // of the allocation that begins at each page
static bool is_live[SPACE / PAGE];
static ty_cuda_stream stream;
static int objects, retained;
static result sticky;
static _Thread_local int depth; // of the stack of contexts

// Rules

static int setting(const char *name, int usual) {
  return getenv(name) ? atoi(getenv(name)) : usual;
}

static const char *in_folder(char *path, const char *name) {
  sprintf(path, "%.900s/%s", getenv("MOCK_CUDA_FOLDER"), name);
  return path;
}

static void note(const char *prefix, const char *text) {
  static int log = -1;
  char path[1024];
  if (log < 0) log = open(in_folder(path, "log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  dprintf(log, "%s%s\n", prefix, text);
}

static result misuse(const char *what) { return note("misuse: ", what), INVALID; }

enum { CONTEXT = 1, NO_CAPTURE = 2 };
static result enter(const char *name, int needs) {
  note("", name);
  if (needs & CONTEXT && !depth) return misuse("no context is current");
  if (needs & NO_CAPTURE && stream && stream->capture)
    return stream->is_spoilt = true, misuse("not allowed during a capture");
  const char *refused = getenv("MOCK_CUDA_REFUSE");
  if (refused && !strcmp(refused, name)) return UNKNOWN;
  return needs & CONTEXT ? sticky : 0;
}

#define ENTER(needs)                                                                               \
  for (result failure = enter(__func__, needs); failure;) return failure
#define REQUIRE(condition)                                                                         \
  if (!(condition)) return misuse(#condition)

static void *new (size_t size) { return objects++, calloc(1, size); }
static result delete (void *object) { return objects--, free(object), 0; }

// Running work

static bool is_on_device(const void *address) {
  uintptr_t offset = (uintptr_t)address - (uintptr_t)space;
  return offset < SPACE && is_live[offset / PAGE];
}

static const work *running;
static ucontext_t scheduler, fibres[GROUP];
static int thread, finished;

// Surplus arguments do no harm, since it is the caller that removes them.
#define TIMES_8(X, i) X(i), X(i + 1), X(i + 2), X(i + 3), X(i + 4), X(i + 5), X(i + 6), X(i + 7)
#define TIMES_32(X, i) TIMES_8(X, i), TIMES_8(X, i + 8), TIMES_8(X, i + 16), TIMES_8(X, i + 24)
#define EACH(X) TIMES_32(X, 0), TIMES_32(X, 32), TIMES_32(X, 64)
#define TYPE(i) uint64_t
#define WORD(i) running->words[i]
static void run_thread(void) {
  ((void (*)(EACH(TYPE)))running->function->code)(EACH(WORD));
  finished++;
}

static void barrier(void) { swapcontext(&fibres[thread], &scheduler); }
static void stray_barrier(void) { sticky = misuse("only some threads came to a barrier"); }

static void resume(unsigned group, int member, bool is_new) {
  static char stacks[GROUP][1 << 16];
  if (is_new) {
    getcontext(&fibres[member]);
    fibres[member].uc_stack = (stack_t){.ss_sp = stacks[member], .ss_size = sizeof stacks[0]};
    fibres[member].uc_link = &scheduler;
    makecontext(&fibres[member], run_thread, 0);
  }
  running->function->set_thread(group, thread = member, barrier);
  swapcontext(&scheduler, &fibres[member]);
}

// If the first thread meets no barrier, the others need no fibres, which are slow.
static void run_group(unsigned group) {
  finished = 0;
  resume(group, 0, true);
  bool is_plain = finished;
  for (int i = 1; i < GROUP; i++) {
    if (is_plain) running->function->set_thread(group, i, stray_barrier), run_thread();
    else resume(group, i, true);
  }
  while (!finished)
    for (int i = 0; i < GROUP; i++) resume(group, i, false);
  if (finished != GROUP) stray_barrier();
}

static void *element(const work *w, const matrix *x, int batch, int row, int column) {
  return (char *)x->data + w->size * (batch * x->batch + row * x->row + column * x->column);
}

#define MULTIPLY(T)                                                                                \
  for (int b = 0; b < w->batch; b++)                                                               \
    for (int i = 0; i < w->m; i++)                                                                 \
      for (int j = 0; j < w->n; j++) {                                                             \
        T sum = 0;                                                                                 \
        for (int l = 0; l < w->k; l++)                                                             \
          sum += *(T *)element(w, &w->a, b, i, l) * *(T *)element(w, &w->b, b, l, j);              \
        *(T *)element(w, &w->c, b, i, j) = w->alpha * sum;                                         \
      }

static bool has_its_memory(const work *w) {
  if (w->kind == COPY) return is_on_device(w->a.data) != is_on_device(w->c.data);
  if (w->kind == PRODUCT)
    return is_on_device(w->a.data) && is_on_device(w->b.data) && is_on_device(w->c.data);
  for (int i = 0; i < w->function->count; i++)
    if (w->function->is_address[i] && w->words[i] && !is_on_device((void *)w->words[i]))
      return false;
  return true;
}

static void run(const work *w) {
  running = w;
  if (!has_its_memory(w)) misuse("an address is not the device's"), sticky = ILLEGAL_ADDRESS;
  else if (w->kind == COPY) memcpy((void *)w->c.data, w->a.data, w->size);
  else if (w->kind == KERNEL)
    for (unsigned i = w->groups; i--;) run_group(i);
  else if (w->size == 4) MULTIPLY(float)
  else MULTIPLY(double)
}

// Streams and graphs. A graph must be a chain.

static ty_cuda_node append(ty_cuda_graph graph, const work *w) {
  ty_cuda_node node = calloc(1, sizeof *node);
  node->work = *w;
  *(graph->last ? &graph->last->next : &graph->first) = node;
  return graph->last = node;
}

static void empty(ty_cuda_graph graph) {
  for (ty_cuda_node next; graph->first; graph->first = next)
    next = graph->first->next, free(graph->first);
  graph->last = NULL;
}

static result enqueue(ty_cuda_stream s, const work *w) {
  REQUIRE(s && s == stream);
  return append(s->capture ? s->capture : &s->queue, w), 0;
}

result cuStreamCreate(ty_cuda_stream *made, unsigned flags) {
  ENTER(CONTEXT);
  REQUIRE(!stream && flags == TY_CU_STREAM_NON_BLOCKING);
  return *made = stream = new (sizeof *stream), 0;
}

result cuStreamSynchronize(ty_cuda_stream s) {
  ENTER(CONTEXT | NO_CAPTURE);
  mprotect(space, spent, PROT_READ | PROT_WRITE);
  for (ty_cuda_node node = s->queue.first; node && !sticky; node = node->next) run(&node->work);
  mprotect(space, spent, PROT_NONE);
  empty(&s->queue);
  return sticky;
}

result cuStreamDestroy_v2(ty_cuda_stream s) {
  ENTER(CONTEXT | NO_CAPTURE);
  empty(&s->queue);
  return stream = NULL, delete (s);
}

result cuStreamBeginCapture_v2(ty_cuda_stream s, unsigned mode) {
  ENTER(CONTEXT | NO_CAPTURE);
  return s->capture = new (sizeof *s->capture), s->is_spoilt = false, 0;
}

result cuStreamEndCapture(ty_cuda_stream s, ty_cuda_graph *graph) {
  result failure = enter(__func__, CONTEXT);
  REQUIRE(s->capture);
  if (!failure && s->is_spoilt) failure = INVALID;
  if (failure) empty(s->capture), delete (s->capture);
  *graph = failure ? NULL : s->capture;
  return s->capture = NULL, failure;
}

static result work_of(const ty_cuda_launch *l, work *w) {
  REQUIRE(l->grid[0] >= 1 && l->grid[0] <= INT32_MAX && l->grid[1] == 1 && l->grid[2] == 1);
  REQUIRE(l->block[0] == GROUP && l->block[1] == 1 && l->block[2] == 1 && !l->extra);
  *w = (work){KERNEL, l->function, l->grid[0]};
  for (int i = 0; i < l->function->count; i++) memcpy(&w->words[i], l->arguments[i], 8);
  return 0;
}

result cuLaunchKernel(ty_cuda_function f, unsigned x, unsigned y, unsigned z, unsigned bx,
                      unsigned by, unsigned bz, unsigned shared, ty_cuda_stream s, void **arguments,
                      void **extra) {
  ENTER(CONTEXT);
  work w;
  ty_cuda_launch l = {f, {x, y, z}, {bx, by, bz}, shared, arguments, extra};
  return work_of(&l, &w) ? INVALID : enqueue(s, &w);
}

result cuGraphCreate(ty_cuda_graph *graph, unsigned flags) {
  ENTER(CONTEXT);
  return *graph = new (sizeof **graph), 0;
}

result cuGraphDestroy(ty_cuda_graph graph) { return empty(graph), delete (graph); }

static result add(ty_cuda_node *node, ty_cuda_graph graph, const ty_cuda_node *before, size_t count,
                  const work *w) {
  REQUIRE(graph->last ? count == 1 && *before == graph->last : count == 0);
  return *node = append(graph, w), 0;
}

result cuGraphAddKernelNode(ty_cuda_node *node, ty_cuda_graph graph, const ty_cuda_node *before,
                            size_t count, const ty_cuda_launch *l) {
  ENTER(CONTEXT);
  work w;
  return work_of(l, &w) ? INVALID : add(node, graph, before, count, &w);
}

result cuGraphAddChildGraphNode(ty_cuda_node *node, ty_cuda_graph graph, const ty_cuda_node *before,
                                size_t count, ty_cuda_graph child) {
  ENTER(CONTEXT);
  REQUIRE(child->first && child->first == child->last);
  return add(node, graph, before, count, &child->first->work);
}

result cuGraphInstantiateWithFlags(ty_cuda_executable *made, ty_cuda_graph graph,
                                   unsigned long long flags) {
  ENTER(CONTEXT | NO_CAPTURE);
  *made = new (sizeof **made);
  for (ty_cuda_node node = graph->first; node; node = node->next)
    append(&(*made)->nodes, &node->work)->original = node;
  return 0;
}

// cuBLAS may choose other kernels for another alignment, and then a patch is refused.
static bool is_aligned(const work *w) {
  return ((uintptr_t)w->a.data | (uintptr_t)w->b.data | (uintptr_t)w->c.data) % 16 == 0;
}

static result update(ty_cuda_executable executable, ty_cuda_node original, const work *w) {
  ty_cuda_node node = executable->nodes.first;
  while (node && node->original != original) node = node->next;
  REQUIRE(node && original->work.kind == w->kind);
  if (is_aligned(&node->work) != is_aligned(w)) return INVALID;
  return node->work = *w, 0;
}

result cuGraphExecKernelNodeSetParams(ty_cuda_executable executable, ty_cuda_node node,
                                      const ty_cuda_launch *l) {
  ENTER(CONTEXT);
  work w;
  return work_of(l, &w) ? INVALID : update(executable, node, &w);
}

result cuGraphExecChildGraphNodeSetParams(ty_cuda_executable executable, ty_cuda_node node,
                                          ty_cuda_graph child) {
  ENTER(CONTEXT);
  REQUIRE(child->first && child->first == child->last);
  return update(executable, node, &child->first->work);
}

result cuGraphLaunch(ty_cuda_executable executable, ty_cuda_stream s) {
  ENTER(CONTEXT | NO_CAPTURE);
  for (ty_cuda_node node = executable->nodes.first; node; node = node->next)
    enqueue(s, &node->work);
  return 0;
}

result cuGraphExecDestroy(ty_cuda_executable executable) {
  note("", __func__);
  return empty(&executable->nodes), delete (executable);
}

// Memory

result cuMemAlloc_v2(ty_cuda_address *address, size_t bytes) {
  ENTER(CONTEXT | NO_CAPTURE);
  REQUIRE(bytes > 0);
  size_t size = (bytes / PAGE + 1) * PAGE; // the address just past the end is valid too
  if (bytes > MEMORY - in_use || size > SPACE - spent) return NO_MEMORY;
  char *memory = space + spent;
  mprotect(memory, size, PROT_READ | PROT_WRITE);
  memset(memory, 0xFF, bytes < 1 << 20 ? bytes : 1 << 20);
  mprotect(memory, size, PROT_NONE);
  memset(&is_live[spent / PAGE], true, size / PAGE);
  sizes[spent / PAGE] = bytes;
  spent += size, in_use += bytes, objects++;
  return *address = (uintptr_t)memory, 0;
}

result cuMemFree_v2(ty_cuda_address address) {
  ENTER(CONTEXT | NO_CAPTURE);
  size_t page = (address - (uintptr_t)space) / PAGE;
  REQUIRE(is_on_device((void *)address) && address % PAGE == 0 && sizes[page]);
  memset(&is_live[page], false, sizes[page] / PAGE + 1);
  return in_use -= sizes[page], objects--, 0;
}

result cuMemcpyHtoDAsync_v2(ty_cuda_address to, const void *from, size_t bytes, ty_cuda_stream s) {
  ENTER(CONTEXT | NO_CAPTURE);
  REQUIRE(is_on_device((char *)to + bytes));
  return enqueue(s, &(work){COPY, .a = {from}, .c = {(char *)to}, .size = bytes});
}

result cuMemcpyDtoHAsync_v2(void *to, ty_cuda_address from, size_t bytes, ty_cuda_stream s) {
  ENTER(CONTEXT | NO_CAPTURE);
  REQUIRE(is_on_device((char *)from + bytes));
  return enqueue(s, &(work){COPY, .a = {(char *)from}, .c = {to}, .size = bytes});
}

// Devices, of which the second is the larger

result cuInit(unsigned flags) {
  ENTER(0);
  if (!space)
    space = mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return setting("MOCK_CUDA_DEVICE", 80) ? 0 : NO_DEVICE;
}

result cuGetErrorName(result error, const char **name) {
  *name = error == NO_MEMORY   ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE"
                               : "CUDA_ERROR_UNKNOWN";
  return 0;
}

result cuGetErrorString(result error, const char **text) { return *text = "says the mock", 0; }
result cuDriverGetVersion(int *version) {
  return *version = setting("MOCK_CUDA_VERSION", 13000), 0;
}
result cuDeviceGetCount(int *count) { return *count = 2, !space; }
result cuDeviceGet(int *device, int i) { return *device = 10 + i, 0; }
result cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = MEMORY, 0; }

result cuDeviceGetName(char *name, int size, int device) {
  return snprintf(name, size, "%s mock", device == 11 ? "Large" : "Small"), 0;
}

result cuDeviceGetAttribute(int *value, unsigned which, int device) {
  int architecture = setting("MOCK_CUDA_DEVICE", 80);
  *value = which == TY_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? device - 9
           : which == TY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? architecture / 10
           : which == TY_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? architecture % 10
                                                                      : 256;
  return 0;
}

result cuDevicePrimaryCtxRetain(ty_cuda_context *context, int device) {
  ENTER(0);
  return *context = (ty_cuda_context)&retained, retained++, 0;
}

result cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER(0);
  REQUIRE(retained-- > 0 && depth == 0 && objects == 0);
  return 0;
}

result cuCtxPushCurrent_v2(ty_cuda_context context) {
  REQUIRE(context == (ty_cuda_context)&retained && retained && depth == 0);
  return depth++, 0;
}

result cuCtxPopCurrent_v2(ty_cuda_context *context) {
  REQUIRE(depth > 0);
  return depth--, 0;
}

// Modules. A cubin, and PTX too, is the preprocessed source.

static const char SHIM[] =
    "#define __global__\n#define __device__\n#define __shared__ static\n"
    "#define __launch_bounds__(threads) __attribute__((used))\n"
    "static struct { unsigned x; } threadIdx, blockIdx;\n"
    "static void (*__syncthreads)();\n"
    "extern \"C\" void set_thread(unsigned block, unsigned thread, void (*barrier)()) {\n"
    "  blockIdx.x = block, threadIdx.x = thread, __syncthreads = barrier; }\n"
    "#define CAST(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }\n"
    "CAST(__uint_as_float, float, unsigned) CAST(__float_as_uint, unsigned, float)\n"
    "CAST(__longlong_as_double, double, long long) CAST(__double_as_longlong, long long, double)\n"
    "inline unsigned long __umul64hi(unsigned long a, unsigned long b) {\n"
    "  return (unsigned __int128)a * b >> 64; }\n"
    "inline int atomicMin(int *p, int x) { int old = *p; if (x < old) *p = x; return old; }\n"
    "#define BOTH(X, n) X(n, float, __builtin_##n##f) X(n, double, __builtin_##n)\n"
    "#define ONE(f, T, g) inline T f(T a) { return g(a); }\n"
    "#define TWO(f, T, g) inline T f(T a, T b) { return g(a, b); }\n"
    "#define THREE(f, T, g) inline T f(T a, T b, T c) { return g(a, b, c); }\n"
    "#define ONES(a, b, c, d) BOTH(ONE, a) BOTH(ONE, b) BOTH(ONE, c) BOTH(ONE, d)\n"
    "ONES(exp, expm1, log, log1p) ONES(sin, cos, tan, tanh) ONES(sqrt, erf, erfc, fabs)\n"
    "ONES(floor, ceil, rint, trunc) ONES(asin, acos, atan, log2) BOTH(ONE, sinh) BOTH(ONE, cosh)\n"
    "ONES(exp2, exp10, log10, cbrt) ONES(asinh, acosh, atanh, tgamma) BOTH(ONE, lgamma)\n"
    "BOTH(THREE, fma) BOTH(TWO, atan2)\n"
    "BOTH(TWO, pow) BOTH(TWO, fmod) BOTH(TWO, copysign) BOTH(TWO, fmin) BOTH(TWO, fmax)\n"
    "#define isnan __builtin_isnan\n#define isinf __builtin_isinf\n"
    "#define isfinite __builtin_isfinite\n#define signbit __builtin_signbit\n";

static char *read_file(const char *path) {
  FILE *file = fopen(path, "r");
  char *text = NULL;
  size_t size = 0;
  if (getdelim(&text, &size, 0, file) < 0) free(text), text = strdup("");
  return fclose(file), text;
}

// Passes the text through the C++ compiler, unless that has been done. `path` gets the name of what
// it made, or on failure of what it said.
static bool translate(const char *head, const char *text, const char *options, char *path) {
  uint64_t hash = 0;
  for (const char *c = text; *c; c++) hash = (hash ^ *c) * 0x100000001B3;
  char name[32], command[4096];
  sprintf(name, "%llx", (unsigned long long)hash);
  if (!access(in_folder(path, name), F_OK)) return true;
  sprintf(command, "LD_PRELOAD= c++ -w -x c++ %s -o '%s' - 2>'%s.txt'", options, path, path);
  FILE *pipe = popen(command, "w");
  fprintf(pipe, "%s%s", head, text);
  return !pclose(pipe) || !strcat(path, ".txt");
}

const char *nvrtcGetErrorString(result error) { return "NVRTC_ERROR_COMPILATION"; }
result nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, 0; }
result nvrtcGetNumSupportedArchs(int *count) { return *count = 3, 0; }
result nvrtcGetSupportedArchs(int *all) { return all[0] = 75, all[1] = 80, all[2] = 90, 0; }

result nvrtcCreateProgram(ty_nvrtc_program *program, const char *source, const char *name,
                          int count, const char *const *headers, const char *const *names) {
  return *program = new (sizeof **program), (*program)->source = source, 0;
}

result nvrtcDestroyProgram(ty_nvrtc_program *p) { return free((*p)->output), delete (*p); }

result nvrtcCompileProgram(ty_nvrtc_program program, int count, const char *const *options) {
  ENTER(0);
  for (int i = 0; i < count; i++) {
    note("", options[i]);
    program->is_ptx |= strstr(options[i], "=compute_") != NULL;
  }
  char path[1024];
  bool succeeded = translate(SHIM, program->source, "-E -P", path);
  return program->output = read_file(path), succeeded ? 0 : 6;
}

result nvrtcGetPTXSize(ty_nvrtc_program p, size_t *size) {
  return *size = strlen(p->output) + 1, 0;
}
result nvrtcGetPTX(ty_nvrtc_program p, char *out) { return strcpy(out, p->output), 0; }
result nvrtcGetProgramLogSize(ty_nvrtc_program p, size_t *size) { return nvrtcGetPTXSize(p, size); }
result nvrtcGetProgramLog(ty_nvrtc_program p, char *out) { return nvrtcGetPTX(p, out); }
result nvrtcGetCUBIN(ty_nvrtc_program p, char *out) { return nvrtcGetPTX(p, out); }

result nvrtcGetCUBINSize(ty_nvrtc_program p, size_t *size) {
  REQUIRE(!p->is_ptx);
  return nvrtcGetPTXSize(p, size);
}

result cuModuleLoadData(ty_cuda_module *module, const void *image) {
  ENTER(CONTEXT | NO_CAPTURE);
  char path[1024];
  if (!translate("", image, "-shared -fPIC -ffp-contract=off -nostdlib -Wl,--no-as-needed -lm",
                 path))
    return misuse(read_file(path));
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return misuse(dlerror());
  *module = new (sizeof **module);
  return **module = (struct CUmod_st){library, strdup(image)}, 0;
}

result cuModuleGetFunction(ty_cuda_function *found, ty_cuda_module module, const char *name) {
  ENTER(CONTEXT);
  void *code = dlsym(module->library, name);
  if (!code) return INVALID;
  ty_cuda_function f = *found = calloc(1, sizeof *f);
  *f = (struct CUfunc_st){code, dlsym(module->library, "set_thread"), .next = module->functions};
  module->functions = f;
  char head[256];
  snprintf(head, sizeof head, "((used)) %s(", name);
  const char *c = strstr(module->source, head) + strlen(head); // its parameters
  for (f->count = 1; *c != ')'; c++) {
    if (*c == '*') f->is_address[f->count - 1] = true;
    f->count += *c == ',';
  }
  return 0;
}

result cuModuleUnload(ty_cuda_module module) {
  ENTER(CONTEXT | NO_CAPTURE);
  REQUIRE(!stream->queue.first);
  for (ty_cuda_function next; module->functions; module->functions = next)
    next = module->functions->next, free(module->functions);
  return dlclose(module->library), free(module->source), delete (module);
}

// cuBLAS

result cublasCreate_v2(ty_cublas_handle *handle) {
  ENTER(CONTEXT | NO_CAPTURE);
  return *handle = new (sizeof **handle), 0;
}

result cublasDestroy_v2(ty_cublas_handle handle) {
  ENTER(CONTEXT | NO_CAPTURE);
  return delete (handle);
}

result cublasSetStream_v2(ty_cublas_handle handle, ty_cuda_stream s) {
  return *handle = (struct cublasContext){s, NULL}, 0;
}

result cublasSetWorkspace_v2(ty_cublas_handle handle, void *workspace, size_t bytes) {
  return handle->workspace = workspace, 0;
}

#define PRODUCT_OF(T, name)                                                                        \
  result name(ty_cublas_handle handle, unsigned a_form, unsigned b_form, int m, int n, int k,      \
              const T *alpha, const T *a, int lda, long long a_step, const T *b, int ldb,          \
              long long b_step, const T *beta, T *c, int ldc, long long c_step, int batch) {       \
    ENTER(CONTEXT);                                                                                \
    REQUIRE(lda >= (a_form ? k : m) && ldb >= (b_form ? n : k) && ldc >= m && *beta == 0);         \
    REQUIRE(is_on_device(handle->workspace));                                                      \
    work w = {                                                                                     \
        PRODUCT, .size = sizeof(T), .m = m, .n = n, .k = k, .batch = batch, .alpha = *alpha};      \
    w.a = (matrix){(const char *)a, a_form ? lda : 1, a_form ? 1 : lda, a_step};                   \
    w.b = (matrix){(const char *)b, b_form ? ldb : 1, b_form ? 1 : ldb, b_step};                   \
    w.c = (matrix){(const char *)c, 1, ldc, c_step};                                               \
    return enqueue(handle->stream, &w);                                                            \
  }
PRODUCT_OF(float, cublasSgemmStridedBatched)
PRODUCT_OF(double, cublasDgemmStridedBatched)
