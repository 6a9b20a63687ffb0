// Loading the CUDA driver, NVRTC and cuBLAS.
#include "kernels/gpu/cuda/load.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"

#define FIND(result, name, ...) &&find(library, #name, &table->name)

static bool find(void *library, const char *name, void *function) {
  void *symbol = dlsym(library, name);
  memcpy(function, (const void *)&symbol, sizeof symbol);
  return symbol;
}

static void *open_file(const char *path) { return dlopen(path, RTLD_LAZY | RTLD_LOCAL); }

// The toolkit's installer does not always tell the system where its libraries are.
static void *open_in_toolkit(const char *file) {
  const char *homes[] = {secure_getenv("CUDA_HOME"), "/usr/local/cuda"};
  const char *folders[] = {"lib64", "lib"};
  void *library = open_file(file);
  for (size_t i = 0; i < TY_COUNT(homes); i++) {
    for (size_t j = 0; !library && homes[i] && *homes[i] && j < TY_COUNT(folders); j++) {
      char path[PATH_MAX];
      snprintf(path, sizeof path, "%s/%s/%s", homes[i], folders[j], file);
      library = open_file(path);
    }
  }
  return library;
}

ty_status ty_cuda_load(ty_cuda_library *table) {
  void *library = open_file("libcuda.so.1");
  if (!(library TY_CUDA_FUNCTIONS(FIND)))
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "cannot load the CUDA driver: %s", dlerror()),
                   "CUDA needs a GPU of NVIDIA's, and its driver for CUDA %d or later (on Debian, "
                   "nvidia-driver)",
                   TY_CUDA_OLDEST);
  table->has_graphs = library TY_CUDA_GRAPH_FUNCTIONS(FIND);
  return TY_OK;
}

// NVRTC opens a second library by its bare name, and does not look beside itself. One that is open
// already is found by that name.
static void open_builtins(void *library, const ty_nvrtc_library *nvrtc) {
  Dl_info found;
  const char *slash;
  if (!dladdr(dlsym(library, "nvrtcVersion"), &found) || !(slash = strrchr(found.dli_fname, '/')))
    return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - found.dli_fname),
           found.dli_fname, nvrtc->major, nvrtc->minor);
  open_file(path);
}

ty_status ty_nvrtc_load(ty_nvrtc_library *table, int newest) {
  for (int major = newest; major >= TY_CUDA_OLDEST; major--) {
    char file[32]; // all releases from 11.2 to 11.8 have one name
    snprintf(file, sizeof file, "libnvrtc.so.%d%s", major, major == 11 ? ".2" : "");
    void *library = open_in_toolkit(file);
    if (!(library TY_NVRTC_FUNCTIONS(FIND)) || table->nvrtcVersion(&table->major, &table->minor))
      continue;
    open_builtins(library, table);
    return TY_OK;
  }
  return ty_hint(ty_fail(TY_UNIMPLEMENTED,
                         "cannot load NVRTC, which compiles for CUDA: this GPU and its driver need "
                         "a libnvrtc of version 11.2 to %d.x",
                         newest),
                 "install the CUDA toolkit (on Debian, nvidia-cuda-toolkit), or set CUDA_HOME to "
                 "its folder");
}

bool ty_cublas_load(ty_cublas_library *table, int newest) {
  for (int major = newest; major >= TY_CUDA_OLDEST; major--) {
    char file[32];
    snprintf(file, sizeof file, "libcublas.so.%d", major);
    void *library = open_in_toolkit(file);
    if (!(library TY_CUBLAS_FUNCTIONS(FIND))) continue;
    (void)(library TY_CUBLAS_LATER_FUNCTIONS(FIND));
    return true;
  }
  return false;
}
