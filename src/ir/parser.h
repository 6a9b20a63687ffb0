// What the files of the parser share. The sections are read first, since the body refers to them.
#pragma once

#include <inttypes.h>

#include "src/ir/lexer.h"
#include "src/ir/text.h"

enum { TY_DEEPEST_TEXT = 40 }; // of blocks, and of types

// A row of the `origins` section.
typedef struct ty_origin_row {
  int64_t id;
  ty_origin origin;
} ty_origin_row;

typedef struct ty_parser {
  ty_lexer lex;
  const ty_parse_options *options;
  ty_word text;
  ty_program *program;
  ty_program *scratch; // for its table of strings and its arena
  int64_t largest_id;  // ids and symbols index tables, so the size of the text bounds them
  int64_t unset_bytes;
  ty_map values, symbols, variables, constants; // by the address of an interned name
  TY_VEC(ty_variable *) made;
  TY_VEC(ty_tensor) tensors; // released at the end
  TY_VEC(ty_origin_row) rows;
  TY_VEC(int64_t) ids; // that the ops ask for, in the order of the text; 0 for any
  ty_word results;
} ty_parser;

#define TY_NEED(pointer)                                                                           \
  do {                                                                                             \
    if (!(pointer)) return ty_out_of_memory();                                                     \
  } while (0)
#define TY_BAD_TEXT(p, at, ...) ty_parser_fail(p, at, TY_INVALID(__VA_ARGS__))

// parse_words.c
ty_status ty_parser_locate(const ty_parser *p, const char *at, ty_status error);
// The same for an error that is not TY_OK.
ty_status ty_parser_fail(const ty_parser *p, const char *at, ty_status error) TY_NEVER_NULL;
ty_status ty_unexpected(const ty_parser *p, const char *wanted) TY_NEVER_NULL;
bool ty_accept(ty_parser *p, int kind);
bool ty_accept_word(ty_parser *p, const char *word);
// Accepts `key =`.
bool ty_accept_key(ty_parser *p, const char *key);
ty_status ty_expect(ty_parser *p, char kind);
ty_status ty_parse_integer(ty_parser *p, const char *what, int64_t low, int64_t high, int64_t *n);
// The string lives in the program.
ty_status ty_parse_string(ty_parser *p, const char **string);
// A word or a string, with or without a sigil. The name is interned, and lives as long as `p`.
ty_status ty_parse_name(ty_parser *p, const char **name);
// Like that for a value, but the label begins with '#' if it is a number, and otherwise with '%'.
ty_status ty_parse_label(ty_parser *p, const char **label);
ty_status ty_parse_dtype(ty_parser *p, ty_dtype *dtype);
ty_status ty_parse_type(ty_parser *p, ty_type *type);
// With the size that it holds, if any.
ty_status ty_parse_value_type(ty_parser *p, ty_type *type);

// parse_data.c. A tensor that these give is borrowed from the parser.
ty_status ty_parse_attr(ty_parser *p, const ty_param *param, ty_attr *attr);
// Passes over the data on a constant's line, which can be read only once its type is known.
ty_status ty_skip_data(ty_parser *p);
// `type` is NULL if the line has none.
ty_status ty_parse_data(ty_parser *p, const char *label, const ty_type *type, ty_tensor *tensor);
ty_status ty_parse_tensor(ty_parser *p, ty_tensor *tensor);
ty_status ty_parse_external(ty_parser *p, const ty_type *type, ty_tensor *tensor);

// parse_sections.c
ty_status ty_parse_sections(ty_parser *p);
// Finds the variable of this name, or makes one if `type` is not NULL.
ty_status ty_parser_variable(ty_parser *p, const char *name, const ty_type *type,
                             ty_variable **variable);
// The origin of an op that began at `start` and has just ended, in a text without origins.
ty_status ty_parse_location(ty_parser *p, const ty_lexer *start, ty_origin *origin);
