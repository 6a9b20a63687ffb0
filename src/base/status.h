// The one status type: NULL for success, or an error that the receiver owns.
// The code that finds a fault gives its kind and message; the layers above add where it was.
#pragma once

#include <assert.h>
#include <stdint.h>

#include "src/base/arena.h"
#include "src/base/text.h"

typedef enum ty_error_kind {
  TY_INVALID_ARGUMENT,
  TY_OUT_OF_RANGE,
  TY_NOT_FOUND,
  TY_ALREADY_EXISTS,
  TY_PRECONDITION_NOT_MET,
  TY_RESOURCE_EXHAUSTED,
  TY_UNIMPLEMENTED,
  TY_NOT_A_NUMBER,
  TY_INTERRUPTED,
  TY_EOF,
  TY_EXTERNAL,
  TY_INTERNAL,
  TY_ERROR_KIND_COUNT
} ty_error_kind;

// A location in a script, and through `caller` the stack that led there.
typedef struct ty_frame {
  const struct ty_frame *caller;
  const char *file;
  const char *role;   // "method", "function", "main chunk", ...; NULL if unknown
  const char *name;   // of the function, or NULL
  const char *source; // the text of the line as it ran, or NULL
  int line;           // 0 in stripped bytecode
  int skipped;        // frames left out between this one and `caller`
} ty_frame;

// A second location that matters to an error, such as the line that declared an input.
typedef struct ty_note {
  struct ty_note *next;
  const char *label;
  const ty_frame *frame;
} ty_note;

// Every string and frame belongs to `arena`, so an error outlives the program that it is about.
typedef struct ty_error {
  ty_error_kind kind;
  const char *message, *hint;
  const char *op, *op_text, *instruction_text, *layer;
  int64_t op_id, instruction, iteration; // from 1; 0 for none
  bool backward;
  bool is_located;          // `frames` is final, even if empty
  const ty_frame *frames;   // where the op was built, innermost first
  const ty_frame *run_from; // the call that ran it, if that is another
  ty_note *notes;
  ty_arena arena;
} ty_error;

typedef ty_error *ty_status;

#define TY_OK NULL
#define TY_TRY(expression)                                                                         \
  do {                                                                                             \
    ty_status failure_ = (expression);                                                             \
    if (failure_) return failure_;                                                                 \
  } while (0)

#define TY_NEVER_NULL __attribute__((returns_nonnull))

ty_status ty_fail(ty_error_kind kind, const char *format, ...) TY_PRINTF(2, 3) TY_NEVER_NULL;
#define TY_INVALID(...) ty_fail(TY_INVALID_ARGUMENT, __VA_ARGS__)
// A shared error that needs no memory. It cannot be added to.
ty_status ty_out_of_memory(void) TY_NEVER_NULL;
// True for an error that can take more facts: neither TY_OK nor the shared one.
bool ty_error_is_open(const ty_error *error);

// These return their first argument, and pass TY_OK through.
ty_status ty_hint(ty_status error, const char *format, ...) TY_PRINTF(2, 3);
ty_status ty_hint_nearest(ty_status error, const ty_suggestion *suggestion);
ty_status ty_prefix(ty_status error, const char *format, ...) TY_PRINTF(2, 3);
// Names the op, unless one is named already.
ty_status ty_blame(ty_status error, const char *op);
ty_status ty_add_note(ty_status error, const char *label, const ty_frame *frame);

// Copies into the error's own memory; NULL gives NULL.
const char *ty_error_keep(ty_error *error, const char *string);
const ty_frame *ty_error_keep_frames(ty_error *error, const ty_frame *frames);

const char *ty_error_kind_name(ty_error_kind kind);
// TY_INTERNAL for a name that no kind has.
ty_error_kind ty_error_kind_named(const char *name);
void ty_error_free(ty_status error);
// The first of two that is a failure. The other is freed.
static inline ty_status ty_first_error(ty_status first, ty_status second) {
  if (first) ty_error_free(second);
  return first ? first : second;
}

// "train.lua:14: in method 'forward'", with `separator` instead of ": ".
void ty_frame_write(ty_text *out, const ty_frame *frame, const char *separator);
// The whole report, as users read it.
void ty_error_write(ty_text *out, const ty_error *error);
