// Programs as text that reads back to the same program, and as Graphviz. docs/ir.md has the format.
#pragma once

#include "src/ir/ir.h"

enum { TY_MOST_TUPLE_PARTS = 4096 };

typedef struct ty_write_options {
  const ty_variable *random; // the state of random numbers, which is marked as such; may be NULL
  const char *results;       // the content of the `results` section, on one line, or NULL
  // Optional, to keep tensors outside the text. It is offered each dense constant that is too long
  // for its line, and the value of each variable, under a name that is unique in the text. It
  // gives true if it takes the tensor. Constants are otherwise written in base64.
  bool (*put_tensor)(void *user, const char *name, const ty_tensor *tensor);
  void *user;
  // How much the text says about scripts. A file gets at most what redact.h allows.
  enum ty_disclosure { TY_AS_WRITTEN, TY_REDACTED, TY_WITHOUT_SOURCE } disclosure;
} ty_write_options;

// The body, as ty_program_write has it, and then the sections that make the text complete.
void ty_program_write_whole(ty_text *out, const ty_program *program,
                            const ty_write_options *options);
void ty_program_write_dot(ty_text *out, const ty_program *program);

// What the parser needs from the layers above. No callback may raise.
typedef struct ty_parse_options {
  const char *name; // of the text: the file in errors, and of ops that have no location
  const ty_runtime *runtime;
  ty_variable *random;
  // NotFound for an op that is not known.
  ty_status (*find_op)(void *user, const char *name, const ty_op_def **def);
  // Checks that an op, which is verified, can be lowered. If it has the key of a `backend`, which
  // is NULL otherwise, sets its kernel.
  ty_status (*find_kernel)(void *user, ty_op *op, const char *backend);
  // Makes a sparse value, whose type is set, from its parts, and checks their indices.
  ty_status (*make_sparse)(void *user, ty_tensor *whole, ty_tensor *const *parts, int count);
  // Optional. Gives a borrowed variable, or NULL to have a new one made.
  ty_variable *(*find_variable)(void *user, const char *name);
  // Optional. Gives the tensor that `put_tensor` took, which then belongs to the parser.
  ty_status (*get_tensor)(void *user, const char *name, ty_tensor *tensor);
  void *user;
} ty_parse_options;

typedef struct ty_parsed {
  ty_program *program;
  // The content of the `results` section, within the text, or NULL. It is the caller's to read.
  const char *results;
  size_t results_length;
} ty_parsed;

// The text may come from anywhere: a program that this gives has been verified.
ty_status ty_program_parse(const char *text, size_t length, const ty_parse_options *options,
                           ty_parsed *parsed);
// Gives an error the line and the column of `at`, which points into the text of this name.
ty_status ty_error_in_text(ty_status error, const char *name, const char *text, size_t length,
                           const char *at);

// Checks what inference and kernels take for granted: the number, kinds and dtypes of the
// operands, and the ranges of the attributes. Then infers.
ty_status ty_infer_checked(const ty_op_def *def, ty_call *call);
// Like ty_types_agree, but it looks into arrays of tuples too.
bool ty_types_agree_deeply(const ty_type *a, const ty_type *b);
// Verifies one op, but neither dominance nor the ops in its blocks.
ty_status ty_op_verify(const ty_op *op);
// A finished group sees only its arguments, and yields results of its members, each once.
ty_status ty_group_verify(const ty_block *block);

// A copy that owes nothing to the original: its errors refer to its own ops, unless it is a
// derived program. Ops and values keep their ids, and variables are shared.
ty_status ty_program_duplicate(ty_program *program, ty_program **copy);
// Sets `next_derived` throughout a program whose ops were given their ids after they were made.
void ty_program_link_derived(ty_program *program);

// The user's op, as a text recorded it, for a program whose source is gone.
typedef struct ty_built {
  const char *name, *text;
} ty_built;

// Writes the line of the user's op with this id and gives its name, or gives NULL if it is unknown.
const char *ty_built_write(ty_text *out, const ty_program *program, int64_t id);

// The type of a block's argument, unless the text gives one. False if it has no operand.
static inline bool ty_usual_arg_type(const ty_op *owner, int index, ty_type *type) {
  index += ty_op_is(owner, TY_OP_if);
  if (index >= owner->n_in) return false;
  *type = *ty_type_of(owner->in[index]);
  if (ty_op_is(owner, TY_OP_while)) type->holds = 0;
  return true;
}
