// Bytes from one rank to another, in order: all that Tycho asks of MPI. One thread at a time.
#pragma once

#include "src/base/status.h"

// Fails in a build without MPI, in which nothing else here may be called.
ty_status ty_wire_check_build(void);
ty_status ty_wire_load(void);
// These two wait for all ranks, and must be called by one and the same thread.
ty_status ty_wire_open(void);
void ty_wire_close(void);

// These begin a transfer. Its memory is in use until a test says that all have ended.
void ty_wire_send(int to, const void *data, int64_t bytes);
void ty_wire_receive(int from, void *data, int64_t bytes);
// Makes progress on the transfers, which nothing else does. After a failure they may never end.
ty_status ty_wire_test(bool *have_ended);
