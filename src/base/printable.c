#include "src/base/printable.h"

#include <stdint.h>
#include <string.h>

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
