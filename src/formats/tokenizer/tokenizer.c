// Loading a tokenizer, and the order of its stages.
#include "src/formats/json_file.h"
#include "src/formats/tokenizer/parts.h"

static ty_status add_entry(ty_tokenizer *t, ty_vocab_entry entry) {
  const ty_token *other = ty_tokenizer_token(t, entry.id);
  if (other)
    return TY_INVALID("'%.*s' and '%.*s' both have the id %d", TY_SHOW_SPAN(other->text),
                      TY_SHOW_SPAN(entry.text), other->id);
  t->longest_token = TY_MAX(t->longest_token, entry.text.length);
  ty_token *token;
  return ty_add_token(t, &t->vocabulary, entry.text, entry.id, &token);
}

static ty_status read_vocabulary(ty_tokenizer *t, json_t *model, const ty_bulk *bulk) {
  if (json_is_object(json_object_get(model, "vocab")))
    return TY_INVALID("the id of entry %zu of the vocab must be a whole number from 0 to %d",
                      bulk->vocab.count + 1, TY_MAX_TOKEN_ID);
  if (!bulk->whole_vocab || !bulk->vocab.count) return TY_INVALID("it has no vocab");
  for (size_t i = 0; i < bulk->vocab.count; i++) TY_TRY(add_entry(t, bulk->vocab.items[i]));
  ty_chars unknown;
  TY_TRY(ty_field_text(t, model, "unk_token", &unknown));
  if (unknown.length) t->unknown = ty_find_token(&t->vocabulary, unknown);
  if (unknown.length && !t->unknown)
    return TY_INVALID("its unk_token '%.100s' is not in the vocabulary", unknown.data);
  return ty_field_text(t, model, "continuing_subword_prefix", &t->prefix);
}

// Older files, GPT-2's among them, leave the type to be told from the fields.
static const char *type_of(json_t *model) {
  const char *type = json_string_value(json_object_get(model, "type"));
  if (type) return type;
  if (json_object_get(model, "merges")) return "BPE";
  if (json_object_get(model, "max_input_chars_per_word")) return "WordPiece";
  return json_is_array(json_object_get(model, "vocab")) ? "Unigram" : "WordLevel";
}

static ty_status read_model(ty_tokenizer *t, json_t *model, const ty_bulk *bulk) {
  const char *type = type_of(model);
  bool bpe = strcmp(type, "BPE") == 0;
  if (!bpe && strcmp(type, "WordPiece") != 0) return ty_unsupported_step(type);
  TY_TRY(read_vocabulary(t, model, bulk));
  return bpe ? ty_read_bpe(t, model, bulk) : ty_read_wordpiece(t, model);
}

static void begin_patterns(ty_tokenizer *t, size_t bytes) {
  for (int i = 0; i < t->normalizer_count; i++) ty_regex_begin(t->normalizers[i].regex, bytes);
  for (int i = 0; i < t->splitter_count; i++) ty_regex_begin(t->splitters[i].regex, bytes);
}

static ty_status build(json_t *file, const ty_bulk *bulk, ty_tokenizer **tokenizer) {
  json_t *model = json_object_get(file, "model");
  if (!json_is_object(model))
    return ty_hint(TY_INVALID("it is JSON, but not a tokenizer: it has no model"),
                   "the file to read is named tokenizer.json");
  TY_TRY(ty_unicode_open());
  ty_tokenizer *t = *tokenizer = ty_alloc_zeroed(1, sizeof *t);
  if (!t) return ty_out_of_memory();
  json_t *normalizer = json_object_get(file, "normalizer");
  json_t *splitter = json_object_get(file, "pre_tokenizer");
  TY_TRY(ty_prefix(read_model(t, model, bulk), "model: "));
  TY_TRY(
      ty_prefix(ty_read_steps(t, normalizer, "normalizers", ty_read_normalizer), "normalizer: "));
  TY_TRY(
      ty_prefix(ty_read_steps(t, splitter, "pretokenizers", ty_read_splitter), "pre_tokenizer: "));
  begin_patterns(t, bulk->rest.length); // added tokens are normalized
  return ty_prefix(ty_read_added_tokens(t, json_object_get(file, "added_tokens")),
                   "added_tokens: ");
}

static ty_status parse(const ty_text *text, ty_bulk *bulk, json_t **settings) {
  TY_TRY(ty_bulk_read(ty_span_of(text), bulk));
  TY_TRY(ty_load_json(bulk->rest.data, bulk->rest.length, JSON_DECODE_ANY | JSON_ALLOW_NUL,
                      settings, NULL));
  if (*settings) return TY_OK;
  // The whole text gives the fault its true line.
  TY_TRY(ty_parse_json_text(text, settings));
  return ty_out_of_memory();
}

