// Compiling, caching and loading the kernels of a device.
#include "kernels/gpu/code.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/runtime/code_cache.h"

enum { MOST_AT_ONCE = 64 };

extern const char ty_gpu_prelude_source[];

struct ty_gpu_code {
  char name[TY_CACHE_NAME]; // a digest of all that its binary depends on
  const char *source;
  void *module, *function;
  ty_gpu_code *next_waiting;
};

struct ty_gpu_library {
  ty_map codes;     // by a hash of the source
  ty_map functions; // of files
  ty_map modules;   // by a hash of the binary, which the cache has under the name of each kernel
  ty_gpu_code *waiting;
  ty_code_cache cache;
  ty_arena arena;
};

ty_gpu_library *ty_gpu_library_new(void) {
  ty_gpu_library *library = ty_alloc_zeroed(1, sizeof *library);
  if (library) {
    ty_code_cache_open(&library->cache);
    ty_code_cache_prune(&library->cache);
  }
  return library;
}

void ty_gpu_library_free(ty_gpu_library *library) {
  if (!library) return;
  ty_map_free(&library->codes);
  ty_map_free(&library->functions);
  ty_map_free(&library->modules);
  ty_arena_free(&library->arena);
  ty_free(library);
}

const char *ty_gpu_type(ty_device *device, ty_dtype dtype) {
  if (dtype == TY_F64 && !device->facts.has_f64)
    ty_device_fail(device, ty_hint(ty_fail(TY_UNIMPLEMENTED, "%s has no f64", device->facts.name),
                                   "compute in f32, or on the CPU"));
  return ty_dtypes[dtype].device;
}

static bool has_source(const void *code, const void *source) {
  return strcmp(((const ty_gpu_code *)code)->source, source) == 0;
}

static uint64_t digest(const ty_device *device, const char *source, uint64_t seed) {
  const char *parts[] = {device->facts.version, device->driver->dialect, ty_gpu_prelude_source,
                         source};
  for (size_t i = 0; i < TY_COUNT(parts); i++) seed = ty_hash_string(seed, parts[i]);
  return seed;
}

#define PIECE "#define NAME %s\n%s#undef NAME\n"

// For those who want to read the code, or try it on another compiler.
static void show(const ty_gpu_code *code) {
  const char *folder = getenv("TYCHO_GPU_SOURCES");
  char path[TY_CACHE_PATH];
  if (!folder || !*folder ||
      snprintf(path, sizeof path, "%s/%s.cl", folder, code->name) >= TY_CACHE_PATH)
    return;
  FILE *file = fopen(path, "we");
  if (file) {
    fprintf(file, "%s" PIECE, ty_gpu_prelude_source, code->name, code->source);
    fclose(file);
  }
}

// Sets `is_new` if it makes it.
static ty_gpu_code *find_code(ty_device *device, const char *source, bool *is_new) {
  ty_gpu_library *library = device->library;
  uint64_t key = ty_hash_string(0, source);
  ty_gpu_code *code = ty_map_find(&library->codes, key, has_source, source);
  if (code || device->failure) return code;
  code = TY_NEW(&library->arena, ty_gpu_code, 1);
  if (code) code->source = ty_arena_string(&library->arena, source);
  if (!code || !code->source || !ty_map_add(&library->codes, key, code)) {
    ty_device_fail(device, ty_out_of_memory());
    return NULL;
  }
  snprintf(code->name, sizeof code->name, "k%016" PRIx64 "%016" PRIx64, digest(device, source, 1),
           digest(device, source, 2));
  show(code);
  *is_new = true;
  return code;
}

static ty_status load(ty_device *device, const ty_text *binary, void **module) {
  uint64_t key = ty_hash_bytes(0, binary->data, binary->length);
  *module = ty_map_get(&device->library->modules, key);
  if (*module) return TY_OK;
  TY_TRY(device->driver->load(device->session, binary, module));
  return ty_map_set(&device->library->modules, key, *module) ? TY_OK : ty_out_of_memory();
}

