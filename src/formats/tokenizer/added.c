// Added tokens, which are found in the text before the model sees it: the leftmost first, and of
// those the longest.
#include "src/formats/tokenizer/parts.h"

// Real files have a few hundred kilobytes at most.
enum { MAX_TRIE_NODES = 1 << 22 };

typedef struct node {
  const ty_token *token; // that ends here, or NULL
  bool single_word, lstrip, rstrip;
} node;

static uint64_t edge(const node *from, char byte) { return ty_key(from) << 8 | (uint8_t)byte; }

static ty_status insert(ty_tokenizer *t, ty_trie *trie, ty_chars text, node last) {
  node *at = NULL;
  if (trie->edges.count > MAX_TRIE_NODES)
    return TY_INVALID("together they have more than %d bytes", MAX_TRIE_NODES);
  for (size_t i = 0; i < text.length; i++) {
    uint64_t key = edge(at, text.data[i]);
    at = ty_map_get(&trie->edges, key);
    if (at) continue;
    at = TY_NEW(&t->arena, node, 1);
    if (!at || !ty_map_set(&trie->edges, key, at)) return ty_out_of_memory();
  }
  if (!at || at->token) return TY_OK;
  trie->begins[(uint8_t)text.data[0]] = true;
  *at = last;
  return TY_OK;
}

static ty_status read_added_token(ty_tokenizer *t, json_t *entry) {
  json_t *content = json_object_get(entry, "content");
  if (!json_is_string(content)) return TY_INVALID("a token has no content");
  ty_chars text = ty_json_span(content);
  if (ty_find_token(&t->added, text)) return TY_OK;
  json_t *given = json_object_get(entry, "id");
  int64_t id = json_is_integer(given) ? json_integer_value(given) : -1;
  const ty_token *same = ty_find_token(&t->vocabulary, text), *other = ty_tokenizer_token(t, id);
  if (!same && other)
    return TY_INVALID("'%.*s' and '%.*s' both have the id %d", TY_SHOW_SPAN(other->text),
                      TY_SHOW_SPAN(text), other->id);
  ty_token *token;
  // As in the tokenizers library, the model's id for the same text wins.
  TY_TRY(ty_add_token(t, &t->added, text, same ? same->id : id, &token));
  token->is_added = true;
  token->is_in_model = same != NULL;
  token->special = ty_field_flag(entry, "special", false);
  bool normalized = ty_field_flag(entry, "normalized", !token->special);
  if (normalized) TY_TRY(ty_normalize(t, &text));
  return insert(t, normalized ? &t->normalized : &t->raw, text,
                (node){token, ty_field_flag(entry, "single_word", false),
                       ty_field_flag(entry, "lstrip", false),
                       ty_field_flag(entry, "rstrip", false)});
}

ty_status ty_read_added_tokens(ty_tokenizer *t, json_t *list) {
  if (list && !json_is_null(list) && !json_is_array(list)) return TY_INVALID("it must be a list");
  for (size_t i = 0; i < json_array_size(list); i++)
    TY_TRY(read_added_token(t, json_array_get(list, i)));
  return TY_OK;
}

static const node *longest_at(const ty_trie *trie, ty_chars text, size_t at, size_t *end) {
  const node *best = NULL, *here = NULL;
  if (!trie->begins[(uint8_t)text.data[at]]) return NULL;
  while (at < text.length) {
    here = ty_map_get(&trie->edges, edge(here, text.data[at++]));
    if (!here) break;
    if (here->token) {
      best = here;
      *end = at;
    }
  }
  return best;
}

static bool touches_a_word(ty_chars text, size_t start, size_t end) {
  unsigned before = start ? ty_classes_at(text, ty_char_before(text, start)) : 0;
  return (before | ty_classes_at(text, end)) & TY_CHAR_WORD;
}

// As in the tokenizers library, a token is found among the spaces that the one before has taken.
ty_status ty_cut_added(ty_tokenizer *t, const ty_trie *trie, ty_chars text, ty_stage next) {
  size_t done = 0, spaces_end = 0;
  for (size_t at = 0, end; at < text.length; at = end) {
    end = at + 1;
    const node *found = longest_at(trie, text, at, &end);
    if (!found || (t->literal && found->token->special)) continue;
    if (found->lstrip && end <= done) continue; // nothing is left of it
    if (found->single_word && touches_a_word(text, at, end)) continue;
    ty_chars before = ty_slice(text, done, TY_MAX(done, at));
    if (found->lstrip) before.length = ty_trimmed_length(before);
    if (before.length) TY_TRY(next(t, before));
    TY_TRY(ty_emit(t, found->token->id));
    if (found->rstrip)
      spaces_end = ty_skip_run(text, TY_MAX(end, spaces_end), TY_CHAR_SPACE, TY_CHAR_SPACE);
    done = found->rstrip ? spaces_end : end;
  }
  return done < text.length ? next(t, ty_slice(text, done, text.length)) : TY_OK;
}
