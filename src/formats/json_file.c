#include "src/formats/json_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"

// The largest tokenizers take about 35 MiB.
enum { MAX_BYTES = 128 << 20 };

typedef struct source {
  const char *next, *end;
  bool was_refused;
} source;

// Jansson clears errno at each number, so it gets a byte at a time, and errno is read in between.
static size_t next_byte(void *to, size_t room, void *from) {
  source *s = from;
  s->was_refused |= errno == ENOMEM;
  if (s->next == s->end) return 0;
  *(char *)to = *s->next++;
  return 1;
}

static json_t *load(source s, size_t flags, json_error_t *error, bool *was_refused) {
  errno = 0;
  json_t *value = json_load_callback(next_byte, &s, flags, error);
  *was_refused = s.was_refused || errno == ENOMEM;
  return value;
}

// Without memory Jansson blames the text, or drops a character and goes on. But malloc may also set
// errno on its way to success, so a value is refused only if a second reading differs.
static ty_status load_strictly(const char *text, size_t size, size_t flags, json_t **value,
                               json_error_t *error) {
  bool was_refused;
  *value = load((source){text, text + size}, flags, error, &was_refused);
  if (!was_refused) return TY_OK;
  json_t *again = *value ? load((source){text, text + size}, flags, error, &was_refused) : NULL;
  bool is_sound = json_equal(*value, again);
  json_decref(again);
  if (is_sound) return TY_OK;
  json_decref(*value);
  *value = NULL;
  return ty_out_of_memory();
}

ty_status ty_load_json(const char *text, size_t size, size_t flags, json_t **value,
                       json_error_t *error) {
  TY_TRY(load_strictly(text, size, flags, value, error));
  if (*value) return TY_OK;
  ty_text strict = {0};
  ty_disguise_numbers(text, size, &strict);
  ty_status status = strict.failed ? ty_out_of_memory() : TY_OK;
  if (!status && strict.length > size) {
    status = load_strictly(strict.data, strict.length, flags, value, error);
    if (error) error->position = TY_MAX(0, error->position - (int)(strict.length - size));
  }
  ty_text_free(&strict);
  if (!*value || ty_restore_numbers(value)) return status;
  json_decref(*value);
  *value = NULL;
  return ty_out_of_memory();
}

static bool begins(const char *text, const char *prefix) {
  return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static ty_status explain(const char *text, const json_error_t *error) {
  text += strspn(text, " \t\r\n");
  if (begins(text, "version https://git-lfs"))
    return ty_hint(TY_INVALID("it is a Git LFS pointer, not the file itself"),
                   "run 'git lfs pull' in its folder");
  if (begins(text, "<!doctype html") || begins(text, "<html"))
    return TY_INVALID("it is an HTML page, not JSON");
  if (begins(text, "\xFF\xFE") || begins(text, "\xFE\xFF"))
    return ty_hint(TY_INVALID("it is UTF-16 text"), "save it as UTF-8");
  if (json_error_code(error) == json_error_stack_overflow)
    return TY_INVALID("it nests more than %d deep", JSON_PARSER_MAX_DEPTH);
  return TY_INVALID("it is not valid JSON: line %d, column %d: %s", error->line, error->column,
                    error->text);
}

ty_status ty_parse_json_text(const ty_text *file, json_t **value) {
  const char *text = file->data;
  size_t size = file->length, flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
  if (!size) return TY_INVALID("the file is empty");
  json_error_t error;
  TY_TRY(ty_load_json(text, size, flags, value, &error));
  if (*value) return TY_OK;
  // The cut may fall inside a word or a character, which Jansson blames instead.
  bool unclosed = (*text == '{' || *text == '[') && text[size - 1] != *text + 2 &&
                  text[size - 1] != '\n' && (size_t)error.position + 3 >= size;
  if (unclosed || json_error_code(&error) == json_error_premature_end_of_input)
    return TY_INVALID("the file is cut off at line %d", error.line);
  return explain(text, &error);
}

static ty_status read_open_file(int file, ty_text *text) {
  struct stat info;
  if (fstat(file, &info) != 0) return ty_fail(TY_EXTERNAL, "%s", strerror(errno));
  if (!S_ISREG(info.st_mode))
    return TY_INVALID("it is %s", S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
  if (info.st_size > MAX_BYTES)
    return TY_INVALID("it has %s, and the limit for JSON is %s",
                      ty_show_bytes((double)info.st_size).text, ty_show_bytes(MAX_BYTES).text);
  size_t size = (size_t)info.st_size, done = 0;
  char *data = ty_alloc(size + 1);
  if (!data) return ty_out_of_memory();
  ssize_t got = 0;
  while (done < size && (got = read(file, data + done, size - done)) > 0) done += (size_t)got;
  data[done] = '\0';
  size_t mark = done >= 3 && begins(data, "\xEF\xBB\xBF") ? 3 : 0;
  *text = (ty_text){memmove(data, data + mark, done - mark + 1), done - mark, size + 1, false};
  return got < 0 ? ty_fail(TY_EXTERNAL, "%s", strerror(errno)) : TY_OK;
}

ty_status ty_read_json_text(const char *path, ty_text *text) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe would block
  if (file < 0) return ty_fail(errno == ENOENT ? TY_NOT_FOUND : TY_EXTERNAL, "%s", strerror(errno));
  ty_status status = read_open_file(file, text);
  close(file);
  return status;
}

ty_status ty_read_json_file(const char *path, json_t **value) {
  ty_text text = {0};
  ty_status status = ty_read_json_text(path, &text);
  if (!status) status = ty_parse_json_text(&text, value);
  ty_text_free(&text);
  return status;
}

// A word is disguised as a string that begins with MARK. A real string that begins so gets a second
// one.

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

// Gives the value or its replacement, or NULL if memory runs out.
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
