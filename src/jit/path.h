// A path is the statements of one control-flow path through a function, and the IR that they build
// for the sizes of its latest call. That IR never runs: segments are extracted from it.
#pragma once

#include "src/jit/trace.h"

typedef enum ty_statement_kind { TY_CALL, TY_PRIMITIVE, TY_INPUT, TY_BREAK } ty_statement_kind;

enum { TY_NO_VALUE = -1 };

// How much a path holds at some point.
typedef struct ty_extent {
  size_t n_ops, n_variables, n_reads, n_symbols;
  int32_t n_values, n_dynamic;
} ty_extent;

// What every call reads comes first.
typedef struct ty_statement {
  uint64_t spelling;  // the host's digest of a call that had this key, or 0
  uint64_t fitted_at; // the path's clock when it was last known to be current, or 0
  const ty_value *first_result;
  const ty_frame *line;
  double number; // the dynamic number of the call with that spelling
  bool has_number, is_list, writes;
  bool was_refitted; // ever, so it probably will be again
  bool is_control;   // it begins or ends a block
  bool is_returned;  // a result of it has outlived a call
  int depth;         // of the branches and loops that are open after it
  ty_extent after;
  uint64_t *key; // all that decides what it builds, and where it was called; see key.h
  size_t key_length;
  const int32_t *results;
  int n_results;
  int misfits;     // how often it was built anew, as no path could be fitted to its sizes
  uint64_t prefix; // a digest of the outlines of the keys up to here
  ty_origin origin;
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
  bool has_blocks;
  // It keeps its sizes, since it has an op that is Lua code, a block that was abandoned, a gradient
  // that may have changed its blocks, or a statement that new sizes have too often not fitted.
  bool is_rigid;
  ty_variable_reads reads;
  uint64_t clock;      // counts the changes to its ops, from 1
  ty_words changed_at; // by the id of a value: the clock at its latest change, or 0
  size_t n_varied;     // the number of values that have ever changed
  ty_jit_history history;
  int users;
  uint64_t last_used;
} ty_path;

static inline ty_extent ty_extent_before(const ty_path *path, size_t statement) {
  return statement ? path->statements.items[statement - 1]->after : (ty_extent){0};
}

// The results of a call, which last as long as its builder.
typedef struct ty_made {
  ty_value **values;
  int count;
  bool is_list;
  ty_value *number; // the constant that its dynamic number became, or NULL
} ty_made;

// Builds the call that a key stands for. `number` is its dynamic number, if it has one.
ty_made ty_make_call(ty_builder *b, const ty_path *path, const uint64_t *key, const double *number);

enum { TY_MOST_PATHS = 32, TY_MOST_STATEMENTS = 1 << 17 };

struct ty_jit {
  int references;
  bool is_running;
  uint64_t clock;
  TY_VEC(ty_path *) paths;
  TY_VEC(struct ty_template *) templates;
  ty_jit_stats stats;
};

// Counts an event, and says so once if one line keeps compiling.
void ty_jit_note(ty_jit *jit, ty_jit_event_kind kind, const ty_frame *line, const char *reason);

// Finds the statement whose key is in `trace->key`: the next one of this path, or that of another
// path with the same prefix, or else a new one. It fits a path to the key if that can be done.
// `call` names the user's op.
ty_status ty_trace_advance(ty_trace *trace, const char *call, ty_statement **statement);
// Takes the next statement of this path if it has the spelling; otherwise gives NULL.
ty_statement *ty_trace_advance_by(ty_trace *trace, uint64_t spelling);
// Releases the tensors of the values whose ids are `from` or more.
void ty_trace_forget(ty_trace *trace, int32_t from);

// Copies an origin into a program. `frames` remembers the frames that have been copied.
ty_status ty_copy_origin(ty_program *program, ty_map *frames, ty_origin *origin);
