#include "src/formats/hub_cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/alloc.h"

// The first variable that is set counts, as in huggingface_hub.
static const struct {
  const char *variable, *below;
} settings[] = {
    {"HF_HUB_CACHE", ""},
    {"HUGGINGFACE_HUB_CACHE", ""},
    {"HF_HOME", "/hub"},
    {"XDG_CACHE_HOME", "/huggingface/hub"},
    {"HOME", "/.cache/huggingface/hub"},
};

static bool find_cache(char resolved[PATH_MAX]) {
  for (size_t i = 0; i < TY_COUNT(settings); i++) {
    const char *value = getenv(settings[i].variable), *home = getenv("HOME");
    if (!value || !*value) continue;
    bool is_at_home = home && strncmp(value, "~/", 2) == 0;
    char cache[PATH_MAX];
    return snprintf(cache, sizeof cache, "%s%s%s", is_at_home ? home : "", value + is_at_home,
                    settings[i].below) < PATH_MAX &&
           realpath(cache, resolved);
  }
  return false;
}

// The cache's folder may hold the user's own files too, so the path must lead into a repository's.
bool ty_is_in_hub_cache(const char *path) {
  char cache[PATH_MAX], file[PATH_MAX];
  if (!find_cache(cache) || !realpath(path, file)) return false;
  size_t length = strlen(cache);
  if (strncmp(file, cache, length) != 0) return false;
  const char *inside = file + length;
  if (strncmp(inside, "/blobs/", 7) == 0) return strchr(inside + 7, '/'); // shared by repositories
  return (strncmp(inside, "/models--", 9) == 0 || strncmp(inside, "/datasets--", 11) == 0) &&
         strchr(inside + 1, '/');
}
