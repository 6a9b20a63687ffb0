// Templates: compiled programs that serve every segment of one structure.
//
// A segment's program is taken apart into its structure and its figures: its sizes, its scalars
// and its numeric attributes. A template begins with all of them fixed. Those that are found to
// differ become symbols and inputs; and those that have always been equal become the same one, so
// the passes know as much as before. Since each call's IR was built on its true sizes, this assumes
// nothing of the ops.
#pragma once

#include "src/jit/trace.h"

#define TY_SOURCE_NAME "in.%zu"

enum { TY_SIZE_SORT = TY_DTYPE_COUNT, TY_MOST_TEMPLATES = 64 };

typedef struct ty_figure {
  int64_t bits;
  uint8_t sort;  // a dtype, or TY_SIZE_SORT
  int32_t loose; // its position, from 1, among the numbers that each call gives; or 0
} ty_figure;

typedef struct ty_signature {
  ty_words structure;
  TY_VEC(ty_figure) figures;
  TY_VEC(size_t) loose; // the figures that are
} ty_signature;

// An input that stands for a set of figures.
typedef struct ty_parameter {
  const ty_value *input;
  size_t figure; // the first of them
} ty_parameter;

typedef struct ty_template {
  uint64_t serial, last_used;
  ty_signature signature;
  size_t *leaders; // by figure: 0 if it is fixed, else the first of its set, from 1
  TY_VEC(const ty_value *) sources; // the inputs for those of a segment
  TY_VEC(ty_parameter) parameters;
  ty_runner runner;
} ty_template;

ty_status ty_signature_make(ty_signature *signature, ty_program *program);
void ty_signature_free(ty_signature *signature);

// Whether a template of the same structure serves these figures.
bool ty_template_fits(const ty_template *template, const ty_signature *signature);
// Gives a template that fits, from the cache, or else compiled from `program`, which it changes.
ty_status ty_find_template(ty_trace *trace, const ty_signature *signature, ty_program *program,
                           size_t n_sources, ty_template **template);
void ty_template_free(ty_template *template);

// A figure, and where it stands in its program.
typedef struct ty_figure_place {
  ty_op *op;
  int64_t *size; // in a type, or in the shape of `op`; NULL for a constant
  bool is_attribute;
  ty_attr *number; // or an attribute of `op` that is one number
} ty_figure_place;

typedef TY_VEC(ty_figure_place) ty_figure_places;

// Lists the places in the order of the figures.
ty_status ty_find_figures(ty_program *program, ty_figure_places *places);
