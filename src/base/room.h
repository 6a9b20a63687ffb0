// The address space that `ulimit -v` and `ulimit -d` leave. Other libraries hang or abort when they
// find none, so Tycho looks before it calls them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "src/base/status.h"

// The lower of the two caps in bytes, or SIZE_MAX if there is none.
size_t ty_address_cap(void);

// Whether that many more bytes could be mapped now. Without a cap it is true.
bool ty_has_room(size_t bytes);

// The same as a status, for a library that is about to need that many bytes.
ty_status ty_need_room(const char *library, size_t bytes);
