// Text to token ids, as a tokenizer.json says. Ids count from 0 here, as they do in the file.
// batch.h encodes; reading templates, and decoding, are in lua/tycho/tokenizer.lua.
#pragma once

#include <jansson.h>

#include "src/base/status.h"
#include "src/base/vec.h"

typedef struct ty_tokenizer ty_tokenizer;

typedef struct ty_chars {
  const char *data;
  size_t length;
} ty_chars;

typedef struct ty_token {
  ty_chars text;
  int32_t id;
  bool special;
  bool is_added;
  bool is_in_model; // it is an added token that the model's vocabulary has too
} ty_token;

typedef TY_VEC(int32_t) ty_token_ids;

// `settings` is the file without its vocabulary and merges. Both results must be freed even after a
// failure, whose message does not name the path.
ty_status ty_tokenizer_load(const char *path, ty_tokenizer **tokenizer, json_t **settings);
void ty_tokenizer_free(ty_tokenizer *tokenizer);

// One more than the largest id.
size_t ty_tokenizer_size(const ty_tokenizer *tokenizer);
// These give NULL if there is no such token.
const ty_token *ty_tokenizer_token(const ty_tokenizer *tokenizer, int64_t id);
const ty_token *ty_tokenizer_find(const ty_tokenizer *tokenizer, ty_chars text);
