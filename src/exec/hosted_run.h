// Running a program whose ops may reach outside it: custom ops, and reads of batches.
#pragma once

#include "src/exec/runner.h"

// As `ty_run`, which it makes safe against whatever a custom kernel does, and which it reports to
// the program's readers, so that a run that fails takes no batch.
ty_status ty_run_hosted(ty_runner *runner, ty_context *context, ty_feed *feeds, size_t n_feeds,
                        const char *const *fetches, size_t n_fetches, ty_tensor *results);
// Refuses a program that is running, as it is when one of its custom kernels asks.
ty_status ty_check_idle(const ty_program *program);
