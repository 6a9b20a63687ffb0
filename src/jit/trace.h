// ty.jit. The function always runs. Each op call in it is a statement, which is matched with those
// of earlier calls, and only a new statement is built into IR. At a graph break, which is a read of
// a value or the end of the call, the pending ops run as a compiled program.
//
// A builder whose tracer is a trace gives values that have a type and an id, but no data.
#pragma once

#include "src/exec/runner.h"
#include "src/grad/cuts.h"
#include "src/runtime/ranks.h"

typedef struct ty_trace ty_trace;

// What the calls of one function share: the statements seen, the compiled programs, and counts.
typedef struct ty_jit ty_jit;

typedef enum ty_jit_event_kind {
  TY_JIT_RECORD,
  TY_JIT_COMPILE,
  TY_JIT_BREAK,
  TY_JIT_EVENT_KINDS
} ty_jit_event_kind;

// A line at which calls recorded, compiled or broke, and why.
typedef struct ty_jit_event {
  const ty_frame *line; // may be NULL
  const char *reason;
  ty_jit_event_kind kind;
  int64_t count;
} ty_jit_event;

typedef struct ty_jit_stats {
  int64_t calls, counts[TY_JIT_EVENT_KINDS];
  TY_VEC(ty_jit_event) events;
  bool has_warned;
} ty_jit_stats;

// NULL when memory runs out.
ty_jit *ty_jit_new(void);
void ty_jit_release(ty_jit *jit);
ty_jit_stats *ty_jit_stats_of(ty_jit *jit);
// Drops the statements and the programs that use a variable, unless a call is using them.
void ty_jit_forget_variable(ty_jit *jit, const ty_variable *variable);

// What a trace needs of the language that it runs in.
typedef struct ty_trace_host {
  // The origin of the call in progress, with its frames in `program`.
  ty_status (*find_origin)(ty_trace *trace, ty_program *program, ty_origin *origin);
  // May replace a new program with one that has the same inputs and results.
  ty_status (*rewrite)(ty_trace *trace, ty_program **program);
  ty_status (*run)(ty_trace *trace, ty_runner *runner, const ty_request *request,
                   ty_tensor *results);
  // Whether a float of the call in progress may have come from a value that was read.
  bool (*may_take_read)(ty_trace *trace);
} ty_trace_host;

typedef TY_VEC(uint64_t) ty_words;

// A break that failed, and whose checks and assignments are still to be decided.
typedef struct ty_failed_break {
  size_t n_ops;     // of the path at that break; 0 if there is none
  int64_t op_id;    // of the op of the path that failed, or 0
  bool may_retry;   // the failed op and those after it may be tried again too
  bool reached_eof; // a reader ran out of batches
  bool is_reported; // the host sets this once it has raised the error
} ty_failed_break;

// One call.
struct ty_trace {
  ty_tracer tracer; // first, so that a builder's tracer can be cast to the trace
  const ty_trace_host *host;
  ty_context *context;
  ty_program *lines; // keeps lines for as long as the context lasts
  // A digest of the source location of the op call in progress. The host keeps it up to date.
  uint64_t site;
  const ty_frame *line; // of the last statement
  bool may_return;      // the results of the last statement have outlived an earlier call
  bool is_running;      // one of its programs is running, and may call the host
  int depth;            // of the branches and loops that are open

  ty_jit *jit;
  struct ty_path *path;
  const struct ty_path *building; // while a statement is built, which may call the user's code
  size_t at;                      // the number of statements so far
  ty_words key;
  const ty_frame *new_line; // of the first statement since the last break that had to be built
  const char *novelty;      // why the call began to record, or NULL if it has not
  TY_VEC(struct ty_known *) known; // by the id of a value: its tensor, or NULL
  TY_VEC(struct ty_known *) held;
  ty_map inputs;                   // from the identity of an eager value to its input
  TY_VEC(double) dynamic_numbers;  // the numbers that were left out of the keys
  TY_VEC(uint64_t) versions;       // of the path's variables, when each was read
  size_t first_op, first_variable; // since the last break
  uint64_t last_version;
  bool has_writes; // since the last break
  bool has_failed; // a break has failed, so its values are not known
  ty_failed_break failed_break;
  ty_entries entries; // the values that have a provenance
  TY_VEC(ty_read) reads;
  uint64_t last_read; // the serial of the latest read that gave Lua numbers, or 0
  ty_journal journal; // the collectives of the call so far
  ty_arena arena;
};

// A trace that failed to open must be closed too.
ty_status ty_trace_open(ty_trace *trace, ty_jit *jit, ty_context *context,
                        const ty_trace_host *host, ty_program *lines);
void ty_trace_close(ty_trace *trace);

// The host may skip the builder for a call that is written as an earlier one was. Its spelling is a
// digest, other than 0, of its site, its op and its arguments, with traced values as their ids.
//
// If the next statement has that spelling, this takes it and sets `result` to its value in the IR,
// which is NULL for a statement without one. Otherwise it does nothing, and gives false.
bool ty_trace_repeat(ty_trace *trace, uint64_t spelling, const ty_value **result,
                     ty_status *status);
// Follows the call that the builder had to make. `at` is from before it, and `result` may be NULL.
void ty_trace_learn(const ty_trace *trace, uint64_t spelling, size_t at, const ty_value *result);
// The id of a traced value, or of an eager one that the call has used; otherwise negative.
int32_t ty_trace_id_of(const ty_trace *trace, const ty_value *x);

// The tensor of a value, if it has been computed. It lasts as long as the trace.
const ty_tensor *ty_trace_known(const ty_trace *trace, int32_t id);
// A trace holds its tensors leniently, so this must come before the data of one is read or shared.
ty_status ty_trace_restore(const ty_trace *trace, int32_t id);
// The value in the IR, if a statement is being built into `program`; else NULL.
ty_value *ty_trace_value_in(const ty_trace *trace, const ty_program *program, int32_t id);
// Whether there are assignments that a break could make now.
bool ty_trace_can_write(const ty_trace *trace);
// A break: computes these values, runs the checks and writes the variables. `reason` is for the
// statistics; without one it is the end of the call, after which only these values are known.
//
// If it fails, nothing has been written. If the call then continues, its next statement or break
// makes the pending assignments: all of them if they do not need the op that failed, and otherwise
// those before that op.
ty_status ty_trace_compute(ty_trace *trace, const int32_t *ids, int count, const char *reason);
// Drops the assignments of a break that has failed, since its error is leaving the call.
void ty_trace_abandon_break(ty_trace *trace);
// After the last break: the lineage, which is borrowed, of its result at this position.
ty_lineage *ty_trace_lineage(const ty_trace *trace, int index);
// Whether the call has used an op whose gradient is the user's own code.
bool ty_trace_calls_scripts(const ty_trace *trace);

// Records that a value has left the call. `x` is traced or eager; if it is NULL, only `from` is
// recorded.
ty_status ty_trace_note_read(ty_trace *trace, uint64_t serial, ty_cut cut, ty_value *x,
                             ty_provenance from);
// The value in the IR that a traced or an eager value is, or NULL.
ty_value *ty_trace_find(const ty_trace *trace, const ty_value *x);
// Initializes a search for cuts with the inputs and the reads of the call.
void ty_trace_prepare_search(ty_trace *trace, ty_cut_search *search);
