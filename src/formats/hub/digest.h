// The hashes by which the hub knows its files, through libcrypto.
#pragma once

#include "src/runtime/kernel.h"

// SHA-256, or with `as_git` the SHA-1 that Git gives a file. `hex` gets the digits in lower case.
ty_status ty_digest_file(const ty_runtime *runtime, const char *path, bool as_git, ty_text *hex);
