// ty.jit. The function always runs, and each op call in it is a statement, which is matched with
// those of earlier calls. A statement that matches costs no building; one that is new is built into
// IR. At a read, or at the end, what is pending runs as a compiled program.
//
// A builder whose tracer is a trace gives values that have a type and a number, and no data.
#pragma once

#include "src/exec/runner.h"
#include "src/grad/cuts.h"
#include "src/runtime/ranks.h"

typedef struct ty_trace ty_trace;

// What the calls of one function share: the statements seen, the compiled programs, and counts.
typedef struct ty_jit ty_jit;

// A line at which calls broke or compiled, and why.
typedef struct ty_jit_event {
  const ty_frame *line; // may be NULL
  const char *reason;
  bool is_break;
  int64_t count;
} ty_jit_event;

typedef struct ty_jit_stats {
  int64_t calls, compiles, breaks;
  TY_VEC(ty_jit_event) events;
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
  // May put another program, with the same inputs and results, in the place of a new one.
  ty_status (*rewrite)(ty_trace *trace, ty_program **program);
  ty_status (*run)(ty_trace *trace, ty_runner *runner, const ty_request *request,
                   ty_tensor *results);
  // Whether a float of the call in progress may have come from a value that was read.
  bool (*may_take_read)(ty_trace *trace);
} ty_trace_host;

typedef TY_VEC(uint64_t) ty_words;

// A break that failed, and whose checks and assignments are still to be decided.
typedef struct ty_setback {
  size_t n_ops;     // of the path at that break; 0 if there is none
  int64_t op_id;    // of the op of the path that failed, or 0
  bool may_retry;   // the ops from that one on too
  bool has_met_end; // of some batches
  bool is_reported; // for the host, which sets it once it has raised the error
} ty_setback;

// One call.
struct ty_trace {
  ty_tracer tracer; // first, so that a builder leads to the rest
  const ty_trace_host *host;
  ty_context *context;
  ty_program *lines;    // keeps lines for as long as the context lasts
  uint64_t site;        // a digest of the place of the call in progress, which the host keeps true
  const ty_frame *line; // of the last statement
  bool is_running;      // a program of its own, whose kernels may call the host
  int depth;            // of the branches and loops that are open

  ty_jit *jit;
  struct ty_path *path;
  const struct ty_path *building; // while a statement is built, which may call the user's code
  size_t at;                      // the number of statements so far
  ty_words key;
  const ty_frame *new_line; // of the first statement since the last break that had to be built
  ty_map known;             // by the number of a value: its tensor
  TY_VEC(struct ty_known *) held;
  ty_map inputs;                   // by the identity of an eager value: the number that it has here
  TY_VEC(double) numbers;          // of the statements that match whatever their number is
  TY_VEC(uint64_t) versions;       // of the path's variables, when each was read
  size_t first_op, first_variable; // since the last break
  uint64_t last_version;
  bool has_writes; // since the last break
  bool has_failed; // at some break, whose values are then not known
  ty_setback setback;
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

// The tensor of a value, if it has been computed. It lasts as long as the trace.
const ty_tensor *ty_trace_known(const ty_trace *trace, int32_t id);
// The value in the IR, if a statement is being built into `program`; else NULL.
ty_value *ty_trace_value_in(const ty_trace *trace, const ty_program *program, int32_t id);
// Whether there are assignments that a break could make now.
bool ty_trace_can_write(const ty_trace *trace);
// A break: computes these values, runs the checks and writes the variables. `reason` is for the
// statistics; without one it is the end of the call, after which only these values are known.
//
// If it fails, nothing is written yet. Should the call go on, its next statement or break makes the
// pending assignments: all of them if they do not need the op that failed, and else those before
// it.
ty_status ty_trace_compute(ty_trace *trace, const int32_t *ids, int count, const char *reason);
// Drops the assignments of a break that has failed, since its error is leaving the call.
void ty_trace_give_up(ty_trace *trace);
// After the last break: the lineage, which is borrowed, of its result at this position.
ty_lineage *ty_trace_lineage(const ty_trace *trace, int index);
// Whether the call has used an op whose gradient is the user's own code.
bool ty_trace_calls_scripts(const ty_trace *trace);

// Takes note that a value has left the call: a traced one, an eager one, or for NULL only `from`.
ty_status ty_trace_note_read(ty_trace *trace, uint64_t serial, ty_cut cut, ty_value *x,
                             ty_provenance from);
// The value in the IR that a traced or an eager value is, or NULL.
ty_value *ty_trace_find(const ty_trace *trace, const ty_value *x);
// Gives a search what the call knows of its inputs and reads.
void ty_trace_prepare_search(ty_trace *trace, ty_cut_search *search);
