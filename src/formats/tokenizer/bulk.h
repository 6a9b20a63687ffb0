// The vocabulary and the merges are nearly all of a tokenizer.json, and a tree of them takes
// Jansson three times as long to build as the rest of loading takes. They are lifted out of the
// text here, and Jansson reads what is left. Whatever is irregular stays in, for Jansson to
// describe.
#pragma once

#include "src/formats/tokenizer/tokenizer.h"

typedef struct ty_vocab_entry {
  ty_chars text;
  int64_t id;
} ty_vocab_entry;

typedef struct ty_merge_entry {
  ty_chars left, right;
} ty_merge_entry;

// The spans point into the file's text, or into `arena`.
typedef struct ty_bulk {
  TY_VEC(ty_vocab_entry) vocab; // up to the first irregular entry
  TY_VEC(ty_merge_entry) merges;
  bool whole_vocab, whole_merges;
  ty_text rest; // the file with 0 instead of each that is whole
  ty_arena arena;
} ty_bulk;

// A zero byte must follow the file.
ty_status ty_bulk_read(ty_chars file, ty_bulk *bulk);
void ty_bulk_free(ty_bulk *bulk);
