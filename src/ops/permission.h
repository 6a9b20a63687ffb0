// What the host lets a context reach outside its own memory.
#pragma once

#include "include/tycho_lua.h"
#include "src/ops/context.h"

// Takes a sum of TYCHO_ALLOW_FILES and its kin. A new context is allowed everything.
void ty_context_allow(ty_context *context, unsigned allowed);
// A PreconditionNotMet that names the first of `needed` that is not allowed.
ty_status ty_context_permit(const ty_context *context, unsigned needed);
// Such as "files", for one permission; NULL for one that this version lacks.
const char *ty_permission_word(unsigned permission);
