// A path is the statements of one control-flow path through a function, at one set of sizes, and
// the IR that they build. That IR never runs: segments are extracted from it.
#pragma once

#include "src/jit/trace.h"

typedef enum ty_statement_kind { TY_CALL, TY_PRIMITIVE, TY_INPUT, TY_BREAK } ty_statement_kind;

enum { TY_NO_VALUE = -1 };

typedef struct ty_statement {
  const uint64_t *key; // all that decides what it builds, and where it was called; see key.h
  size_t key_length;
  uint64_t prefix; // a digest of the keys up to here
  ty_origin origin;
  const ty_frame *line;
  const int32_t *results;
  int n_results;
  bool is_list, writes;
  // The state of the path after it.
  int depth;
  int32_t n_values;
  size_t n_ops, n_variables;
  struct ty_segment *segment; // of a break, once it has run on this path
} ty_statement;

// What the statements of a path have done to variables. A zeroed history is empty.
typedef struct ty_jit_history {
  ty_map variables;
  int64_t bytes;     // of the variables
  int64_t old_bytes; // of the values that they had before a break, and no longer have
  int most_updates;  // of one parameter
} ty_jit_history;

typedef struct ty_path {
  ty_recording recording;
  TY_VEC(ty_statement *) statements;
  TY_VEC(ty_value *) values;       // by id, for the results of statements
  TY_VEC(const ty_op *) variables; // the `variable` ops, in order
  int n_dynamic;                   // the number of constants whose value each call supplies
  ty_map frames;                   // maps the frames of another program, during a replay
  ty_map first_segments;           // by the id of an op: the segment that first computed it
  // A statement failed while it was being built, so no more may be added.
  bool is_invalid;
  ty_jit_history history;
  int users;
  uint64_t last_used;
} ty_path;

enum { TY_MOST_PATHS = 32, TY_MOST_STATEMENTS = 1 << 17 };

struct ty_jit {
  int references;
  bool is_running;
  uint64_t clock;
  TY_VEC(ty_path *) paths;
  TY_VEC(struct ty_template *) templates;
  ty_jit_stats stats;
};

// Counts a break or a compile.
void ty_jit_note(ty_jit *jit, bool is_break, const ty_frame *line, const char *reason);

// Finds the statement whose key is in `trace->key`: the next one of this path, or that of another
// path with the same prefix, or else a new one. `call` names the user's op.
ty_status ty_trace_advance(ty_trace *trace, const char *call, ty_statement **statement);
// Releases the tensors of the values whose ids are `from` or more.
void ty_trace_forget(ty_trace *trace, int32_t from);

// Copies an origin into a program. `frames` remembers the frames that have been copied.
ty_status ty_copy_origin(ty_program *program, ty_map *frames, ty_origin *origin);
