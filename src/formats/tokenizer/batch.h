// Texts to matrices of ids: encoding on all threads, truncation, special tokens and padding.
#pragma once

#include "src/formats/tokenizer/tokenizer.h"
#include "src/runtime/kernel.h"

// A part of a template: the first or the second text of a row, or else one id.
typedef struct ty_piece {
  int text; // 1, 2 or 0
  int64_t id, type;
} ty_piece;

typedef struct ty_batch {
  const ty_chars *texts; // valid UTF-8, row by row
  int64_t rows;
  bool is_vector; // there is one row, and the results have no axis for it
  int texts_in_row;
  const ty_piece *pieces;
  int n_pieces;
  int64_t room; // for the tokens of a row's texts
  bool literal; // a special token in a text is ordinary text
  bool truncates_left, pads_left;
  int64_t base; // is added to all ids and types, also to those of the padding
  int64_t pad_id, pad_type;
} ty_batch;

enum { TY_BATCH_IDS, TY_BATCH_MASK, TY_BATCH_TYPES, TY_BATCH_RESULTS };

// Each result is [rows, longest]. The caller releases them, also after a failure.
ty_status ty_encode_batch(const ty_tokenizer *tokenizer, const ty_runtime *runtime,
                          const ty_batch *batch, ty_tensor *const results[TY_BATCH_RESULTS]);
