// Shows on one core how a run would divide among many. The linker sends the command's calls of
// ty_parallel here, which runs the parts of each job one after another and times them. A script gets
// the global function `take_jobs`.
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdlib.h>

#include "src/base/alloc.h"
#include "src/base/clock.h"
#include "src/base/pool.h"

enum { CORES = 16, SAMPLED_PARTS = 256 };

// Seconds: of all jobs, of those that are even on the most threads, and of the slowest core of each.
static double in_jobs, in_even_jobs, on_slowest;
static bool is_in_job;

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Parts are even if the median one takes at least two thirds of their mean. The longest says little
// on one core, where the first part fetches the operands for all the others.
static bool are_even(double *parts, int64_t count, double total) {
  int64_t sampled = TY_MIN(count, SAMPLED_PARTS);
  qsort(parts, sampled, sizeof *parts, by_value);
  return count >= CORES && 3 * parts[sampled / 2] * (double)count >= 2 * total;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __wrap_ty_parallel(int threads, int64_t count, int64_t grain, ty_task task, void *arg);
void __wrap_luaL_openlibs(lua_State *L);
void __real_luaL_openlibs(lua_State *L);

// Each part goes to the core that is free first, as stealing would have it.
void __wrap_ty_parallel(int threads, int64_t count, int64_t grain, ty_task task, void *arg) {
  if (count <= 0) return;
  if (is_in_job || threads <= 1) {
    task(arg, 0, count, 0);
    return;
  }
  double busy[CORES] = {0}, parts[SAMPLED_PARTS], total = 0, slowest = 0;
  is_in_job = true;
  grain = TY_MAX(grain, 1);
  for (int64_t begin = 0; begin < count; begin += grain) {
    int core = 0;
    for (int other = 1; other < TY_MIN(threads, CORES); other++)
      if (busy[other] < busy[core]) core = other;
    double began = ty_seconds();
    task(arg, begin, TY_MIN(begin + grain, count), 0);
    double took = ty_seconds() - began;
    parts[begin / grain % SAMPLED_PARTS] = took;
    total += took;
    busy[core] += took;
    slowest = TY_MAX(slowest, busy[core]);
  }
  is_in_job = false;
  in_jobs += total;
  on_slowest += slowest;
  if (threads >= CORES && are_even(parts, TY_CEIL_DIV(count, grain), total))
    in_even_jobs += total;
}

// Gives the three sums, and clears them.
static int take_jobs(lua_State *L) {
  lua_pushnumber(L, in_jobs);
  lua_pushnumber(L, in_even_jobs);
  lua_pushnumber(L, on_slowest);
  in_jobs = in_even_jobs = on_slowest = 0;
  return 3;
}

void __wrap_luaL_openlibs(lua_State *L) {
  __real_luaL_openlibs(L);
  lua_register(L, "take_jobs", take_jobs);
}
// NOLINTEND(bugprone-reserved-identifier)
