// Splitting text into tokens, and reading numbers and strings whatever the locale.
#include "src/ir/lexer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/alloc.h"

enum { LONGEST_NUMBER = 400 };

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_in_name(char c) { return is_letter(c) || is_digit(c) || c == '.'; }
static char peek(const ty_lexer *lexer, const char *at) { return at < lexer->end ? *at : '\0'; }

static const char *end_of_line(const ty_lexer *lexer, const char *at) {
  const char *end = memchr(at, '\n', lexer->end - at);
  return end ? end : lexer->end;
}

static const char *skip_space(ty_lexer *lexer, const char *at) {
  int line = lexer->line;
  lexer->comment = (ty_word){0};
  for (char c; (c = peek(lexer, at));) {
    if (c == '-' && peek(lexer, at + 1) == '-') {
      const char *end = end_of_line(lexer, at);
      if (lexer->line == line) lexer->comment = (ty_word){at + 2, end - at - 2};
      at = end;
    } else if (c == '\n') {
      lexer->line++;
      lexer->line_start = ++at;
    } else if (c == ' ' || c == '\t' || c == '\r') {
      at++;
    } else {
      break;
    }
  }
  return at;
}

static const char *skip_string(ty_lexer *lexer, const char *at) {
  for (at++; at < lexer->end && *at != '"' && *at != '\n'; at++)
    if (*at == '\\' && at + 1 < lexer->end && at[1] != '\n') at++;
  if (peek(lexer, at) == '"') return at + 1;
  lexer->kind = TY_TOKEN_UNFINISHED;
  return at;
}

// After a sigil, a colon between digits belongs to the name, as in %6:1.
static const char *skip_name(ty_lexer *lexer, const char *at) {
  if (peek(lexer, at) == '"') return skip_string(lexer, at);
  while (is_in_name(peek(lexer, at)) ||
         (peek(lexer, at) == ':' && is_digit(at[-1]) && is_digit(peek(lexer, at + 1))))
    at++;
  return at;
}

static const char *skip_word(const ty_lexer *lexer, const char *at) {
  for (at++; is_in_name(peek(lexer, at)); at++)
    if (lexer->kind == TY_TOKEN_NUMBER && (*at | 32) == 'e' &&
        (peek(lexer, at + 1) == '+' || peek(lexer, at + 1) == '-'))
      at++;
  return at;
}

void ty_lexer_advance(ty_lexer *lexer) {
  const char *at = skip_space(lexer, lexer->token.at + lexer->token.length), *end = at;
  char c = peek(lexer, at), first = c == '-' ? peek(lexer, at + 1) : c;
  if (at == lexer->end) {
    lexer->kind = TY_TOKEN_END;
  } else if (c == '"') {
    lexer->kind = TY_TOKEN_STRING;
    end = skip_string(lexer, at);
  } else if (c == '%' || c == '@') {
    lexer->kind = c == '%' ? TY_TOKEN_VALUE : TY_TOKEN_VARIABLE;
    end = skip_name(lexer, at + 1);
  } else if (is_digit(first) || is_letter(first)) {
    lexer->kind = is_digit(first) ? TY_TOKEN_NUMBER : TY_TOKEN_WORD;
    end = skip_word(lexer, at);
  } else {
    bool is_dots = lexer->end - at >= 3 && memcmp(at, "...", 3) == 0;
    lexer->kind = is_dots ? TY_TOKEN_DOTS : (unsigned char)c;
    end = at + (is_dots ? 3 : 1);
  }
  lexer->token = (ty_word){at, end - at};
}

ty_lexer ty_lexer_start(const char *text, size_t length) {
  size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  ty_lexer lexer = {.line = 1, .token = {text, mark}, .line_start = text, .end = text + length};
  ty_lexer_advance(&lexer);
  return lexer;
}

ty_word ty_lexer_rest_of_line(ty_lexer *lexer) {
  const char *at = lexer->token.at + lexer->token.length;
  ty_word rest = lexer->token = (ty_word){at, end_of_line(lexer, at) - at};
  ty_lexer_advance(lexer);
  return rest;
}

bool ty_span_is(ty_word span, const char *word) {
  return span.length == strlen(word) && memcmp(span.at, word, span.length) == 0;
}

bool ty_span_whole(ty_word span, ty_whole *whole) {
  *whole = (ty_whole){0, span.length && *span.at == '-'};
  uint64_t *size = &whole->magnitude;
  for (size_t i = whole->is_negative; i < span.length; i++)
    if (!is_digit(span.at[i]) || __builtin_mul_overflow(*size, 10, size) ||
        __builtin_add_overflow(*size, span.at[i] - '0', size))
      return false;
  return span.length > whole->is_negative;
}

bool ty_span_integer(ty_word span, int64_t *integer) {
  ty_whole whole;
  *integer = 0;
  return ty_span_whole(span, &whole) && ty_store_whole(TY_I64, integer, whole);
}

// strtod wants the locale's decimal mark, so it is given none: 1.25e3 becomes 125e1.
bool ty_span_float(ty_word span, double *number) {
  if (ty_span_is(span, "nan")) {
    *number = NAN;
    return true;
  }
  if (ty_span_is(span, "inf")) {
    *number = INFINITY;
    return true;
  }
  if (ty_span_is(span, "-inf")) {
    *number = -INFINITY;
    return true;
  }
  if (!span.length || span.length > LONGEST_NUMBER) return false;
  char plain[LONGEST_NUMBER + 32] = "-";
  size_t sign = *span.at == '-', length = sign, i = sign;
  int64_t fraction = -1, exponent = 0;
  for (; i < span.length && (is_digit(span.at[i]) || (span.at[i] == '.' && fraction < 0)); i++) {
    if (span.at[i] != '.') plain[length++] = span.at[i];
    if (span.at[i] == '.' || fraction >= 0) fraction++;
  }
  if (i < span.length) {
    if ((span.at[i++] | 32) != 'e') return false;
    i += i < span.length && span.at[i] == '+';
    if (!ty_span_integer((ty_word){span.at + i, span.length - i}, &exponent)) return false;
  }
  exponent = TY_MAX(TY_MIN(exponent, 9999), -9999) - TY_MAX(fraction, 0);
  snprintf(plain + length, sizeof plain - length, "e%d", (int)exponent);
  *number = strtod(plain, NULL);
  return length > sign;
}

double ty_read_decimal(const char *text, size_t length) {
  double number = 0;
  ty_span_float((ty_word){text, length}, &number);
  return number;
}

bool ty_span_unquote(ty_word span, ty_text *out) {
  for (const char *at = span.at + 1, *end = span.at + span.length - 1; at < end;) {
    int c = (unsigned char)*at++;
    if (c == '\\' && is_digit(*at)) {
      c = 0;
      for (int digits = 0; digits < 3 && is_digit(*at); digits++) c = c * 10 + *at++ - '0';
    } else if (c == '\\') {
      c = (unsigned char)*at++;
      c = c == 'n' ? '\n' : c == 't' ? '\t' : c == '"' || c == '\\' ? c : 0;
    }
    if (c < 1 || c > 255) return false;
    ty_text_append(out, (const char *)&(unsigned char){c}, 1);
  }
  return true;
}
