// A segment is what one break computes: the ops of a path that its values, checks and assignments
// need, as far back as values that are known.
//
// Nobody knows at a break which tensors Lua will still use. So a segment gives only what is asked
// for. If a later one has to compute one of its values again, it learns to give that too.
#pragma once

#include "src/grad/activity.h"
#include "src/jit/path.h"
#include "src/jit/template.h"

typedef struct ty_break {
  const int32_t *ids;
  int count;
  bool is_last;
  bool is_stale; // some variable is no longer what the statements read
  bool is_retry; // of the checks and assignments of a break that failed
  size_t n_ops;  // the checks and assignments among the first so many ops of the path are made
} ty_break;

// What an input of a segment's program is fed: a known value, or else a constant of the path.
typedef struct ty_source {
  int32_t id;
  const ty_tensor *constant;
} ty_source;

typedef struct ty_segment {
  TY_VEC(int32_t) wanted; // by later segments
  bool is_current;        // what follows was made with all of those in mind
  TY_VEC(ty_source) sources;
  TY_VEC(const ty_value *) results; // values of the path
  TY_VEC(int64_t) op_ids; // for each op of its program, the id of the op of the path that it serves
  ty_flow flow;           // of the whole call, if this is its last segment
  bool is_empty;
  bool replays;           // it begins with all earlier collectives of the call, from the journal
  bool has_asked_earlier; // it needed a value that an earlier segment will give from the next call
                          // on
  ty_signature signature;
  uint64_t template_serial; // of the one that it last ran on
} ty_segment;

void ty_segment_free(ty_segment *segment);
ty_status ty_run_segment(ty_trace *trace, ty_segment *segment, const ty_break *request);
// Gives the segment as a program, and sets its sources and results.
ty_status ty_cut_segment(ty_trace *trace, ty_segment *segment, const ty_break *request,
                         ty_program **program);

// An empty place for the data of a value, which is known once it is filled. NULL without memory.
ty_tensor *ty_trace_reserve(ty_trace *trace, int32_t id);

// Whether an op of the body changes a variable.
static inline bool ty_is_write(const ty_op *op) {
  return !op->block->owner && ty_is_assignment(op);
}
