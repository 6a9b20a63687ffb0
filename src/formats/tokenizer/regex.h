// The patterns that a tokenizer.json brings, through Oniguruma. All text is valid UTF-8.
#pragma once

#include "src/formats/tokenizer/tokenizer.h"

typedef struct ty_regex ty_regex;

// From `start` up to `end`, in bytes.
typedef struct ty_match {
  size_t start, end;
  bool found;
} ty_match;

// A pattern that failed to compile must be freed too.
ty_status ty_regex_compile(ty_chars pattern, bool literal, ty_regex **regex);
// The same pattern for another thread, or NULL for NULL. It must be freed before `regex`, also if
// memory has run out, which gives false.
bool ty_regex_borrow(const ty_regex *regex, ty_regex **own);
// Begins a job on so many bytes, in proportion to which the pattern gets its time. It takes NULL.
void ty_regex_begin(ty_regex *regex, size_t bytes);
// Moves `match`, which is zeroed at first, to the next one. After the last it is not `found`, and
// is empty and at the end of the text. An empty match never touches the match before it.
ty_status ty_regex_next(ty_regex *regex, ty_chars text, ty_match *match);
void ty_regex_free(ty_regex *regex);
