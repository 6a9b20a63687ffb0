#include "src/formats/tokenizer/bulk.h"

#include <string.h>

#include "src/formats/json_file.h"

typedef struct reader {
  const char *at, *copied; // the text before `copied` is in `bulk->rest`, or has been lifted
  ty_bulk *bulk;
  bool out_of_memory;
} reader;

static char peek(reader *r) {
  while (*r->at == ' ' || *r->at == '\n' || *r->at == '\r' || *r->at == '\t') r->at++;
  return *r->at;
}

static bool take(reader *r, char wanted) {
  if (peek(r) != wanted) return false;
  r->at++;
  return true;
}

static bool fits(reader *r, bool allocated) {
  r->out_of_memory |= !allocated;
  return allocated;
}

// After the opening quote. A string is `plain` if it has only the characters of byte-level
// vocabularies and the like: no escape, and well-formed UTF-8 of one or two bytes.
static bool skip_string(reader *r, bool *plain) {
  const unsigned char *c = (const unsigned char *)r->at;
  for (*plain = true; *c != '"'; c++) {
    if (*c < ' ') return false;
    if (*c >= 0xC2 && *c < 0xE0 && (c[1] & 0xC0) == 0x80) {
      c++;
    } else if (*c >= 0x80 || *c == '\\') {
      *plain = false;
      c += *c == '\\' && c[1];
    }
  }
  r->at = (const char *)c + 1;
  return true;
}

static bool read_string(reader *r, ty_chars *text) {
  if (!take(r, '"')) return false;
  const char *start = r->at;
  bool plain;
  if (!skip_string(r, &plain)) return false;
  *text = (ty_chars){start, (size_t)(r->at - start) - 1};
  if (plain) return true;
  json_t *string;
  ty_status no_memory =
      ty_load_json(start - 1, text->length + 2, JSON_DECODE_ANY | JSON_ALLOW_NUL, &string, NULL);
  if (!fits(r, !no_memory) || !string) return false;
  text->length = json_string_length(string);
  text->data = ty_arena_copy(&r->bulk->arena, json_string_value(string), text->length);
  json_decref(string);
  return fits(r, text->data != NULL);
}

// Stops at the comma or the bracket that follows. It checks nothing, since Jansson will.
static bool skip_value(reader *r) {
  bool plain;
  for (size_t depth = 0; *r->at;) {
    char c = *r->at;
    if (!depth && (c == ',' || c == '}' || c == ']')) return true;
    r->at++;
    if (c == '{' || c == '[') depth++;
    else if (c == '}' || c == ']') depth--;
    else if (c == '"' && !skip_string(r, &plain)) break;
  }
  return false;
}

static bool read_object(reader *r, bool (*member)(reader *, ty_chars key)) {
  if (!take(r, '{')) return false;
  if (take(r, '}')) return true;
  do {
    ty_chars key;
    if (!read_string(r, &key) || !take(r, ':') || !member(r, key)) return false;
  } while (take(r, ','));
  return take(r, '}');
}

static bool read_vocab_entry(reader *r, ty_chars text) {
  enum { MAX_DIGITS = 18 };
  int64_t id = 0;
  int digits = 0;
  for (peek(r); *r->at >= '0' && *r->at <= '9' && digits < MAX_DIGITS; digits++)
    id = id * 10 + (*r->at++ - '0');
  if (!digits || (peek(r) != ',' && *r->at != '}')) return false;
  return fits(r, TY_VEC_PUSH(&r->bulk->vocab, (ty_vocab_entry){text, id}));
}

static bool read_vocab(reader *r) { return read_object(r, read_vocab_entry); }

// Older files write "a b", and newer ones ["a", "b"].
static bool read_merge(reader *r, ty_merge_entry *merge) {
  if (take(r, '['))
    return read_string(r, &merge->left) && take(r, ',') && read_string(r, &merge->right) &&
           take(r, ']');
  ty_chars both;
  const char *blank = read_string(r, &both) ? memchr(both.data, ' ', both.length) : NULL;
  if (!blank) return false;
  size_t left = (size_t)(blank - both.data);
  *merge = (ty_merge_entry){{both.data, left}, {blank + 1, both.length - left - 1}};
  return true;
}

static bool read_merges(reader *r) {
  if (!take(r, '[')) return false;
  if (take(r, ']')) return true;
  do {
    ty_merge_entry merge;
    if (!read_merge(r, &merge) || !fits(r, TY_VEC_PUSH(&r->bulk->merges, merge))) return false;
  } while (take(r, ','));
  return take(r, ']');
}

static bool lift(reader *r, bool (*read)(reader *), bool *whole) {
  const char *start = r->at;
  *whole = read(r);
  if (!*whole) {
    r->at = start;
    return skip_value(r);
  }
  ty_text_append(&r->bulk->rest, r->copied, (size_t)(start - r->copied));
  ty_text_add(&r->bulk->rest, "0 ");
  r->copied = r->at;
  return true;
}

static bool is(ty_chars key, const char *name) {
  return key.length == strlen(name) && memcmp(key.data, name, key.length) == 0;
}

static bool read_model_member(reader *r, ty_chars key) {
  if (is(key, "vocab")) return lift(r, read_vocab, &r->bulk->whole_vocab);
  if (is(key, "merges")) return lift(r, read_merges, &r->bulk->whole_merges);
  return skip_value(r);
}

static bool read_file_member(reader *r, ty_chars key) {
  return is(key, "model") ? read_object(r, read_model_member) : skip_value(r);
}

ty_status ty_bulk_read(ty_chars file, ty_bulk *bulk) {
  reader r = {file.data, file.data, bulk, false};
  read_object(&r, read_file_member);
  ty_text_append(&bulk->rest, r.copied, (size_t)(file.data + file.length - r.copied));
  return r.out_of_memory || bulk->rest.failed ? ty_out_of_memory() : TY_OK;
}

void ty_bulk_free(ty_bulk *bulk) {
  TY_VEC_FREE(&bulk->vocab);
  TY_VEC_FREE(&bulk->merges);
  ty_text_free(&bulk->rest);
  ty_arena_free(&bulk->arena);
}
