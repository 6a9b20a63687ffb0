#include "src/ir/redact.h"

#include <string.h>

static bool is_among(char c, const char *set) { return c && strchr(set, c); }

const char *ty_redact_path(const char *file) {
  // Lua names a chunk that has no name after its first line.
  if (strncmp(file, "[string \"", 9) == 0) return "[string]";
  bool is_outside = is_among(*file, "/\\~") || strstr(file, "../") || strstr(file, "..\\") ||
                    strchr(file, ':') || strstr(file, " /") || strncmp(file, "...", 3) == 0;
  const char *name = file;
  for (const char *at = file; is_outside && *at; at++)
    if (is_among(*at, "/\\") && at[1]) name = at + 1;
  return name;
}

// The length of a long bracket, such as [==[ or ]], or 0.
static size_t long_bracket(const char *at, char bracket) {
  if (*at != bracket) return 0;
  size_t level = strspn(at + 1, "=");
  return at[level + 1] == bracket ? level + 2 : 0;
}

// Whether the line has a closing long bracket that nothing in it accounts for.
static bool closes_earlier_line(const char *line) {
  for (long open = 0; *line; line++) {
    if (open < 2 && long_bracket(line, ']')) return true;
    open += (*line == '[') - (*line == ']' && open > 0);
  }
  return false;
}

// After the bracket that closes the one at `at`, or NULL.
static const char *end_of_long(const char *at) {
  size_t length = long_bracket(at, '[');
  for (at += length; *at; at++)
    if (long_bracket(at, ']') == length) return at + length;
  return NULL;
}

static const char *end_of_quoted(const char *at) {
  for (char quote = *at++; *at; at += 1 + (*at == '\\' && at[1]))
    if (*at == quote) return at + 1;
  return NULL;
}

// In a literal with its delimiters: a word that begins with a slash, or the path of Windows.
static bool holds_path(const char *start, const char *end) {
  for (const char *at = start + 1; end - at > 2; at++) {
    if (*at == '/' && at[1] != ' ' && is_among(at[-1], "\"'[ =:,(<>~")) return true;
    if (*at == '\\' && at[-1] == ':') return true;
  }
  return false;
}

// False if a string does not end on the line, whose quotes may then be the wrong way round.
static bool write_code(ty_text *out, const char *at) {
  for (const char *end; *at; at = end) {
    if (strncmp(at, "--", 2) == 0) {
      if (!long_bracket(at + 2, '[')) break;
      end = end_of_long(at + 2);
      if (!end) break;
      continue;
    }
    bool is_quoted = is_among(*at, "\"'"), is_long = long_bracket(at, '[');
    end = is_quoted ? end_of_quoted(at) : is_long ? end_of_long(at) : at + 1;
    if (!end) return is_long;
    if (holds_path(at, end)) ty_text_add(out, "\"...\"");
    else ty_text_append(out, at, end - at);
  }
  return true;
}

void ty_redact_source(ty_text *out, const char *line) {
  size_t start = out->length;
  if (closes_earlier_line(line) || !write_code(out, line)) out->length = start;
  while (out->length > start && is_among(out->data[out->length - 1], " \t")) out->length--;
  if (out->data) out->data[out->length] = 0;
}
