// This process among the ranks: joining them, the queue of exchanges, and leaving.
#pragma once

#include "kernels/dist/exchange.h"

// The only way to MPI. Under mpirun the first call loads it and waits for all ranks to do the same.
ty_status ty_world_join(const ty_runtime *runtime);

// Exchanges take place in the order in which they are begun. With `is_awaited`, ty_world_await must
// come next; without, a thread works on the exchange meanwhile.
void ty_world_begin(ty_exchange *exchange, bool is_awaited);
// If it is interrupted, the exchange goes on without it.
ty_status ty_world_await(const ty_runtime *runtime, ty_exchange *exchange);

// Under mpirun, installs an exit handler. A process that fails then says which rank it was, and one
// that succeeds after joining tells the others that it is leaving.
void ty_world_watch_exit(void);
// The line from which the process is about to exit, for those messages.
void ty_world_note_exit(const char *file, int line);
