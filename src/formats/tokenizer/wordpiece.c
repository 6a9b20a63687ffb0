// WordPiece: a word is the longest token that begins it, and so on. If that gets stuck, or the
// word is too long, all of it is one unknown token.
#include "src/formats/tokenizer/parts.h"

enum { DEFAULT_LONGEST_WORD = 100 };

static const ty_token *longest_at(ty_tokenizer *t, ty_chars word, size_t *at) {
  ty_chars prefix = *at ? t->prefix : (ty_chars){0};
  size_t end = *at + t->longest_token;
  end = end < word.length ? ty_char_before(word, end + 1) : word.length;
  for (; end > *at; end = ty_char_before(word, end)) {
    const ty_token *token = ty_find_joined(t, prefix, ty_slice(word, *at, end), (ty_chars){0});
    if (!token) continue;
    *at = end;
    return token;
  }
  return NULL;
}

static ty_status encode_word(ty_tokenizer *t, ty_chars word) {
  size_t characters = 0, before = t->ids.count, at = 0;
  for (size_t i = 0; i < word.length; characters++) ty_next_char(word, &i);
  while (at < word.length) {
    const ty_token *token = characters <= t->longest_word ? longest_at(t, word, &at) : NULL;
    if (!token) {
      t->ids.count = before;
      return ty_emit(t, t->unknown->id);
    }
    TY_TRY(ty_emit(t, token->id));
  }
  return TY_OK;
}

ty_status ty_read_wordpiece(ty_tokenizer *t, json_t *model) {
  if (!t->unknown) return TY_INVALID("it has no unk_token");
  json_t *limit = json_object_get(model, "max_input_chars_per_word");
  if (limit && (!json_is_integer(limit) || json_integer_value(limit) < 0))
    return TY_INVALID("'max_input_chars_per_word' must be a whole number from 0 up");
  t->longest_word = limit ? (size_t)json_integer_value(limit) : DEFAULT_LONGEST_WORD;
  t->model = encode_word;
  return TY_OK;
}
