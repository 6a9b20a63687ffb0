#include "src/base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/vec.h"

static bool reserve(ty_text *text, size_t more) {
  size_t wanted = text->length + more + 1;
  if (!text->failed && wanted > text->capacity)
    text->failed = !ty_vec_grow(&text->data, &text->capacity, wanted, 1);
  return !text->failed;
}

void ty_text_append(ty_text *text, const char *data, size_t length) {
  if (!reserve(text, length)) return;
  memcpy(text->data + text->length, data, length);
  text->length += length;
  text->data[text->length] = '\0';
}

void ty_text_add(ty_text *text, const char *string) {
  ty_text_append(text, string, strlen(string));
}

void ty_text_vprintf(ty_text *text, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  int length = vsnprintf(NULL, 0, format, args);
  if (length >= 0 && reserve(text, length))
    text->length += vsnprintf(text->data + text->length, (size_t)length + 1, format, again);
  va_end(again);
}

void ty_text_printf(ty_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  ty_text_vprintf(text, format, args);
  va_end(args);
}

void ty_text_quote(ty_text *text, const char *string) {
  ty_text_quote_bytes(text, string, strlen(string));
}

const char *ty_text_string(const ty_text *text) { return text->data ? text->data : ""; }

void ty_text_free(ty_text *text) {
  ty_free(text->data);
  *text = (ty_text){0};
}

bool ty_ends_with(const char *string, const char *suffix) {
  size_t length = strlen(string), tail = strlen(suffix);
  return length >= tail && strcmp(string + length - tail, suffix) == 0;
}

int ty_character_length(const unsigned char *at) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (*at < 0x80) return 1;
  int length = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
  uint32_t code = *at & (0x7F >> length);
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3F);
  }
  bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

// Replaces the locale's decimal mark, which may be several bytes long.
static void use_point(char *number) {
  char *mark = number + strspn(number, "-0123456789");
  if (!*mark || *mark == 'e') return;
  char *fraction = mark + strcspn(mark, "0123456789");
  *mark = '.';
  memmove(mark + 1, fraction, strlen(fraction) + 1);
}

ty_phrase ty_show_number(double number, int digits) {
  if (isnan(number)) return (ty_phrase){"nan"};
  if (isinf(number)) return number > 0 ? (ty_phrase){"inf"} : (ty_phrase){"-inf"};
  ty_phrase shown;
  int precision = digits ? digits : 15;
  do snprintf(shown.text, sizeof shown.text, "%.*g", precision, number);
  while (!digits && precision++ < 17 && strtod(shown.text, NULL) != number);
  use_point(shown.text);
  return shown;
}

ty_phrase ty_show_bytes(double bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < TY_COUNT(units); unit++) bytes /= 1024;
  ty_phrase shown;
  snprintf(shown.text, sizeof shown.text, "%.32s %s", ty_show_number(bytes, 4).text, units[unit]);
  return shown;
}

enum { LONGEST_NAME = 63 };

// The edit distance between two names, ignoring case. Swapping neighbours is one edit.
static size_t edit_distance(const char *a, size_t rows, const char *b, size_t columns) {
  unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  for (size_t i = 0; i <= rows; i++)
    for (size_t j = 0; j <= columns; j++) {
      size_t best = i + j;
      if (i && j) {
        bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
        best = TY_MIN(TY_MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
        if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
          best = TY_MIN(best, cost[i - 2][j - 2] + 1U);
      }
      cost[i][j] = best;
    }
  return cost[rows][columns];
}

void ty_suggest(ty_suggestion *suggestion, const char *candidate) {
  size_t rows = strlen(suggestion->wanted), columns = strlen(candidate);
  if (rows > LONGEST_NAME || columns > LONGEST_NAME) return;
  size_t distance = edit_distance(suggestion->wanted, rows, candidate, columns);
  if (distance > TY_MAX(rows, columns) / 2) return;
  // Ties are broken alphabetically, so that the order of the candidates does not matter.
  if (!suggestion->best || distance < suggestion->distance ||
      (distance == suggestion->distance && strcmp(candidate, suggestion->best) < 0)) {
    suggestion->best = candidate;
    suggestion->distance = distance;
  }
}

// A byte that is not UTF-8 stands for itself, as it does on a terminal of 8 bits.
static uint32_t code_at(const unsigned char *at, int length) {
  uint32_t code = length > 1 ? *at & (0x7F >> length) : *at;
  for (int i = 1; i < length; i++) code = code << 6 | (at[i] & 0x3F);
  return code;
}

int ty_next_character(const char *at, bool *is_control) {
  int length = ty_character_length((const unsigned char *)at);
  uint32_t code = code_at((const unsigned char *)at, length);
  *is_control = code < 0x20 || (code >= 0x7F && code <= 0x9F) ||
                (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return length ? length : 1;
}

void ty_text_append_printable(ty_text *text, const char *data, size_t length, bool keeps_lines) {
  const char *plain = data, *end = data + length;
  for (const char *at = data, *next; at < end; at = next) {
    bool is_control;
    next = at + ty_next_character(at, &is_control);
    if (!is_control || *at == '\t' || (*at == '\n' && keeps_lines)) continue;
    ty_text_append(text, plain, at - plain);
    uint32_t code = code_at((const unsigned char *)at, (int)(next - at));
    if (next - at > 1) ty_text_printf(text, "\\u{%X}", code);
    else ty_text_printf(text, "\\%0*u", *next >= '0' && *next <= '9' ? 3 : 1, code);
    plain = next;
  }
  if (plain <= end) ty_text_append(text, plain, end - plain);
}

void ty_text_add_printable(ty_text *text, const char *string) {
  ty_text_append_printable(text, string, strlen(string), false);
}

void ty_text_quote_bytes(ty_text *text, const char *data, size_t length) {
  ty_text_add(text, "\"");
  for (const char *at = data, *next; at < data + length; at = next) {
    bool is_control;
    next = at + ty_next_character(at, &is_control);
    if (*at == '"' || *at == '\\') ty_text_add(text, "\\");
    if (!is_control) ty_text_append(text, at, next - at);
    for (; is_control && at < next; at++) ty_text_printf(text, "\\%03d", (unsigned char)*at);
  }
  ty_text_add(text, "\"");
}
