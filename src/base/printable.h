// Text that is safe to show. Names and lines come from files, and must not steer the terminal.
#pragma once

#include "src/base/text.h"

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
