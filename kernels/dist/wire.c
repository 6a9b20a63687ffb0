// Loading MPI, and sending and receiving bytes with it.
#include "kernels/dist/wire.h"

#ifdef TY_HAS_MPI

#include <dlfcn.h>
#include <mpi.h>
#include <string.h>

#include "src/base/alloc.h"
#include "src/base/optional.h"
#include "src/base/vec.h"

// MPI leaks as it starts and ends. What its own threads leak can be told by the name of the
// plug-in, if that stays loaded.
#ifdef __SANITIZE_ADDRESS__
#include <link.h>
#include <sanitizer/lsan_interface.h>
static void keep_plugins(void) {
  for (const struct link_map *loaded = _r_debug.r_map; loaded; loaded = loaded->l_next)
    if (strstr(loaded->l_name, "/mca_")) dlopen(loaded->l_name, RTLD_LAZY | RTLD_NODELETE);
}
#define LEAKING(call) (__lsan_disable(), keep_plugins(), (call), __lsan_enable())
#else
#define LEAKING(call) (call)
#endif

#define LIBRARY "libmpi.so.40"
// clang-format off
#define FUNCTIONS(X) X(MPI_Initialized) X(MPI_Init_thread) X(MPI_Finalize) X(MPI_Comm_set_errhandler) \
  X(MPI_Isend) X(MPI_Irecv) X(MPI_Testall) X(MPI_Error_string)
// clang-format on
#define FIND(name) found = found && ty_find_symbol(library, #name, (void *)&mpi.name);

enum { LONGEST_MESSAGE = 1 << 30, TAG = 0x5459 }; // MPI counts in `int`

static struct {
  FUNCTIONS(TY_OPTIONAL_FIELD)
  MPI_Comm world;
  MPI_Datatype byte;
  MPI_Errhandler errors_return;
} mpi;

static TY_VEC(MPI_Request) transfers;
static int failure = MPI_SUCCESS;

ty_status ty_wire_check_build(void) { return TY_OK; }

// Open MPI's own plug-ins look for its symbols among the global ones.
ty_status ty_wire_load(void) {
  void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_GLOBAL);
  bool found = library && ty_find_symbol(library, "ompi_mpi_comm_world", (void *)&mpi.world) &&
               ty_find_symbol(library, "ompi_mpi_byte", (void *)&mpi.byte) &&
               ty_find_symbol(library, "ompi_mpi_errors_return", (void *)&mpi.errors_return);
  FUNCTIONS(FIND)
  if (!found)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Open MPI cannot be loaded: %s", dlerror()),
                   "install the package openmpi-bin on every machine");
  int is_taken = 0;
  mpi.MPI_Initialized(&is_taken);
  return is_taken ? ty_fail(TY_PRECONDITION_NOT_MET, "other code in this process has started MPI")
                  : TY_OK;
}

static ty_status status_of(int code) {
  if (code == MPI_SUCCESS) return TY_OK;
  char text[MPI_MAX_ERROR_STRING + 1] = "";
  mpi.MPI_Error_string(code, text, &(int){0});
  return ty_fail(TY_EXTERNAL, "MPI has failed: %s", text);
}

ty_status ty_wire_open(void) {
  int level = 0, code;
  LEAKING(code = mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level));
  TY_TRY(status_of(code));
  if (level < MPI_THREAD_SERIALIZED)
    return ty_fail(TY_UNIMPLEMENTED, "this Open MPI was built without support for threads");
  return status_of(mpi.MPI_Comm_set_errhandler(mpi.world, mpi.errors_return));
}

void ty_wire_close(void) {
  TY_VEC_FREE(&transfers);
  LEAKING(mpi.MPI_Finalize());
}

static void begin(bool sends, int rank, char *data, int64_t bytes) {
  for (int64_t at = 0; at < bytes && failure == MPI_SUCCESS; at += LONGEST_MESSAGE) {
    int count = (int)TY_MIN(bytes - at, LONGEST_MESSAGE);
    MPI_Request request;
    failure = sends ? mpi.MPI_Isend(data + at, count, mpi.byte, rank, TAG, mpi.world, &request)
                    : mpi.MPI_Irecv(data + at, count, mpi.byte, rank, TAG, mpi.world, &request);
    if (failure == MPI_SUCCESS && !TY_VEC_PUSH(&transfers, request)) failure = MPI_ERR_NO_MEM;
  }
}

void ty_wire_send(int to, const void *data, int64_t bytes) { begin(true, to, (char *)data, bytes); }
void ty_wire_receive(int from, void *data, int64_t bytes) { begin(false, from, data, bytes); }

ty_status ty_wire_test(bool *have_ended) {
  int ended = 1;
  if (failure == MPI_SUCCESS && transfers.count)
    failure = mpi.MPI_Testall((int)transfers.count, transfers.items, &ended, MPI_STATUSES_IGNORE);
  *have_ended = ended;
  if (*have_ended) transfers.count = 0;
  return status_of(failure);
}

#else

ty_status ty_wire_check_build(void) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "mpirun started this process, but Tycho was built "
                                           "without MPI"),
                 "install the packages libopenmpi-dev and openmpi-bin, and build again");
}

ty_status ty_wire_load(void) { return ty_wire_check_build(); }
ty_status ty_wire_open(void) { return ty_wire_check_build(); }
void ty_wire_close(void) {}
void ty_wire_send(int to, const void *data, int64_t bytes) {}
void ty_wire_receive(int from, void *data, int64_t bytes) {}
ty_status ty_wire_test(bool *have_ended) { return ty_wire_check_build(); }

#endif
