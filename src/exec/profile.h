// Measuring runs and eager ops. Whatever is measured is a span, and spans nest. A span's time is
// self time: it excludes the spans inside it, so every nanosecond is counted once.
#pragma once

#include "src/exec/runner.h"

typedef enum ty_activity {
  TY_IN_EAGER_OP,
  TY_IN_COMPILED_OP,
  TY_IN_COMPILER, // passes, lowering and binding
  TY_IN_EXECUTOR, // the rest of a run
  TY_IN_PROFILER,
  TY_ACTIVITY_COUNT
} ty_activity;

// The totals for one op at one line of one layer. Its strings belong to the profile.
typedef struct ty_tally {
  ty_frame location; // has no caller
  const char *layer, *name;
  ty_activity activity;
  bool backward, falls_back;
  int index; // among the tallies
  int64_t calls;
  double nanoseconds, flops, bytes;
} ty_tally;

// A span, as recorded for a trace. Events are ordered by their start.
typedef struct ty_event {
  const ty_tally *tally; // for a group, that of its heaviest member; NULL if it failed
  int64_t start, duration;
  double flops, bytes;
  size_t live; // bytes of tensors at its end
  int members;
} ty_event;

typedef struct ty_interval {
  int64_t start, inner;    // the time of the spans inside it
  size_t event;            // from 1, or 0
  const ty_origin *caller; // of a run
} ty_interval;

// Times are in nanoseconds since the profile was opened.
typedef struct ty_profile {
  ty_watcher watcher;
  ty_observer observer;
  ty_context *context; // NULL once it has stopped
  struct ty_profile *outer;
  int64_t epoch, elapsed, spent[TY_ACTIVITY_COUNT];
  size_t peak, earlier_peak;
  TY_VEC(ty_interval) spans;
  TY_VEC(ty_tally *) tallies;
  TY_VEC(ty_event) events;
  size_t most_events, dropped_events;
  bool failed; // memory ran out, and nothing has been measured since
  ty_map known;
  ty_arena arena;
} ty_profile;

// Measures all that the context does from now on. A profile that was already open is paused until
// this one stops.
void ty_profile_open(ty_profile *profile, ty_context *context, size_t most_events);
void ty_profile_stop(ty_profile *profile);
// Stops the profile, if it is still measuring, and frees it.
void ty_profile_free(ty_profile *profile);
// The profile that is measuring, or NULL.
ty_profile *ty_profile_of(const ty_context *context);

int64_t ty_profile_now(const ty_profile *profile);
// Counts the time from `start` until now as the profiler's overhead.
void ty_profile_discount(ty_profile *profile, int64_t start);
// The line and the layer of `origin`, in memory that lasts as long as the profile.
ty_origin ty_profile_keep(ty_profile *profile, const ty_origin *origin);
// `ty_run`, measured. `caller` is the line that is charged for compiling.
ty_status ty_profile_run(ty_profile *profile, const ty_origin *caller, ty_runner *runner,
                         const ty_request *request, ty_tensor *results);
