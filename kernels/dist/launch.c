// Reading the rank and the size of the job from the launcher's environment variables.
#include "kernels/dist/launch.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/processors.h"

// The variables in which other launchers tell a process of its job. None of them is set for the
// script of a batch job, or it has the value of the first task there.
typedef struct launcher {
  const char *name;
  const char *size, *rank; // either may be NULL
  int first_rank;
  bool hides_size; // its first process cannot tell whether there are others
} launcher;

static const launcher launchers[] = {
    {"torchrun", "WORLD_SIZE"},
    {"Horovod", "HOROVOD_SIZE", "HOROVOD_RANK"},
    {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    {"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK"},
    {"LSF's jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"},
    {"LSF's blaunch", NULL, "LSF_PM_TASKID", .first_rank = 1, .hides_size = true},
    {"PBS", NULL, "PBS_VNODENUM"},
    {"PBS", NULL, "PBS_TASKNUM", .first_rank = 1}, // the job's script is task 1
    {"MVAPICH", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    {"MVAPICH", "MPIRUN_NPROCS", "MPIRUN_RANK"},
    {"a launcher with PMI", "PMI_SIZE", "PMI_RANK", .hides_size = true},
    {"Hydra", "MPI_LOCALNRANKS", "PMI_ID", .hides_size = true},
    {"Cray's PALS", "PALS_LOCAL_SIZE", "PALS_RANKID", .hides_size = true},
    {"Cray's ALPS", NULL, "ALPS_APP_PE", .hides_size = true},
    {"IBM's POE", NULL, "MP_CHILD", .hides_size = true},
    {"a launcher with PMIx", "PMIX_SIZE", "PMIX_RANK", .hides_size = true},
    {"mpirun, without its rank", "OMPI_COMM_WORLD_SIZE"},
};

// What shows that another launcher has started several processes, or may have.
typedef struct evidence {
  const char *launcher, *variable; // NULL if nothing does
  int value, size;                 // the size is 0 if it is not known
} evidence;

static ty_launch launch = {.size = 1, .neighbours = 1};
static evidence foreign;

// -1 if it is not a number from 0 up.
static int number_in(const char *variable) {
  const char *text = variable ? getenv(variable) : NULL;
  char *end = NULL;
  long number = text && *text ? strtol(text, &end, 10) : -1;
  return number < 0 || number > INT_MAX || *end ? -1 : (int)number;
}

static evidence find_other_launcher(void) {
  evidence by_rank = {0}, doubt = {0};
  bool is_single = false;
  for (const launcher *l = launchers; l < launchers + TY_COUNT(launchers); l++) {
    int size = number_in(l->size), rank = number_in(l->rank);
    if (size > 1) return (evidence){l->name, l->size, size, size};
    is_single |= size == 1;
    if (rank > l->first_rank) by_rank = (evidence){l->name, l->rank, rank};
    if (rank == l->first_rank && l->hides_size) doubt = (evidence){l->name, l->rank, rank};
  }
  // SLURM_NTASKS counts a whole allocation, unless srun has made a step of it.
  int tasks = number_in("SLURM_NTASKS");
  if (tasks > 1 && number_in("SLURM_STEP_ID") >= 0 && number_in("SLURM_STEP_NUM_TASKS") < 0)
    return (evidence){"Slurm", "SLURM_NTASKS", tasks, tasks};
  return by_rank.launcher || is_single ? by_rank : doubt;
}

static void read_environment(void) {
  int rank = number_in("OMPI_COMM_WORLD_RANK"), size = number_in("OMPI_COMM_WORLD_SIZE");
  int neighbours = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (rank >= 0 && rank < size) launch = (ty_launch){true, rank, size, TY_MAX(neighbours, 1)};
  else foreign = find_other_launcher();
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
  if (ty_launch_of_process()->by_mpirun || !foreign.launcher) return TY_OK;
  ty_phrase count = {"several"};
  if (foreign.size) snprintf(count.text, sizeof count.text, "%d", foreign.size);
  ty_status error =
      ty_fail(TY_UNIMPLEMENTED, "this %s one of %s processes of %s (%s=%d), which it cannot join",
              foreign.value ? "is" : "may be", count.text, foreign.launcher, foreign.variable,
              foreign.value);
  return ty_hint(error, "start the job with the mpirun of Open MPI (on Debian, mpirun.openmpi), "
                        "also inside a batch job; under `mpirun -n 1` a process trains alone");
}