// What cannot be read or loaded is compiled again.
static bool load_from_cache(ty_device *device, ty_gpu_code *code) {
  ty_text binary = {0};
  if (!code->module && ty_code_cache_read(&device->library->cache, code->name, &binary)) {
    ty_status status = load(device, &binary, &code->module);
    if (status) code->module = NULL;
    else device->counts.cached++;
    ty_error_free(status);
  }
  ty_text_free(&binary);
  return code->module;
}

static ty_status compile(ty_device *device, ty_gpu_code *const *codes, int count) {
  ty_text source = {0}, binary = {0};
  const char *names[MOST_AT_ONCE];
  ty_text_add(&source, device->driver->dialect);
  ty_text_add(&source, ty_gpu_prelude_source);
  for (int i = 0; i < count; i++)
    ty_text_printf(&source, PIECE, names[i] = codes[i]->name, codes[i]->source);
  void *module = NULL;
  ty_status status = source.failed ? ty_out_of_memory() : TY_OK;
  if (!status) status = device->driver->compile(device->session, source.data, &binary);
  if (!status) status = binary.failed ? ty_out_of_memory() : load(device, &binary, &module);
  if (!status) ty_code_cache_write(&device->library->cache, names, count, &binary);
  for (int i = 0; i < count && !status; i++) {
    codes[i]->module = module;
    device->counts.built++;
  }
  ty_text_free(&source);
  ty_text_free(&binary);
  return status;
}

ty_gpu_code *ty_gpu_request(ty_device *device, const char *source) {
  bool is_new = false;
  ty_gpu_code *code = find_code(device, source, &is_new);
  if (is_new) {
    code->next_waiting = device->library->waiting;
    device->library->waiting = code;
  }
  return device->failure ? NULL : code;
}

// Much of a compiler's time goes to starting it.
static ty_status compile_with_waiting(ty_device *device, ty_gpu_code *code) {
  ty_gpu_code *codes[MOST_AT_ONCE] = {code}, **waiting = &device->library->waiting;
  int count = 1;
  for (; *waiting && count < MOST_AT_ONCE; *waiting = (*waiting)->next_waiting)
    if (*waiting != code && !load_from_cache(device, *waiting)) codes[count++] = *waiting;
  return compile(device, codes, count);
}

void *ty_gpu_function_of(ty_device *device, ty_gpu_code *code) {
  if (device->failure) return NULL;
  if (code->function) return code->function;
  if (!load_from_cache(device, code)) ty_device_fail(device, compile_with_waiting(device, code));
  if (!device->failure)
    ty_device_fail(
        device, device->driver->find(device->session, code->module, code->name, &code->function));
  return device->failure ? code->function = NULL : code->function;
}

static ty_status find_in_file(ty_device *device, const char *file, const char *type,
                              const char *name, void **function) {
  ty_text source = {0};
  ty_text_printf(&source, "#define T %s\n%s", type, file);
  ty_gpu_code *code = source.failed ? NULL : find_code(device, source.data, &(bool){0});
  ty_text_free(&source);
  if (!code) return ty_out_of_memory();
  if (!load_from_cache(device, code)) TY_TRY(compile(device, &code, 1));
  return device->driver->find(device->session, code->module, name, function);
}

void *ty_gpu_function_in(ty_device *device, const char *file, ty_dtype dtype, const char *name) {
  const char *type = ty_gpu_type(device, dtype);
  if (device->failure) return NULL;
  uint64_t key = ty_hash_string(dtype, name); // no two files have a kernel of one name
  void *function = ty_map_get(&device->library->functions, key);
  if (function) return function;
  ty_device_fail(device, find_in_file(device, file, type, name, &function));
  if (!device->failure && !ty_map_set(&device->library->functions, key, function))
    ty_device_fail(device, ty_out_of_memory());
  return device->failure ? NULL : function;
}