ty_status ty_tokenizer_load(const char *path, ty_tokenizer **tokenizer, json_t **settings) {
  ty_text text = {0};
  ty_bulk bulk = {0};
  ty_status status = ty_read_json_text(path, &text);
  if (!status) status = parse(&text, &bulk, settings);
  if (!status) status = build(*settings, &bulk, tokenizer);
  ty_bulk_free(&bulk);
  ty_text_free(&text);
  return status;
}

static ty_status encode_plain(ty_tokenizer *t, ty_chars text) {
  TY_TRY(ty_normalize(t, &text));
  return ty_cut_added(t, &t->normalized, text, ty_split_words);
}

ty_status ty_tokenizer_encode(ty_tokenizer *t, ty_chars text, bool literal) {
  t->literal = literal;
  begin_patterns(t, text.length);
  TY_TRY(ty_cut_added(t, &t->raw, text, encode_plain));
  return t->spaced.failed || t->spelt.failed || t->piece.failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_tokenizer_borrow(const ty_tokenizer *t, ty_tokenizer *own) {
  memcpy(own, t, offsetof(ty_tokenizer, literal));
  bool has_all = true;
  for (int i = 0; i < t->normalizer_count; i++)
    has_all &= ty_regex_borrow(t->normalizers[i].regex, &own->normalizers[i].regex);
  for (int i = 0; i < t->splitter_count; i++)
    has_all &= ty_regex_borrow(t->splitters[i].regex, &own->splitters[i].regex);
  return has_all ? TY_OK : ty_out_of_memory();
}

void ty_tokenizer_give_back(ty_tokenizer *t) {
  for (int i = 0; i < t->normalizer_count; i++) ty_regex_free(t->normalizers[i].regex);
  for (int i = 0; i < t->splitter_count; i++) ty_regex_free(t->splitters[i].regex);
  ty_text *texts[] = {&t->normal[0], &t->normal[1], &t->spaced, &t->spelt, &t->piece};
  for (size_t i = 0; i < TY_COUNT(texts); i++) ty_text_free(texts[i]);
  TY_VEC_FREE(&t->bpe.symbols);
  TY_VEC_FREE(&t->bpe.queue);
  TY_VEC_FREE(&t->ids);
}

void ty_tokenizer_free(ty_tokenizer *t) {
  if (!t) return;
  ty_tokenizer_give_back(t);
  ty_map *maps[] = {&t->vocabulary, &t->added, &t->raw.edges, &t->normalized.edges, &t->bpe.merges};
  for (size_t i = 0; i < TY_COUNT(maps); i++) ty_map_free(maps[i]);
  TY_VEC_FREE(&t->by_id);
  ty_arena_free(&t->arena);
  ty_free(t);
}

// Reading the settings of a tokenizer's components.

ty_chars ty_json_span(json_t *string) {
  return (ty_chars){json_is_string(string) ? json_string_value(string) : "",
                    json_string_length(string)};
}

bool ty_field_flag(json_t *object, const char *key, bool absent) {
  json_t *value = json_object_get(object, key);
  return json_is_boolean(value) ? json_is_true(value) : absent;
}

ty_status ty_field_text(ty_tokenizer *t, json_t *object, const char *key, ty_chars *text) {
  json_t *value = json_object_get(object, key);
  *text = ty_json_span(value);
  if ((value && !json_is_null(value) && !json_is_string(value)) ||
      text->length > TY_MAX_TOKEN_BYTES)
    return TY_INVALID("'%s' must be a string of at most %d bytes", key, TY_MAX_TOKEN_BYTES);
  text->data = ty_arena_substring(&t->arena, text->data, text->length);
  return text->data ? TY_OK : ty_out_of_memory();
}

ty_status ty_field_pattern(json_t *object, ty_regex **regex) {
  json_t *pattern = json_object_get(object, "pattern");
  json_t *literal = json_object_get(pattern, "String");
  json_t *source = literal ? literal : json_object_get(pattern, "Regex");
  if (!json_is_string(source)) return TY_INVALID("'pattern' must hold a String or a Regex");
  return ty_regex_compile(ty_json_span(source), literal != NULL, regex);
}

ty_status ty_read_steps(ty_tokenizer *t, json_t *component, const char *list, ty_step_reader read) {
  if (!component || json_is_null(component)) return TY_OK;
  const char *type = json_string_value(json_object_get(component, "type"));
  if (!type) return TY_INVALID("it has no type");
  if (strcmp(type, "Sequence") != 0) return read(t, type, component);
  json_t *steps = json_object_get(component, list);
  if (!json_is_array(steps)) return TY_INVALID("a Sequence must have a list of '%s'", list);
  for (size_t i = 0; i < json_array_size(steps); i++)
    TY_TRY(ty_read_steps(t, json_array_get(steps, i), list, read));
  return TY_OK;
}

ty_status ty_unsupported_step(const char *type) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "%.100s is not supported", type),
                 "Tycho reads byte-level BPE and WordPiece tokenizers");
}

// Tokens, by their text and by their id.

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
