// Telling a row of totals from a row of data that has the same label.
#pragma once

#include "src/formats/csv/rows.h"

bool ty_csv_is_labelled_total(const ty_csv_row *row);
// Compares `last` with the sums of the `rows` rows of data from `at` on. A row that has only some
// of them is an error.
ty_status ty_csv_is_total(const ty_csv_row *last, ty_csv_cursor at, size_t rows, bool *is_total);
