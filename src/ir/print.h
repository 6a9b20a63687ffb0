// What the writers of text share.
#pragma once

#include "src/ir/text.h"

// The names that the variables of a program have in its text.
typedef struct ty_labels {
  ty_map by_variable, taken;
  TY_VEC(const ty_variable *) variables; // in the order of the text
  ty_arena arena;
  bool is_redacted; // the text is for a file: see redact.h
} ty_labels;

bool ty_labels_find(ty_labels *labels, const ty_program *program);
void ty_labels_free(ty_labels *labels);
// The name by which prog:variables() lists the variable of this op. `room` may come to hold it.
const char *ty_variable_key(const ty_op *op, ty_phrase *room);

// A sigil and a name, in quotes if it needs them.
void ty_name_write(ty_text *out, const char *sigil, const char *name);
// Whether a constant has more data than its line shows.
bool ty_is_cut_short(const ty_tensor *data);
void ty_body_write(ty_text *out, const ty_program *program, const ty_labels *labels);

// The type of a block's argument, unless the text gives one. False if it has no operand.
static inline bool ty_usual_arg_type(const ty_op *owner, int index, ty_type *type) {
  index += ty_op_is(owner, TY_OP_if);
  if (index >= owner->n_in) return false;
  *type = *ty_type_of(owner->in[index]);
  if (ty_op_is(owner, TY_OP_while)) type->holds = 0;
  return true;
}

// Reads a decimal number that the lexer has accepted, in any locale.
double ty_read_decimal(const char *text, size_t length);
