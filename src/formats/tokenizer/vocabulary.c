// Tokens, by their text and by their id.
#include "src/formats/tokenizer/parts.h"

static uint64_t hash(ty_chars text) { return ty_hash_bytes(0, text.data, text.length); }

static bool has_text(const void *token, const void *wanted) {
  const ty_chars *a = &((const ty_token *)token)->text, *b = wanted;
  return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

ty_token *ty_find_token(const ty_map *tokens, ty_chars text) {
  return ty_map_find(tokens, hash(text), has_text, &text);
}

const ty_token *ty_find_joined(ty_tokenizer *t, ty_chars first, ty_chars second, ty_chars third) {
  if (!first.length && !third.length) return ty_find_token(&t->vocabulary, second);
  t->piece.length = 0;
  if (first.length) ty_text_append(&t->piece, first.data, first.length);
  if (second.length) ty_text_append(&t->piece, second.data, second.length);
  if (third.length) ty_text_append(&t->piece, third.data, third.length);
  return ty_find_token(&t->vocabulary, ty_span_of(&t->piece));
}

ty_status ty_add_token(ty_tokenizer *t, ty_map *tokens, ty_chars text, int64_t id,
                       ty_token **token) {
  if (id < 0 || id > TY_MAX_TOKEN_ID)
    return TY_INVALID("the id of '%.*s' must be a whole number from 0 to %d", TY_SHOW_SPAN(text),
                      TY_MAX_TOKEN_ID);
  if (text.length > TY_MAX_TOKEN_BYTES)
    return TY_INVALID("token %d has %zu bytes, and the limit is %d", (int)id, text.length,
                      TY_MAX_TOKEN_BYTES);
  ty_token *made = *token = ty_arena_alloc(&t->arena, sizeof *made + text.length + 1);
  if (!made || !TY_VEC_RESERVE(&t->by_id, (size_t)id + 1)) return ty_out_of_memory();
  *made = (ty_token){{memcpy(made + 1, text.data, text.length), text.length}, (int32_t)id};
  while (t->by_id.count <= (size_t)id) t->by_id.items[t->by_id.count++] = NULL;
  t->by_id.items[id] = made;
  return ty_map_add(tokens, hash(text), made) ? TY_OK : ty_out_of_memory();
}

size_t ty_tokenizer_size(const ty_tokenizer *t) { return t->by_id.count; }

const ty_token *ty_tokenizer_token(const ty_tokenizer *t, int64_t id) {
  return (uint64_t)id < t->by_id.count ? t->by_id.items[id] : NULL;
}

const ty_token *ty_tokenizer_find(const ty_tokenizer *t, ty_chars text) {
  const ty_token *added = ty_find_token(&t->added, text);
  return added ? added : ty_find_token(&t->vocabulary, text);
}
