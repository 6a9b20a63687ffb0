// The log, which goes to standard error, and only when the user has asked for it.
#pragma once

#include "src/base/clock.h"
#include "src/base/text.h"

enum { TY_LOG_TIMES = 1, TY_LOG_LOWERING, TY_LOG_PASSES };

void ty_log(const char *format, ...) TY_PRINTF(1, 2);
