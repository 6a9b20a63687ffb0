#include "src/base/permission.h"

#include "src/base/alloc.h"

static const struct {
  unsigned bit;
  const char *word, *what, *name;
} permissions[] = {
    {TYCHO_ALLOW_FILES, "files", "files", "TYCHO_ALLOW_FILES"},
    {TYCHO_ALLOW_NETWORK, "network", "the network", "TYCHO_ALLOW_NETWORK"},
    {TYCHO_ALLOW_PLUGINS, "plugins", "plug-ins", "TYCHO_ALLOW_PLUGINS"},
    {TYCHO_ALLOW_COMPILER, "compiler", "the compiler", "TYCHO_ALLOW_COMPILER"},
    {TYCHO_ALLOW_TERMINAL, "terminal", "the terminal", "TYCHO_ALLOW_TERMINAL"},
};

ty_status ty_permit(unsigned denied, unsigned needed) {
  for (size_t i = 0; i < TY_COUNT(permissions); i++)
    if (needed & denied & permissions[i].bit)
      return ty_fail(TY_PRECONDITION_NOT_MET, "the host does not allow the use of %s (%s)",
                     permissions[i].what, permissions[i].name);
  return TY_OK;
}

const char *ty_permission_word(unsigned permission) {
  for (size_t i = 0; i < TY_COUNT(permissions); i++)
    if (permissions[i].bit == permission) return permissions[i].word;
  return NULL;
}
