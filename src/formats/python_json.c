// A word is disguised as a string that begins with MARK. A real string that begins so gets a second
// one.
#include "src/formats/python_json.h"

#include <math.h>
#include <string.h>

#include "src/base/alloc.h"

#define MARK "\\u0001"

// Jansson never counts the references of a value that has SIZE_MAX of them.
static struct {
  const char *word;
  double number;
  json_t value;
} words[] = {{"Infinity", INFINITY, {JSON_NULL, SIZE_MAX}},
             {"-Infinity", -INFINITY, {JSON_NULL, SIZE_MAX}},
             {"NaN", NAN, {JSON_NULL, SIZE_MAX}}};

static json_t *value_of_word(const char *text, size_t size) {
  for (size_t i = 0; i < TY_COUNT(words); i++)
    if (strlen(words[i].word) == size && memcmp(words[i].word, text, size) == 0)
      return &words[i].value;
  return NULL;
}

const double *ty_json_non_finite(const json_t *value) {
  for (size_t i = 0; i < TY_COUNT(words); i++)
    if (value == &words[i].value) return &words[i].number;
  return NULL;
}

static bool is_among(char c, const char *set) { return c && strchr(set, c); }

static bool is_huge_integer(const char *text, size_t size) {
  bool is_negative = *text == '-';
  const char *limit = is_negative ? "-9223372036854775808" : "9223372036854775807";
  for (size_t i = is_negative; i < size; i++)
    if (text[i] < '0' || text[i] > '9') return false;
  return size > strlen(limit) || (size == strlen(limit) && memcmp(text, limit, size) > 0);
}

static bool is_key(const char *after, const char *end) {
  while (after < end && is_among(*after, " \t\r\n")) after++;
  return after < end && *after == ':';
}

// These two copy what begins at `at`, and give its end.
static const char *copy_string(const char *at, const char *end, ty_text *out) {
  const char *first = ++at;
  while (at < end && *at != '"') at += *at == '\\' && at + 1 < end ? 2 : 1;
  at += at < end;
  size_t size = (size_t)(at - first);
  bool is_marked = size > strlen(MARK) && memcmp(first, MARK, strlen(MARK)) == 0;
  ty_text_add(out, is_marked && !is_key(at, end) ? "\"" MARK : "\"");
  ty_text_append(out, first, size);
  return at;
}

static const char *copy_word(const char *at, const char *end, ty_text *out) {
  static const char separators[] = " \t\r\n,:[]{}\"";
  const char *first = at++;
  while (at < end && !is_among(*first, separators) && !is_among(*at, separators)) at++;
  size_t size = (size_t)(at - first);
  if (value_of_word(first, size) && !is_key(at, end))
    ty_text_printf(out, "\"" MARK "%.*s\"", (int)size, first);
  else ty_text_append(out, first, size);
  if (is_huge_integer(first, size)) ty_text_add(out, ".0");
  return at;
}

void ty_disguise_numbers(const char *text, size_t size, ty_text *out) {
  for (const char *end = text + size; text < end;)
    text = *text == '"' ? copy_string(text, end, out) : copy_word(text, end, out);
}

// Gives the value, or one that is to take its place, or NULL if memory runs out.
static json_t *restored(json_t *value) {
  const char *text = json_string_value(value);
  if (text && *text == '\1') {
    size_t size = json_string_length(value) - 1;
    return text[1] == '\1' ? json_stringn_nocheck(text + 1, size) : value_of_word(text + 1, size);
  }
  for (size_t i = 0; i < json_array_size(value); i++) {
    json_t *item = json_array_get(value, i), *other = restored(item);
    if (other != item && json_array_set_new(value, i, other)) return NULL;
  }
  for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
    json_t *item = json_object_iter_value(at), *other = restored(item);
    if (other != item && json_object_iter_set_new(value, at, other)) return NULL;
  }
  return value;
}

bool ty_restore_numbers(json_t **value) {
  json_t *other = restored(*value);
  if (!other || other == *value) return other != NULL;
  json_decref(*value);
  *value = other;
  return true;
}
