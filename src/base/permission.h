// What the host lets a context access outside its own memory, as a set of TYCHO_ALLOW_* flags.
#pragma once

#include "include/tycho_lua.h"
#include "src/base/status.h"

// A PreconditionNotMet that names the first of `needed` that is denied.
ty_status ty_permit(unsigned denied, unsigned needed);
// Such as "files", for one permission; NULL for one that this version lacks.
const char *ty_permission_word(unsigned permission);
