// The background thread that compiles and loads generated kernels, and their cache.
#include "kernels/cpu/fused/native.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "kernels/cpu/fused/compiler.h"
#include "kernels/cpu/fused/generate.h"
#include "src/base/fork.h"
#include "src/base/map.h"
#include "src/base/optional.h"
#include "src/base/thread.h"
#include "src/runtime/code_cache.h"

enum { MOST_KERNELS = 4096, LARGEST_BATCH = 64, GATHERING_MILLISECONDS = 20 };

typedef struct kernel {
  ty_code code;
  ty_isa isa;
  char name[TY_CACHE_NAME];
  char *source; // until it is settled
  void *library;
  struct kernel *next;
} kernel;

struct ty_native {
  pthread_mutex_t lock;
  pthread_cond_t settled;
  pthread_t thread;
  bool is_working, must_join, waits, was_forked;
  atomic_bool stopping;
  uint64_t prelude_digest[2];
  ty_map known;
  kernel *first, **end; // all kernels, in the order in which they were requested
  kernel *next;         // the first that is not settled
  ty_native_counts counts;
  ty_native *older;
};

static struct {
  pthread_mutex_t lock;
  ty_native *newest;
} living = {PTHREAD_MUTEX_INITIALIZER};

static void reset_threads(ty_native *n) {
  pthread_mutex_init(&n->lock, NULL);
  pthread_cond_init(&n->settled, NULL);
  n->is_working = n->must_join = false;
}

// The child of a fork has neither the threads nor the locks that they may have held.
static void forget_threads(void) {
  pthread_mutex_init(&living.lock, NULL);
  for (ty_native *n = living.newest; n; n = n->older) {
    reset_threads(n);
    n->was_forked = true;
  }
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_threads);
}

static void lock(ty_native *n) { pthread_mutex_lock(&n->lock); }
static void unlock(ty_native *n) { pthread_mutex_unlock(&n->lock); }

static ty_native *open_native(void) {
  ty_native *n = ty_alloc_zeroed(1, sizeof *n);
  if (!n) return NULL;
  reset_threads(n);
  n->end = &n->first;
  for (int i = 0; i < 2; i++) n->prelude_digest[i] = ty_hash_string(i, ty_cpu_dialect.prelude);
  ty_fork_hold();
  pthread_mutex_lock(&living.lock);
  n->older = living.newest;
  living.newest = n;
  pthread_mutex_unlock(&living.lock);
  ty_fork_release();
  return n;
}

static void forget(const ty_native *n) {
  ty_fork_hold();
  pthread_mutex_lock(&living.lock);
  ty_native **link = &living.newest;
  while (*link != n) link = &(*link)->older;
  *link = n->older;
  pthread_mutex_unlock(&living.lock);
  ty_fork_release();
}

// os.exit closes no state. The compiler would outlive the process, and its folder would stay.
__attribute__((destructor)) static void stop_all(void) {
  if (pthread_mutex_trylock(&living.lock)) return;
  for (ty_native *n = living.newest; n; n = n->older) {
    atomic_store(&n->stopping, true);
    lock(n);
    while (n->is_working) pthread_cond_wait(&n->settled, &n->lock);
    unlock(n);
  }
  pthread_mutex_unlock(&living.lock);
}

static void close_native(ty_native *n) {
  if (!n) return;
  forget(n);
  atomic_store(&n->stopping, true);
  if (n->must_join) pthread_join(n->thread, NULL);
  ty_fork_hold();
  for (kernel *k = n->first, *next; k; k = next) {
    next = k->next;
    if (k->library) dlclose(k->library);
    ty_free(k->source);
    ty_free(k);
  }
  ty_fork_release();
  ty_map_free(&n->known);
  ty_free(n);
}

static void set_waiting(ty_native *n, bool waits) { n->waits = waits; }
bool ty_native_waits(const ty_native *n) { return n->waits; }

static ty_native_counts count_code(ty_native *n) {
  lock(n);
  ty_native_counts counts = n->counts;
  unlock(n);
  return counts;
}

const ty_native_service ty_cpu_native = {open_native, close_native, set_waiting, ty_native_waits,
                                         count_code};

static bool open_library(kernel *k, const char *path) {
  k->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!k->library) return false;
  if (!ty_find_symbol(k->library, k->name, &k->code.run)) {
    dlclose(k->library);
    k->library = NULL;
  }
  return k->library != NULL;
}

static bool load(kernel *k, const char *path) {
  ty_fork_hold();
  bool is_loaded = open_library(k, path);
  ty_fork_release();
  return is_loaded;
}

