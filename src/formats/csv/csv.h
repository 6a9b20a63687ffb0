// Tables of numbers or of text from CSV files, as spreadsheets and programs save them. What could
// be read in two ways is an error that names the row and the column, and the option that settles
// it.
#pragma once

#include "src/formats/csv/rows.h"

typedef struct ty_csv_choice {
  const char *name; // NULL to go by position
  int64_t position; // from 1, or negative from the end
} ty_csv_choice;

typedef enum ty_csv_answer { TY_CSV_GUESS, TY_CSV_YES, TY_CSV_NO } ty_csv_answer;

typedef struct ty_csv_options {
  const ty_csv_choice *columns; // NULL for all
  size_t n_columns;
  ty_dtype dtype;
  ty_csv_answer header;
  ty_csv_answer total;      // whether a last row with that label is one of totals
  ty_csv_answer empty_rows; // whether a row of empty cells between others is one of missing values
  char delimiter, decimal;  // 0 to find out
  bool without_values;      // the tensor gets only its type
  bool as_text;             // likewise, and the cells are given as strings
} ty_csv_options;

typedef struct ty_csv_table {
  ty_tensor tensor;   // [rows, columns]
  const char **names; // of its columns; NULL without a header
  ty_csv_cell *cells; // row by row and without doubled quotes, if it is read as text
  ty_text text;       // of the file, as UTF-8
  ty_arena arena;
} ty_csv_table;

// The table must be freed, also after a failure.
ty_status ty_read_csv(ty_heap *heap, const ty_file *file, const ty_csv_options *options,
                      ty_csv_table *table);
void ty_csv_free(ty_csv_table *table);
