#include "src/api/plugin_engine.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/api/plugin.h"
#include "src/lower/backend.h"

enum { MOST_ENGINES = 64 };

// An entry is complete before the count includes it, so reading needs no lock.
static const tycho_engine *engines[MOST_ENGINES];
static atomic_size_t n_engines;

static const tycho_engine *loaded_engine(const char *name) {
  for (size_t i = 0, count = n_engines; i < count; i++)
    if (strcmp(engines[i]->name, name) == 0) return engines[i];
  return NULL;
}

static bool is_built_in(const char *name) {
  return strcmp(name, "cpu") == 0 || ty_backend_name(name);
}

static ty_status check_engine(const tycho_plugin *plugin, const tycho_engine *engine) {
  if (!ty_is_plugin_word(engine->name))
    return TY_INVALID("the name of an engine must be letters, digits and underscores, not '%.64s'",
                      engine->name);
  bool is_taken = is_built_in(engine->name) || loaded_engine(engine->name);
  for (const tycho_engine *other = plugin->engines; other < engine; other++)
    is_taken |= strcmp(other->name, engine->name) == 0;
  if (is_taken) return ty_fail(TY_ALREADY_EXISTS, "there is a backend '%s' already", engine->name);
  if (!engine->supports || !engine->build || !engine->run || !engine->free)
    return TY_INVALID("the engine '%s' needs all of supports, build, run and free", engine->name);
  if (n_engines + (size_t)(engine - plugin->engines) >= MOST_ENGINES)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "a process has room for %d engines", MOST_ENGINES);
  return TY_OK;
}

ty_status ty_plugin_engines_check(const tycho_plugin *plugin) {
  for (const tycho_engine *engine = plugin->engines; engine && engine->name; engine++)
    TY_TRY(check_engine(plugin, engine));
  return TY_OK;
}

void ty_plugin_engines_add(const tycho_plugin *plugin) {
  for (const tycho_engine *engine = plugin->engines; engine && engine->name; engine++) {
    engines[n_engines] = engine;
    n_engines++;
  }
}

// Of the command, the module or the library, whichever this code is part of.
static bool find_own_folder(char folder[PATH_MAX]) {
  Dl_info about;
  struct link_map *own = NULL;
  if (!dladdr1((const void *)engines, &about, (void **)&own, RTLD_DL_LINKMAP) ||
      !realpath(*own->l_name ? own->l_name : "/proc/self/exe", folder))
    return false;
  *strrchr(folder, '/') = '\0';
  return true;
}

static bool is_in(const char *folder, const char *below, const char *name, char path[PATH_MAX]) {
  return snprintf(path, PATH_MAX, "%s%s/tycho-%s.so", folder, below, name) < PATH_MAX &&
         access(path, F_OK) == 0;
}

// An installed tree may have been moved, so its own folders come before the configured one.
static bool locate(const char *name, char path[PATH_MAX]) {
  static const struct {
    const char *own, *relative;
  } folders[] = {{"", ""},
                 {"/" TY_LIBDIR, "/tycho"},
                 {"/bin", "/../" TY_LIBDIR "/tycho"},
                 {"/" TY_LIBDIR "/lua/5.4", "/../../tycho"},
                 {"/lib/lua/5.4", "/../../../" TY_LIBDIR "/tycho"}};
  char own[PATH_MAX];
  for (size_t i = find_own_folder(own) ? 0 : TY_COUNT(folders); i < TY_COUNT(folders); i++)
    if (ty_ends_with(own, folders[i].own) && is_in(own, folders[i].relative, name, path))
      return true;
  return is_in(TY_FULL_LIBDIR, "/tycho", name, path);
}

bool ty_may_be_engine(const char *name) { return !is_built_in(name) && ty_is_plugin_word(name); }

ty_status ty_find_engine(const char *name, const tycho_engine **engine) {
  *engine = loaded_engine(name);
  if (*engine || !ty_may_be_engine(name)) return TY_OK;
  char path[PATH_MAX];
  if (locate(name, path)) {
    TY_TRY(ty_load_plugin(path, &(const tycho_plugin *){0}));
    *engine = loaded_engine(name);
    return *engine ? TY_OK : TY_INVALID("%s: the plug-in has no engine '%s'", path, name);
  }
  if (strcmp(name, "onnxruntime") != 0) return TY_OK;
  return ty_hint(
      ty_fail(TY_UNIMPLEMENTED,
              "the backend 'onnxruntime' needs the plug-in tycho-onnxruntime.so, "
              "which is neither beside Tycho nor in %s/tycho",
              TY_FULL_LIBDIR),
      "install conda-forge's onnxruntime-cpp (scripts/setup test does, if micromamba is on PATH), "
      "or set ONNXRUNTIME_ROOT to a folder with ONNX Runtime's include and lib; then build again");
}
