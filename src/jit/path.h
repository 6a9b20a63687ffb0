// A path is the statements of one way through a function, at one set of sizes, and the IR that they
// build. That IR never runs: segments are cut from it.
#pragma once

#include "src/jit/history.h"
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

typedef struct ty_path {
  ty_recording recording;
  TY_VEC(ty_statement *) statements;
  TY_VEC(ty_value *) values;       // by id, for the results of statements
  TY_VEC(const ty_op *) variables; // the `variable` ops, in order
  int n_numbers;                   // constants whose value each call gives
  ty_map frames;                   // from those of other programs, while statements are copied
  ty_map first_segments;           // by the id of an op: the segment that first computed it
  bool is_spoilt;                  // a statement has failed half built, so no more may be added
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
// Gives a new path that the cache owns, and makes room for it.
ty_status ty_jit_add_path(ty_jit *jit, ty_path **path);
void ty_path_free(ty_path *path);

// Takes the statement whose key is in `trace->key`: the next of this path, or that of another with
// the same beginning, or else a new one. `call` names the user's op.
ty_status ty_trace_advance(ty_trace *trace, const char *call, ty_statement **statement);
// Forgets the tensors of values from this number on.
void ty_trace_forget(ty_trace *trace, int32_t from);

// Copies an origin into a program. `frames` remembers the frames that have been copied.
ty_status ty_copy_origin(ty_program *program, ty_map *frames, ty_origin *origin);
