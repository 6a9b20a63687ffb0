// Opening oneDNN and OpenMP, and finding their functions.
#include "kernels/onednn/load.h"

#define HINT "install oneDNN 2 (on Debian, libdnnl-dev)"

#ifdef TY_HAS_ONEDNN

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

#include "kernels/onednn/library.h"
#include "src/base/fork.h"
#include "src/base/optional.h"

#define LIBRARY "libdnnl.so.2"

enum { LIBRARY_BYTES = 64 << 20 };

ty_dnnl_library ty_dnnl;

static int (*get_threads)(void);
static void (*set_threads)(int);
static char failure[256]; // empty once all is loaded

static bool find_functions(void *library) {
#define FIND(name) &&ty_find_symbol(library, "dnnl_" #name, &ty_dnnl.name)
  return library TY_DNNL_FUNCTIONS(FIND);
}

static void load(void) {
  void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  if (!find_functions(library)) {
    snprintf(failure, sizeof failure, "%s", dlerror());
    return;
  }
  if (!ty_find_symbol(library, "omp_get_max_threads", &get_threads) ||
      !ty_find_symbol(library, "omp_set_num_threads", &set_threads))
    set_threads = NULL; // a build without OpenMP
  if (ty_dnnl.engine_create(&ty_dnnl.engine, dnnl_cpu, 0) ||
      ty_dnnl.primitive_attr_create(&ty_dnnl.attr) ||
      ty_dnnl.primitive_attr_set_scratchpad_mode(ty_dnnl.attr, dnnl_scratchpad_mode_user))
    snprintf(failure, sizeof failure, "it has no engine for the CPU");
  bool is_wide =
      (ty_dnnl.get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core;
  ty_dnnl.blocked = is_wide ? TY_NCHW16C : TY_NCHW8C;
}

ty_status ty_onednn_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static atomic_bool is_loaded;
  if (!is_loaded) TY_TRY(ty_need_room("oneDNN", LIBRARY_BYTES + TY_ONEDNN_WORKING_BYTES));
  ty_once(&once, load);
  is_loaded = true;
  return *failure ? ty_hint(ty_fail(TY_UNIMPLEMENTED, "cannot load oneDNN: %s", failure), HINT)
                  : TY_OK;
}

int ty_onednn_enter(void) {
  int allowed = set_threads ? get_threads() : 1;
  if (allowed != 1) set_threads(1);
  return allowed;
}

void ty_onednn_leave(int entered) {
  if (entered != 1) set_threads(entered);
}

#else

ty_status ty_onednn_load(void) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Tycho was built without oneDNN"),
                 HINT ", and build again");
}

#endif
