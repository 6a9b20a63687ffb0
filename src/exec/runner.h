// Running a program by the names of its values: checks a feed, and remembers what it has compiled
// for recent demands and bound for recent shapes.
#pragma once

#include "src/exec/execute.h"

enum { TY_KEPT_VARIANTS = 16 };

typedef struct ty_runner {
  ty_program *program;
  struct ty_variant *variants[TY_KEPT_VARIANTS]; // the most recent first
  bool gives_feeds; // whether each feed holds a reference, which a run may release early
} ty_runner;

typedef struct ty_feed {
  const ty_value *value; // an input, or a named value at which the program is cut
  ty_tensor tensor;      // borrowed
} ty_feed;

// Finds a value that may be fed or fetched. The error says what there is.
ty_status ty_runner_find(const ty_runner *runner, const char *name, ty_value **value);

typedef struct ty_request {
  ty_feed *feeds; // they are put in the order of the program
  size_t n_feeds;
  const char *const *fetches; // NULL for the program's own results
  size_t n_fetches;
  const ty_map *stand_ins; // these two are as in a ty_execution, and may be NULL
  ty_watcher *watcher;
  bool wants_own_results; // likewise
} ty_request;

// `results` gets a tensor for each result, which belongs to the caller.
ty_status ty_run(ty_runner *runner, ty_context *context, const ty_request *request,
                 ty_tensor *results);
// The kernel program that a run of all inputs to the program's own results executes. Borrowed.
ty_status ty_runner_compiled(ty_runner *runner, ty_context *context, ty_program **compiled);
// Frees the tensor memory that is kept from one run to the next.
void ty_runner_release_memory(ty_runner *runner);
// Drops all that was compiled, as is needed after a change to the program.
void ty_runner_forget(ty_runner *runner);

// A run of a program whose ops may reach outside it: custom ops, and reads of batches.
typedef struct ty_hosted_run {
  ty_program *program;
  ty_buffer **held; // ends with NULL
} ty_hosted_run;

// Refuses a program that is in the middle of a run.
ty_status ty_check_idle(const ty_program *program);
// Every run is bracketed by these two. `outcome` is borrowed.
ty_status ty_begin_hosted_run(ty_program *program, const ty_execution *run, ty_hosted_run *hosted);
void ty_end_hosted_run(const ty_hosted_run *hosted, const ty_error *outcome);
