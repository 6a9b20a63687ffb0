// Opening a plug-in's library, and adding all that it describes or nothing.
#include "src/api/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "src/api/objects.h"
#include "src/api/plugin_engine.h"
#include "src/base/fork.h"
#include "src/formats/file.h"

enum { MOST_PLUGINS = 256, LONGEST_WORD = 64 };

// Fixed storage, so that unloading the library leaves nothing behind.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const tycho_plugin *loaded[MOST_PLUGINS];
static size_t n_loaded;

bool ty_is_plugin_word(const char *name) {
  static const char letters[] = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  size_t length = name ? strspn(name, letters) : 0;
  return length && length <= LONGEST_WORD && !name[length] && (*name < '0' || *name > '9');
}

ty_status ty_plugin_failure(tycho_failure *failure, const char *part) {
  return ty_fail(TY_EXTERNAL, "in %s: %.*s", part, (int)sizeof failure->message,
                 *failure->message ? failure->message : "it failed without saying why");
}

// The system's loader would wait on a pipe, and would crash on a library that is cut short.
static ty_status check_file(const char *path) {
  struct stat facts;
  if (stat(path, &facts)) return ty_system_error(errno);
  FILE *file = S_ISREG(facts.st_mode) ? fopen(path, "rbe") : NULL;
  if (!file && S_ISREG(facts.st_mode)) return ty_system_error(errno);
  ElfW(Ehdr) header;
  bool is_elf = file && fread(&header, sizeof header, 1, file) == 1 &&
                memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  if (file) fclose(file);
  if (!is_elf)
    return ty_hint(TY_INVALID("it is not a shared library"),
                   "build a plug-in as in: cc -shared -fPIC plugin.c -o plugin.so");
  bool is_native = header.e_ehsize == sizeof header; // the loader refuses the others
  if (is_native &&
      header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > (uint64_t)facts.st_size)
    return TY_INVALID("the library is cut short");
  return TY_OK;
}

// Without a slash in the path, the system would look in its own folders.
static ty_status open_library(const char *path, void **library) {
  TY_TRY(check_file(path));
  ty_text full = {0};
  ty_text_printf(&full, "%s%s", strchr(path, '/') ? "" : "./", path);
  *library = full.failed ? NULL : dlopen(full.data, RTLD_NOW | RTLD_LOCAL);
  ty_status status = *library      ? TY_OK
                     : full.failed ? ty_out_of_memory()
                                   : ty_fail(TY_EXTERNAL, "it cannot be loaded: %s", dlerror());
  ty_text_free(&full);
  return status;
}

// Nothing else is looked at first, since another version may have changed anything else.
static ty_status check_entry(const tycho_plugin *plugin) {
  if (!plugin)
    return ty_hint(TY_INVALID("the library is no plug-in: it has no tycho_plugin_entry"),
                   "include tycho_plugin.h, and define: const tycho_plugin tycho_plugin_entry");
  if (plugin->interface_version != TYCHO_PLUGIN_INTERFACE)
    return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET,
                           "the plug-in has interface version %d, and Tycho " TY_VERSION
                           " has version %d",
                           plugin->interface_version, TYCHO_PLUGIN_INTERFACE),
                   "build it with this Tycho's header, and set interface_version to "
                   "TYCHO_PLUGIN_INTERFACE");
  return plugin->name && *plugin->name ? TY_OK : TY_INVALID("the plug-in has no name");
}

// Every part is checked before any is added.
static ty_status add(const tycho_plugin *plugin, bool *is_new) {
  for (size_t i = 0; i < n_loaded; i++) {
    if (loaded[i] == plugin) return TY_OK;
    if (strcmp(loaded[i]->name, plugin->name) == 0)
      return ty_fail(TY_ALREADY_EXISTS, "a plug-in named '%s' has been loaded from another file",
                     plugin->name);
  }
  if (n_loaded == MOST_PLUGINS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "a process has room for %d plug-ins", MOST_PLUGINS);
  TY_TRY(ty_plugin_ops_check(plugin));
  TY_TRY(ty_plugin_engines_check(plugin));

  ty_plugin_ops_add(plugin);
  ty_plugin_engines_add(plugin);
  loaded[n_loaded++] = plugin;
  *is_new = true;
  return TY_OK;
}

static ty_status load(const char *path, const tycho_plugin **plugin) {
  void *library;
  TY_TRY(open_library(path, &library));
  const tycho_plugin *entry = dlsym(library, "tycho_plugin_entry");
  ty_status status = check_entry(entry);
  bool is_new = false;
  pthread_mutex_lock(&lock);
  if (!status) status = add(entry, &is_new);
  pthread_mutex_unlock(&lock);
  if (!is_new) dlclose(library);
  *plugin = status ? NULL : entry;
  return status;
}

ty_status ty_load_plugin(const char *path, const tycho_plugin **plugin) {
  *plugin = NULL;
  TY_API_NEED(path);
  ty_fork_hold();
  ty_status status = load(path, plugin);
  ty_fork_release();
  return ty_prefix(status, "%s: ", path);
}

tycho_error *tycho_load_plugin(tycho_context *context, const char *path) {
  ty_status status = ty_api_core(context, &(ty_context *){0});
  if (!status) status = ty_load_plugin(path, &(const tycho_plugin *){0});
  return ty_api_error_in(__func__, status);
}
