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
  if (unknown.length && !(t->unknown = ty_find_token(&t->vocabulary, unknown)))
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

static void free_scratch(ty_tokenizer *t) {
  ty_text *texts[] = {&t->normal[0], &t->normal[1], &t->spaced, &t->spelt, &t->piece};
  for (size_t i = 0; i < TY_COUNT(texts); i++) ty_text_free(texts[i]);
  TY_VEC_FREE(&t->bpe.symbols);
  TY_VEC_FREE(&t->bpe.queue);
}

ty_status ty_tokenizer_encode(ty_tokenizer *t, ty_chars text, bool literal,
                              const ty_token_ids **ids) {
  t->literal = literal;
  t->ids.count = 0;
  *ids = &t->ids;
  begin_patterns(t, text.length);
  ty_status status = ty_cut_added(t, &t->raw, text, encode_plain);
  if (!status && (t->spaced.failed || t->spelt.failed || t->piece.failed))
    status = ty_out_of_memory();
  free_scratch(t);
  return status;
}

void ty_tokenizer_free(ty_tokenizer *t) {
  if (!t) return;
  for (int i = 0; i < t->normalizer_count; i++) ty_regex_free(t->normalizers[i].regex);
  for (int i = 0; i < t->splitter_count; i++) ty_regex_free(t->splitters[i].regex);
  ty_map *maps[] = {&t->vocabulary, &t->added, &t->raw.edges, &t->normalized.edges, &t->bpe.merges};
  for (size_t i = 0; i < TY_COUNT(maps); i++) ty_map_free(maps[i]);
  free_scratch(t);
  TY_VEC_FREE(&t->by_id);
  TY_VEC_FREE(&t->ids);
  ty_arena_free(&t->arena);
  ty_free(t);
}
