// Judging whether the first row of a table has names or values.
#pragma once

#include "src/formats/csv/rows.h"

// What a row holds, with a bit for each of its first 64 columns.
typedef struct ty_csv_kinds {
  uint64_t numbers;
  uint64_t decimals; // the numbers with a point or a comma
  uint64_t names;    // texts with a letter, but for the errors of spreadsheets, such as #REF!
  bool has_corner;   // its first cell is empty, as above the index of pandas
  bool counts;       // its cells count up, as years do, or as pandas numbers its columns
} ty_csv_kinds;

ty_csv_kinds ty_csv_kinds_of(const ty_csv_row *row);
// For a row without numbers: whether a name stands above numbers, or there are none to stand above.
bool ty_csv_names_columns(ty_csv_kinds row, ty_csv_kinds below);
// A row that could be either is an error. The rows from `at` on are read into `scratch`, and
// `below` has the kinds of the first of them.
ty_status ty_csv_judge_header(const ty_csv_row *row, ty_csv_kinds below, ty_csv_cursor at,
                              ty_csv_row *scratch, bool *is_header);