// The kernels of the batch that were not cached become one library, which is cached under each
// name.
static int build(ty_native *n, const ty_code_cache *cache, kernel **batch, int count) {
  ty_text source = {0};
  ty_text_add(&source, ty_cpu_dialect.prelude);
  for (int i = 0; i < count; i++)
    ty_text_printf(&source, "#define KERNEL %s\n%s#undef KERNEL\n", batch[i]->name,
                   batch[i]->source);
  ty_draft draft;
  int built = 0;
  if (!source.failed && ty_draft_open(cache, &draft)) {
    bool is_whole = ty_compile(&source, batch[0]->isa, draft.folder, draft.library, &n->stopping) &&
                    ty_draft_seal(&draft);
    for (int i = 0; i < count && is_whole; i++) {
      if (load(batch[i], draft.library)) {
        built++;
        ty_code_cache_keep(cache, &draft, batch[i]->name);
      }
    }
    ty_draft_close(&draft);
  }
  ty_text_free(&source);
  return built;
}

static ty_native_counts settle(ty_native *n, kernel *const *batch, int count) {
  ty_code_cache cache;
  kernel *missing[LARGEST_BATCH];
  int n_missing = 0;
  ty_code_cache_open(&cache);
  for (int i = 0; i < count; i++) {
    char path[TY_CACHE_PATH];
    // The child of a fork may begin a batch again, of which a part is loaded.
    if (!batch[i]->library &&
        (!ty_code_cache_find(&cache, batch[i]->name, path) || !load(batch[i], path)))
      missing[n_missing++] = batch[i];
    else atomic_store(&batch[i]->code.is_settled, true);
  }
  int built = n_missing ? build(n, &cache, missing, n_missing) : 0;
  if (built) ty_code_cache_prune(&cache);
  return (ty_native_counts){built, count - n_missing, n_missing - built};
}

// The kernels of a program become hot at about the same time, and starting the compiler costs more
// than compiling one kernel. So the thread waits for a few to gather.
static void *work(void *native) {
  ty_native *n = native;
  ty_pause(GATHERING_MILLISECONDS, &n->stopping);
  lock(n);
  while (n->next && !atomic_load(&n->stopping)) {
    kernel *batch[LARGEST_BATCH];
    int count = 0;
    for (kernel *k = n->next; k && k->isa == n->next->isa && count < LARGEST_BATCH; k = k->next)
      batch[count++] = k;
    unlock(n);
    ty_native_counts counts = settle(n, batch, count);
    ty_fork_hold();
    lock(n);
    n->counts.built += counts.built;
    n->counts.cached += counts.cached;
    n->counts.failed += counts.failed;
    for (; count--; n->next = n->next->next) {
      ty_free(n->next->source);
      n->next->source = NULL;
      atomic_store(&n->next->code.is_settled, true);
    }
    ty_fork_release();
    pthread_cond_broadcast(&n->settled);
  }
  n->is_working = false;
  pthread_cond_broadcast(&n->settled);
  unlock(n);
  return NULL;
}

static void start_working(ty_native *n) {
  if (n->is_working || !n->next) return;
  if (n->must_join) pthread_join(n->thread, NULL);
  n->is_working = n->must_join = ty_thread_start(&n->thread, work, n);
}

static bool has_name(const void *k, const void *name) {
  return strcmp(((const kernel *)k)->name, name) == 0;
}

static kernel *add(ty_native *n, uint64_t key, kernel wanted, const char *source) {
  kernel *k = n->known.count < MOST_KERNELS ? ty_alloc(sizeof *k) : NULL;
  if (!k) return NULL;
  *k = wanted;
  k->source = ty_strdup(source);
  if (!k->source || !ty_map_add(&n->known, key, k)) {
    ty_free(k->source);
    ty_free(k);
    return NULL;
  }
  *n->end = k;
  n->end = &k->next;
  if (!n->next) n->next = k;
  return k;
}

// Its name is a digest of all that the code depends on.
const ty_code *ty_native_request(ty_native *n, ty_isa isa, const char *source) {
  uint64_t digest[2];
  for (int i = 0; i < 2; i++)
    digest[i] = ty_hash_string(ty_compiler_digest(isa, n->prelude_digest[i]), source);
  kernel wanted = {.isa = isa};
  snprintf(wanted.name, sizeof wanted.name, "k%016" PRIx64 "%016" PRIx64, digest[0], digest[1]);
  lock(n);
  kernel *k = ty_map_find(&n->known, digest[0], has_name, wanted.name);
  if (!k) k = add(n, digest[0], wanted, source);
  start_working(n);
  unlock(n);
  return k ? &k->code : NULL;
}

bool ty_native_is_ready(ty_native *n, const ty_code *code) {
  if (!code) return false;
  // After a fork, the child compiles what the parent had requested.
  if (n->waits || (n->was_forked && !atomic_load(&code->is_settled))) {
    lock(n);
    start_working(n);
    n->was_forked = false;
    while (n->waits && n->is_working && ((const kernel *)code)->source)
      pthread_cond_wait(&n->settled, &n->lock);
    unlock(n);
  }
  return atomic_load(&code->is_settled) && code->run;
}
