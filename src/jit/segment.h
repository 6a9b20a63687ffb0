// A segment is what one graph break computes: the ops of a path that its values, checks and
// assignments need, back to values that are already known.
//
// At a break it is not known which tensors Lua will still use, so a segment returns only the values
// that were requested. If a later segment has to recompute one of its values, the segment returns
// that value too from the next call on.
#pragma once

#include "src/grad/activity.h"
#include "src/jit/path.h"
#include "src/jit/template.h"

typedef struct ty_break {
  const int32_t *ids;
  int count;
  bool is_last;
  bool is_stale; // some variable has changed since the statements read it
  bool is_retry; // it repeats the checks and assignments of a break that failed
  size_t n_ops;  // it runs the checks and assignments among the first `n_ops` ops of the path
} ty_break;

// What an input of a segment's program is fed: a known value, or else a constant of the path.
typedef struct ty_source {
  int32_t id;
  const ty_tensor *constant;
} ty_source;

typedef struct ty_segment {
  TY_VEC(int32_t) wanted; // the ids of the values that later segments need
  bool is_current;        // the fields below take all of `wanted` into account
  TY_VEC(ty_source) sources;
  TY_VEC(const ty_value *) results; // values of the path
  TY_VEC(int64_t) op_ids; // for each op of its program, the id of the op of the path that it serves
  ty_flow flow;           // of the whole call, if this is its last segment
  bool is_empty;
  bool replays; // it begins with all earlier collectives of the call, from the journal
  // It recomputes a value that an earlier segment will return from the next call on.
  bool recomputes_earlier;
  size_t n_varied; // of the path, when the signature was made
  ty_signature signature;
  uint64_t template_serial; // of the template that it last ran on
} ty_segment;

void ty_segment_free(ty_segment *segment);
ty_status ty_run_segment(ty_trace *trace, ty_segment *segment, const ty_break *request);

// Reserves an empty tensor for a value, which counts as known once the tensor has data. NULL when
// memory runs out.
ty_tensor *ty_trace_reserve(ty_trace *trace, int32_t id);
// Gives a reserved tensor its value, with the reference that `tensor` holds.
void ty_trace_fill(const ty_trace *trace, ty_tensor *reserved, ty_tensor tensor);

// Whether an op of the body changes a variable.
static inline bool ty_is_write(const ty_op *op) {
  return !op->block->owner && ty_is_assignment(op);
}
