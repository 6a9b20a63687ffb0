// Loading oneDNN. This much is there even in a build without it.
#pragma once

#include "src/base/status.h"

// Loads it on the first call. Unimplemented if that cannot be done.
ty_status ty_onednn_load(void);
