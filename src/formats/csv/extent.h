// The extent of the table in a CSV file: its rows, its columns, and parts that threads can read.
#pragma once

#include "src/formats/csv/csv.h"

enum { TY_CSV_MOST_PARTS = 128 };

typedef struct ty_csv_part {
  ty_csv_cursor start;
  size_t first, rows;
} ty_csv_part;

typedef struct ty_csv_extent {
  size_t rows, left, right; // the table is the cells from `left` up to `right`
  ty_csv_part parts[TY_CSV_MOST_PARTS];
  int n_parts;
} ty_csv_extent;

// `data` is at the first row below the header, which may have no cells. Columns at the edges that
// have no name and no value are not part of the table.
ty_status ty_csv_measure(const ty_csv_options *options, const ty_csv_row *header,
                         ty_csv_cursor data, int threads, ty_csv_extent *extent);
