// The tokens of a program's text. A lexer is a plain value, so a copy saves its position.
#pragma once

#include "src/base/status.h"
#include "src/tensor/dtype.h"

// Any other token is one character, which is its kind.
enum {
  TY_TOKEN_END = 256,
  TY_TOKEN_WORD,
  TY_TOKEN_NUMBER,
  TY_TOKEN_STRING,
  TY_TOKEN_VALUE,    // %name
  TY_TOKEN_VARIABLE, // @name
  TY_TOKEN_DOTS,
  TY_TOKEN_UNFINISHED, // a string that its line does not close
};

typedef struct ty_word {
  const char *at;
  size_t length;
} ty_word;

typedef struct ty_lexer {
  int kind, line;
  ty_word token;
  ty_word comment; // what follows "--" after the previous token, on its line
  const char *line_start, *end;
} ty_lexer;

// These leave the lexer on a token.
ty_lexer ty_lexer_start(const char *text, size_t length);
void ty_lexer_advance(ty_lexer *lexer);
// Skips what follows the token on its line, and gives that.
ty_word ty_lexer_rest_of_line(ty_lexer *lexer);

bool ty_span_is(ty_word span, const char *word);
// Each is false if the span is not of its form. A string is given with its quotes.
bool ty_span_whole(ty_word span, ty_whole *whole);
bool ty_span_integer(ty_word span, int64_t *integer);
bool ty_span_float(ty_word span, double *number);
bool ty_span_unquote(ty_word span, ty_text *out);

// Reads a decimal number that the lexer has accepted, in any locale.
double ty_read_decimal(const char *text, size_t length);
