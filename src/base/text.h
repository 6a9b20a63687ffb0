// Building strings. A failed allocation is remembered, so a writer checks once, at the end.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define TY_PRINTF(format_at, first) __attribute__((format(printf, format_at, first)))

typedef struct ty_text {
  char *data;
  size_t length, capacity;
  bool failed;
} ty_text;

void ty_text_append(ty_text *text, const char *data, size_t length);
void ty_text_add(ty_text *text, const char *string);
void ty_text_printf(ty_text *text, const char *format, ...) TY_PRINTF(2, 3);
void ty_text_vprintf(ty_text *text, const char *format, va_list args) TY_PRINTF(2, 0);
// In double quotes, with Lua's escapes.
void ty_text_quote(ty_text *text, const char *string);
const char *ty_text_string(const ty_text *text);
void ty_text_free(ty_text *text);

bool ty_ends_with(const char *string, const char *suffix);
// The bytes of the character at `at` in a string, or 0 if it is not UTF-8.
int ty_character_length(const unsigned char *at);

// A short string returned by value, for use among the arguments of a format.
typedef struct ty_phrase {
  char text[240];
} ty_phrase;

// With `digits` significant digits, or for 0 with the fewest that read back to the same double.
// The decimal mark is a point in every locale.
ty_phrase ty_show_number(double number, int digits);
ty_phrase ty_show_bytes(double bytes);

// Finds the name that a misspelt one was meant to be: offer each candidate, then read `best`.
typedef struct ty_suggestion {
  const char *wanted, *best;
  size_t distance;
} ty_suggestion;

void ty_suggest(ty_suggestion *suggestion, const char *candidate);

// Text that is safe to show. Names and lines come from files, and must not send control codes to
// the terminal.

// The length of the character at `at` in a string, or 1 for a byte that is not UTF-8. The controls
// are C0, DEL, C1, and the characters that break a line or change the direction of writing.
int ty_next_character(const char *at, bool *is_control);

// Writes each control as Lua's escape for it, such as \27, but keeps tabs. Doing so twice changes
// nothing more. The text need not end at `length`, but must end with a zero byte.
void ty_text_append_printable(ty_text *text, const char *data, size_t length, bool keeps_lines);
// On one line.
void ty_text_add_printable(ty_text *text, const char *string);
// Like ty_text_quote, for a text that may hold zero bytes.
void ty_text_quote_bytes(ty_text *text, const char *data, size_t length);
