// Characters, their classes and their normal forms, through utf8proc. All text is valid UTF-8.
#pragma once

#include "src/formats/tokenizer/tokenizer.h"

typedef enum ty_char_class {
  TY_CHAR_LETTER = 1,
  TY_CHAR_NUMBER = 2,
  TY_CHAR_SPACE = 4,
  TY_CHAR_PUNCTUATION = 8, // with the symbols of ASCII
  TY_CHAR_MARK = 16,
  TY_CHAR_ACCENT = 32,  // a mark that takes no space
  TY_CHAR_CONTROL = 64, // with format and private characters
  TY_CHAR_WORD = 128,   // \w
} ty_char_class;

// Must have succeeded before the functions that follow it are called.
ty_status ty_unicode_open(void);
unsigned ty_char_classes(int32_t c);
int32_t ty_char_lower(int32_t c);
// Appends NFD; or NFKD if `compatible`; or with `compose`, NFC and NFKC.
ty_status ty_unicode_normalize(ty_chars text, bool compatible, bool compose, ty_text *out);

// The character at `*at`, which moves past it.
static inline int32_t ty_next_char(ty_chars text, size_t *at) {
  int32_t c = (unsigned char)text.data[(*at)++];
  if (c < 0x80) return c;
  int more = c < 0xE0 ? 1 : c < 0xF0 ? 2 : 3;
  for (c &= 0x3F >> more; more && *at < text.length; more--)
    c = c << 6 | (text.data[(*at)++] & 0x3F);
  return c;
}

// Where the character that ends at `at` begins.
static inline size_t ty_char_before(ty_chars text, size_t at) {
  do at--;
  while (at && (text.data[at] & 0xC0) == 0x80);
  return at;
}

// 0 at the end of the text.
static inline unsigned ty_classes_at(ty_chars text, size_t at) {
  return at < text.length ? ty_char_classes(ty_next_char(text, &at)) : 0;
}

// The end of the run from `at` whose classes, within `mask`, are `wanted`.
static inline size_t ty_skip_run(ty_chars text, size_t at, unsigned mask, unsigned wanted) {
  for (size_t next = at; at < text.length; at = next)
    if ((ty_char_classes(ty_next_char(text, &next)) & mask) != wanted) break;
  return at;
}

// The length of the text without the spaces at its end.
static inline size_t ty_trimmed_length(ty_chars text) {
  while (text.length && ty_classes_at(text, ty_char_before(text, text.length)) & TY_CHAR_SPACE)
    text.length = ty_char_before(text, text.length);
  return text.length;
}

static inline void ty_append_char(ty_text *out, int32_t c) {
  if (c < 0x80 && out->length + 1 < out->capacity) {
    out->data[out->length++] = (char)c;
    out->data[out->length] = 0;
    return;
  }
  int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
  char bytes[4] = {(char)(more ? 0xFF80 >> more | c >> 6 * more : c)};
  for (int i = 1; i <= more; i++) bytes[i] = (char)(0x80 | (c >> 6 * (more - i) & 0x3F));
  ty_text_append(out, bytes, (size_t)more + 1);
}

// The tokenizers library takes marks, punctuation, control characters and normal forms from the
// tables of Unicode 8 and 9. A model's ids depend on that, so later changes are taken back here.

// The classes that a character has for the library, from those that it has now.
unsigned ty_old_classes(int32_t c, unsigned classes);
bool ty_was_indivisible(int32_t c);
