// What the stages of a tokenizer share. Text is cut at added tokens, normalized, cut at added
// tokens again, and split into words, which the model turns into ids.
#pragma once

#include <string.h>

#include "src/base/map.h"
#include "src/formats/tokenizer/bulk.h"
#include "src/formats/tokenizer/regex.h"
#include "src/formats/tokenizer/unicode.h"

// Limits on a file, far above what real ones need.
enum { TY_MAX_STEPS = 32, TY_MAX_TOKEN_ID = (1 << 22) - 1, TY_MAX_TOKEN_BYTES = 4096 };

typedef struct ty_normalizer {
  ty_status (*apply)(const struct ty_normalizer *, ty_chars text, ty_text *out);
  ty_regex *regex;
  ty_chars content;
} ty_normalizer;

// What becomes of the matches of a splitter.
typedef enum ty_behavior {
  TY_REMOVED,
  TY_ISOLATED,
  TY_MERGED_WITH_PREVIOUS,
  TY_MERGED_WITH_NEXT,
  TY_CONTIGUOUS
} ty_behavior;

typedef struct ty_splitter {
  // The end of a match that begins at `at`, or `at` for none. NULL if `regex` finds them.
  size_t (*scan)(ty_chars text, size_t at);
  ty_regex *regex;
  ty_behavior behavior;
  bool invert, prefix_space, byte_level;
} ty_splitter;

// Added tokens by their bytes. An edge's key is its node and a byte; the root is NULL.
typedef struct ty_trie {
  ty_map edges;
  bool begins[256];
} ty_trie;

typedef struct ty_bpe {
  ty_map merges; // by the ids of a pair
  bool fuse_unknown, ignore_merges;
  TY_VEC(struct ty_symbol) symbols;
  TY_VEC(uint64_t) queue;
} ty_bpe;

struct ty_tokenizer {
  ty_arena arena;
  ty_map vocabulary, added; // tokens by their text
  TY_VEC(ty_token *) by_id;
  ty_trie raw, normalized; // the added tokens that are looked for before and after normalizing

  ty_normalizer normalizers[TY_MAX_STEPS];
  ty_splitter splitters[TY_MAX_STEPS];
  int normalizer_count, splitter_count;

  ty_status (*model)(ty_tokenizer *, ty_chars word);
  const ty_token *unknown;
  ty_chars prefix, suffix; // of a piece inside a word, and of the last piece
  size_t longest_token, longest_word;
  ty_bpe bpe;

  // The state of encoding, which each borrower has for itself, as it has that of `bpe`.
  bool literal;
  ty_token_ids ids;
  ty_text normal[2], spaced, spelt, piece;
};

static inline ty_chars ty_slice(ty_chars text, size_t start, size_t end) {
  return (ty_chars){text.data + start, end - start};
}
static inline ty_chars ty_span_of(const ty_text *text) {
  return (ty_chars){text->length ? text->data : "", text->length};
}
// For a "%.*s" in a message.
#define TY_SHOW_SPAN(span) (int)TY_MIN((span).length, 100), (span).data

static inline ty_status ty_emit(ty_tokenizer *t, int32_t id) {
  return TY_VEC_PUSH(&t->ids, id) ? TY_OK : ty_out_of_memory();
}

// Makes `own` a tokenizer for one thread, which shares the tables of `t`. It must be given back,
// also after a failure, and that takes a zeroed one too.
ty_status ty_tokenizer_borrow(const ty_tokenizer *t, ty_tokenizer *own);
void ty_tokenizer_give_back(ty_tokenizer *own);
// Appends to `own->ids`.
ty_status ty_tokenizer_encode(ty_tokenizer *own, ty_chars text, bool literal);

// The settings of a component.
typedef ty_status (*ty_step_reader)(ty_tokenizer *, const char *type, json_t *step);
// Empty for anything but a string.
ty_chars ty_json_span(json_t *string);
bool ty_field_flag(json_t *object, const char *key, bool absent);
// Copies a string into the tokenizer. An absent one is empty.
ty_status ty_field_text(ty_tokenizer *t, json_t *object, const char *key, ty_chars *text);
ty_status ty_field_pattern(json_t *object, ty_regex **regex);
// Calls `read` on each step of a component. A Sequence has its steps under the key `list`.
ty_status ty_read_steps(ty_tokenizer *t, json_t *component, const char *list, ty_step_reader read);
ty_status ty_unsupported_step(const char *type);

// Tokens, by their text and by their id.
ty_token *ty_find_token(const ty_map *tokens, ty_chars text);
// The model's token that is spelt by the three parts together. Sets `t->piece.failed` on failure.
const ty_token *ty_find_joined(ty_tokenizer *t, ty_chars first, ty_chars second, ty_chars third);
ty_status ty_add_token(ty_tokenizer *t, ty_map *tokens, ty_chars text, int64_t id,
                       ty_token **token);

// added.c
typedef ty_status (*ty_stage)(ty_tokenizer *, ty_chars text);
ty_status ty_read_added_tokens(ty_tokenizer *t, json_t *list);
// Emits the added tokens in the text, and gives what lies between them to `next`.
ty_status ty_cut_added(ty_tokenizer *t, const ty_trie *trie, ty_chars text, ty_stage next);

// normalize.c. The result lasts until the next call.
ty_status ty_read_normalizer(ty_tokenizer *t, const char *type, json_t *step);
ty_status ty_normalize(ty_tokenizer *t, ty_chars *text);

// split.c
ty_status ty_read_splitter(ty_tokenizer *t, const char *type, json_t *step);
// Gives each word to the model.
ty_status ty_split_words(ty_tokenizer *t, ty_chars text);

// bpe.c and wordpiece.c. The vocabulary has been read.
ty_status ty_read_bpe(ty_tokenizer *t, json_t *model, const ty_bulk *bulk);
ty_status ty_read_wordpiece(ty_tokenizer *t, json_t *model);
