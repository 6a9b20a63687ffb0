// The text of a CSV file, split into rows of cells.
#pragma once

#include "src/base/vec.h"
#include "src/formats/file.h"

// Without its quotes and the spaces around it. A quote inside is still doubled.
typedef struct ty_csv_cell {
  const char *start, *end;
  bool quoted;
} ty_csv_cell;

typedef struct ty_csv_row {
  TY_VEC(ty_csv_cell) cells; // none at the end of the text
  size_t number;             // of its first line, from 1
  size_t empty_above;        // the number of a row of empty cells just above it, or 0
  bool follows_gap;          // an empty row comes before it
} ty_csv_row;

// A position in the text. Copy it to come back there.
typedef struct ty_csv_cursor {
  const char *next, *end;
  size_t lines;   // passed
  char delimiter; // a space stands for any run of them
  // These are about the table, once it has been found.
  size_t width;      // of its first row of data
  bool has_labels;   // that row begins with text
  bool has_comments; // a row that begins with "# " may be one
  bool keeps_empty;  // a row of `width` empty cells is a row of it
} ty_csv_cursor;

// Reads the file into `text` as UTF-8, and points `at` to it. Eight zero bytes follow it.
ty_status ty_csv_decode(const ty_file *file, ty_text *text, ty_csv_cursor *at);
// Reads the next row that is not empty.
ty_status ty_csv_next_row(ty_csv_cursor *at, ty_csv_row *row);

static inline bool ty_csv_is_empty(ty_csv_cell cell) { return cell.start == cell.end; }
// Whether it is this text, in capitals or not.
bool ty_csv_is(ty_csv_cell cell, const char *text);
// In single quotes, and cut short, for messages.
ty_phrase ty_csv_show(ty_csv_cell cell);
