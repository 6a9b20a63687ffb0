// Templates: compiled programs that serve every segment of one structure.
//
// A segment's program is split into its structure and its literals, which are its sizes, scalars
// and numeric attributes. A template begins with every literal fixed. A literal that differs
// between calls becomes a symbol or an input. Literals that have been equal in every call form an
// equivalence class and share one symbol or input, so the passes still know that they are equal.
// The IR of each call was built with its true sizes, so this assumes nothing about the ops.
#pragma once

#include "src/jit/trace.h"

#define TY_SOURCE_NAME "in.%zu"

enum { TY_SIZE_LITERAL = TY_DTYPE_COUNT, TY_MOST_TEMPLATES = 64 };

typedef struct ty_literal {
  int64_t bits;
  uint8_t kind;          // a dtype, or TY_SIZE_LITERAL
  int32_t dynamic_index; // its position among the call's dynamic numbers, from 1; or 0
} ty_literal;

// A literal that may be another in the next call on the same path.
typedef struct ty_moving_literal {
  size_t index;
  const void *source; // in the IR of the path; NULL for a dynamic number
} ty_moving_literal;

typedef struct ty_signature {
  ty_words structure;
  TY_VEC(ty_literal) literals;
  TY_VEC(ty_moving_literal) moving;
} ty_signature;

// An integer that decides a shape is taken as a size. Its sign, which is 0 if the integer is too
// large for that, is part of the structure.
static inline int ty_sign_of_size(int64_t integer) {
  return integer <= -(1LL << 48) || integer >= 1LL << 48 ? 0 : integer < 0 ? -1 : 1;
}

// An input that stands for an equivalence class of literals.
typedef struct ty_parameter {
  const ty_value *input;
  size_t literal; // the index of the leader, which is the first literal of the class
} ty_parameter;

typedef struct ty_template {
  uint64_t serial, last_used;
  ty_signature signature;
  size_t *leaders; // for each literal: 0 if it is fixed, else the index of its leader plus 1
  TY_VEC(const ty_value *) sources; // the input for each source of a segment
  TY_VEC(ty_parameter) parameters;
  ty_runner runner;
} ty_template;

// `sources` gives, by the address of a literal that may move, its address in the path. It may be
// NULL.
ty_status ty_signature_make(ty_signature *signature, ty_program *program, const ty_map *sources);
// Reads the literals that move again. False if none of them has changed.
bool ty_signature_update(ty_signature *signature, const double *dynamic_numbers);
void ty_signature_free(ty_signature *signature);

// Whether a template accepts the literals of a signature that has its structure.
bool ty_template_fits(const ty_template *template, const ty_signature *signature);
// Gives a template that fits, from the cache, or else compiled from `program`, which it changes.
// `reason` says why no template may have that structure, for the statistics.
ty_status ty_find_template(ty_trace *trace, const ty_signature *signature, ty_program *program,
                           size_t n_sources, const char *reason, ty_template **template);
void ty_template_free(ty_template *template);
