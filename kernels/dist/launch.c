#include "kernels/dist/launch.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/processors.h"

static ty_launch launch = {.size = 1, .neighbours = 1};
static int foreign_size;

// -1 if it is not a number from 0 up.
static int number_in(const char *variable) {
  const char *text = getenv(variable);
  char *end = NULL;
  long number = text && *text ? strtol(text, &end, 10) : -1;
  return number < 0 || number > INT_MAX || *end ? -1 : (int)number;
}

static void read_environment(void) {
  int rank = number_in("OMPI_COMM_WORLD_RANK"), size = number_in("OMPI_COMM_WORLD_SIZE");
  int neighbours = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (rank >= 0 && rank < size) launch = (ty_launch){true, rank, size, TY_MAX(neighbours, 1)};
  else foreign_size = number_in("PMI_SIZE");
}

const ty_launch *ty_launch_of_process(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_environment);
  return &launch;
}

// A rank that mpirun has bound sees only a part of the machine, which others may share: a socket.
int ty_launch_threads(void) {
  int own = ty_available_cpus(), shared = own, neighbours = ty_launch_of_process()->neighbours;
  if (neighbours > 1 && number_in("OMPI_MCA_orte_bound_at_launch") > 0) {
    int online = (int)sysconf(_SC_NPROCESSORS_ONLN), quota = ty_cgroup_cpus("");
    shared = TY_MIN(online, quota);
  }
  return TY_MAX(1, TY_MIN(own, shared / neighbours));
}

ty_status ty_launch_check(void) {
  if (ty_launch_of_process()->by_mpirun || foreign_size <= 1) return TY_OK;
  return ty_hint(ty_fail(TY_UNIMPLEMENTED,
                         "this is one of %d processes of a launcher that is not Open MPI's",
                         foreign_size),
                 "start the job with the mpirun of Open MPI (on Debian, mpirun.openmpi)");
}

void ty_launch_write(ty_text *out) {
  if (ty_launch_of_process()->by_mpirun)
    ty_text_printf(out, "\n  %-9s %d of %d", "rank", launch.rank + 1, launch.size);
}
