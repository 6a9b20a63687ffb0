// Explains a missing gradient. Either the result does not depend on the value, or the path between
// them was cut by an assignment, a read, a run of a program, or a computation outside the
// recording.
#pragma once

#include "src/grad/flow.h"

typedef enum ty_cut_kind {
  TY_NOT_CUT,
  TY_CUT_BY_ASSIGN,
  TY_CUT_BY_READ,
  TY_CUT_BY_RUN,
  TY_CUT_OUTSIDE,
  TY_CUT_AT_ROOT,   // the caller knows that no gradient reaches `y` itself
  TY_CUT_BY_KERNEL, // a custom op, if its kernel captures the value; only the caller can tell
} ty_cut_kind;

typedef struct ty_cut {
  ty_cut_kind kind;
  const ty_frame *line; // may be NULL
  const ty_op *op;      // of a cut by a kernel
} ty_cut;

// A value that left a call of ty.jit during that call. A value that enters later depends on it if
// its provenance has this serial or, unless this is a feed of a run, a higher one.
typedef struct ty_read {
  uint64_t serial;
  ty_cut cut;
  int32_t id;    // of the value in the recording, or -1
  int32_t input; // the identity of an eager value, which may become an input later; or 0
  ty_provenance from;
} ty_read;

typedef struct ty_cut_search {
  // What the caller gives.
  const ty_entry *entries;
  size_t n_entries;
  const ty_read *reads;
  size_t n_reads;
  ty_value *const *values; // by id, for those of the reads
  bool is_root_cut;
  // What is found.
  TY_VEC(ty_cut) kernels;        // the custom ops that the result depends on
  TY_VEC(const ty_op *) sources; // likewise the inputs and the state, which a run gives values
  struct ty_cut_findings *findings;
} ty_cut_search;

// Searches backwards from `y`. The search must be freed even if this fails.
ty_status ty_search_cuts(ty_cut_search *search, ty_value *y);
// The cut nearest to `y` on a path from a value of its program, or from a variable.
ty_cut ty_cut_of_value(const ty_cut_search *search, const ty_value *x);
ty_cut ty_cut_of_variable(const ty_cut_search *search, const ty_variable *variable);
void ty_cut_search_free(ty_cut_search *search);
