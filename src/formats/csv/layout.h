// Finding the table in a CSV file, from its first rows: the delimiter, and the header below any
// titles.
#pragma once

#include "src/formats/csv/csv.h"
#include "src/formats/csv/rows.h"

// Gives `at` its delimiter and moves it to the first row of data. `header` gets no cells if there
// is none.
ty_status ty_csv_find_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *header);
// Reads the next row that is neither empty nor a comment.
ty_status ty_csv_next_data(ty_csv_cursor *at, ty_csv_row *row);
bool ty_csv_has_number(const ty_csv_row *row);
